"""What waits for a tenant's staff, oldest first: this node's index of it, while someone asks.

The store lists these conversations by their last activity, and nodes of every release keep that
list. The index is read from it, and then follows the announced changes.
"""

import asyncio
from bisect import bisect_left, bisect_right, insort
from collections import OrderedDict
from collections.abc import Callable
from typing import NamedTuple

from pydantic import ValidationError

from talkway.base.clock import monotonic, to_ms
from talkway.base.json_text import Steps
from talkway.base.tasks import through_outages
from talkway.conversation.actor import Actor
from talkway.hub import directory
from talkway.hub.channels.topics import inbox_topic
from talkway.hub.directory import ListPage, Place
from talkway.hub.node import Node
from talkway.hub.outlet import Frame
from talkway_protocol.errors import TalkwayError
from talkway_protocol.frames import InboxItem, Overview
from talkway_protocol.needs import needs_of
from talkway_store import Key

REREAD_S = 300.0
"""The list is read again this often, since pub/sub can drop a message unnoticed.

An index that nobody has used meanwhile is dropped instead.
"""
_KEPT_DELETIONS = 10_000
_LONGEST_PAUSE_S = 0.5
_PATIENCE_S = 5


class Waiting(NamedTuple):
    """One conversation. It holds nothing that a redaction would erase."""

    since: int
    """When its oldest need arose."""
    conversation: str
    needs: int
    assignee: str | None


class Change(NamedTuple):
    item: InboxItem
    frame: Frame
    before: Waiting | None
    after: Waiting | None


class InboxIndexes:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._by_tenant: dict[str, InboxIndex] = {}

    def of(self, tenant: str) -> "InboxIndex":
        if tenant not in self._by_tenant:
            index = InboxIndex(self._node, tenant, lambda: self._by_tenant.pop(tenant))
            self._by_tenant[tenant] = index
        return self._by_tenant[tenant]


class InboxIndex:
    def __init__(self, node: Node, tenant: str, on_idle: Callable[[], object]) -> None:
        self.watchers: dict[Callable[[Change | None], None], None] = {}
        """Each is called with every change in the tenant, or with None if changes were lost."""
        self._node = node
        self._tenant = tenant
        self._by_id: dict[str, Waiting] = {}
        self._order: list[Waiting] = []
        self._deleted: OrderedDict[str, None] = OrderedDict()
        """Another node's last overview of a conversation may arrive after its deletion."""
        self._announced: asyncio.Queue[bytes] = asyncio.Queue()
        self._ready = asyncio.Event()
        self._was_used = False
        self._on_idle = on_idle
        self._following = node.tasks.spawn(self._follow())

    async def snapshot(self) -> list[Waiting]:
        """All that waits. A watcher that is added right after it misses nothing."""
        self._was_used = True
        try:
            async with asyncio.timeout(_PATIENCE_S):
                while not self._ready.is_set():
                    await self._ready.wait()
        except TimeoutError:
            raise TalkwayError("unavailable", "The inbox is still being read.") from None
        return self._order.copy()

    async def page(
        self, actor: Actor, limit: int, after: Place | None, max_bytes: float, *, mine: bool = False
    ) -> ListPage:
        """What `actor` may access, the longest waiting first."""
        node, order = self._node, await self.snapshot()
        start = bisect_right(order, after, key=lambda each: each[:2]) if after else 0
        wanted: list[Waiting] = []

        def choose() -> Steps[None]:
            for each in order[start:]:
                if len(wanted) > limit:
                    return
                is_wanted = not mine or each.assignee == actor.id
                if is_wanted and actor.can_access(each.conversation, None):
                    wanted.append(each)
                yield

        await node.throttles.of(actor).finish(choose())
        overviews: list[Overview] = []
        for first in range(0, len(wanted), directory.ROWS_AT_ONCE):
            rows = wanted[first : first + directory.ROWS_AT_ONCE]
            stored = await self._stored([row.conversation for row in rows])
            seen = await directory.seen_by(node, actor, stored)
            for row, data, overview in zip(rows, stored, seen, strict=True):
                if row in wanted[limit:] or max_bytes < 0:
                    return ListPage(overviews, after)
                after = (row.since, row.conversation)
                if data and overview:
                    overviews.append(overview)
                    max_bytes -= len(data)
        return ListPage(overviews, None)

    def on_message(self, message: bytes) -> None:
        self._announced.put_nowait(message)

    def on_gap(self) -> None:
        self._ready.clear()
        self._deleted.clear()  # A failover may have brought them back.
        self._announced = asyncio.Queue()
        self._following.cancel()
        self._following = self._node.tasks.spawn(self._follow())
        for watcher in list(self.watchers):
            watcher(None)

    async def _follow(self) -> None:
        topic = inbox_topic(self._tenant)
        await through_outages(lambda: self._node.topics.listen(topic, self), _LONGEST_PAUSE_S)
        while True:
            await through_outages(self._reconcile, _LONGEST_PAUSE_S)
            self._was_used = False
            self._ready.set()
            await self._apply_announced_until(monotonic() + REREAD_S)
            if not (self.watchers or self._was_used):
                self._node.topics.unlisten(topic, self)
                self._on_idle()
                return

    async def _reconcile(self) -> None:
        """Brings the index into line with the store's list."""
        unseen, below = set(self._by_id), None
        while rows := await self._node.store.listed(
            self._tenant, directory.ATTENTION, limit=directory.ROWS_AT_ONCE, below=below
        ):
            await self._update({row.conversation: row.overview for row in rows})
            unseen.difference_update(row.conversation for row in rows)
            below = (rows[-1].score, rows[-1].conversation)
            # A write moves a conversation to the top, past this reader, but is also announced.
            for _ in range(self._announced.qsize()):
                await self._apply_announced(self._announced.get_nowait())
        for conversation in unseen & self._by_id.keys():
            [stored] = await self._stored([conversation])
            await self._update({conversation: stored})

    async def _update(self, stored: dict[str, bytes | None]) -> None:
        overviews = [directory.parsed(each) for each in stored.values()]
        overviews = await directory.completed(self._node, self._tenant, overviews)
        for conversation, overview in zip(stored, overviews, strict=True):
            if _waiting(overview) != self._by_id.get(conversation):
                self._apply(conversation, overview)

    async def _apply_announced_until(self, deadline: float) -> None:
        while monotonic() < deadline:
            try:
                async with asyncio.timeout_at(deadline):
                    message = await self._announced.get()
            except TimeoutError:
                return
            await self._apply_announced(message)

    async def _apply_announced(self, message: bytes) -> None:
        try:
            item = InboxItem.model_validate_json(message)
        except ValidationError:
            return  # Only a newer release can read it.
        if item.conversation in self._deleted:
            return
        [overview] = await through_outages(
            lambda: directory.completed(self._node, self._tenant, [item.overview])
        )
        if overview is None:
            self._deleted[item.conversation] = None
            if len(self._deleted) > _KEPT_DELETIONS:
                self._deleted.popitem(last=False)
        self._apply(item.conversation, overview)

    def _apply(self, conversation: str, overview: Overview | None) -> None:
        if before := self._by_id.pop(conversation, None):
            del self._order[bisect_left(self._order, before)]
        if after := _waiting(overview):
            self._by_id[conversation] = after
            insort(self._order, after)
        if self.watchers:
            item = InboxItem(channel="inbox", conversation=conversation, overview=overview)
            change = Change(item, Frame(item), before, after)
            for watcher in list(self.watchers):
                watcher(change)

    async def _stored(self, conversations: list[str]) -> list[bytes | None]:
        return await self._node.store.overviews([Key(self._tenant, id) for id in conversations])


def _waiting(overview: Overview | None) -> Waiting | None:
    if not (overview and (needs := needs_of(overview))):
        return None
    return Waiting(to_ms(needs[0].since), overview.id, len(needs), overview.assignee)
