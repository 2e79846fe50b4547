"""`fold`: the state after one more record. It reads no settings, so every node agrees.

The part that clients hold too is folded by `talkway_protocol.state`. This adds the rest.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from talkway.conversation.lifecycles import CALL, CallEvent, advance
from talkway.conversation.spending import payer_of
from talkway.conversation.state import (
    Claim,
    Generation,
    OpenCall,
    Preview,
    Queued,
    Run,
    State,
    SummaryRef,
    WaitOutcome,
)
from talkway_protocol import records as r
from talkway_protocol.base import Principal
from talkway_protocol.content import text_of
from talkway_protocol.erasure import erased, scrubbed
from talkway_protocol.frames import KEPT_COMPACTIONS
from talkway_protocol.settings import merged
from talkway_protocol.state import fold as fold_shared

_PREVIEW_CHARACTERS = 140
_KEPT_PREVIEWS = 4
_KEPT_OWNERS = 4
_KEPT_EDITS = 32
_KEPT_OUTCOMES = 128

_Reducer = Callable[[State, Any], State]


def fold(state: State, record: r.Record) -> State:
    def find_call(call: str) -> r.ToolCall:
        return state.calls[call].record

    shared = fold_shared(state.shared, record, find_call)
    reducer = _REDUCERS.get(type(record))
    after = reducer(state, record) if reducer else state
    after = replace(after, shared=shared, seq=record.seq, active_at=record.at)
    return _passed_on(after, record) if after.run and not after.run.claim else after


def skip(state: State) -> State:
    """The state after a record that this release can't read, and may pass over."""
    return replace(state, seq=state.seq + 1)


def _passed_on(state: State, record: r.Record) -> State:
    """The next agent starts afresh, since what another's workers kept means nothing to it."""
    if not state.run_can_pass:
        return state
    return _with_run(
        state, agent=state.agent, steps=0, checkpoint_seq=None, outcomes=(), free_since=record.at
    )


def _with_run(state: State, **changes: Any) -> State:
    assert state.run
    return replace(state, run=replace(state.run, **changes))


def _with_call(state: State, call_id: str, event: CallEvent, **changes: Any) -> State:
    calls = dict(state.calls)
    if stage := advance(CALL, calls[call_id].stage, event):
        calls[call_id] = replace(calls[call_id], stage=stage, **changes)
    else:
        del calls[call_id]
    return replace(state, calls=calls)


def _previews(
    state: State, message: r.UserMessage | r.OperatorMessage | r.AssistantMessage
) -> tuple[Preview, ...]:
    if not (text := text_of(message.content)[:_PREVIEW_CHARACTERS]):
        return state.previews
    run = getattr(message, "run", None)
    # One for each run, so that a regeneration still has its question to fall back on.
    others = (each for each in state.previews if run is None or each.run != run)
    return (*others, Preview(message.seq, text, run))[-_KEPT_PREVIEWS:]


# The conversation


def _updated(state: State, record: r.ConversationUpdated) -> State:
    if record.owner and state.owner and record.owner != state.owner:
        former_owners = (*state.former_owners, state.owner)[-_KEPT_OWNERS:]
        state = replace(state, owner_name=None, former_owners=former_owners)
    return replace(state, metadata_seq=record.seq) if "metadata" in record.changed else state


def _instructed(state: State, record: r.SystemInstructions) -> State:
    return replace(state, instructions_seq=record.seq)


def _configured(state: State, record: r.SettingsChanged) -> State:
    return replace(state, settings=merged(state.settings, record.settings))


def _handed_over(state: State, record: r.Handover) -> State:
    if record.author.role == "agent" and record.agent:
        # The customer may still edit, or regenerate: no person has built on the answer.
        assert state.run
        return _with_run(state, answered=False, handovers=state.run.handovers + 1)
    taken = record.assignee == record.author.id
    has_reason = record.reason is not None or record.redacted
    return replace(
        state,
        handover=None if record.to == "agent" else record if has_reason else state.handover,
        assignee_name=record.author.name if taken else None,
        taken=taken,
        # Passing an escalation on doesn't send it to the back of the inbox.
        escalated_at=(state.escalated_at or record.at) if record.escalates else None,
        escalated_seq=state.escalated_seq if state.escalated_at else record.seq,
        edit_floor=record.seq,
        placed_seq=state.placed_seq if state.run else record.seq,
    )


def _redacted(state: State, record: r.Redaction) -> State:
    def cleared(run: Run | None) -> Run | None:
        is_target = run and run.id == record.record
        return replace(run, principal=erased(run.principal)) if run and is_target else run

    calls = {
        call.record.id: replace(call, principal=erased(call.principal))
        for call in state.calls_of(record.record)
    }
    return replace(
        state,
        previews=tuple(each for each in state.previews if each.seq != record.record_seq),
        run=cleared(state.run),
        last_run=cleared(state.last_run),
        handover=state.handover and scrubbed(state.handover, record),
        calls=state.calls | calls,
        queue=tuple(
            replace(item, principal=erased(item.principal), tokens=0)
            if item.id == record.record and not item.outcome
            else item
            for item in state.queue
        ),
        revised_seq=record.seq,
        redaction_seq=record.seq,
        summaries=(),
    )


# Messages


def _replacing(state: State, first_seq: int, by_seq: int, calls: Iterable[OpenCall]) -> State:
    """What an edit and a regeneration share."""
    return replace(
        state,
        calls=state.calls | {call.record.id: replace(call, replaced=True) for call in calls},
        summaries=tuple(ref for ref in state.summaries if ref.through_seq < first_seq),
        revised_seq=by_seq,
    )


def _precedes(request: Queued, message_seq: int) -> bool:
    """In the transcript, where the end of an approval sits under its call."""
    return request.place <= message_seq if request.outcome else request.seq < message_seq


def _edited(state: State, first_seq: int, by_seq: int) -> State:
    forgotten, edits = state.superseded[:-_KEPT_EDITS], state.superseded[-_KEPT_EDITS:]
    return replace(
        _replacing(state, first_seq, by_seq, state.calls_after(first_seq)),
        queue=tuple(item for item in state.queue if _precedes(item, first_seq)),
        previews=tuple(each for each in state.previews if each.seq < first_seq),
        superseded=(*edits, (first_seq, by_seq - 1)),
        edit_floor=max([state.edit_floor, *(last for _, last in forgotten)]),
        last_run=None,
    )


def _user_wrote(state: State, record: r.UserMessage) -> State:
    since = record.at
    if first_seq := record.supersedes_seq:
        # To correct a message doesn't send its author to the back of the inbox.
        replaced = (item for item in state.queue if not item.outcome and item.seq >= first_seq)
        since = min((item.at for item in replaced), default=since)
        state = _edited(state, first_seq, record.seq)
    if record.author.id != state.speaker:
        state = replace(state, speaker=record.author.id, edit_floor=record.seq - 1, superseded=())
    queue = state.queue
    if record.answer:
        principal = Principal(**record.author.model_dump(), claims=record.claims)
        tokens = len(text_of(record.content).encode()) // 4
        queue += (
            Queued(id=record.id, seq=record.seq, at=since, principal=principal, tokens=tokens),
        )
    return replace(
        state,
        owner_name=record.author.name if record.author.id == state.owner else state.owner_name,
        previews=_previews(state, record),
        queue=queue,
        placed_seq=state.placed_seq if record.during else record.seq,
        spoke_seq=record.seq,
    )


def _operator_replied(state: State, record: r.OperatorMessage) -> State:
    if record.author.id == state.shared.assignee:
        state = replace(state, assignee_name=record.author.name, taken=True)
    queue = tuple(item for item in state.queue if item.outcome or item.seq > record.answers_up_to)
    escalated_at = state.escalated_at if state.escalated_seq > record.answers_up_to else None
    is_answered = not escalated_at and all(item.outcome for item in queue)
    return replace(
        state,
        queue=queue,
        escalated_at=escalated_at,
        edit_floor=record.seq,
        # The inbox goes on showing the message that waits.
        previews=_previews(state, record) if is_answered else state.previews,
    )


# Runs


def _run_started(state: State, record: r.RunStarted) -> State:
    taken = [item for item in state.queue if item.id in record.causes]
    left = tuple(item for item in state.queue if item.id not in record.causes)
    request_seq = taken[-1].seq if taken else record.seq
    if record.supersedes and (replaced := state.last_run):
        request_seq = replaced.request_seq
        state = _replacing(state, replaced.seq, record.seq, state.calls_of(replaced.id))
        previews = tuple(each for each in state.previews if each.run != replaced.id)
        state = replace(state, previews=previews)
    outcomes = tuple(item.outcome for item in taken if item.outcome)
    for outcome in outcomes:
        if outcome.call in state.calls:
            state = _with_call(state, outcome.call, "take")
    later = (item.seq for item in left if item.seq > state.placed_seq and not item.outcome)
    run = Run(
        id=record.id,
        seq=record.seq,
        agent=record.agent,
        first_agent=record.agent,
        principal=record.principal,
        requests=tuple(record.causes),
        request_seq=request_seq,
        place=min(later, default=record.seq),
        free_since=record.at,
        outcomes=outcomes,
    )
    return replace(state, run=run, queue=left)


def _run_claimed(state: State, record: r.RunClaimed) -> State:
    claim = Claim(id=record.id, seq=record.seq, worker=record.author.id, at=record.at)
    return _with_run(state, claim=claim, input_seq=record.seq)


def _model_called(state: State, record: r.ModelCall) -> State:
    assert state.owner is not None
    tokens = record.estimate.tokens if record.estimate else 0
    generation = Generation(
        at=record.at, model=record.model, prompt_tokens=tokens, owner=state.owner
    )
    return _with_run(state, input_seq=record.seq, generation=generation)


def _run_released(state: State, record: r.RunReleased) -> State:
    assert state.run
    run, claim = state.run, state.run.claim
    assert claim
    for call in state.run_calls:
        if call.stage == "started":
            state = _with_call(state, call.record.id, "lose-claim")
    state = _with_run(state, claim=None, generation=None, free_since=record.at)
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
        replace(state, previews=_previews(state, record)),
        claim=replace(state.run.claim, messages=state.run.claim.messages + 1),
        steps=state.run.steps + finished,
        answered=finished,
        generation=None,
    )


def _run_ended(state: State, record: r.RunEnded) -> State:
    return replace(state, run=None, last_run=_with_run(state, claim=None, outcomes=()).run)


# Tools and waits


def _tool_called(state: State, record: r.ToolCall) -> State:
    run = state.run
    assert run
    call = OpenCall(record=record, principal=run.principal, place=run.place, agent=run.agent)
    return _with_run(replace(state, calls=state.calls | {record.id: call}), answered=False)


def _tool_started(state: State, record: r.ToolStarted) -> State:
    assert state.claim
    return _with_call(state, record.call, "start")


def _tool_answered(state: State, record: r.ToolResult) -> State:
    return _with_call(state, record.call, "close")


def _wait_opened(state: State, record: r.Wait) -> State:
    if record.call:
        state = _with_call(state, record.call, "gate" if record.blocking else "defer")
    return _with_run(state, answered=False)


def _corrected(state: State, record: r.Correction) -> State:
    return _with_call(state, record.call, "correct", correction=record)


def _voted(state: State, record: r.Vote) -> State:
    assert state.wait(record.wait)
    return state


def _resumed(state: State, record: r.Resume) -> State:
    wait = state.wait(record.wait)
    assert wait
    if record.decision == "cancelled":
        return state
    if record.decision != "expired":
        state = replace(state, edit_floor=record.seq, superseded=())
    if wait.call and record.decision == "approve":
        approvers = (*(vote.author.id for vote in state.votes_on(wait)), record.author.id)
        state = _with_call(state, wait.call, "approve", approvers=approvers)
    call = state.calls[wait.call] if wait.call else None
    external_id = call.record.external_id if call else wait.external_id
    outcome = WaitOutcome(seq=record.seq, call=wait.call, external_id=external_id)
    if call and not wait.blocking:
        request = Queued(
            id=record.id,
            seq=record.seq,
            at=record.at,
            principal=call.principal,
            outcome=outcome,
            place=call.place,
            agent=call.agent,
        )
        return replace(state, queue=(*state.queue, request))
    assert state.run
    outcomes = (*state.run.outcomes, outcome)[-_KEPT_OUTCOMES:]
    return _with_run(state, outcomes=outcomes, free_since=record.at)


# Compactions


def _compaction_started(state: State, record: r.CompactionStarted) -> State:
    user = payer_of(state, record.author)
    return replace(state, compaction_started_at=record.at, compaction_payer=user)


def _compaction_completed(state: State, record: r.CompactionCompleted) -> State:
    summary = SummaryRef(
        id=record.compaction,
        seq=record.seq,
        through_seq=record.through_seq,
        read_from_seq=record.read_from_seq,
    )
    return replace(state, summaries=(*state.summaries, summary)[-KEPT_COMPACTIONS:])


_REDUCERS: dict[type[r.BaseRecord], _Reducer] = {
    r.ConversationUpdated: _updated,
    r.SystemInstructions: _instructed,
    r.SettingsChanged: _configured,
    r.Handover: _handed_over,
    r.Redaction: _redacted,
    r.UserMessage: _user_wrote,
    r.OperatorMessage: _operator_replied,
    r.RunStarted: _run_started,
    r.RunClaimed: _run_claimed,
    r.ModelCall: _model_called,
    r.RunReleased: _run_released,
    r.AssistantMessage: _assistant_wrote,
    r.RunEnded: _run_ended,
    r.ToolCall: _tool_called,
    r.ToolStarted: _tool_started,
    r.ToolResult: _tool_answered,
    r.Wait: _wait_opened,
    r.Correction: _corrected,
    r.Vote: _voted,
    r.Resume: _resumed,
    r.CompactionStarted: _compaction_started,
    r.CompactionCompleted: _compaction_completed,
}
