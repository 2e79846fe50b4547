"""Folds the records of calls and waits."""

from dataclasses import replace

from talkway.conversation.fold.changes import with_call, with_run
from talkway.conversation.state import Citation, OpenCall, Queued, State, WaitOutcome
from talkway_protocol import records as r
from talkway_protocol.commands import MAX_SOURCES

_KEPT_OUTCOMES = 128


def tool_called(state: State, record: r.ToolCall) -> State:
    run = state.run
    assert run
    call = OpenCall(
        record=record,
        principal=run.principal,
        place=run.place,
        agent=run.agent,
        run_trace=run.trace,
    )
    return with_run(
        replace(state, calls=state.calls | {record.id: call}),
        answered=False,
        stale_steps=run.stale_steps + run.answered,  # Only a message's first call finds it set.
    )


def tool_started(state: State, record: r.ToolStarted) -> State:
    assert state.claim
    call = state.calls[record.call]
    started_at = (call.started_at or record.at) if call.run_trace else None
    return with_call(state, record.call, "start", started_at=started_at)


def tool_answered(state: State, record: r.ToolResult) -> State:
    if record.sources and state.run:
        cited = (Citation(record.id, source) for source in record.sources)
        state = with_run(state, citations=(*state.run.citations, *cited)[-MAX_SOURCES:])
    return with_call(state, record.call, "close")


def wait_opened(state: State, record: r.Wait) -> State:
    if record.call:
        state = with_call(state, record.call, "gate" if record.blocking else "defer")
    return with_run(state, answered=False, unanswered=())


def corrected(state: State, record: r.Correction) -> State:
    return with_call(state, record.call, "correct", correction=record)


def voted(state: State, record: r.Vote) -> State:
    assert state.wait(record.wait)
    return state


def resumed(state: State, record: r.Resume) -> State:
    wait = state.wait(record.wait)
    assert wait
    if record.decision == "cancelled":
        return state
    if record.decision != "expired":
        state = replace(state, edit_floor=record.seq, superseded=())
    if wait.call and record.decision == "approve":
        approvers = (*(vote.author.id for vote in state.votes_on(wait)), record.author.id)
        state = with_call(state, wait.call, "approve", approvers=approvers)
    call = state.calls[wait.call] if wait.call else None
    external_id = call.record.external_id if call else wait.external_id
    outcome = WaitOutcome(seq=record.seq, call=wait.call, external_id=external_id)
    if call and not wait.blocking:
        waited = state.trace_of(wait)
        request = Queued(
            id=record.id,
            seq=record.seq,
            at=record.at,
            principal=call.principal,
            outcome=outcome,
            place=call.place,
            agent=call.agent,
            trace=waited.child(record.id) if waited else None,
        )
        return replace(state, queue=(*state.queue, request))
    assert state.run
    outcomes = (*state.run.outcomes, outcome)[-_KEPT_OUTCOMES:]
    return with_run(state, outcomes=outcomes, free_since=record.at)
