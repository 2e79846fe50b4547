"""How live records change the `state` that came with `synced`."""

from typing import Any

from talkway_protocol.context import CompactionStatus
from talkway_protocol.frames import KEPT_COMPACTIONS, ConversationState, RunState, RunStatus
from talkway_protocol.records import (
    CompactionRecord,
    ConversationCreated,
    Handover,
    Record,
    Redaction,
    Resume,
    RunClaimed,
    RunEnded,
    RunReleased,
    RunStarted,
    SettingsChanged,
    ToolCall,
    Vote,
    Wait,
)
from talkway_protocol.settings import ConversationSettings, merged
from talkway_protocol.transcript import Transcript


def follow(state: ConversationState, record: Record, transcript: Transcript) -> ConversationState:
    state = state.model_copy(update=_changes(state, record, transcript))
    return state.model_copy(update={"run": _run_after(state, record)})


def _changes(state: ConversationState, record: Record, transcript: Transcript) -> dict[str, Any]:
    match record:
        case ConversationCreated():
            return {"owner": record.owner, "title": record.title}
        case Handover():
            return {"handler": record.to, "assignee": record.assignee}
        case SettingsChanged():
            settings = merged(state.settings.to_wire(), record.settings)
            return {"settings": ConversationSettings.model_validate(settings)}
        case Wait():
            entry = transcript.get(record.call or "")
            calls = [entry.record] if entry and isinstance(entry.record, ToolCall) else []
            return {"waits": [*state.waits, record], "calls": state.calls + calls}
        case Vote():
            return {"votes": [*state.votes, record]}
        case Resume():
            return _without_wait(state, record.wait)
        case Redaction():
            return _without_copies(state, record)
        case CompactionRecord():
            others = [each for each in state.compactions if each.id != record.compaction]
            return {
                "compactions": [*others, record.as_compaction()][-KEPT_COMPACTIONS:],
                "compaction_in_progress": record.status is CompactionStatus.PENDING,
            }
        case _:
            return {}


def _run_after(state: ConversationState, record: Record) -> RunState | None:
    """`state` has the record's effect on the waits already."""
    if isinstance(record, RunStarted):
        return RunState(id=record.id, status="claimable", principal=record.principal)
    run = state.run
    if run is None or isinstance(record, RunEnded):
        return None
    status: RunStatus = run.status
    if isinstance(record, RunClaimed):
        status = "running"
    elif isinstance(record, RunReleased) or status == "waiting":
        status = "waiting" if any(wait.blocking for wait in state.waits) else "claimable"
    return run.model_copy(update={"status": status})


def _without_wait(state: ConversationState, wait_id: str) -> dict[str, Any]:
    waits = [wait for wait in state.waits if wait.id != wait_id]
    open_calls = {wait.call for wait in waits}
    return {
        "waits": waits,
        "calls": [call for call in state.calls if call.id in open_calls],
        "votes": [vote for vote in state.votes if vote.wait != wait_id],
    }


def _without_copies(state: ConversationState, redaction: Redaction) -> dict[str, Any]:
    blank = {"summary": None, "carried": None}
    return {
        "title": None if redaction.record_seq == 1 else state.title,
        "compactions": [each.model_copy(update=blank) for each in state.compactions],
    }
