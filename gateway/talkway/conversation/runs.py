"""Rules for a run's life. Its stages are in `state.py`."""

from itertools import takewhile

from talkway.conversation import calls, compactions, waits
from talkway.conversation.actor import HUB
from talkway.conversation.claims import held_run
from talkway.conversation.clipping import fitted
from talkway.conversation.decision import Decision
from talkway.conversation.internal import RecordModelCall
from talkway.conversation.state import Run
from talkway_protocol import commands as c
from talkway_protocol.base import Author, Failure
from talkway_protocol.errors import TalkwayError
from talkway_protocol.records import (
    AssistantMessage,
    MessageStatus,
    ModelCall,
    RunClaimed,
    RunEnded,
    RunOutcome,
    RunReleased,
    RunStarted,
)

_LAST_WORDS: dict[RunOutcome, MessageStatus] = {
    "completed": "complete",
    "cancelled": "cancelled",
    "failed": "interrupted",
}


def start_next(d: Decision) -> RunStarted | None:
    """Starts a run for the waiting requests, as far as they have one author and fit together."""
    if d.state.run or d.state.handler == "human" or not d.state.waiting:
        return None
    first, *others = d.state.waiting
    taken, tokens = [first.id], first.tokens
    for request in takewhile(lambda other: other.principal == first.principal, others):
        tokens += request.tokens
        if tokens > d.rules.request_tokens or len(taken) == d.rules.causes:
            break
        taken.append(request.id)
    stamp = d.stamp(causes=taken, by=HUB)
    return d.add(RunStarted(**stamp, agent=d.state.agent, principal=first.principal))


def claim(d: Decision, command: c.ClaimRun) -> None:
    if command.claim:
        run = held_run(d, command.claim)
    else:
        run = _active(d, command.run)
        if d.state.run_status != "claimable":
            raise TalkwayError("run_taken", f"This run is {d.state.run_status}.")
        d.add(RunClaimed(**d.stamp(causes=[run.id]), run=run.id, attempt=run.lapses + 1))
    assert d.state.claim
    d.ack |= {"seq": d.state.claim.seq, "claim": d.state.claim.id, "attempt": run.lapses + 1}


def record_model_call(d: Decision, command: RecordModelCall) -> None:
    run = _with_steps_left(d, command.claim)
    compactions.require_unrevised(d, command.read_at)
    d.acknowledge(d.add(ModelCall(**d.stamp(causes=[run.id]), **dict(command.account), run=run.id)))


def finish_message(d: Decision, command: c.FinishMessage) -> None:
    run = _with_steps_left(d, command.claim)
    assert run.claim
    from_draft = command.content is None
    message = AssistantMessage(
        **d.stamp(run.claim.draft_id, causes=[run.id]),
        run=run.id,
        content=d.facts.draft.content() if command.content is None else command.content,
        status="truncated" if from_draft and d.facts.draft.truncated else command.status,
        usage=command.usage,
        metadata=command.metadata,
        provider_state=command.provider_state,
    )
    d.add(fitted(message, d.rules.record_bytes))
    opened = [calls.open_call(d, message, call).to_wire() for call in command.calls]
    d.acknowledge(message, message=message.id, calls=opened)


def release(d: Decision, command: c.ReleaseRun) -> None:
    run = held_run(d, command.claim)
    _drop_claim(d)
    stamp = d.stamp(causes=[command.claim])
    released = RunReleased(**stamp, run=run.id, reason="released", checkpoint=command.checkpoint)
    d.acknowledge(d.add(released))


def lapse(d: Decision) -> None:
    run = d.state.run
    assert run
    assert run.claim
    _drop_claim(d)
    d.add(RunReleased(**d.stamp(causes=[run.claim.id]), run=run.id, reason="lapsed"))
    if run.lapses + 1 >= d.rules.max_lapses:
        message = f"The agent stopped responding {d.rules.max_lapses} times."
        finish(d, "failed", Failure(code="lease_lapsed", message=message))


def end(d: Decision, command: c.EndRun) -> None:
    held_run(d, command.claim)
    error = command.error
    if command.outcome == "failed" and error is None:
        error = Failure(code="agent_failed", message="The agent failed.")
    d.acknowledge(finish(d, command.outcome, error))


def cancel(d: Decision, command: c.Cancel) -> None:
    _active(d, command.run)
    d.acknowledge(finish(d, "cancelled", record_id=command.id))


def finish(
    d: Decision, outcome: RunOutcome, error: Failure | None = None, record_id: str | None = None
) -> RunEnded:
    """Ends the active run, and closes whatever it leaves open with a truthful record."""
    run = d.state.run
    assert run
    _keep_draft(d, _LAST_WORDS[outcome])
    for wait in list(d.state.waits.values()):
        if wait.record.run == run.id and (wait.record.blocking or outcome == "cancelled"):
            waits.close(d, wait, "cancelled")
    for call in d.state.run_calls:
        calls.abandon(d, call)
    stamp = d.stamp(record_id, causes=[run.id])
    return d.add(RunEnded(**stamp, run=run.id, outcome=outcome, error=error))


def _active(d: Decision, run_id: str) -> Run:
    if d.state.run is None or d.state.run.id != run_id:
        raise TalkwayError("run_ended", f"The run {run_id} isn't active.")
    return d.state.run


def _with_steps_left(d: Decision, claim_id: str) -> Run:
    run = held_run(d, claim_id)
    if run.steps >= d.rules.max_steps:
        raise TalkwayError("max_steps", f"The run has used its {d.rules.max_steps} generations.")
    return run


def _drop_claim(d: Decision) -> None:
    _keep_draft(d, "interrupted")
    for call in d.state.run_calls:
        if call.started_under and not calls.policy_of(d, call.record.name).idempotent:
            calls.abandon(d, call)


def _keep_draft(d: Decision, status: MessageStatus) -> None:
    """What was shown stays, signed by the worker that wrote it."""
    run = d.state.run
    if run and run.claim and (content := d.facts.draft.content()):
        worker = Author(id=run.claim.worker, role="agent")
        stamp = d.stamp(run.claim.draft_id, causes=[run.id], by=worker)
        message = AssistantMessage(**stamp, run=run.id, content=content, status=status)
        d.add(fitted(message, d.rules.record_bytes))
