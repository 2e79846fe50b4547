"""What all parts of one node's hub share, and what they need of the layers above."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from talkway.base.tasks import Tasks
from talkway.config.limits import Limits
from talkway.conversation.actor import Actor
from talkway.conversation.deadlines import UNCLAIMED
from talkway.conversation.lookups import Found
from talkway.conversation.rules import Rules
from talkway.conversation.screening import HookEvent
from talkway.conversation.state import State
from talkway.hub.channels.progress import Boards
from talkway.hub.channels.topics import Topics
from talkway.hub.leases import Leases
from talkway.hub.live.conversation import LiveConversation
from talkway.hub.live.registry import Registry
from talkway.hub.live.tenants import Amend, Tenants
from talkway.hub.throttling import Throttles
from talkway.metrics import Metrics
from talkway_protocol.acks import ModelInputAck
from talkway_protocol.base import Author
from talkway_protocol.commands import GetModelInput, SendMessage
from talkway_protocol.content import Part
from talkway_protocol.records import Record
from talkway_protocol.traces import Trace
from talkway_store import Key, News, Store

_P = TypeVar("_P", bound=Part)


class Agent(Protocol):
    """The worker that runs in this process."""

    @property
    def takes_runs(self) -> bool: ...

    def offer(self, key: Key, run: str, principal: str) -> None:
        """The run was claimable a moment ago. Offers repeat."""


class Inputs(Protocol):
    """Builds what a model is shown. Each call gets a conversation that is held and synced."""

    def needs_admission(self, state: State, rules: Rules, message: SendMessage) -> bool:
        """Whether `admit` must see the message first. It is asked for each, so it does no I/O."""

    async def admit(self, live: LiveConversation, actor: Actor, message: SendMessage) -> None:
        """Makes room for a message before it is stored. A `TalkwayError` refuses it."""

    async def model_input(self, live: LiveConversation, command: GetModelInput) -> ModelInputAck:
        """The input of a worker's next generation."""

    async def search_history(self, live: LiveConversation, query: str, share: float) -> Found:
        """What the tool finds, in that share of the room for results. Raises `StoreUnavailable`."""


class Files(Protocol):
    async def resolve(self, key: Key, content: Sequence[_P]) -> list[_P]:
        """Describes each file part as it was uploaded. A `TalkwayError` if one wasn't."""

    async def spill(self, key: Key, call: str, result_json: str) -> str:
        """Stores a result that is too large for a record. Returns JSON text with an excerpt."""

    def attached_to(self, record: Record) -> set[str]:
        """The ids of the files that a record names."""

    def blobs_of(self, file_ids: Iterable[str]) -> list[str]: ...


class Hooks(Protocol):
    def check(self, event: HookEvent) -> bool:
        """Whether there is any for this event."""

    async def run(
        self, event: HookEvent, key: Key, agent: str, author: Author, text: str, trace: Trace | None
    ) -> str:
        """The text to go on with. A `TalkwayError` with the code `refused` stops it."""


class Tracer(Protocol):
    def begin(self, caller: Trace | None) -> Trace:
        """The place of a new span: under `caller`, or in a new trace."""

    def committed(
        self, key: Key, rules: Rules, records: Sequence[Record], states: Sequence[State]
    ) -> None:
        """Sends the spans that this node's append has ended. It neither waits nor raises."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Ports:
    agent: Agent | None
    inputs: Inputs
    files: Files
    hooks: Hooks
    tracer: Tracer | None = None
    on_commit: Sequence[Callable[[LiveConversation, Sequence[Record]], None]] = ()
    """Each hears what this node has just stored, and must not wait."""
    jobs_for: Callable[[Sequence[Record], State, State], Mapping[str, bytes]]
    """The work that these records leave for after their commit, such as webhooks."""

    def agent_for(self, state: State, rules: Rules) -> Agent | None:
        """None if the run's workers are elsewhere."""
        is_ours = not rules.agent(state.answering).external
        return self.agent if is_ours and self.agent and self.agent.takes_runs else None


@dataclass(slots=True)
class Node:
    """It is also the store's `Listener`."""

    store: Store
    rules: Rules
    """The deployment's. A live conversation has its tenant's, whose agents may differ."""
    limits: Limits
    tasks: Tasks
    metrics: Metrics
    amend: Amend | None = None
    tenants: Tenants = field(init=False)
    conversations: Registry = field(init=False)
    topics: Topics = field(init=False)
    progress: Boards = field(init=False)
    leases: Leases = field(init=False)
    throttles: Throttles = field(init=False)
    claims: Counter[tuple[str, str, str]] = field(default_factory=Counter)
    """How many each worker holds here, by its token's tenant, its agent and its id."""
    ports: Ports = field(init=False)
    """Set by `Hub.start`, since what stands behind them uses the hub in turn."""

    def __post_init__(self) -> None:
        self.tenants = Tenants(self.store, self.tasks, self.rules, self.amend)
        self.conversations = Registry(self.store, self.tasks, self.tenants)
        self.topics = Topics(self.store, self.tasks)
        self.progress = Boards(self.store, self.tasks, self.topics, self.conversations)
        self.leases = Leases(self.store, self.rules.lease)
        self.throttles = Throttles(self.limits)

    async def keep_waiting(self, key: Key) -> None:
        """The conversation's run only waits for a worker's slot, so it isn't given up yet."""
        await self.store.postpone(
            [(key, UNCLAIMED)], round(self.rules.unclaimed.total_seconds() * 1000)
        )

    def on_news(self, news: News) -> None:
        self.conversations.hear(news)

    def on_message(self, topic: str, message: bytes) -> None:
        self.topics.on_message(topic, message)

    def on_gap(self) -> None:
        self.topics.on_gap()
        self.tasks.spawn(self.conversations.check())
