"""Folds the records of a run."""

from dataclasses import replace

from talkway.conversation.fold.changes import (
    previews_with,
    replacing,
    with_call,
    with_run,
    without_edits,
)
from talkway.conversation.state import Claim, Generation, Queued, Run, State
from talkway_protocol import records as r
from talkway_protocol.erasure import cited_by


def run_started(state: State, record: r.RunStarted) -> State:
    taken = [item for item in state.queue if item.id in record.causes]
    left = tuple(item for item in state.queue if item.id not in record.causes)
    tokens = {item.id: item.tokens for item in taken}
    request_seq, steered_seq = taken[-1].seq if taken else record.seq, 0
    if record.supersedes and (replaced := state.last_run):
        tokens = replaced.requests
        request_seq, steered_seq = replaced.request_seq, replaced.steered_seq
        state = replacing(state, replaced.seq, record.seq, state.calls_of(replaced.id))
        previews = tuple(each for each in state.previews if each.run != replaced.id)
        state = replace(state, previews=previews)
    outcomes = tuple(item.outcome for item in taken if item.outcome)
    trace = record.trace or next((item.trace for item in taken if item.trace), None)
    for outcome in outcomes:
        if outcome.call in state.calls:
            state = with_call(state, outcome.call, "take", run_trace=trace)
    later = (item.place for item in left if item.place > state.placed_seq and not item.outcome)
    held_seq = min(later, default=None)
    run = Run(
        id=record.id,
        seq=record.seq,
        agent=record.agent,
        first_agent=record.agent,
        principal=record.principal,
        requests={cause: tokens.get(cause, 0) for cause in record.causes},
        request_seq=request_seq,
        steered_seq=steered_seq,
        held_seq=held_seq,
        place=held_seq or record.seq,
        free_since=record.at,
        outcomes=outcomes,
        trace=trace,
        started_at=record.at if trace else None,
    )
    return replace(state, run=run, queue=left, failed=False)


def timed(state: State, record: r.Record) -> State:
    """Your own worker may ask for no input, and then no record says when its generation began."""
    is_workers = state.claim and record.author.id == state.claim.worker
    is_step = is_workers or isinstance(record, r.ModelCall)
    return with_run(state, step_at=record.at) if is_step else state


def run_steered(state: State, record: r.RunSteered) -> State:
    run = state.run
    assert run
    # Not from `run.steering`: an older node may have rewritten one without its `steers`.
    known = {item.id: item for item in (*run.steering, *state.queue)}
    taken = [known[cause] for cause in record.causes if cause in known]
    place = run.held_seq or record.seq
    for item in taken:
        if item.seq > place:  # It has moved ahead of older records, and an edit goes by `seq`.
            state = without_edits(state, (item.seq, item.seq))
    return with_run(
        replace(state, queue=tuple(item for item in state.queue if item.id not in record.causes)),
        requests=run.requests | {item.id: item.tokens for item in taken},
        place=place,
        answered=False,
        steering=(),
        taken_seq=record.seq,
        steered_seq=max([run.steered_seq, *(item.seq for item in taken if item.seq < place)]),
        unanswered=(
            *run.unanswered,
            *(_joined(item, record) for item in taken if item in state.queue),
        ),
    )


def _joined(request: Queued, record: r.RunSteered) -> Queued:
    """Its span ends here. If the next run has to answer it after all, that goes under it."""
    return replace(request, trace=request.trace.child(record.id)) if request.trace else request


def run_claimed(state: State, record: r.RunClaimed) -> State:
    claim = Claim(id=record.id, seq=record.seq, worker=record.author.id, at=record.at)
    return with_run(state, claim=claim, input_seq=record.seq)


def model_called(state: State, record: r.ModelCall) -> State:
    assert state.owner is not None
    tokens = record.estimate.tokens if record.estimate else 0
    generation = Generation(
        at=record.at, model=record.model, prompt_tokens=tokens, owner=state.owner
    )
    return with_run(state, input_seq=record.seq, generation=generation)


def run_released(state: State, record: r.RunReleased) -> State:
    assert state.run
    run, claim = state.run, state.run.claim
    assert claim
    for call in state.run_calls:
        if call.stage == "started":
            state = with_call(state, call.record.id, "lose-claim")
    state = with_run(state, claim=None, generation=None, free_since=record.at)
    if record.reason == "lapsed":
        return with_run(state, lapses=run.lapses + 1)
    if record.checkpoint is None:
        return state
    # The worker was told of the waits that ended before its claim. A later one is still news.
    unheard = tuple(outcome for outcome in run.outcomes if outcome.seq > claim.seq)
    return with_run(state, checkpoint_seq=record.seq, outcomes=unheard)


def assistant_wrote(state: State, record: r.AssistantMessage) -> State:
    run = state.run
    assert run
    assert run.claim
    finished = record.status in ("complete", "truncated")
    return with_run(
        replace(state, previews=previews_with(state, record)),
        claim=replace(run.claim, messages=run.claim.messages + 1),
        steps=run.steps + finished,
        unanswered=() if finished else run.unanswered,
        citations=() if cited_by(record) else run.citations,
        answered=finished,
        generation=None,
    )


def run_ended(state: State, record: r.RunEnded) -> State:
    run = state.run
    assert run
    # Its worker read them and wrote nothing more, so the next run answers them.
    again = run.unanswered if record.outcome == "completed" else ()
    ended = replace(run, claim=None, outcomes=(), citations=(), steering=(), unanswered=())
    failed = record.outcome == "failed"
    return replace(state, run=None, last_run=ended, failed=failed, queue=(*again, *state.queue))
