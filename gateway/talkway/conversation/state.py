"""What the rules need to know of a log. It is small and bounded, however long the log is."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from talkway.conversation.lifecycles import CallStage
from talkway_protocol.base import JsonObject, Principal
from talkway_protocol.content import SourcePart
from talkway_protocol.context import Compaction, SeqRange
from talkway_protocol.frames import ConversationState, RunStatus
from talkway_protocol.records import Correction, Handler, Handover, ToolCall, Vote, Wait
from talkway_protocol.traces import Trace


@dataclass(frozen=True, slots=True, kw_only=True)
class WaitOutcome:
    """Points a worker to the `resume` record that ended a wait."""

    seq: int
    call: str | None
    external_id: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Queued:
    """A request that waits for a run: a message, a notice, or a non-blocking approval's end."""

    id: str
    seq: int
    at: datetime
    principal: Principal
    tokens: int = 0
    outcome: WaitOutcome | None = None
    """Set for an approval."""
    place: int
    """Its `seq`, or that of the message whose place it took. For an approval, that of its call."""
    agent: str | None = None
    """For an approval, that of its call."""
    follows_seq: int | None = None
    """For a user's message, that of the one before it."""
    trace: Trace | None = None
    """The span of the run that it starts."""

    @property
    def is_message(self) -> bool:
        return self.follows_seq is not None


class Citation(NamedTuple):
    result: str
    source: SourcePart


@dataclass(frozen=True, slots=True, kw_only=True)
class Claim:
    id: str
    seq: int
    worker: str
    at: datetime
    messages: int = 0

    @property
    def draft_id(self) -> str:
        """The id of the message being written. Every node derives the same one."""
        return f"{self.id}_{self.messages}"


@dataclass(frozen=True, slots=True, kw_only=True)
class Generation:
    """A `model-call` that has no answer yet. Its estimate has been charged."""

    at: datetime
    model: str | None
    prompt_tokens: int
    owner: str
    """The conversation's, at the time."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Run:
    id: str
    seq: int
    agent: str
    """After a handover it follows the conversation's, once its calls and waits have ended."""
    first_agent: str
    principal: Principal
    requests: dict[str, int]
    """The ids of what it answers, in order, and the tokens of each."""
    request_seq: int
    """Of the newest that it started with."""
    place: int
    """The transcript has it after the messages below this `seq`, and before the others."""
    free_since: datetime
    """When it last became claimable."""
    input_seq: int = 0
    """When its worker last read the conversation: at its `model-call`, or else at its claim."""
    claim: Claim | None = None
    lapses: int = 0
    steps: int = 0
    """Of its present agent."""
    handovers: int = 0
    generation: Generation | None = None
    answered: bool = False
    """Its newest message is finished and called nothing, so only `end-run` is left."""
    checkpoint_seq: int | None = None
    outcomes: tuple[WaitOutcome, ...] = ()
    """The ended waits that its checkpoint doesn't know of."""
    citations: tuple[Citation, ...] = ()
    """What its tools have cited since its last answer."""

    steering: tuple[Queued, ...] = ()
    """What its next generation takes. Until then they are in the queue too."""
    stale_steps: int = 0
    """The messages with calls that it has written without those."""
    steered: int = 0
    """How often `steering` has begun to fill."""
    taken_seq: int = 0
    """When it last took them."""
    steered_seq: int = 0
    """Of the newest that it took with no older message still waiting."""
    unanswered: tuple[Queued, ...] = ()
    """What it has taken and written nothing after."""
    held_seq: int | None = None
    """Of the oldest message that doesn't steer it, and that the transcript has after it."""

    trace: Trace | None = None
    """Its span. Only a run that has one notes the two times."""
    started_at: datetime | None = None
    step_at: datetime | None = None
    """Of its worker's newest record or input, from which the next generation counts."""


@dataclass(frozen=True, slots=True, kw_only=True)
class OpenCall:
    """A tool call without a result."""

    record: ToolCall
    principal: Principal
    """Of the run that made it, which it may outlive."""
    place: int
    """Of that run."""
    agent: str
    """Of that run, when it was made."""
    stage: CallStage = "ready"
    correction: Correction | None = None
    approvers: tuple[str, ...] = ()
    replaced: bool = False
    """An edit or a regeneration has set it aside and left it open, as release 0.1 did."""
    run_trace: Trace | None = None
    """The span of the run that made it, and later of the one that its approval starts."""
    started_at: datetime | None = None
    """Of its first start, if it has a span."""

    @property
    def trace(self) -> Trace | None:
        return self.run_trace.child(self.record.id) if self.run_trace else None

    @property
    def arguments_json(self) -> str:
        """What it would run with. Neither record can be redacted while it is open."""
        return (self.correction or self.record).arguments_json or "{}"

    @property
    def has_started(self) -> bool:
        return self.stage in ("started", "interrupted")

    @property
    def is_void(self) -> bool:
        return self.replaced and not self.has_started


class SummaryRef(NamedTuple):
    """Points to a `compaction-completed` record whose summary still holds."""

    number: int
    """One more than that of the one before it."""
    seq: int
    through_seq: int
    seen_seq: int | None


class Preview(NamedTuple):
    seq: int
    text: str
    run: str | None
    """Set for an answer."""
    by_customer: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class State:
    seq: int = 0
    active_at: datetime | None = None
    shared: ConversationState = field(default_factory=ConversationState)
    """The part that clients hold too. `published` adds the defaults and what may be edited."""
    owner_name: str | None = None
    former_owners: tuple[str, ...] = ()
    """The last few."""
    metadata_seq: int = 1
    previews: tuple[Preview, ...] = ()
    """Of the newest few messages, so that a redaction has one to fall back on."""

    settings: JsonObject = field(default_factory=dict)
    """Only what was stored with `configure`."""
    instructions_seq: int = 0

    handover: Handover | None = None
    """The one whose `reason` the inbox shows."""
    assignee_name: str | None = None
    taken: bool = False
    """The assignee has taken it over or replied."""
    escalated_at: datetime | None = None
    """Set until someone takes it over, or replies after they have seen it."""
    escalated_seq: int = 0

    queue: tuple[Queued, ...] = ()
    placed_seq: int = 0
    """A message up to here has its place in the transcript. A later one goes before its run."""
    run: Run | None = None
    last_run: Run | None = None
    failed: bool = False
    """The last run failed, and no run, edit or operator's reply has followed."""
    calls: dict[str, OpenCall] = field(default_factory=dict)

    speaker: str | None = None
    """The author of the newest user message."""
    spoke_seq: int = 0
    """Of that message."""
    edit_floor: int = 0
    """Nothing up to this `seq` can be edited or regenerated: others have built on it."""
    superseded: tuple[SeqRange, ...] = ()
    """What can't be edited above the floor: it was set aside, or is out of order."""
    revised_seq: int = 0
    """Of the newest edit, regeneration or redaction. What was read before it may be gone."""
    redaction_seq: int = 0

    compaction_started_at: datetime | None = None
    compaction_started_seq: int = 0
    compaction_payer: str = ""
    compaction_trace: Trace | None = None
    summaries: tuple[SummaryRef, ...] = ()
    """What an edit or a redaction can fall back on, oldest first: the newest, and ever fewer."""

    @property
    def owner(self) -> str | None:
        """None until the conversation is created."""
        return self.shared.owner

    @property
    def agent(self) -> str:
        return self.shared.agent or ""

    @property
    def answering(self) -> str:
        """The agent of the active run, or else of the next."""
        return self.run.agent if self.run else self.agent

    @property
    def run_is_done(self) -> bool:
        """The run has its answer and no open call, so all that is left is to end it."""
        return bool(self.run and self.run.answered and not self.run_calls)

    @property
    def run_can_pass(self) -> bool:
        """The conversation has another agent than its run, which has left nothing open."""
        is_clear = not self.run_calls and not any(wait.blocking for wait in self.waits)
        return self.answering != self.agent and is_clear

    @property
    def handler(self) -> Handler:
        return self.shared.handler

    @property
    def waits(self) -> list[Wait]:
        return self.shared.waits

    @property
    def run_status(self) -> RunStatus | None:
        return self.shared.run.status if self.shared.run else None

    @property
    def claim(self) -> Claim | None:
        return self.run.claim if self.run else None

    @property
    def run_trace(self) -> Trace | None:
        return self.run.trace if self.run else None

    @property
    def generation_trace(self) -> Trace | None:
        """The span of the message that is being written, or that comes next."""
        return self.run_trace.child(self.claim.draft_id) if self.run_trace and self.claim else None

    @property
    def run_calls(self) -> list[OpenCall]:
        """The open calls of the active run."""
        return [call for call in self.calls.values() if call.stage not in ("deferred", "approved")]

    @property
    def pending_compaction(self) -> Compaction | None:
        return self.shared.compactions[-1] if self.shared.compaction_in_progress else None

    def wait(self, wait_id: str) -> Wait | None:
        return next((wait for wait in self.waits if wait.id == wait_id), None)

    def wait_on(self, call: str) -> Wait | None:
        return next((wait for wait in self.waits if wait.call == call), None)

    def votes_on(self, wait: Wait) -> list[Vote]:
        return [vote for vote in self.shared.votes if vote.wait == wait.id]

    def principal_of(self, wait: Wait) -> Principal:
        """Whose request led to an open wait. One without a call never outlives its run."""
        asker = self.calls[wait.call] if wait.call else self.run
        assert asker
        return asker.principal

    def trace_of(self, wait: Wait) -> Trace | None:
        """The span of an open wait."""
        run = self.calls[wait.call].run_trace if wait.call else self.run_trace
        return run.child(wait.id) if run else None

    def can_edit(self, seq: int) -> bool:
        return seq > self.edit_floor and not any(a <= seq <= b for a, b in self.superseded)

    def calls_after(self, message_seq: int) -> list[OpenCall]:
        """The open calls that the transcript has after a message, and so an edit sets aside."""
        return [call for call in self.calls.values() if message_seq < call.place]

    def calls_of(self, run: str) -> list[OpenCall]:
        return [call for call in self.calls.values() if call.record.run == run]


_STATE_VERSION = 14
"""Raise it whenever `State` or `fold` changes."""
RECORDS_DIGEST = "ce8837cd"
"""Stands for all the forms that a record can take. A test says when it must change, and to what."""
_CHECKPOINT_VERSION = f"{_STATE_VERSION}-{RECORDS_DIGEST}:".encode()
"""A node folds the log itself after any other, and so finds the records that it can't read."""
_STATE = TypeAdapter(State)


def to_checkpoint(state: State) -> bytes:
    return _CHECKPOINT_VERSION + _STATE.dump_json(state, exclude_defaults=True)


def from_checkpoint(checkpoint: bytes) -> State | None:
    """None if another version wrote it. It is only a cache."""
    if not checkpoint.startswith(_CHECKPOINT_VERSION):
        return None
    try:
        return _STATE.validate_json(checkpoint.removeprefix(_CHECKPOINT_VERSION))
    except ValidationError:
        return None
