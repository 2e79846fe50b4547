"""Puts one node's hub together, and runs its background work."""

from talkway.config.limits import Limits
from talkway.conversation.actor import Actor
from talkway.conversation.rules import Rules
from talkway.hub import sweeper
from talkway.hub.channels.presence import Rooms
from talkway.hub.commits import Commits
from talkway.hub.drafts import Tick
from talkway.hub.node import Node
from talkway.hub.outlet import Outlet
from talkway.hub.ports import Ports
from talkway.hub.rates import Rates
from talkway.hub.session import Session
from talkway.hub.topics import inbox_topic
from talkway_protocol.frames import InboxItem
from talkway_store import Cursor, Deleted, Key, News, Store

_CHECK_INTERVAL_S = 2


class Hub:
    """It is also the store's `Listener`."""

    def __init__(self, store: Store, rules: Rules, limits: Limits, tick_s: float) -> None:
        self.node = Node(store, rules, limits)
        self.commits = Commits(self.node)
        self.tick = Tick(self.node, tick_s)
        self.rooms = Rooms(self.node)
        self.rates = Rates(limits)

    def start(self, ports: Ports) -> None:
        node = self.node
        node.ports = ports
        node.tasks.every(_CHECK_INTERVAL_S, self._check)
        sweep = sweeper.Sweeper(node, self.commits).sweep
        self._sweeping = node.tasks.every(sweeper.INTERVAL_S, sweep)
        node.tasks.every(node.leases.interval_s, node.leases.renew_all)
        node.tasks.every(node.leases.interval_s, self.rooms.repeat)

    def retire(self) -> None:
        """Leaves the deadlines to the other nodes, since it takes no more runs."""
        self._sweeping.cancel()

    async def stop(self) -> None:
        await self.node.tasks.stop()

    def session(self, actor: Actor, outlet: Outlet) -> Session:
        return Session(self, actor, outlet)

    async def delete(self, key: Key, expected: Cursor | None = None) -> bool:
        """Erases a conversation for good. False if its head has moved on from `expected`."""
        if not await self.node.store.delete(key, expected=expected):
            return False
        self.on_news(Deleted(key))
        gone = InboxItem(channel="inbox", conversation=key.conversation)
        await self.node.store.publish(inbox_topic(key.tenant), gone.to_json())
        return True

    def on_news(self, news: News) -> None:
        self.node.conversations.hear(news)

    def on_message(self, topic: str, message: bytes) -> None:
        self.node.topics.on_message(topic, message)

    def on_gap(self) -> None:
        self.node.topics.on_gap()
        self.node.tasks.spawn(self.node.conversations.check())

    async def _check(self) -> None:
        self.rates.forget_the_quiet()
        await self.node.conversations.check()
