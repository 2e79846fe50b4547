"""What the gateway sends."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, SerializerFunctionWrapHandler, model_serializer

from talkway_protocol.base import Author, JsonObject, Principal, WireModel
from talkway_protocol.content import DraftPartType, Part
from talkway_protocol.context import Compaction
from talkway_protocol.records import Handler, Record, Resume, ToolCall, Vote, Wait
from talkway_protocol.settings import ConversationSettings

ResetReason = Literal["new", "unknown-cursor", "rights-changed", "store-changed"]
RunStatus = Literal["claimable", "running", "waiting"]

KEPT_COMPACTIONS = 5
"""How many a `ConversationState` lists."""


class RunState(WireModel):
    id: str
    status: RunStatus
    principal: Principal


class ConversationState(WireModel):
    """What a client needs beside the newest page of records."""

    owner: str | None = None
    """Absent until the conversation exists."""
    title: str | None = None
    run: RunState | None = None
    handler: Handler = "agent"
    assignee: str | None = None
    waits: list[Wait] = []
    calls: list[ToolCall] = []
    """The calls of the open waits."""
    votes: list[Vote] = []
    """The votes on the open waits."""
    settings: ConversationSettings = ConversationSettings()
    compactions: list[Compaction] = []
    """The newest few, oldest first."""
    compaction_in_progress: bool = False

    @model_serializer(mode="wrap")
    def _with_null_run(self, serialize: SerializerFunctionWrapHandler) -> Any:
        return {"run": None, **serialize(self)}


class Overview(WireModel):
    """One conversation in the inbox, or in `GET /v1/conversations`."""

    id: str
    seq: int
    """Its newest record. Of two overviews, the one with the higher `seq` counts."""
    owner: str
    owner_name: str | None = None
    """As on the owner's newest message."""
    agent: str
    title: str | None = None
    active_at: datetime
    preview: str = ""
    """The start of the newest message."""
    run: RunState | None = None
    handler: Handler
    assignee: str | None = None
    assignee_name: str | None = None
    """Known once the assignee has taken it over."""
    escalated: bool = False
    """It was handed to a person, and nobody has taken it or replied."""
    waits: list[Wait] = []
    calls: list[ToolCall] = []
    votes: list[Vote] = []
    decided: list[Resume] = []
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


class Welcome(WireModel):
    type: Literal["welcome"] = "welcome"
    actor: Author
    heartbeat_s: float
    limits: JsonObject
    """The `[limits]` settings, in camelCase."""
    expires_at: datetime | None = None
    """When the token expires, and the socket with it unless it is refreshed."""


class Heartbeat(WireModel):
    type: Literal["heartbeat"] = "heartbeat"


class Ack(WireModel):
    """Its other fields depend on the command."""

    model_config = ConfigDict(extra="allow")

    type: Literal["ack"] = "ack"
    id: str | None = None
    seq: int | None = None
    """Of the record that a writing command stored."""


class Error(WireModel):
    model_config = ConfigDict(extra="allow")

    type: Literal["error"] = "error"
    id: str | None = None
    """Null if the frame had none. A failed `write-draft` has `conversation` and `claim`."""
    code: str
    message: str
    retryable: bool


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


class Unsubscribed(_ChannelFrame):
    type: Literal["unsubscribed"] = "unsubscribed"
    reason: str
    """An error code: `forbidden` or `deleted`."""


class Offer(WireModel):
    type: Literal["offer"] = "offer"
    conversation: str
    run: str
    agent: str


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
    | Synced
    | CompactionEvent
    | Presence
    | InboxItem
    | Unsubscribed
    | Offer
    | ClaimLost,
    Field(discriminator="type"),
]
