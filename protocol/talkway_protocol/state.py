"""`fold`: the state that clients hold, after one more record.

The gateway and the Python client both run it. tests/vectors pins it for other languages.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from talkway_protocol import records as r
from talkway_protocol.content import text_of
from talkway_protocol.context import Compaction, CompactionStatus
from talkway_protocol.erasure import erased, is_spared, without_derived
from talkway_protocol.frames import (
    KEPT_COMPACTIONS,
    ConversationState,
    RunState,
    RunStatus,
    Steering,
)
from talkway_protocol.settings import ConversationSettings, merged

RunEvent = Literal["start", "claim", "release", "block", "wait", "unblock", "end"]
"""A claim that is given up or lapses is a `block` if a blocking wait is open, else a `release`.
`wait` is the opening of such a wait, and `unblock` the end of the last."""

RUN_LIFECYCLE: Mapping[RunStatus | None, Mapping[RunEvent, RunStatus | None]] = {
    None: {"start": "claimable"},
    "claimable": {"claim": "running", "wait": "waiting", "end": None},
    "running": {"release": "claimable", "block": "waiting", "end": None},
    "waiting": {"unblock": "claimable", "end": None},
}
"""A run's next status, by its status and the event. None is no run."""

_KEPT_STEERING = 8
_STEERING_CHARACTERS = 500

FindRecord = Callable[[str], r.Record | None]


def fold(state: ConversationState, record: r.Record, find: FindRecord) -> ConversationState:
    """`find` gives the call that a wait names. It is the same object if nothing changes."""
    if changes := _changes(state, record, find):
        state = state.model_copy(update=changes)
    if (steering := _steering_after(state, record)) != state.steering:
        state = state.model_copy(update={"steering": steering})
    before = state.run.status if state.run else None
    event = _run_event(state, record)
    # An event without an entry changes nothing, as when a page begins in the middle of a run.
    if event is None or event not in RUN_LIFECYCLE[before]:
        return state
    status, run = RUN_LIFECYCLE[before][event], None
    if status and isinstance(record, r.RunStarted):
        run = RunState(id=record.id, status=status, principal=record.principal)
    elif status and state.run:
        run = state.run.model_copy(update={"status": status})
    return state.model_copy(update={"run": run})


def is_blocked(state: ConversationState) -> bool:
    # A blocking wait never outlives its run, so any that is open is the active run's.
    return any(wait.blocking for wait in state.waits)


def scrubbed_compaction(compaction: Compaction, redaction: r.Redaction) -> Compaction:
    if compaction.record == redaction.record:
        return erased(compaction)
    return compaction if is_spared(compaction, redaction) else without_derived(compaction)


def _run_event(state: ConversationState, record: r.Record) -> RunEvent | None:
    """`state` has the record's effect on the waits already."""
    match record.kind:
        case "run-started":
            return "start"
        case "run-claimed":
            return "claim"
        case "run-released":
            return "block" if is_blocked(state) else "release"
        case "wait" if record.blocking:
            return "wait"
        case "resume" if not is_blocked(state):
            return "unblock"
        case "run-ended":
            return "end"
    return None


def _changes(state: ConversationState, record: r.Record, find: FindRecord) -> dict[str, Any]:
    match record.kind:
        case "conversation-created":
            return {"owner": record.owner, "agent": record.agent, "title": record.title}
        case "conversation-updated":
            titled = _titled(record) if "title" in record.changed else {}
            return {"owner": record.owner or state.owner, **titled}
        case "conversation-titled":
            return _titled(record)
        case "handover":
            return {
                "handler": record.to,
                "assignee": record.assignee,
                "agent": record.agent or state.agent,
            }
        case "settings":
            settings = merged(state.settings.to_wire(), record.settings)
            return {"settings": ConversationSettings.model_validate(settings)}
        case "wait":
            call = find(record.call) if record.call else None
            calls = [call] if isinstance(call, r.ToolCall) else []
            return {"waits": [*state.waits, record], "calls": state.calls + calls}
        case "correction":
            return {
                "votes": _of_other_waits(state.votes, record.wait),
                "corrections": [*_of_other_waits(state.corrections, record.wait), record],
            }
        case "vote":
            return {"votes": [*state.votes, record]}
        case "resume":
            return _without_wait(state, record.wait)
        case "redaction":
            return _scrubbed(state, record)
        case "compaction-started" | "compaction-completed" | "compaction-failed":
            return _with_compaction(state, record.as_compaction())
    return {}


def _steering_after(state: ConversationState, record: r.Record) -> list[Steering]:
    """`state` has the record's effect on the waits already."""
    held = state.steering
    match record:
        case r.UserMessage(steers=True):
            text = text_of(record.content)[:_STEERING_CHARACTERS]
            return [*held, Steering(message=record.id, seq=record.seq, text=text)][-_KEPT_STEERING:]
        case _ if not held:
            return held
        case r.UserMessage(supersedes_seq=int(first)):
            return [each for each in held if each.seq < first]
        case r.MessageWithdrawn():
            return [each for each in held if each.message != record.message]
        case r.Redaction():
            return [erased(each) if each.message == record.record else each for each in held]
        case r.RunSteered() | r.RunEnded():
            held = [s.model_copy(update={"until_seq": s.until_seq or record.seq}) for s in held]
    return [each for each in held if not each.until_seq or any(map(each.bears_on, state.waits))]


def _without_wait(state: ConversationState, wait_id: str) -> dict[str, Any]:
    waits = [wait for wait in state.waits if wait.id != wait_id]
    open_calls = {wait.call for wait in waits}
    return {
        "waits": waits,
        "calls": [call for call in state.calls if call.id in open_calls],
        "votes": _of_other_waits(state.votes, wait_id),
        "corrections": _of_other_waits(state.corrections, wait_id),
    }


def _of_other_waits(records: Sequence[r.Vote | r.Correction], wait_id: str) -> list[r.Record]:
    return [record for record in records if record.wait != wait_id]


def _titled(record: r.ConversationUpdated | r.ConversationTitled) -> dict[str, Any]:
    return {
        "title": record.title or None,
        "title_seq": record.seq,
        "title_generated": isinstance(record, r.ConversationTitled),
    }


def _with_compaction(state: ConversationState, compaction: Compaction) -> dict[str, Any]:
    # These two are large, and the record has them.
    compaction = compaction.model_copy(update={"provider_state": None, "carried": None})
    others = [each for each in state.compactions if each.id != compaction.id]
    return {
        "compactions": [*others, compaction][-KEPT_COMPACTIONS:],
        "compaction_in_progress": compaction.status is CompactionStatus.PENDING,
    }


def _scrubbed(state: ConversationState, redaction: r.Redaction) -> dict[str, Any]:
    """Open waits, their calls, votes and corrections can't be redacted."""
    run, seq = state.run, redaction.record_seq
    loses_title = seq == state.title_seq or (state.title_generated and seq < state.title_seq)
    return {
        "title": None if loses_title else state.title,
        "run": erased(run) if run and run.id == redaction.record else run,
        "compactions": [scrubbed_compaction(each, redaction) for each in state.compactions],
    }
