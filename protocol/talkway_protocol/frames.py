"""What the gateway sends."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, SerializerFunctionWrapHandler, model_serializer

from talkway_protocol.base import Author, Classified, JsonObject, Principal, WireModel
from talkway_protocol.content import DraftPartType, Part
from talkway_protocol.context import Compaction, SeqRange
from talkway_protocol.privacy import Erasable, Kept, Private
from talkway_protocol.records import (
    Correction,
    Handler,
    Record,
    Resume,
    ToolCall,
    UserMessage,
    Vote,
    Wait,
)
from talkway_protocol.settings import ConversationSettings

ResetReason = Literal["new", "unknown-cursor", "rights-changed", "store-changed"]
RunStatus = Literal["claimable", "running", "waiting"]

KEPT_COMPACTIONS = 5
"""How many a `ConversationState` lists."""
_WRITERS = ("user", "operator", "app")


class RunState(Classified):
    id: Kept[str]
    status: Kept[RunStatus]
    principal: Kept[Principal]


class Editable(WireModel):
    """What the gateway would let someone edit or regenerate just now."""

    author: str | None = None
    """The one person who may edit."""
    messages: list[SeqRange] = []
    """That person may edit each `user-message` whose `seq` is in one of these ranges."""
    run: str | None = None
    """The run that may be regenerated."""
    principal: str | None = None
    """Who may regenerate it, beside operators and apps."""
    waiting: list[str] | None = None
    """The messages that wait behind the active run. Their authors may edit or withdraw them."""

    def allows_withdraw(self, actor: Author, record: Record) -> bool:
        is_own = actor.id == record.author.id and actor.role in _WRITERS
        return is_own and record.id in (self.waiting or ())

    def allows_edit(self, actor: Author, record: Record) -> bool:
        if self.allows_withdraw(actor, record):
            return True
        is_own = isinstance(record, UserMessage) and actor.id == self.author
        is_listed = any(first <= record.seq <= last for first, last in self.messages)
        return is_own and is_listed and actor.role in _WRITERS

    def allows_regenerate(self, actor: Author) -> bool:
        is_own = actor.role == "user" and actor.id == self.principal
        return self.run is not None and (is_own or actor.role in ("operator", "app"))


class Steering(Classified):
    """A message that steers a run, for whoever decides a wait that was opened without it."""

    message: Kept[str]
    seq: Kept[int]
    text: Erasable[str]
    """Its start."""
    until_seq: Kept[int | None] = None
    """Where the run took it, or ended."""

    def bears_on(self, wait: Wait) -> bool:
        return self.until_seq is None or wait.seq < self.until_seq


class ConversationState(Classified):
    """What a client needs beside the newest page of records."""

    owner: Kept[str | None] = None
    """Absent until the conversation exists."""
    agent: Kept[str | None] = None
    title: Erasable[str | None] = None
    title_seq: Kept[int] = 1
    """Of the record that set the title, so that a redaction can take it away."""
    title_generated: Kept[bool] = False
    run: Kept[RunState | None] = None
    handler: Kept[Handler] = "agent"
    assignee: Kept[str | None] = None
    waits: Kept[list[Wait]] = []
    calls: Kept[list[ToolCall]] = []
    """The calls of the open waits."""
    votes: Kept[list[Vote]] = []
    """The votes on the open waits, since any correction."""
    corrections: Kept[list[Correction]] = []
    """The newest of each open wait."""
    steering: Kept[list[Steering]] = []
    """The newest few that are yet to be taken, or that bear on an open wait."""
    settings: Kept[ConversationSettings] = ConversationSettings()
    compactions: Kept[list[Compaction]] = []
    """The newest few, oldest first."""
    compaction_in_progress: Kept[bool] = False
    editable: Kept[Editable] = Editable()
    """No client works it out: a live `record` frame brings each change."""

    @model_serializer(mode="wrap")
    def _with_null_run(self, serialize: SerializerFunctionWrapHandler) -> Any:
        return {"run": None, **serialize(self)}


class Overview(Classified):
    """One conversation in the inbox, or in `GET /v1/conversations`."""

    id: Kept[str]
    seq: Kept[int]
    """Its newest record. Of two overviews, the one with the higher `seq` counts."""
    owner: Kept[str]
    owner_name: Kept[str | None] = None
    """As on the owner's newest message."""
    agent: Kept[str]
    title: Erasable[str | None] = None
    active_at: Kept[datetime]
    preview: Erasable[str] = ""
    """The start of the newest message that isn't erased."""
    customer_preview: Erasable[str | None] = None
    """While a person has it: the same for a `user`'s, if one is among the last four messages."""
    redaction_seq: Kept[int] = 0
    """Of its newest `redaction`. What you kept of earlier overviews may have been erased."""
    run: Kept[RunState | None] = None
    failed: Kept[bool] = False
    """Its last run failed, and no run, edit or operator's reply has followed."""
    handler: Kept[Handler]
    assignee: Kept[str | None] = None
    assignee_name: Kept[str | None] = None
    """Known once it is `taken`."""
    taken: Kept[bool] = False
    """The assignee has taken it over or replied. To be named by someone else is not enough."""
    escalated: Kept[bool] = False
    """It was handed to a person, and nobody has taken it or replied."""
    reason: Private[str | None] = None
    """Why it was handed over, until it is handed back."""
    unanswered_since: Kept[datetime | None] = None
    """Since when it has waited for a person: it is `escalated`, or a message has no reply."""
    waits: Kept[list[Wait]] = []
    calls: Kept[list[ToolCall]] = []
    votes: Kept[list[Vote]] = []
    corrections: Kept[list[Correction]] = []
    steering: Kept[list[Steering]] = []
    decided: Kept[list[Resume]] = []
    """The `resume` records of the append that made this overview: who ended which wait."""


class Member(Author):
    typing: bool = False


class ClaimedCall(WireModel):
    """A call without a result, as the `ack` of `claim-run` and `finish-message` lists it."""

    id: str
    name: str
    external_id: str | None = None
    status: Literal["ready", "waiting", "closed"]
    """`ready` may be started. `closed` has its result already, as a call with bad arguments has."""
    wait: str | None = None
    blocking: bool = True
    traceparent: str | None = None
    """With traces on, the span of a call that is still open."""


class Welcome(WireModel):
    type: Literal["welcome"] = "welcome"
    actor: Author
    heartbeat_s: float
    limits: JsonObject
    """The `[limits]` settings, in camelCase."""
    expires_at: datetime | None = None
    """When the token expires, and the socket with it unless it is refreshed."""
    tenant: str | None = None
    """The actor's. Its id is unique only in there."""
    groups: list[str] | None = None
    """The actor's, which say whose approvals it may decide."""
    conversations: list[str] | None = None
    """The token's claim, if it has one."""
    may_create: bool | None = None
    """Whether this actor's first message creates a conversation."""
    may_delete: bool | None = None
    """Whether it may delete a conversation. A user may delete only their own."""
    may_redact: bool | None = None
    traces: Literal[True] | None = None
    """It has traces on. Send a `traceparent` only then, since an older gateway refuses one."""


class Heartbeat(WireModel):
    type: Literal["heartbeat"] = "heartbeat"


class Ack(WireModel):
    """Its other fields depend on the command, which names their model in `x-ack`."""

    model_config = ConfigDict(extra="allow")

    type: Literal["ack"] = "ack"
    id: str | None = None
    seq: int | None = None
    """Of the record that a writing command stored."""


class Problem(WireModel):
    """One way in which an answer doesn't fit its question's schema."""

    path: list[str | int]
    """The keys and indexes that lead to the value, or to where a `required` one is missing."""
    keyword: str
    """The JSON Schema keyword that it fails, such as `pattern`."""
    limit: int | float | None = None
    """The keyword's number, as of `minimum` or `maxLength`."""


class Error(WireModel):
    model_config = ConfigDict(extra="allow")

    type: Literal["error"] = "error"
    id: str | None = None
    """Null if the frame had none. A failed `write-draft` has `conversation` and `claim`."""
    code: str
    message: str
    retryable: bool
    problems: list[Problem] | None = None
    """With `invalid`, for an answer that doesn't fit its schema: up to ten."""
    resets_at: datetime | None = None
    """With `budget_exceeded`."""


class _ChannelFrame(WireModel):
    channel: str


class Reset(_ChannelFrame):
    """Drop what you hold of this channel."""

    type: Literal["reset"] = "reset"
    reason: ResetReason
    more: bool


class RecordFrame(_ChannelFrame):
    type: Literal["record"] = "record"
    cursor: str
    record: Record
    editable: Editable | None = None
    """Replaces the state's. It comes only with a live record that changes it."""


class DraftFrame(_ChannelFrame):
    type: Literal["draft"] = "draft"
    message: str
    run: str
    content: list[Part]


class Delta(_ChannelFrame):
    """Appends to a part of a draft of the active run, and creates what doesn't exist yet."""

    type: Literal["delta"] = "delta"
    message: str
    part: int
    part_type: DraftPartType
    text: str


class Progress(_ChannelFrame):
    """How far a running call is. It holds until the next, the call's result or the claim's end."""

    type: Literal["progress"] = "progress"
    call: str
    text: str


class Synced(_ChannelFrame):
    """The replay is over. Only a conversation's own two channels have `cursor` and `state`."""

    type: Literal["synced"] = "synced"
    cursor: str | None = None
    state: ConversationState | None = None


class CompactionEvent(_ChannelFrame):
    type: Literal["event"] = "event"
    cursor: str
    event: Literal["CompactionStarted", "CompactionCompleted", "CompactionFailed"]
    compaction: Compaction


class Presence(_ChannelFrame):
    """Everyone who is subscribed to this channel, once each."""

    type: Literal["presence"] = "presence"
    members: list[Member]


class InboxItem(_ChannelFrame):
    """Replaces what you hold of a conversation. Without `overview`, it was deleted."""

    type: Literal["inbox"] = "inbox"
    conversation: str
    overview: Overview | None = None


class InboxCount(_ChannelFrame):
    """How much waits for staff, in all the conversations that the token may access."""

    type: Literal["inbox-count"] = "inbox-count"
    waiting: int
    """Each wait for staff counts once, and so does each conversation with `unansweredSince`."""
    mine: int
    """Of those, the ones in conversations whose `assignee` is the subscriber."""


class Unsubscribed(_ChannelFrame):
    type: Literal["unsubscribed"] = "unsubscribed"
    reason: str
    """An error code: `forbidden` or `deleted`."""


class Offer(WireModel):
    type: Literal["offer"] = "offer"
    conversation: str
    run: str
    agent: str
    principal: str | None = None
    """The id of the person whom it answers, for sharing a worker's slots fairly."""
    tenant: str | None = None
    """A worker with `tenants` names it in each command about this run."""


class ClaimLost(WireModel):
    type: Literal["claim-lost"] = "claim-lost"
    conversation: str
    claim: str


ServerFrame = Annotated[
    Welcome
    | Heartbeat
    | Ack
    | Error
    | Reset
    | RecordFrame
    | DraftFrame
    | Delta
    | Progress
    | Synced
    | CompactionEvent
    | Presence
    | InboxItem
    | InboxCount
    | Unsubscribed
    | Offer
    | ClaimLost,
    Field(discriminator="type"),
]
