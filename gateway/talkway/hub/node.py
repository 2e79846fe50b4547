"""What all parts of one node's hub share, and what they need of the layers above."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from talkway.base.tasks import Tasks
from talkway.config.limits import Limits
from talkway.conversation.actor import Actor
from talkway.conversation.deadlines import UNCLAIMED
from talkway.conversation.rules import Rules
from talkway.conversation.state import State
from talkway.hub.budgets import Budgets
from talkway.hub.channels.topics import Topics
from talkway.hub.leases import Leases
from talkway.hub.live.conversation import LiveConversation
from talkway.hub.live.registry import Registry
from talkway.metrics import Metrics
from talkway_protocol.commands import SendMessage
from talkway_protocol.content import Part
from talkway_protocol.model_input import ModelInput
from talkway_protocol.records import Record
from talkway_store import Key, News, Store

_P = TypeVar("_P", bound=Part)


class Agent(Protocol):
    """The worker that runs in this process."""

    def serves(self, agent: str) -> bool: ...

    def offer(self, key: Key, run: str, principal: str) -> None:
        """The run was claimable a moment ago. Offers repeat."""


class Inputs(Protocol):
    """Builds what a model is shown. Each call gets a conversation that is held and synced."""

    def needs_admission(self, state: State, message: SendMessage) -> bool:
        """Whether `admit` must see the message first. It is asked for each, so it does no I/O."""

    async def admit(self, live: LiveConversation, actor: Actor, message: SendMessage) -> None:
        """Makes room for a message before it is stored. A `TalkwayError` refuses it."""

    async def model_input(self, live: LiveConversation, claim: str) -> ModelInput:
        """The input of the next generation under `claim`."""

    def on_commit(self, live: LiveConversation, records: Sequence[Record]) -> None:
        """This node has just stored these. It must not wait."""


class Files(Protocol):
    async def resolve(self, key: Key, content: Sequence[_P]) -> list[_P]:
        """Describes each file part as it was uploaded. A `TalkwayError` if one wasn't."""

    async def spill(self, key: Key, call: str, result_json: str) -> str:
        """Stores a result that is too large for a record. Returns JSON text with an excerpt."""

    def attached_to(self, record: Record) -> set[str]:
        """The ids of the files that a record names."""

    def blobs_of(self, file_ids: Iterable[str]) -> list[str]: ...


@dataclass(frozen=True, slots=True, kw_only=True)
class Ports:
    agent: Agent | None
    inputs: Inputs
    files: Files
    jobs_for: Callable[[Sequence[Record], State, State], Mapping[str, bytes]]
    """The work that these records leave for after their commit, such as webhooks."""

    def agent_for(self, agent: str) -> Agent | None:
        """None if its workers are elsewhere."""
        return self.agent if self.agent and self.agent.serves(agent) else None


@dataclass(slots=True)
class Node:
    """It is also the store's `Listener`."""

    store: Store
    rules: Rules
    limits: Limits
    tasks: Tasks
    metrics: Metrics
    conversations: Registry = field(init=False)
    topics: Topics = field(init=False)
    leases: Leases = field(init=False)
    budgets: Budgets = field(init=False)
    claims: Counter[tuple[str, str, str]] = field(default_factory=Counter)
    """How many each worker holds here, by its tenant, agent and id."""
    ports: Ports = field(init=False)
    """Set by `Hub.start`, since what stands behind them uses the hub in turn."""

    def __post_init__(self) -> None:
        self.conversations = Registry(self.store, self.tasks)
        self.topics = Topics(self.store, self.tasks)
        self.leases = Leases(self.store, self.rules.lease)
        self.budgets = Budgets(self.limits)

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
