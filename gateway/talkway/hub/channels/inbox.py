"""`inbox`: for staff, a first page and the count of all that waits, and then each change."""

import math
from functools import partial

from talkway.base.json_text import Steps
from talkway.conversation.actor import STAFF, Actor
from talkway.hub import directory
from talkway.hub.channels.base import Subscription
from talkway.hub.inbox_index import Change, InboxIndex, InboxIndexes, Waiting
from talkway.hub.node import Node
from talkway.hub.outlet import Frame, Outlet
from talkway_protocol.frames import InboxCount, InboxItem, Reset, ResetReason, Synced

_OLDEST_WAITING = 100
_LATEST = 50


class Inbox(Subscription):
    def __init__(
        self, node: Node, channel: str, actor: Actor, outlet: Outlet, indexes: InboxIndexes
    ) -> None:
        super().__init__(node, channel, actor, outlet)
        self._indexes = indexes
        self._index: InboxIndex | None = None
        self._changes: dict[str, Change] | None = None
        """What changed while the first page was being sent."""
        self._waiting = self._mine = 0

    def authorize(self) -> None:
        self.actor.require_role(STAFF, "The inbox")

    def detach(self) -> None:
        if self._index:
            self._index.watchers.pop(self._on_change, None)
            self._index = None

    async def replay(self, reason: ResetReason) -> None:
        self.detach()
        node, actor = self.node, self.actor
        throttle, index = node.throttles.of(actor), self._indexes.of(actor.tenant)
        everything = await index.snapshot()
        self._index, self._changes, self._waiting, self._mine = index, {}, 0, 0
        index.watchers[self._on_change] = None
        await throttle.finish(self._count_all(everything))
        urgent = await index.page(actor, _OLDEST_WAITING, None, math.inf)
        recent = await directory.page(node, actor, directory.Query(directory.ALL, _LATEST))
        overviews = {overview.id: overview for overview in urgent.overviews + recent.overviews}
        more = bool(urgent.next or recent.next)
        self.outlet.send(Frame(Reset(channel=self.channel, reason=reason, more=more)))
        for overview in overviews.values():
            await self.outlet.drain()
            item = InboxItem(channel=self.channel, conversation=overview.id, overview=overview)
            await throttle.run(partial(self.outlet.send, Frame(item)))
        self._send_count()
        self.outlet.send(Frame(Synced(channel=self.channel)))
        changes, self._changes = self._changes, None
        for item, frame, *_ in changes.values():
            sent = overviews.get(item.conversation)
            if not (sent and item.overview and item.overview.seq <= sent.seq):
                self.outlet.send(frame)

    def _on_change(self, change: Change | None) -> None:
        if change is None:
            self.restart("store-changed")
            return
        # Staff's access doesn't depend on the owner.
        if not self.actor.can_access(change.item.conversation, None):
            return
        counted = (self._waiting, self._mine)
        self._count(change.before, -1)
        self._count(change.after, 1)
        if self._changes is not None:
            self._changes[change.item.conversation] = change
            return
        self.outlet.send(change.frame)
        if counted != (self._waiting, self._mine):
            self._send_count()

    def _count_all(self, everything: list[Waiting]) -> Steps[None]:
        for each in everything:
            if self.actor.can_access(each.conversation, None):
                self._count(each, 1)
            yield

    def _count(self, waiting: Waiting | None, sign: int) -> None:
        if waiting:
            self._waiting += sign * waiting.needs
            if waiting.assignee == self.actor.id:
                self._mine += sign * waiting.needs

    def _send_count(self) -> None:
        count = InboxCount(channel=self.channel, waiting=self._waiting, mine=self._mine)
        self.outlet.send(Frame(count))
