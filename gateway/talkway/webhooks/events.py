"""Which events an append causes. It does no I/O."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from talkway.base.clock import to_ms
from talkway.config.webhooks import WebhookEvent
from talkway.conversation.fold import fold
from talkway.conversation.published import overview
from talkway.conversation.state import State
from talkway_protocol import records as r
from talkway_protocol.base import Author, WireModel


class Notification(WireModel):
    """One event for one receiver, stored as a job's payload.

    A node that doesn't know the event leaves the job to another.
    """

    receiver: str = ""
    event: WebhookEvent
    at: int
    seq: int = 0
    """Of the record that caused it. A deletion has none."""
    wait_seq: int | None = None
    call_seq: int | None = None
    correction_seq: int | None = None
    by: Author | None = None
    """Who deleted the conversation."""


def notifications_for(
    records: Sequence[r.Record], before: State, after: State
) -> Iterator[Notification]:
    """They name no receiver yet."""
    # One batch can open a wait, correct its call and close it.
    known = [*before.waits, *before.shared.calls, *before.shared.corrections, *records]
    for record in records:
        match record:
            case r.Wait(reason="approval" | "input"):
                yield _notification("wait.opened", record, call_seq=_call_seq(record, known))
            case r.Resume():
                yield from _closing(record, known)
            case r.Handover(escalates=True):
                yield _notification("conversation.escalated", record)
            case r.Feedback():
                yield _notification("feedback.given", record)
            case r.RunEnded(outcome="completed"):
                yield _notification("run.completed", record)
            case r.RunEnded(outcome="failed"):
                yield _notification("run.failed", record)
    if start := _start_of_waiting(records, before, after):
        yield _notification("customer.waiting", start)


def _notification(event: WebhookEvent, record: r.Record, **seqs: int | None) -> Notification:
    return Notification.model_validate(
        {"event": event, "at": to_ms(record.at), "seq": record.seq} | seqs
    )


def _closing(resume: r.Resume, known: Sequence[r.Record]) -> Iterator[Notification]:
    wait = next(each for each in known if isinstance(each, r.Wait) and each.id == resume.wait)
    if wait.reason == "client-tool":
        return
    corrections = (each for each in known if isinstance(each, r.Correction))
    yield _notification(
        "wait.closed",
        resume,
        wait_seq=wait.seq,
        call_seq=_call_seq(wait, known),
        correction_seq=max((c.seq for c in corrections if c.wait == wait.id), default=None),
    )


def _call_seq(wait: r.Wait, known: Sequence[r.Record]) -> int | None:
    return next((record.seq for record in known if record.id == wait.call), None)


def _start_of_waiting(records: Sequence[r.Record], before: State, after: State) -> r.Record | None:
    """The record that began the customer's present stretch of waiting, if it is one of these.

    A reply that leaves a later message unanswered begins a new stretch. A takeover that leaves one
    doesn't: the customer has still heard nothing.
    """
    if _unanswered_since(after) is None:
        return None
    start, state, was = None, before, _unanswered_since(before)
    for record in records:
        state = fold(state, record)
        since = _unanswered_since(state)
        if since != was and (was is None or isinstance(record, r.OperatorMessage)):
            start = record
        was = since
    return start


def _unanswered_since(state: State) -> datetime | None:
    """As the inbox shows it."""
    return overview("", state, ()).unanswered_since if state.handler == "human" else None
