"""What the rules need to know of a log. It is small and bounded, however long the log is.

A run is `claimable`, `running` or `waiting`:

    from        on                                       to
    (none)      a request, while the agent is handling   claimable
    claimable   claim-run                                running
    claimable   nobody claims it in time                 ended: failed
    running     release-run, or its lease lapses         waiting if a blocking wait is open,
                                                         else claimable
    running     end-run, or the third lapse              ended
    waiting     its last blocking wait ends              claimable
    any         cancel                                   ended: cancelled
"""

from dataclasses import dataclass, field
from datetime import datetime

from pydantic import TypeAdapter

from talkway_protocol.base import JsonObject, Principal
from talkway_protocol.context import Compaction, CompactionStatus, SeqRange
from talkway_protocol.frames import RunStatus
from talkway_protocol.records import Handler, ToolCall, Vote, Wait


@dataclass(frozen=True, slots=True, kw_only=True)
class Request:
    """Something that waits for a run: a message, or the decision on a non-blocking approval."""

    id: str
    seq: int
    principal: Principal
    tokens: int = 0
    outcome: "WaitOutcome | None" = None
    """Set for a decision."""


@dataclass(frozen=True, slots=True, kw_only=True)
class WaitOutcome:
    """Points a worker to the `resume` record that ended a wait."""

    seq: int
    call: str | None
    external_id: str | None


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
class Run:
    id: str
    seq: int
    principal: Principal
    requests: tuple[str, ...]
    first_seq: int
    """Of its oldest request."""
    free_since: datetime
    """When it last became claimable."""
    claim: Claim | None = None
    lapses: int = 0
    steps: int = 0
    answered: bool = False
    """Its newest message is finished and called nothing, so only `end-run` is left."""
    checkpoint_seq: int | None = None
    outcomes: tuple[WaitOutcome, ...] = ()
    """The ended waits that its checkpoint doesn't know of."""


@dataclass(frozen=True, slots=True, kw_only=True)
class OpenCall:
    """A tool call without a result."""

    record: ToolCall
    run: str | None
    """The run that may carry it out. None while a non-blocking approval holds it back."""
    gated: bool = False
    approvers: tuple[str, ...] = ()
    started_under: str | None = None
    """The claim under which it was last started."""


@dataclass(frozen=True, slots=True, kw_only=True)
class OpenWait:
    record: Wait
    principal: Principal
    votes: tuple[Vote, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class SummaryRef:
    """Points to a `compaction-completed` record whose summary still holds."""

    id: str
    seq: int
    through_seq: int
    read_from_seq: int


@dataclass(frozen=True, slots=True, kw_only=True)
class State:
    seq: int = 0
    active_at: datetime | None = None
    owner: str | None = None
    """None until the conversation is created."""
    owner_name: str | None = None
    agent: str = ""
    title: str | None = None
    preview: str = ""

    settings: JsonObject = field(default_factory=dict)
    """Only what was stored with `configure`."""
    settings_seq: int = 0
    instructions_seq: int = 0

    handler: Handler = "agent"
    assignee: str | None = None
    assignee_name: str | None = None
    escalated: bool = False

    waiting: tuple[Request, ...] = ()
    run: Run | None = None
    last_run: Run | None = None
    calls: dict[str, OpenCall] = field(default_factory=dict)
    waits: dict[str, OpenWait] = field(default_factory=dict)

    speaker: str | None = None
    """The author of the newest user message."""
    edit_floor: int = 0
    """Nothing up to this `seq` can be edited or regenerated: others have built on it."""
    superseded: tuple[SeqRange, ...] = ()
    """What edits above the floor have replaced."""
    revised_seq: int = 0
    """Of the newest edit, regeneration or redaction. What was read before it may be gone."""

    compactions: tuple[Compaction, ...] = ()
    """The newest few, oldest first. Only the last can be pending."""
    compaction_started_at: datetime | None = None
    summaries: tuple[SummaryRef, ...] = ()
    """The newest few, oldest first, so that an edit can fall back on an earlier one."""

    @property
    def claim(self) -> Claim | None:
        return self.run.claim if self.run else None

    @property
    def run_status(self) -> RunStatus | None:
        if self.run is None:
            return None
        if self.run.claim:
            return "running"
        return "waiting" if self.is_blocked else "claimable"

    @property
    def is_blocked(self) -> bool:
        # A blocking wait never outlives its run, so any that is open is the active run's.
        return any(wait.record.blocking for wait in self.waits.values())

    @property
    def run_calls(self) -> list[OpenCall]:
        """The open calls of the active run."""
        return [call for call in self.calls.values() if self.run and call.run == self.run.id]

    @property
    def pending_compaction(self) -> Compaction | None:
        if self.compactions and self.compactions[-1].status is CompactionStatus.PENDING:
            return self.compactions[-1]
        return None

    def wait_on(self, call: str) -> OpenWait | None:
        return next((wait for wait in self.waits.values() if wait.record.call == call), None)


_CHECKPOINT_VERSION = b"4:"
"""Change it whenever `State` or `fold` changes: older checkpoints are then rebuilt from the log."""
_STATE = TypeAdapter(State)


def to_checkpoint(state: State) -> bytes:
    return _CHECKPOINT_VERSION + _STATE.dump_json(state, exclude_defaults=True)


def from_checkpoint(checkpoint: bytes) -> State | None:
    """None if another version wrote it."""
    if not checkpoint.startswith(_CHECKPOINT_VERSION):
        return None
    return _STATE.validate_json(checkpoint.removeprefix(_CHECKPOINT_VERSION))
