"""The records of a conversation's log.

A field marked "private" is absent for users and viewers, unless the record is `visible`.
"""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter

from talkway_protocol.base import Author, Failure, JsonObject, Principal, Role, Usage, WireModel
from talkway_protocol.content import Part, PersonPart
from talkway_protocol.context import Compaction, CompactionFields, InputAccount

Handler = Literal["agent", "human"]
MessageStatus = Literal["complete", "truncated", "cancelled", "interrupted"]
ResultStatus = Literal["ok", "error", "denied", "cancelled", "unknown"]
RunOutcome = Literal["completed", "cancelled", "failed"]
WaitReason = Literal["approval", "input", "client-tool"]
Verdict = Literal["approve", "deny", "answer", "expired", "cancelled"]


class BaseRecord(WireModel):
    id: str
    seq: int
    """Counts from 1. A role that doesn't see every record sees gaps."""
    author: Author
    causes: list[str] = []
    """Earlier records that led to this one."""
    at: datetime
    """For display. No clock decides the order."""
    metadata: JsonObject | None = None
    redacted: Literal[True] | None = None


# The conversation


class ConversationCreated(BaseRecord):
    kind: Literal["conversation-created"] = "conversation-created"
    owner: str
    agent: str
    title: str | None = None


class SystemInstructions(BaseRecord):
    kind: Literal["system-instructions"] = "system-instructions"
    text: str


class SettingsChanged(BaseRecord):
    kind: Literal["settings"] = "settings"
    settings: JsonObject
    """Only the fields that `configure` gave."""


class Handover(BaseRecord):
    kind: Literal["handover"] = "handover"
    to: Handler
    assignee: str | None = None

    @property
    def escalates(self) -> bool:
        """Whether it asks for a person other than its author."""
        return self.to == "human" and self.assignee != self.author.id


class Redaction(BaseRecord):
    kind: Literal["redaction"] = "redaction"
    record: str
    record_seq: int = 0


# What people write


class UserMessage(BaseRecord):
    kind: Literal["user-message"] = "user-message"
    content: list[PersonPart]
    answer: bool
    """False if it was appended, and so asks for no run."""
    context: JsonObject | None = None
    supersedes: str | None = None
    """The message that this one edits."""
    supersedes_seq: int | None = None
    during: str | None = None
    """The run that was active when it arrived. The transcript has it after that run."""
    claims: JsonObject | None = None
    """The author's allow-listed token claims, kept for the run that will answer."""


class OperatorMessage(BaseRecord):
    kind: Literal["operator-message"] = "operator-message"
    content: list[PersonPart]
    during: str | None = None


class Note(BaseRecord):
    kind: Literal["note"] = "note"
    content: list[PersonPart]


# Runs


class RunStarted(BaseRecord):
    """Its `id` is the run's. Its causes are the messages, or the late decisions, it answers."""

    kind: Literal["run-started"] = "run-started"
    agent: str
    principal: Principal
    supersedes: str | None = None
    """The run that this one answers again."""


class RunClaimed(BaseRecord):
    """Its `id` is the claim."""

    kind: Literal["run-claimed"] = "run-claimed"
    run: str
    attempt: int
    """1, and one more after each lapse."""


class RunReleased(BaseRecord):
    kind: Literal["run-released"] = "run-released"
    run: str
    reason: Literal["released", "lapsed"]
    checkpoint: Any = None
    """The agent framework's own state."""


class AssistantMessage(BaseRecord):
    """Its `id` is that of the draft that it replaces."""

    kind: Literal["assistant-message"] = "assistant-message"
    run: str
    content: list[Part]
    status: MessageStatus
    usage: Usage | None = None
    provider_state: JsonObject | None = None
    """Signatures and other opaque items. They go back to the model and to no subscriber."""


class ModelCall(BaseRecord, InputAccount):
    kind: Literal["model-call"] = "model-call"
    run: str


class RunEnded(BaseRecord):
    kind: Literal["run-ended"] = "run-ended"
    run: str
    outcome: RunOutcome
    error: Failure | None = None


# Tools and waits


class ToolCall(BaseRecord):
    """Its cause is the assistant message that made it."""

    kind: Literal["tool-call"] = "tool-call"
    run: str
    name: str
    arguments_json: str | None = None
    """Private. Exact JSON text, so that approver, tool and model see the same digits."""
    external_id: str | None = None
    visible: bool = False


class ToolStarted(BaseRecord):
    kind: Literal["tool-started"] = "tool-started"
    call: str


class ToolResult(BaseRecord):
    kind: Literal["tool-result"] = "tool-result"
    call: str
    status: ResultStatus
    result_json: str | None = None
    """Private."""
    visible: bool = False


class Wait(BaseRecord):
    kind: Literal["wait"] = "wait"
    run: str
    reason: WaitReason
    call: str | None = None
    prompt: str | None = None
    """Private."""
    answer_schema: JsonObject | None = Field(default=None, alias="schema")
    """Private."""
    roles: list[Role]
    groups: list[str] | None = None
    quorum: int = 1
    allow_self: bool = True
    blocking: bool = True
    expires_at: datetime | None = None
    external_id: str | None = None
    visible: bool = False


class Vote(BaseRecord):
    """An approval that doesn't reach the quorum yet."""

    kind: Literal["vote"] = "vote"
    wait: str
    reason: str | None = None
    """Private."""
    visible: bool = False


class Resume(BaseRecord):
    kind: Literal["resume"] = "resume"
    wait: str
    decision: Verdict
    value: Any = None
    """Private."""
    reason: str | None = None
    """Private."""
    visible: bool = False


# Compactions


class CompactionRecord(BaseRecord, CompactionFields):
    compaction: str
    """The compaction's id, which is that of its `compaction-started` record."""

    def as_compaction(self) -> Compaction:
        fields = {name: getattr(self, name) for name in CompactionFields.model_fields}
        return Compaction(id=self.compaction, **fields)


class CompactionStarted(CompactionRecord):
    kind: Literal["compaction-started"] = "compaction-started"


class CompactionCompleted(CompactionRecord):
    kind: Literal["compaction-completed"] = "compaction-completed"


class CompactionFailed(CompactionRecord):
    kind: Literal["compaction-failed"] = "compaction-failed"


Record = Annotated[
    ConversationCreated
    | SystemInstructions
    | SettingsChanged
    | Handover
    | Redaction
    | UserMessage
    | OperatorMessage
    | Note
    | RunStarted
    | RunClaimed
    | RunReleased
    | AssistantMessage
    | ModelCall
    | RunEnded
    | ToolCall
    | ToolStarted
    | ToolResult
    | Wait
    | Vote
    | Resume
    | CompactionStarted
    | CompactionCompleted
    | CompactionFailed,
    Field(discriminator="kind"),
]

RECORD: TypeAdapter[Record] = TypeAdapter(Record)
