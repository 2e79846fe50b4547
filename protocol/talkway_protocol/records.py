"""The records of a conversation's log.

Each says who gets it, in `audiences`. The type around each field says who sees that field and when
it is erased: see `privacy`.
"""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter

from talkway_protocol.base import Author, Classified, Failure, JsonObject, Principal, Role, Usage
from talkway_protocol.content import Part, PersonPart, SourcePart
from talkway_protocol.context import Compaction, CompactionFields, InputAccount
from talkway_protocol.privacy import (
    EVERYONE,
    NOBODY,
    NOT_AGENTS,
    NOT_USERS,
    OPERATORS,
    Checkpoint,
    DerivedPublic,
    Erasable,
    Kept,
    KeptPrivate,
    Opaque,
    Private,
    PrivateUnlessVisible,
)
from talkway_protocol.traces import Trace

Handler = Literal["agent", "human"]
MessageStatus = Literal["complete", "truncated", "cancelled", "interrupted"]
Rating = Literal["up", "down"]
ResultStatus = Literal["ok", "error", "denied", "cancelled", "unknown"]
RunOutcome = Literal["completed", "cancelled", "failed"]
WaitReason = Literal["approval", "input", "client-tool"]
Verdict = Literal["approve", "deny", "answer", "expired", "cancelled"]


class BaseRecord(Classified):
    audiences = NOBODY  # So that a new kind is hidden until it says otherwise.

    id: Kept[str]
    seq: Kept[int]
    """Counts from 1. A role that doesn't see every record sees gaps."""
    author: Kept[Author]
    causes: Kept[list[str]] = []
    """Earlier records that led to this one."""
    at: Kept[datetime]
    """For display. No clock decides the order."""
    metadata: Private[JsonObject | None] = None
    redacted: Kept[Literal[True] | None] = None
    skippable: Kept[Literal[True] | None] = None
    """A release that can't read this record may pass over it.

    Only for one that changes no state, and has no file and nothing derived from other records.
    """


# The conversation


class ConversationCreated(BaseRecord):
    audiences = EVERYONE

    kind: Literal["conversation-created"] = "conversation-created"
    owner: Kept[str]
    agent: Kept[str]
    title: Erasable[str | None] = None


class ConversationUpdated(BaseRecord):
    """Has only what `update-conversation` gave, which may be `metadata`."""

    audiences = EVERYONE
    kind: Literal["conversation-updated"] = "conversation-updated"
    changed: Kept[list[Literal["title", "metadata", "owner"]]] = []
    """So that the state is the same after a redaction, wherever a reader began."""
    owner: Kept[str | None] = None
    title: Erasable[str | None] = None
    """Empty if it was removed."""


class ConversationTitled(BaseRecord):
    """A model's title, under `auto_title`."""

    audiences = EVERYONE
    kind: Literal["conversation-titled"] = "conversation-titled"
    title: DerivedPublic[str | None] = None
    """Absent if the model gave none that could be used."""
    usage: Kept[Usage | None] = None


class SystemInstructions(BaseRecord):
    audiences = NOT_USERS

    kind: Literal["system-instructions"] = "system-instructions"
    text: Erasable[str]


class SettingsChanged(BaseRecord):
    audiences = EVERYONE

    kind: Literal["settings"] = "settings"
    settings: Kept[JsonObject]
    """Only the fields that `configure` gave."""


class Handover(BaseRecord):
    audiences = EVERYONE

    kind: Literal["handover"] = "handover"
    to: Kept[Handler]
    assignee: Kept[str | None] = None
    agent: Kept[str | None] = None
    """The agent that has the conversation from now on. Without it, the same as before."""
    reason: Private[str | None] = None
    call: Kept[str | None] = None
    """The model's `hand_over` call, if that is what made it."""

    @property
    def escalates(self) -> bool:
        """Whether it asks for a person other than its author."""
        return self.to == "human" and self.assignee != self.author.id


class Redaction(BaseRecord):
    audiences = EVERYONE

    kind: Literal["redaction"] = "redaction"
    record: Kept[str]
    record_seq: Kept[int] = 0
    spares_seq: Kept[int | None] = None
    """A compaction whose `seen_seq` is no higher can't have seen the record, and stays whole."""


# What people write


class UserMessage(BaseRecord):
    audiences = EVERYONE

    kind: Literal["user-message"] = "user-message"
    content: Erasable[list[PersonPart]]
    answer: Kept[bool]
    """False if it was appended, and so asks for no run."""
    context: Private[JsonObject | None] = None
    supersedes: Kept[str | None] = None
    """The message that this one edits."""
    supersedes_seq: Kept[int | None] = None
    during: Kept[str | None] = None
    """The run that was active when it arrived. The transcript has it after that run."""
    steers: Kept[Literal[True] | None] = None
    """It may join that run instead. Only a `run-steered` record says that it has."""
    claims: Private[JsonObject | None] = None
    """The author's allow-listed token claims, kept for the run that will answer."""
    outline: Private[str | None] = None
    """Set if a hook changed the text. It tells a resend from an edit, and has no removed word."""
    trace: KeptPrivate[Trace | None] = None
    """With traces on, the span of the run that it starts."""


class MessageWithdrawn(BaseRecord):
    """Sets aside one message that was waiting behind a run."""

    audiences = EVERYONE

    kind: Literal["message-withdrawn"] = "message-withdrawn"
    message: Kept[str]
    replacement: Kept[str | None] = None
    """Its edited version, which is the record before this one and takes its place."""


class Notice(BaseRecord):
    """From an app or an agent, and neither the user's words nor the assistant's."""

    audiences = EVERYONE

    kind: Literal["notice"] = "notice"
    content: Erasable[list[PersonPart]]
    answer: Kept[bool]
    """Whether it asks for a run."""
    during: Kept[str | None] = None
    claims: Private[JsonObject | None] = None
    trace: KeptPrivate[Trace | None] = None


class OperatorMessage(BaseRecord):
    audiences = EVERYONE

    kind: Literal["operator-message"] = "operator-message"
    content: Erasable[list[PersonPart]]
    during: Kept[str | None] = None
    seen_seq: Kept[int | None] = None
    """It answers the messages up to here. Without this, it answers all before it."""

    @property
    def answers_up_to(self) -> int:
        return self.seq if self.seen_seq is None else self.seen_seq


class Note(BaseRecord):
    audiences = OPERATORS

    kind: Literal["note"] = "note"
    content: Erasable[list[PersonPart]]


class Feedback(BaseRecord):
    """Of one author's feedback on a record, the newest counts. Users don't see that of staff."""

    audiences = NOT_AGENTS
    kind: Literal["feedback"] = "feedback"
    skippable: Kept[Literal[True] | None] = True
    record: Kept[str]
    rating: PrivateUnlessVisible[Rating | None] = None
    comment: PrivateUnlessVisible[str | None] = None
    visible: Kept[bool] = False


# Runs


class RunStarted(BaseRecord):
    """Its `id` is the run's. Its causes are what it answers: messages, notices, late decisions."""

    audiences = EVERYONE

    kind: Literal["run-started"] = "run-started"
    agent: Kept[str]
    principal: Kept[Principal]
    supersedes: Kept[str | None] = None
    """The run that this one answers again."""
    trace: KeptPrivate[Trace | None] = None
    """Only with `supersedes`. Any other run has that of its first request."""


class RunSteered(BaseRecord):
    """Its causes are the messages that join the run here. The next generation has them."""

    audiences = EVERYONE

    kind: Literal["run-steered"] = "run-steered"
    run: Kept[str]


class RunClaimed(BaseRecord):
    """Its `id` is the claim."""

    audiences = EVERYONE

    kind: Literal["run-claimed"] = "run-claimed"
    run: Kept[str]
    attempt: Kept[int]
    """1, and one more after each lapse."""


class RunReleased(BaseRecord):
    audiences = EVERYONE

    kind: Literal["run-released"] = "run-released"
    run: Kept[str]
    reason: Kept[Literal["released", "lapsed"]]
    checkpoint: Checkpoint[Any] = None
    """The agent framework's own state."""


class AssistantMessage(BaseRecord):
    """Its `id` is that of the draft that it replaces.

    Its causes are its run, and any results whose sources it carries.
    """

    audiences = EVERYONE

    kind: Literal["assistant-message"] = "assistant-message"
    run: Kept[str]
    content: Erasable[list[Part]]
    status: Kept[MessageStatus]
    usage: Kept[Usage | None] = None
    provider_state: Opaque[JsonObject | None] = None
    """Signatures and other opaque items. They go back to the model and to no subscriber."""


class ModelCall(BaseRecord, InputAccount):
    audiences = NOT_USERS

    kind: Literal["model-call"] = "model-call"
    run: Kept[str]


class RunEnded(BaseRecord):
    audiences = EVERYONE

    kind: Literal["run-ended"] = "run-ended"
    run: Kept[str]
    outcome: Kept[RunOutcome]
    error: Kept[Failure | None] = None


# Tools and waits


class ToolCall(BaseRecord):
    """Its cause is the assistant message that made it."""

    audiences = EVERYONE

    kind: Literal["tool-call"] = "tool-call"
    run: Kept[str]
    name: Kept[str]
    arguments_json: PrivateUnlessVisible[str | None] = None
    """Exact JSON text, so that approver, tool and model see the same digits."""
    external_id: KeptPrivate[str | None] = None
    visible: Kept[bool] = False


class ToolStarted(BaseRecord):
    audiences = EVERYONE

    kind: Literal["tool-started"] = "tool-started"
    call: Kept[str]


class ToolResult(BaseRecord):
    audiences = EVERYONE

    kind: Literal["tool-result"] = "tool-result"
    call: Kept[str]
    status: Kept[ResultStatus]
    result_json: PrivateUnlessVisible[str | None] = None
    sources: PrivateUnlessVisible[list[SourcePart] | None] = None
    """What the tool cited. The run's answer shows them to everyone."""
    visible: Kept[bool] = False


class Wait(BaseRecord):
    audiences = EVERYONE

    kind: Literal["wait"] = "wait"
    run: Kept[str]
    reason: Kept[WaitReason]
    call: Kept[str | None] = None
    prompt: PrivateUnlessVisible[str | None] = None
    answer_schema: PrivateUnlessVisible[JsonObject | None] = Field(default=None, alias="schema")
    roles: Kept[list[Role]]
    groups: KeptPrivate[list[str] | None] = None
    user_groups: Kept[list[str] | None] = None
    """`groups` again if `roles` has `user`, so that a user's page knows whether they may decide."""
    quorum: Kept[int] = 1
    allow_self: Kept[bool] = True
    blocking: Kept[bool] = True
    editable: Kept[list[str] | None] = None
    """The arguments that an approver may correct."""
    parameters: PrivateUnlessVisible[JsonObject | None] = None
    """With `editable`, the tool's JSON Schema."""
    expires_at: Kept[datetime | None] = None
    external_id: KeptPrivate[str | None] = None
    visible: Kept[bool] = False


class Correction(BaseRecord):
    """An approver's arguments for a call, in place of any before. The earlier votes lapse."""

    audiences = EVERYONE
    kind: Literal["correction"] = "correction"
    wait: Kept[str]
    call: Kept[str]
    arguments_json: PrivateUnlessVisible[str | None] = None
    visible: Kept[bool] = False


class Vote(BaseRecord):
    """An approval that doesn't reach the quorum yet."""

    audiences = EVERYONE

    kind: Literal["vote"] = "vote"
    wait: Kept[str]
    reason: PrivateUnlessVisible[str | None] = None
    visible: Kept[bool] = False


class Resume(BaseRecord):
    audiences = EVERYONE

    kind: Literal["resume"] = "resume"
    wait: Kept[str]
    decision: Kept[Verdict]
    value: PrivateUnlessVisible[Any] = None
    reason: PrivateUnlessVisible[str | None] = None
    visible: Kept[bool] = False
    trace: KeptPrivate[Trace | None] = None
    """The span of whoever decided, which the wait's span links to."""


# Compactions


class CompactionRecord(BaseRecord, CompactionFields):
    compaction: Kept[str]
    """The compaction's id, which is that of its `compaction-started` record."""

    def as_compaction(self) -> Compaction:
        fields = {name: getattr(self, name) for name in CompactionFields.model_fields}
        return Compaction(id=self.compaction, record=self.id, **fields)


class CompactionStarted(CompactionRecord):
    audiences = EVERYONE

    kind: Literal["compaction-started"] = "compaction-started"
    trace: KeptPrivate[Trace | None] = None


class CompactionCompleted(CompactionRecord):
    audiences = EVERYONE

    kind: Literal["compaction-completed"] = "compaction-completed"


class CompactionFailed(CompactionRecord):
    audiences = EVERYONE

    kind: Literal["compaction-failed"] = "compaction-failed"


Record = Annotated[
    ConversationCreated
    | ConversationUpdated
    | ConversationTitled
    | SystemInstructions
    | SettingsChanged
    | Handover
    | Redaction
    | UserMessage
    | MessageWithdrawn
    | Notice
    | OperatorMessage
    | Note
    | Feedback
    | RunStarted
    | RunSteered
    | RunClaimed
    | RunReleased
    | AssistantMessage
    | ModelCall
    | RunEnded
    | ToolCall
    | ToolStarted
    | ToolResult
    | Wait
    | Correction
    | Vote
    | Resume
    | CompactionStarted
    | CompactionCompleted
    | CompactionFailed,
    Field(discriminator="kind"),
]

Posted = UserMessage | Notice | OperatorMessage
"""What is written into the dialogue from outside a run, and so may have to wait for one."""

RECORD: TypeAdapter[Record] = TypeAdapter(Record)
