"""One session's subscriptions."""

import re

from talkway.conversation.actor import PEOPLE, Actor
from talkway.hub.channels.base import Subscription
from talkway.hub.channels.feed import Feed
from talkway.hub.channels.inbox import Inbox
from talkway.hub.channels.offers import Offers
from talkway.hub.channels.presence import PresenceSubscription, Rooms
from talkway.hub.inbox_index import InboxIndexes
from talkway.hub.node import Node
from talkway.hub.outlet import Outlet
from talkway_protocol.base import ID_PATTERN
from talkway_protocol.commands import Subscribe, Typing
from talkway_protocol.errors import TalkwayError

_OF_A_CONVERSATION = re.compile(f"conversations/({ID_PATTERN})(/compaction|/presence)?")
_OF_AN_AGENT = re.compile(f"runs/{ID_PATTERN}")


class Subscriptions:
    __slots__ = ("_by_channel", "_indexes", "_node", "_outlet", "_rooms")

    def __init__(self, node: Node, rooms: Rooms, indexes: InboxIndexes, outlet: Outlet) -> None:
        self._node = node
        self._rooms = rooms
        self._indexes = indexes
        self._outlet = outlet
        self._by_channel: dict[str, Subscription] = {}

    def add(self, actor: Actor, command: Subscribe) -> Subscription:
        """Replaces any subscription to that channel. The caller opens and starts the new one."""
        limit = self._node.limits.subscriptions
        if command.channel not in self._by_channel and len(self._by_channel) >= limit:
            raise TalkwayError("rate_limited", f"One socket may have {limit} subscriptions.")
        subscription = self._create(actor, command)
        subscription.on_end = self.discard
        self.remove(command.channel)
        self._by_channel[command.channel] = subscription
        return subscription

    def remove(self, channel: str) -> None:
        if subscription := self._by_channel.pop(channel, None):
            subscription.close()

    def discard(self, subscription: Subscription) -> None:
        if self._by_channel.get(subscription.channel) is subscription:
            self.remove(subscription.channel)

    def set_typing(self, actor: Actor, command: Typing) -> None:
        actor.acting_for(command.tenant).require_role(PEOPLE, command.type)
        channel = f"conversations/{command.conversation}/presence"
        subscription = self._by_channel.get(channel)
        if not isinstance(subscription, PresenceSubscription):
            raise TalkwayError("invalid", f"Subscribe to {channel} first.")
        subscription.set_typing(command.typing)

    def change_actor(self, actor: Actor) -> None:
        for subscription in list(self._by_channel.values()):
            subscription.change_actor(actor)

    def close(self) -> None:
        for channel in list(self._by_channel):
            self.remove(channel)

    def _create(self, actor: Actor, command: Subscribe) -> Subscription:
        common = (self._node, command.channel, actor, self._outlet)
        if match := _OF_A_CONVERSATION.fullmatch(command.channel):
            if match[2] == "/presence":
                return PresenceSubscription(*common, match[1], self._rooms)
            feed = Feed(*common, match[1])
            feed.after = command.after
            return feed
        if command.channel == "inbox":
            return Inbox(*common, self._indexes)
        if _OF_AN_AGENT.fullmatch(command.channel):
            return Offers(*common)
        raise TalkwayError("invalid", f"channel: there is no {command.channel}.")
