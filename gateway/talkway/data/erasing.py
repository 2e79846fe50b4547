"""Deletes all of one owner's data, and what has outlived `retention_days`."""

import asyncio
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

import structlog

from talkway.base.clock import from_ms, to_ms
from talkway.conversation.actor import HUB
from talkway.data import listing, usage
from talkway.files import early, quotas
from talkway.hub import Hub, directory, head_of
from talkway.memory import Memory
from talkway_protocol.base import Author, WireModel
from talkway_store import OVERVIEW_UNAVAILABLE, Key, Store, StoreUnavailable

log = structlog.get_logger()

_LONGEST_PAUSE = timedelta(minutes=10)
_EARLY_UPLOAD_LIFE_MS = 24 * 3600 * 1000


class Erased(NamedTuple):
    conversations: int
    notes: int


class _Age(WireModel):
    """All that is read of an overview, so that one of a newer release expires too."""

    seq: int
    owner: str
    active_at: datetime


async def erase_owner(
    hub: Hub, store: Store, tenant: str, owner: str, scopes: Sequence[str] = (), by: Author = HUB
) -> Erased:
    """Their conversations, and the notes in these memory scopes. Safe to repeat after a failure."""
    memory = Memory(store)
    await memory.read(tenant, scopes)  # Refuses a bad name before anything is gone.
    keys = await listing.conversations(store, tenant, owner)
    for key in keys:
        await hub.delete(key, by=by)
    for uploads in (await early.noted(store, tenant)).values():
        if owner in uploads.uploaders:
            await early.forget(store, tenant, uploads)
    await quotas.settle(store, tenant, owner)
    # Last, since a run of those conversations could have written a note until now.
    scoped = (await memory.read(tenant, list(set(scopes)))).items()
    notes = [(scope, name) for scope, names in scoped for name in names]
    for scope, name in notes:
        await memory.write(tenant, scope, name, None)
    log.info("owner_erased", tenant=tenant, conversations=len(keys), notes=len(notes), actor=by.id)
    return Erased(len(keys), len(notes))


class Retention:
    """Every node sweeps. A deletion names the head it saw, so a write just before prevents it."""

    def __init__(self, hub: Hub, store: Store, days: float | None) -> None:
        self._hub = hub
        self._store = store
        self._period = timedelta(days=days) if days else None

    async def run(self) -> None:
        """Begins at once, or a node that is often restarted would never get to it."""
        pause = min(_LONGEST_PAUSE, self._period / 4) if self._period else _LONGEST_PAUSE
        while True:
            try:
                await self.sweep()
            except StoreUnavailable:
                log.warning("retention_postponed")
            except Exception as error:
                log.error("retention_failed", exc_info=error)
            await asyncio.sleep(pause.total_seconds())

    async def sweep(self) -> None:
        period_ms = self._period // timedelta(milliseconds=1) if self._period else None
        before = max(0, self._store.now() - period_ms) if period_ms else 0
        for tenant in await self._store.tenants():
            await self._sweep_uploads(tenant, before)
            await usage.drop_past_periods(self._store, tenant, from_ms(self._store.now()))
            if before and (deleted := await self._sweep_conversations(tenant, before)):
                log.info("retention_deleted", tenant=tenant, conversations=deleted)

    async def _sweep_conversations(self, tenant: str, before: int) -> int:
        deleted = 0
        async for item in listing.walk(self._store, tenant, directory.ALL, below=(before, "")):
            if item.overview == OVERVIEW_UNAVAILABLE:
                continue  # A later sweep will get to it.
            key = Key(tenant, item.conversation)
            overview = _Age.model_validate_json(item.overview)
            head = (await head_of(self._store, key)).cursor
            # The overview may be newer than the place on the list at which it was found.
            if head.seq == overview.seq and to_ms(overview.active_at) < before:
                deleted += await self._hub.delete(key, expected=head)
                await quotas.settle(self._store, tenant, overview.owner)
        return deleted

    async def _sweep_uploads(self, tenant: str, before: int) -> None:
        before = max(before, self._store.now() - _EARLY_UPLOAD_LIFE_MS)
        for key, uploads in (await early.noted(self._store, tenant)).items():
            if expired := uploads.at < before:
                await self._store.drop_early_blobs(key)
                for uploader in uploads.uploaders:
                    await quotas.settle(self._store, tenant, uploader)
            if expired or not (await head_of(self._store, key)).is_unwritten:
                await early.forget(self._store, tenant, uploads)
