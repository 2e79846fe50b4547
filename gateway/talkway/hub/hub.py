"""One node's hub, as the other layers use it."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace

import structlog

from talkway.base.clock import from_ms
from talkway.base.ids import mint_id
from talkway.base.tasks import Tasks
from talkway.base.traces import carried
from talkway.config.limits import Limits
from talkway.conversation.actor import HUB, STAFF, Actor
from talkway.conversation.decide import decide
from talkway.conversation.internal import InternalCommand, StartCompaction
from talkway.conversation.rules import Rules
from talkway.conversation.transaction import Facts, Transaction
from talkway.hub import directory
from talkway.hub.channels.feed import Feed
from talkway.hub.channels.presence import Rooms
from talkway.hub.channels.topics import inbox_topic
from talkway.hub.commits.committer import Committers
from talkway.hub.commits.sweeper import SWEEP_INTERVAL_S, Sweeper
from talkway.hub.inbox_index import InboxIndexes
from talkway.hub.live.conversation import LiveConversation
from talkway.hub.live.tenants import Amend
from talkway.hub.node import Node, Ports
from talkway.hub.outlet import Outlet
from talkway.hub.session import Session
from talkway.hub.throttling import Throttle
from talkway.hub.workers.tick import Tick
from talkway.metrics import Metrics
from talkway_protocol.base import Author
from talkway_protocol.commands import WritingCommand
from talkway_protocol.frames import Ack, InboxItem
from talkway_store import Cursor, Deleted, Key, Listener, Store

log = structlog.get_logger()

_CHECK_INTERVAL_S = 2


class Hub:
    def __init__(
        self,
        store: Store,
        rules: Rules,
        limits: Limits,
        tasks: Tasks,
        metrics: Metrics,
        tick_s: float,
        amend: Amend | None = None,
        jobs_for_deletion: Callable[[Key, Author], Mapping[str, bytes]] = lambda key, by: {},
    ) -> None:
        """Its background work runs in `tasks`, and ends when they are stopped.

        `amend` gives a tenant's rules, from the agents that it has stored.
        """
        self.rules = rules
        self.limits = limits
        self._jobs_for_deletion = jobs_for_deletion
        self._node = Node(store, rules, limits, tasks, metrics, amend)
        self.tenants = self._node.tenants
        self.listener: Listener = self._node
        """What to open the store with."""
        self._committers = Committers(self._node)
        self._tick = Tick(store, tasks, metrics, tick_s)
        self._rooms = Rooms(self._node)
        self._indexes = InboxIndexes(self._node)

    # Its life

    def start(self, ports: Ports) -> None:
        node = self._node
        node.ports = ports
        node.tasks.every(_CHECK_INTERVAL_S, self._check)
        self._sweeping = node.tasks.every(SWEEP_INTERVAL_S, Sweeper(node, self._committers).sweep)
        node.tasks.every(node.leases.interval_s, node.leases.renew_all)
        node.tasks.every(node.leases.interval_s, self._rooms.repeat)

    def retire(self) -> None:
        """Leaves the deadlines to the other nodes, since it takes no more runs."""
        self._sweeping.cancel()

    @property
    def live_conversations(self) -> int:
        return len(self._node.conversations)

    @property
    def holds_leases(self) -> bool:
        return bool(self._node.leases)

    @property
    def traces(self) -> bool:
        return self._node.ports.tracer is not None

    # For an actor

    def session(self, actor: Actor, outlet: Outlet) -> Session:
        """Commands and subscriptions go through this."""
        return Session(
            self._node, self._committers, self._tick, self._rooms, self._indexes, actor, outlet
        )

    def charge(self, actor: Actor) -> None:
        """Counts a request that is no command against the actor's rate limit."""
        self._node.throttles.count_command(actor)

    def throttle(self, actor: Actor, conversation: str = "") -> Throttle:
        """What pays for work whose cost grows with a body or with a conversation."""
        return self._node.throttles.of(actor, conversation)

    async def open(self, actor: Actor, conversation: str) -> LiveConversation:
        """The conversation at its confirmed head, if `actor` has access. It may not exist yet."""
        return await self._node.conversations.open(actor, conversation)

    def feed(self, actor: Actor, conversation: str, outlet: Outlet) -> Feed:
        """A conversation's frames without a session. Call its `start_after`, and then `close`."""
        return Feed(self._node, f"conversations/{conversation}", actor, outlet, conversation)

    async def listed(self, actor: Actor, query: directory.Query) -> directory.ListPage:
        return await directory.page(self._node, actor, query)

    async def waiting(
        self, actor: Actor, limit: int, after: directory.Place | None, max_bytes: int, *, mine: bool
    ) -> directory.ListPage:
        """The conversations that wait for staff, the longest first."""
        actor.require_role(STAFF, "The inbox")
        return await self._indexes.of(actor.tenant).page(actor, limit, after, max_bytes, mine=mine)

    def dry_run(self, live: LiveConversation, actor: Actor, command: WritingCommand) -> Transaction:
        """What a command that names no older record would store. Nothing is stored."""
        now = from_ms(self._node.store.now())
        facts = Facts(rules=live.rules, actor=actor, now=now, mint_id=mint_id)
        return decide(live.state, command, facts)

    # For the gateway itself

    def holding(self, key: Key) -> AbstractContextManager[LiveConversation]:
        """Keeps a conversation current meanwhile. It may not be loaded yet: `sync` it."""
        return self._node.conversations.holding(key)

    def renewing(self, key: Key, compaction: str) -> AbstractContextManager[None]:
        """Renews a compaction's lease meanwhile."""
        return self._node.leases.renewing(key, compaction)

    def submit(self, key: Key, command: InternalCommand) -> Awaitable[Ack]:
        if (tracer := self._node.ports.tracer) and isinstance(command, StartCompaction):
            command = replace(command, trace=tracer.begin(carried()))
        return self._committers.submit_internal(key, command)

    async def delete(self, key: Key, expected: Cursor | None = None, by: Author = HUB) -> bool:
        """Erases a conversation without reading it. False if its head isn't `expected`."""
        if not await self._node.store.delete(
            key, expected=expected, jobs=self._jobs_for_deletion(key, by)
        ):
            return False
        log.info("conversation_deleted", **key._asdict(), actor=by.id, role=by.role)
        self._node.on_news(Deleted(key))
        gone = InboxItem(channel="inbox", conversation=key.conversation)
        await self._node.store.publish(inbox_topic(key.tenant), gone.to_json())
        return True

    async def _check(self) -> None:
        self._node.throttles.prune()
        self.tenants.prune()
        await self._node.conversations.check()
