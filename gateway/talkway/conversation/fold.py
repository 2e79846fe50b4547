"""`fold`: the state after one more record. It reads no settings, so every node agrees."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from talkway.conversation.state import (
    Claim,
    OpenCall,
    OpenWait,
    Request,
    Run,
    State,
    SummaryRef,
    WaitOutcome,
)
from talkway_protocol import records as r
from talkway_protocol.base import Principal
from talkway_protocol.content import text_of
from talkway_protocol.frames import KEPT_COMPACTIONS
from talkway_protocol.settings import merged

_PREVIEW_CHARACTERS = 140
_KEPT_EDITS = 32
_KEPT_OUTCOMES = 128

_T = TypeVar("_T")
_Step = Callable[[State, Any], State]


def fold(state: State, record: r.Record) -> State:
    step = _STEPS.get(type(record))
    return replace(step(state, record) if step else state, seq=record.seq, active_at=record.at)


def _without(items: dict[str, _T], key: str) -> dict[str, _T]:
    return {name: item for name, item in items.items() if name != key}


def _with_run(state: State, **changes: Any) -> State:
    assert state.run
    return replace(state, run=replace(state.run, **changes))


def _with_call(state: State, call: str, **changes: Any) -> State:
    return replace(state, calls=state.calls | {call: replace(state.calls[call], **changes)})


def _preview(state: State, message: r.UserMessage | r.OperatorMessage | r.AssistantMessage) -> str:
    return text_of(message.content)[:_PREVIEW_CHARACTERS] or state.preview


# The conversation


def _created(state: State, record: r.ConversationCreated) -> State:
    return replace(state, owner=record.owner, agent=record.agent, title=record.title)


def _instructed(state: State, record: r.SystemInstructions) -> State:
    return replace(state, instructions_seq=record.seq)


def _configured(state: State, record: r.SettingsChanged) -> State:
    return replace(state, settings=merged(state.settings, record.settings), settings_seq=record.seq)


def _handed_over(state: State, record: r.Handover) -> State:
    return replace(
        state,
        handler=record.to,
        assignee=record.assignee,
        assignee_name=record.author.name if record.assignee == record.author.id else None,
        escalated=record.escalates,
        edit_floor=record.seq,
    )


def _redacted(state: State, record: r.Redaction) -> State:
    return replace(
        state,
        title=None if record.record_seq == 1 else state.title,
        preview="",
        revised_seq=record.seq,
        summaries=(),
        compactions=tuple(
            c.model_copy(update={"summary": None, "error": c.error and c.error.without_detail()})
            for c in state.compactions
        ),
    )


# Messages


def _superseding(state: State, first_seq: int, by_seq: int) -> State:
    forgotten, edits = state.superseded[:-_KEPT_EDITS], state.superseded[-_KEPT_EDITS:]
    return replace(
        state,
        waiting=tuple(item for item in state.waiting if item.seq < first_seq or item.outcome),
        summaries=tuple(ref for ref in state.summaries if ref.through_seq < first_seq),
        superseded=(*edits, (first_seq, by_seq - 1)),
        revised_seq=by_seq,
        edit_floor=max([state.edit_floor, *(last for _, last in forgotten)]),
    )


def _user_wrote(state: State, record: r.UserMessage) -> State:
    if record.supersedes_seq:
        state = replace(_superseding(state, record.supersedes_seq, record.seq), last_run=None)
    if record.author.id != state.speaker:
        state = replace(state, speaker=record.author.id, edit_floor=record.seq - 1, superseded=())
    if record.author.id == state.owner and record.author.name != state.owner_name:
        state = replace(state, owner_name=record.author.name)
    waiting = state.waiting
    if record.answer:
        principal = Principal(**record.author.model_dump(), claims=record.claims)
        tokens = len(text_of(record.content).encode()) // 4
        waiting += (Request(id=record.id, seq=record.seq, principal=principal, tokens=tokens),)
    return replace(state, waiting=waiting, preview=_preview(state, record))


def _operator_replied(state: State, record: r.OperatorMessage) -> State:
    return replace(
        state,
        waiting=tuple(request for request in state.waiting if request.outcome),
        escalated=False,
        edit_floor=record.seq,
        preview=_preview(state, record),
    )


# Runs


def _run_started(state: State, record: r.RunStarted) -> State:
    taken = [request for request in state.waiting if request.id in record.causes]
    first_seq = taken[0].seq if taken else record.seq
    if record.supersedes and state.last_run:
        first_seq = state.last_run.first_seq
        state = _superseding(state, state.last_run.seq, record.seq)
    outcomes = tuple(request.outcome for request in taken if request.outcome)
    for outcome in outcomes:
        if outcome.call in state.calls:
            state = _with_call(state, outcome.call, run=record.id)
    run = Run(
        id=record.id,
        seq=record.seq,
        principal=record.principal,
        requests=tuple(record.causes),
        first_seq=first_seq,
        free_since=record.at,
        outcomes=outcomes,
    )
    waiting = tuple(request for request in state.waiting if request.id not in record.causes)
    return replace(state, run=run, waiting=waiting)


def _run_claimed(state: State, record: r.RunClaimed) -> State:
    claim = Claim(id=record.id, seq=record.seq, worker=record.author.id, at=record.at)
    return _with_run(state, claim=claim)


def _run_released(state: State, record: r.RunReleased) -> State:
    assert state.run
    run, claim = state.run, state.run.claim
    assert claim
    state = _with_run(state, claim=None, free_since=record.at)
    if record.reason == "lapsed":
        return _with_run(state, lapses=run.lapses + 1)
    if record.checkpoint is None:
        return state
    # The worker was told of the waits that ended before its claim. A later one is still news.
    unheard = tuple(outcome for outcome in run.outcomes if outcome.seq > claim.seq)
    return _with_run(state, checkpoint_seq=record.seq, outcomes=unheard)


def _assistant_wrote(state: State, record: r.AssistantMessage) -> State:
    assert state.run
    assert state.run.claim
    finished = record.status in ("complete", "truncated")
    return _with_run(
        replace(state, preview=_preview(state, record)),
        claim=replace(state.run.claim, messages=state.run.claim.messages + 1),
        steps=state.run.steps + finished,
        answered=finished,
    )


def _run_ended(state: State, record: r.RunEnded) -> State:
    return replace(state, run=None, last_run=_with_run(state, claim=None, outcomes=()).run)


# Tools and waits


def _tool_called(state: State, record: r.ToolCall) -> State:
    calls = state.calls | {record.id: OpenCall(record=record, run=record.run)}
    return _with_run(replace(state, calls=calls), answered=False)


def _tool_started(state: State, record: r.ToolStarted) -> State:
    assert state.claim
    return _with_call(state, record.call, started_under=state.claim.id)


def _tool_answered(state: State, record: r.ToolResult) -> State:
    return replace(state, calls=_without(state.calls, record.call))


def _wait_opened(state: State, record: r.Wait) -> State:
    assert state.run
    wait = OpenWait(record=record, principal=state.run.principal)
    if record.call:
        run = record.run if record.blocking else None
        state = _with_call(state, record.call, gated=True, run=run)
    return _with_run(replace(state, waits=state.waits | {record.id: wait}), answered=False)


def _voted(state: State, record: r.Vote) -> State:
    wait = state.waits[record.wait]
    voted = replace(wait, votes=(*wait.votes, record))
    return replace(state, waits=state.waits | {record.wait: voted})


def _resumed(state: State, record: r.Resume) -> State:
    wait = state.waits[record.wait]
    call = state.calls[wait.record.call] if wait.record.call else None
    state = replace(state, waits=_without(state.waits, record.wait))
    if record.decision == "cancelled":
        return state
    if record.decision != "expired":
        state = replace(state, edit_floor=record.seq, superseded=())
    if call and record.decision == "approve":
        approvers = (*(vote.author.id for vote in wait.votes), record.author.id)
        state = _with_call(state, call.record.id, gated=False, approvers=approvers)
    external_id = call.record.external_id if call else wait.record.external_id
    outcome = WaitOutcome(seq=record.seq, call=wait.record.call, external_id=external_id)
    if not wait.record.blocking:
        request = Request(id=record.id, seq=record.seq, principal=wait.principal, outcome=outcome)
        return replace(state, waiting=(*state.waiting, request))
    assert state.run
    outcomes = (*state.run.outcomes, outcome)[-_KEPT_OUTCOMES:]
    return _with_run(state, outcomes=outcomes, free_since=record.at)


# Compactions


def _compaction_changed(state: State, record: r.CompactionRecord) -> State:
    compaction = record.as_compaction().model_copy(update={"provider_state": None, "carried": None})
    others = (other for other in state.compactions if other.id != compaction.id)
    state = replace(state, compactions=(*others, compaction)[-KEPT_COMPACTIONS:])
    if isinstance(record, r.CompactionStarted):
        return replace(state, compaction_started_at=record.at)
    if isinstance(record, r.CompactionFailed):
        return state
    summary = SummaryRef(
        id=record.compaction,
        seq=record.seq,
        through_seq=record.through_seq,
        read_from_seq=record.read_from_seq,
    )
    return replace(state, summaries=(*state.summaries, summary)[-KEPT_COMPACTIONS:])


_STEPS: dict[type[r.BaseRecord], _Step] = {
    r.ConversationCreated: _created,
    r.SystemInstructions: _instructed,
    r.SettingsChanged: _configured,
    r.Handover: _handed_over,
    r.Redaction: _redacted,
    r.UserMessage: _user_wrote,
    r.OperatorMessage: _operator_replied,
    r.RunStarted: _run_started,
    r.RunClaimed: _run_claimed,
    r.RunReleased: _run_released,
    r.AssistantMessage: _assistant_wrote,
    r.RunEnded: _run_ended,
    r.ToolCall: _tool_called,
    r.ToolStarted: _tool_started,
    r.ToolResult: _tool_answered,
    r.Wait: _wait_opened,
    r.Vote: _voted,
    r.Resume: _resumed,
    r.CompactionStarted: _compaction_changed,
    r.CompactionCompleted: _compaction_changed,
    r.CompactionFailed: _compaction_changed,
}
