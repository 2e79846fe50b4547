"""What each command's `ack` holds."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal

from pydantic import SerializerFunctionWrapHandler, model_serializer

from talkway_protocol import commands as c
from talkway_protocol.base import Principal, WireModel
from talkway_protocol.frames import Ack, ClaimedCall
from talkway_protocol.model_input import ModelInput
from talkway_protocol.records import Record, Verdict


class WriteAck(Ack):
    seq: int
    """Of the record that the command stored."""


class SendAck(WriteAck):
    run: str | None = None
    """The run that it started. A message that has to wait gets its run later."""
    steers: str | None = None
    """The active run, if the message may join it. `run-steered` will say that it has."""


class NoticeAck(WriteAck):
    run: str | None = None
    """The run that it started, unless it asks for none or has to wait."""


class RegenerateAck(WriteAck):
    run: str


class ResumeAck(WriteAck):
    closed: bool
    """False for a vote short of the quorum."""


class CompactAck(WriteAck):
    compaction: str


class UnfinishedCall(ClaimedCall):
    arguments_json: str
    """After any correction."""


class EndedWait(WireModel):
    """How one of the run's waits ended."""

    wait: str
    external_id: str | None = None
    """The wait's, or its call's."""
    call: str | None = None
    decision: Verdict
    value: Any = None
    reason: str | None = None


class ClaimAck(WriteAck):
    """A resend of a claim that has ended since has only `claim` and `attempt`."""

    claim: str
    attempt: int
    principal: Principal | None = None
    checkpoint: Any = None
    """What the last `release-run` left, or null."""
    next_chunk: int | None = None
    messages: list[str] | None = None
    """The ids of the records that the run answers."""
    steered: int | None = None
    """Grows when the run is steered. A checkpoint from before that lacks a message."""
    calls: list[UnfinishedCall] | None = None
    resumes: list[EndedWait] | None = None
    """The ended waits that the checkpoint doesn't know of."""
    by_sentence: Literal[True] | None = None
    """A hook checks the answer, so text is held until a chunk ends where a sentence does."""
    traceparent: str | None = None
    """With traces on, the run's span."""

    @model_serializer(mode="wrap")
    def _with_null_checkpoint(self, serialize: SerializerFunctionWrapHandler) -> Any:
        fields = serialize(self)
        return {"checkpoint": None, **fields} if self.principal else fields


class FinishAck(WriteAck):
    message: str
    calls: list[ClaimedCall]
    """One for each call of the command, in order."""
    steered: int | None = None
    """As in a claim's `ack`."""


class WaitAck(WriteAck):
    wait: str


class ModelInputAck(Ack):
    input: ModelInput
    input_seq: int | None = None
    """Give it back in `finish-message`."""
    messages: list[str] | None = None
    steered: int | None = None
    """Once the run has been steered, these two are as in a claim's `ack`."""


class HistoryAck(Ack):
    records: list[Record]
    """Oldest first."""
    more: bool


class RefreshAck(Ack):
    expires_at: datetime
    groups: list[str] | None = None


ACKS: Mapping[type[c.BaseCommand], type[Ack]] = {
    c.Subscribe: Ack,
    c.Unsubscribe: Ack,
    c.Typing: Ack,
    c.Refresh: RefreshAck,
    c.History: HistoryAck,
    c.CreateConversation: WriteAck,
    c.UpdateConversation: WriteAck,
    c.SendMessage: SendAck,
    c.WithdrawMessage: WriteAck,
    c.AppendMessage: WriteAck,
    c.PostNotice: NoticeAck,
    c.AddNote: WriteAck,
    c.Reply: WriteAck,
    c.GiveFeedback: WriteAck,
    c.Regenerate: RegenerateAck,
    c.ResumeWait: ResumeAck,
    c.Cancel: WriteAck,
    c.Configure: WriteAck,
    c.SetInstructions: WriteAck,
    c.Compact: CompactAck,
    c.Redact: WriteAck,
    c.HandOver: WriteAck,
    c.ClaimRun: ClaimAck,
    c.GetModelInput: ModelInputAck,
    c.FinishMessage: FinishAck,
    c.StartTool: WriteAck,
    c.ReportProgress: Ack,
    c.ReportResult: WriteAck,
    c.OpenWait: WaitAck,
    c.ReleaseRun: WriteAck,
    c.EndRun: WriteAck,
}
