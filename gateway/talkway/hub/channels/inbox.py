"""`inbox`: for staff, the conversations that need them and the latest activity of the rest."""

from functools import lru_cache

from talkway.conversation.actor import STAFF
from talkway.hub import directory
from talkway.hub.channels.base import Subscription
from talkway.hub.outlet import Frame
from talkway.hub.topics import inbox_topic
from talkway_protocol.frames import InboxItem, Reset, ResetReason, Synced

_NEEDING_ATTENTION = 100
_RECENT = 50


@lru_cache(maxsize=1)
def _parsed(message: bytes) -> tuple[InboxItem, Frame]:
    """Once for all the subscribers of a node."""
    item = InboxItem.model_validate_json(message)
    return item, Frame(item)


class Inbox(Subscription):
    _changes: dict[str, InboxItem] | None = None
    """What changed while the first page was being sent."""

    def authorize(self) -> None:
        self.actor.require_role(STAFF, "The inbox")

    def detach(self) -> None:
        self.node.topics.unlisten(inbox_topic(self.actor.tenant), self)

    async def replay(self, reason: ResetReason) -> None:
        self._changes = {}
        await self.node.topics.listen(inbox_topic(self.actor.tenant), self)
        store = self.node.store
        urgent = await directory.page(store, self.actor, directory.ATTENTION, _NEEDING_ATTENTION)
        recent = await directory.page(store, self.actor, directory.ALL, _RECENT)
        overviews = {overview.id: overview for overview in urgent.overviews + recent.overviews}
        more = bool(urgent.next or recent.next)
        self.outlet.send(Frame(Reset(channel=self.channel, reason=reason, more=more)))
        for overview in overviews.values():
            await self.outlet.drain()
            item = InboxItem(channel=self.channel, conversation=overview.id, overview=overview)
            self.outlet.send(Frame(item))
        self.outlet.send(Frame(Synced(channel=self.channel)))
        changes, self._changes = self._changes, None
        for item in changes.values():
            sent = overviews.get(item.conversation)
            if not (sent and item.overview and item.overview.seq <= sent.seq):
                self.outlet.send(Frame(item))

    def on_message(self, message: bytes) -> None:
        item, frame = _parsed(message)
        if not self.actor.reaches(
            item.conversation, item.overview.owner if item.overview else None
        ):
            return
        if self._changes is None:
            self.outlet.send(frame)
        else:
            self._changes[item.conversation] = item

    def on_gap(self) -> None:
        self.restart("store-changed")
