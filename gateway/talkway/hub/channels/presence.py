"""`conversations/{id}/presence`: who is here and who is typing. Nothing of it is stored.

Each node announces its own members of a room on every change, and again a few times a lease. What
a node hasn't repeated for a whole lease is forgotten, so a dead node's members leave.
"""

import asyncio

from pydantic import BaseModel

from talkway.base.clock import monotonic
from talkway.base.ids import random_id
from talkway.conversation.actor import Actor
from talkway.hub.channels.feed import ConversationSubscription
from talkway.hub.channels.topics import presence_topic
from talkway.hub.node import Node
from talkway.hub.outlet import Frame, Outlet
from talkway_protocol.frames import Member, Presence, ResetReason
from talkway_store import Key

_TYPING_S = 5
_DEBOUNCE_S = 0.02
_MOST_MEMBERS = 500


class _Announcement(BaseModel):
    node: str
    members: list[Member]
    asks: bool
    """The node is new to the room or has missed messages, so the others should announce now."""


class Rooms:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._name = random_id()
        self._rooms: dict[Key, _Room] = {}

    def enter(self, subscription: "PresenceSubscription") -> "_Room":
        key = subscription.live.key
        if key not in self._rooms:
            self._rooms[key] = _Room(self._node, self._name, key, subscription.channel)
        self._rooms[key].local[subscription] = None
        return self._rooms[key]

    def leave(self, subscription: "PresenceSubscription") -> None:
        room = self._rooms.get(subscription.live.key)
        if room and subscription in room.local:
            del room.local[subscription]
            room.changed()
            if not room.local:
                self._node.topics.unlisten(room.topic, room)
                del self._rooms[subscription.live.key]

    async def repeat(self) -> None:
        """The heartbeat that keeps this node's members from expiring elsewhere."""
        for room in self._rooms.values():
            room.changed()


class _Room:
    def __init__(self, node: Node, node_name: str, key: Key, channel: str) -> None:
        self.topic = presence_topic(key)
        self.local: dict[PresenceSubscription, list[Member] | None] = {}
        """Each subscriber here, and the members that it was last told of."""
        self._node = node
        self._node_name = node_name
        self._channel = channel
        self._remote: dict[str, tuple[float, list[Member]]] = {}
        self._asks = True
        self._planned = False

    def changed(self) -> None:
        if not self._planned:
            self._planned = True
            self._node.tasks.spawn(self._announce())

    def on_message(self, message: bytes) -> None:
        heard = _Announcement.model_validate_json(message)
        if heard.node == self._node_name:
            return
        expiry = monotonic() + self._node.rules.lease.total_seconds()
        self._remote[heard.node] = (expiry, heard.members)
        self._tell_subscribers()
        if heard.asks:
            self.changed()

    def on_gap(self) -> None:
        self._asks = True
        self.changed()

    async def _announce(self) -> None:
        # A crowd that joins at once makes one announcement, not one each.
        await asyncio.sleep(_DEBOUNCE_S)
        asks, self._asks, self._planned = self._asks, False, False
        self._tell_subscribers()
        members = _deduplicated([subscription.member for subscription in self.local])
        announcement = _Announcement(node=self._node_name, members=members, asks=asks)
        await self._node.store.publish(self.topic, announcement.model_dump_json().encode())

    def _tell_subscribers(self) -> None:
        now = monotonic()
        self._remote = {name: heard for name, heard in self._remote.items() if heard[0] > now}
        everyone = [subscription.member for subscription in self.local]
        everyone += (member for _, members in self._remote.values() for member in members)
        members = _deduplicated(everyone)
        frame = Frame(Presence(channel=self._channel, members=members))
        for subscription, told in self.local.items():
            if told != members:
                subscription.outlet.send(frame)
            self.local[subscription] = members


def _deduplicated(members: list[Member]) -> list[Member]:
    """A person with several tabs is typing if any tab is."""
    ordered = sorted(members, key=lambda member: (member.id, member.typing))
    return list({member.id: member for member in ordered}.values())[:_MOST_MEMBERS]


class PresenceSubscription(ConversationSubscription):
    def __init__(
        self,
        node: Node,
        channel: str,
        actor: Actor,
        outlet: Outlet,
        conversation: str,
        rooms: Rooms,
    ) -> None:
        super().__init__(node, channel, actor, outlet, conversation)
        self._rooms = rooms
        self._room: _Room | None = None
        self._typing: asyncio.TimerHandle | None = None

    @property
    def member(self) -> Member:
        actor = self.actor
        return Member(id=actor.id, role=actor.role, name=actor.name, typing=bool(self._typing))

    def set_typing(self, typing: bool) -> None:
        if self._typing:
            self._typing.cancel()
        loop = asyncio.get_running_loop()
        self._typing = loop.call_later(_TYPING_S, self.set_typing, False) if typing else None
        if self._room:
            self._room.changed()

    async def replay(self, reason: ResetReason) -> None:
        self.authorize()
        self.live.watch(self.recheck)
        self._room = self._rooms.enter(self)
        await self.node.topics.listen(self._room.topic, self._room)
        self._room.changed()

    def detach(self) -> None:
        self.live.unwatch(self.recheck)
        self._rooms.leave(self)
        self._room = None
