"""What a client may ask for. Each command but `write-draft` gets exactly one reply."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator

from talkway_protocol.base import Failure, Id, JsonObject, Usage, WireModel, not_minted
from talkway_protocol.content import DraftPartType, Part, PersonPart, TextPart
from talkway_protocol.records import Handler, Rating
from talkway_protocol.settings import ConversationSettings, WhenBusy
from talkway_protocol.traces import Trace

MAX_CALLS = 128
"""Tool calls in one message."""
LONGEST_TITLE = 256
LONGEST_REASON = 4096
LONGEST_PROGRESS = 1000
LONGEST_URL = 2048
MAX_SOURCES = 50
"""Of one result, and of one answer."""


def _as_parts(content: object) -> object:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _not_blank(content: list[PersonPart]) -> list[PersonPart]:
    if all(isinstance(part, TextPart) and not part.text.strip() for part in content):
        raise ValueError("a message needs text or an attachment")
    return content


def _any_string(text: object) -> str:
    if not isinstance(text, str):
        raise ValueError("must be a string")
    return text


Name = Annotated[str, Field(min_length=1, max_length=256)]
PersonContent = Annotated[
    list[PersonPart],
    BeforeValidator(_as_parts, json_schema_input_type=str | list[PersonPart]),
    AfterValidator(_not_blank),
]
AgentContent = Annotated[
    list[Part], BeforeValidator(_as_parts, json_schema_input_type=str | list[Part])
]


class Hello(WireModel):
    """A socket's first frame."""

    type: Literal["hello"] = "hello"
    protocol: int
    token: str = ""


class BaseCommand(WireModel):
    id: Annotated[Id, AfterValidator(not_minted)]


# About the connection


class Subscribe(BaseCommand):
    type: Literal["subscribe"] = "subscribe"
    channel: Name
    after: Name | None = None
    """The last cursor received on this channel."""


class Unsubscribe(BaseCommand):
    type: Literal["unsubscribe"] = "unsubscribe"
    channel: Name


class Refresh(BaseCommand):
    type: Literal["refresh"] = "refresh"
    token: str


# About one conversation


class ConversationCommand(BaseCommand):
    conversation: Id
    tenant: str | None = Field(default=None, max_length=256)
    """Which of its `tenants` a worker acts for. Without it, the token's own."""
    traceparent: str | None = None
    """W3C Trace Context. An invalid one is ignored, and a resend may have another."""


class TracedCommand(ConversationCommand):
    _trace: Trace | None = None
    """With traces on, the span of what it asks for, or else that of its caller."""


class History(ConversationCommand):
    type: Literal["history"] = "history"
    before: int | None = Field(default=None, ge=1)
    limit: int = Field(default=100, ge=1)
    """A page has 1,000 records at most, whatever this asks for."""


class Typing(ConversationCommand):
    """Shows on the presence channel, to which the sender must be subscribed."""

    type: Literal["typing"] = "typing"
    typing: bool = True


class CreateConversation(ConversationCommand):
    type: Literal["create-conversation"] = "create-conversation"
    owner: Name | None = None
    agent: Id | None = None
    title: Name | None = None
    metadata: JsonObject | None = None


class UpdateConversation(ConversationCommand):
    """Changes what it gives, which is one field at least."""

    type: Literal["update-conversation"] = "update-conversation"
    title: str | None = Field(default=None, max_length=LONGEST_TITLE)
    """An empty one removes it."""
    metadata: JsonObject | None = None
    """Replaces the whole object."""
    owner: Name | None = None


class _Message(TracedCommand):
    content: PersonContent
    causes: list[Id] = []
    _outline: str | None = None
    """That of the record, once a hook has changed `content`."""


class SendMessage(_Message):
    type: Literal["send-message"] = "send-message"
    context: JsonObject | None = None
    supersedes: Id | None = None
    when_busy: WhenBusy | None = None
    """In place of the conversation's setting, for this message."""
    if_waiting: bool | None = None
    """With `supersedes`: refuses the edit if a run has taken that message, and so ends no run."""


class WithdrawMessage(ConversationCommand):
    type: Literal["withdraw-message"] = "withdraw-message"
    message: Id
    """One of the sender's own that waits behind a run."""


class AppendMessage(_Message):
    type: Literal["append-message"] = "append-message"
    context: JsonObject | None = None


class PostNotice(_Message):
    type: Literal["post-notice"] = "post-notice"
    answer: bool = False
    """Starts a run, whose principal is the poster."""


class AddNote(_Message):
    type: Literal["add-note"] = "add-note"


class Reply(_Message):
    type: Literal["reply"] = "reply"
    seen_seq: int | None = Field(default=None, ge=0)
    """The newest record that its author had seen. Later messages stay unanswered."""


class GiveFeedback(ConversationCommand):
    type: Literal["give-feedback"] = "give-feedback"
    record: Id
    """An `assistant-message` or an `operator-message`."""
    rating: Rating
    comment: str | None = Field(default=None, max_length=LONGEST_REASON)


class Regenerate(TracedCommand):
    type: Literal["regenerate"] = "regenerate"
    run: Id


class ResumeWait(TracedCommand):
    type: Literal["resume"] = "resume"
    wait: Id
    decision: Literal["approve", "deny", "answer"]
    value: Any = None
    reason: str | None = Field(default=None, max_length=LONGEST_REASON)
    arguments_json: str | None = None
    """All the arguments that an approval is for. Without it, those that the model wrote."""
    _value_json: str | None = None
    """`value` with the digits that were sent, where it has lost some as a float."""


class Cancel(ConversationCommand):
    type: Literal["cancel"] = "cancel"
    run: Id


class Configure(ConversationCommand):
    type: Literal["configure"] = "configure"
    settings: ConversationSettings
    """Only the fields that are set count."""

    def to_wire(self) -> JsonObject:
        changes = self.settings.model_dump(mode="json", exclude_unset=True, exclude_none=True)
        return super().to_wire() | {"settings": changes}


class SetInstructions(ConversationCommand):
    type: Literal["set-instructions"] = "set-instructions"
    text: str


class Compact(TracedCommand):
    type: Literal["compact"] = "compact"


class Redact(ConversationCommand):
    type: Literal["redact"] = "redact"
    record: Id


class HandOver(ConversationCommand):
    type: Literal["hand-over"] = "hand-over"
    to: Handler
    assignee: Name | None = None
    agent: Id | None = None
    """With `to: "agent"`, which one. Without it, the one that had the conversation."""
    reason: str | None = Field(default=None, max_length=LONGEST_REASON)
    claim: Id | None = None
    """An agent escalates under its claim: this one, or else the one that its `sub` holds."""


# From a worker


class ClaimRun(ConversationCommand):
    type: Literal["claim-run"] = "claim-run"
    run: Id
    claim: Id | None = None
    """Picks the worker's own claim up again after a reconnect."""
    agent: Id | None = None
    """That of the offer. The claim is refused if the run has been handed to another since."""


class ClaimedCommand(ConversationCommand):
    claim: Id


class GetModelInput(ClaimedCommand):
    type: Literal["model-input"] = "model-input"
    model: Name | None = None
    """The model that the worker will ask, for its `model-call` and the usage."""
    peek: bool | None = None
    """No model will get this input, so the messages that steer the run are left for the next."""


class WriteDraft(WireModel):
    """Has no `id`, and no reply unless it fails."""

    type: Literal["write-draft"] = "write-draft"
    conversation: Id
    tenant: str | None = Field(default=None, max_length=256)
    claim: Id
    chunk: int = Field(ge=0, lt=2**31)
    """Counts from 0 through the whole claim. A repeated number is ignored."""
    part_type: DraftPartType = "text"
    text: Annotated[str, PlainValidator(_any_string, json_schema_input_type=str)]
    """May end in half a surrogate pair, which the next chunk completes."""


class NewCall(WireModel):
    name: Name
    arguments_json: str
    external_id: Name | None = None


class FinishMessage(ClaimedCommand):
    type: Literal["finish-message"] = "finish-message"
    content: AgentContent | None = None
    """The draft, if left out."""
    status: Literal["complete", "truncated"] = "complete"
    usage: Usage | None = None
    model: Name | None = None
    """Whose `usage` it is. Without it, that of the `model-call`."""
    calls: list[NewCall] = Field(default=[], max_length=MAX_CALLS)
    metadata: JsonObject | None = None
    provider_state: JsonObject | None = None
    input_seq: int | None = None
    """Of the input that it was made from. It is refused if the run has taken a message since."""
    _ends_run: bool = False
    """The built-in agent would send `end-run` next if this answers the run, and saves an append."""


class StartTool(ClaimedCommand):
    type: Literal["start-tool"] = "start-tool"
    call: Id


class ReportProgress(ClaimedCommand):
    """It is passed on and not stored. Of several in quick succession, the newest counts."""

    type: Literal["report-progress"] = "report-progress"
    call: Id
    text: str = Field(max_length=LONGEST_PROGRESS)
    """Replaces the call's last. An empty one removes it."""


class Source(WireModel):
    url: str = Field(min_length=1, max_length=LONGEST_URL)
    title: str | None = Field(default=None, max_length=LONGEST_TITLE)


class ReportResult(ClaimedCommand):
    type: Literal["report-result"] = "report-result"
    call: Id
    status: Literal["ok", "error", "unknown"]
    result_json: str
    sources: list[Source] | None = Field(default=None, max_length=MAX_SOURCES)
    """The run's answer will carry them as `source` parts."""


class OpenWait(ClaimedCommand):
    type: Literal["open-wait"] = "open-wait"
    reason: Literal["input", "approval"]
    prompt: str
    answer_schema: JsonObject | None = Field(default=None, alias="schema")
    roles: list[Literal["user", "operator", "app"]] = Field(min_length=1)
    external_id: Name | None = None
    expires_in_s: float | None = Field(default=None, gt=0, le=1e9)


class ReleaseRun(ClaimedCommand):
    type: Literal["release-run"] = "release-run"
    checkpoint: Any = None


class EndRun(ClaimedCommand):
    type: Literal["end-run"] = "end-run"
    outcome: Literal["completed", "cancelled", "failed"]
    error: Failure | None = None
    usage: Usage | None = None
    """Of a generation that no `finish-message` has reported."""


WritingCommand = (
    CreateConversation
    | UpdateConversation
    | SendMessage
    | WithdrawMessage
    | AppendMessage
    | PostNotice
    | AddNote
    | Reply
    | GiveFeedback
    | Regenerate
    | ResumeWait
    | Cancel
    | Configure
    | SetInstructions
    | Compact
    | Redact
    | HandOver
    | ClaimRun
    | FinishMessage
    | StartTool
    | ReportResult
    | OpenWait
    | ReleaseRun
    | EndRun
)
Command = (
    WritingCommand
    | WriteDraft
    | GetModelInput
    | ReportProgress
    | History
    | Typing
    | Subscribe
    | Unsubscribe
    | Refresh
)
