"""Each tenant's rules on this node: the deployment's, with the agents that the tenant has stored.

A tenant in use is looked up each second, which needs no message that could be lost. Only its
revision is read then, since its agents' instructions may be long.
"""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from talkway.base.clock import monotonic
from talkway.base.ids import random_id
from talkway.base.tasks import Tasks
from talkway.conversation.rules import Rules
from talkway_store import Catalog, StoreUnavailable

Amend = Callable[[Rules, Mapping[str, bytes]], Rules]

_AGENTS, _REVISIONS = "agents", "revisions"
_FRESH_S = 1
_KEPT_S = 60
"""Then all is read again. An import, or a crash in `store_agent`, leaves the revision as it was."""


@dataclass(slots=True)
class _Copy:
    rules: Rules
    revision: bytes | None
    read_at: float
    checked_at: float


class Tenants:
    def __init__(self, store: Catalog, tasks: Tasks, rules: Rules, amend: Amend | None) -> None:
        self.deployment = rules
        self._store = store
        self._tasks = tasks
        self._amend = amend
        self._copies: dict[str, _Copy] = {}
        self._checks: dict[str, asyncio.Task[None]] = {}

    async def rules(self, tenant: str) -> Rules:
        """With every change that was stored over a second ago."""
        if self._amend is None:
            return self.deployment
        while not (copy := self._copies.get(tenant)) or monotonic() - copy.checked_at > _FRESH_S:
            if tenant not in self._checks:
                self._checks[tenant] = self._tasks.spawn(self._check(tenant, self._amend))
            await asyncio.shield(self._checks[tenant])
        return copy.rules

    async def stored_agents(self, tenant: str) -> Mapping[str, bytes]:
        return await self._store.values(tenant, _AGENTS)

    async def store_agent(self, tenant: str, name: str, text: bytes | None) -> None:
        """None removes it. On this node it counts at once."""
        await self._store.put_value(tenant, _AGENTS, name, text)
        await self._store.put_value(tenant, _REVISIONS, _AGENTS, random_id().encode())
        if check := self._checks.get(tenant):
            await asyncio.wait([check])
        self._copies.pop(tenant, None)

    def prune(self) -> None:
        oldest = monotonic() - _KEPT_S
        self._copies = {name: c for name, c in self._copies.items() if c.checked_at > oldest}

    async def _check(self, tenant: str, amend: Amend) -> None:
        copy = self._copies.get(tenant)
        try:
            revision = (await self._store.values(tenant, _REVISIONS)).get(_AGENTS)
            if not copy or copy.revision != revision or monotonic() - copy.read_at > _KEPT_S:
                stored = await self.stored_agents(tenant)
                rules = amend(self.deployment, stored) if stored else self.deployment
                copy = _Copy(rules, revision, monotonic(), 0)
        except StoreUnavailable:
            # On a Cluster, the server of these tables must not take the others' logs with it.
            if not copy:
                raise
        finally:
            del self._checks[tenant]
        assert copy
        copy.checked_at = monotonic()
        self._copies[tenant] = copy
