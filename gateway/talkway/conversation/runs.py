"""Rules for a run's life. Its stages are in `talkway_protocol.state`."""

from itertools import takewhile
from typing import TypeVar

from talkway.conversation import calls, compactions, waits
from talkway.conversation.actor import HUB
from talkway.conversation.claims import held_run
from talkway.conversation.clipping import fitted
from talkway.conversation.internal import RecordModelCall
from talkway.conversation.state import Run
from talkway.conversation.transaction import Transaction
from talkway_protocol import commands as c
from talkway_protocol.acks import ClaimAck, FinishAck, WriteAck
from talkway_protocol.base import Author, Failure
from talkway_protocol.erasure import without_derived
from talkway_protocol.errors import TalkwayError
from talkway_protocol.records import (
    AssistantMessage,
    MessageStatus,
    ModelCall,
    Record,
    RunClaimed,
    RunEnded,
    RunOutcome,
    RunReleased,
    RunStarted,
)
from talkway_protocol.state import RUN_LIFECYCLE

_R = TypeVar("_R", bound=Record)

_LAST_WORDS: dict[RunOutcome, MessageStatus] = {
    "completed": "complete",
    "cancelled": "cancelled",
    "failed": "interrupted",
}


def start_next(tx: Transaction) -> RunStarted | None:
    """Starts a run for the waiting requests, as far as they have one author and fit together."""
    state = tx.state
    if (
        "start" not in RUN_LIFECYCLE[state.run_status]
        or state.handler == "human"
        or not state.queue
    ):
        return None
    first, *others = state.queue
    taken, tokens = [first.id], first.tokens
    for request in takewhile(lambda other: other.principal == first.principal, others):
        tokens += request.tokens
        if tokens > tx.rules.request_tokens or len(taken) == tx.rules.causes:
            break
        taken.append(request.id)
    stamp = tx.stamp(causes=taken, by=HUB)
    return tx.add(RunStarted(**stamp, agent=state.agent, principal=first.principal))


def claim(tx: Transaction, command: c.ClaimRun) -> ClaimAck:
    if command.claim:
        run = held_run(tx, command.claim)
    else:
        run = _active(tx, command.run)
        if "claim" not in RUN_LIFECYCLE[tx.state.run_status]:
            raise TalkwayError("run_taken", f"This run is {tx.state.run_status}.")
        tx.add(RunClaimed(**tx.stamp(causes=[run.id]), run=run.id, attempt=run.lapses + 1))
    assert tx.state.claim
    return ClaimAck(seq=tx.state.claim.seq, claim=tx.state.claim.id, attempt=run.lapses + 1)


def record_model_call(tx: Transaction, command: RecordModelCall) -> None:
    run = _with_steps_left(tx, command.claim)
    compactions.require_unrevised(tx, command.read_at)
    tx.add(ModelCall(**tx.stamp(causes=[run.id]), **dict(command.account), run=run.id))


def finish_message(tx: Transaction, command: c.FinishMessage) -> FinishAck:
    run = _with_steps_left(tx, command.claim)
    assert run.claim
    from_draft = command.content is None
    message = AssistantMessage(
        **tx.stamp(run.claim.draft_id, causes=[run.id]),
        run=run.id,
        content=tx.facts.draft.content() if command.content is None else command.content,
        status="truncated" if from_draft and tx.facts.draft.truncated else command.status,
        usage=command.usage,
        metadata=command.metadata,
        provider_state=command.provider_state,
    )
    tx.add(fitted(_made_from(tx, run.input_seq, message), tx.rules.record_bytes))
    opened = [calls.open_call(tx, message, call) for call in command.calls]
    return FinishAck(seq=message.seq, message=message.id, calls=opened)


def release(tx: Transaction, command: c.ReleaseRun) -> WriteAck:
    run = held_run(tx, command.claim)
    assert run.claim
    _drop_claim(tx)
    stamp = tx.stamp(causes=[command.claim])
    released = RunReleased(**stamp, run=run.id, reason="released", checkpoint=command.checkpoint)
    return WriteAck(seq=tx.add(_made_from(tx, run.claim.seq, released)).seq)


def lapse(tx: Transaction) -> None:
    run = tx.state.run
    assert run
    assert run.claim
    _drop_claim(tx)
    tx.add(RunReleased(**tx.stamp(causes=[run.claim.id]), run=run.id, reason="lapsed"))
    if run.lapses + 1 >= tx.rules.max_lapses:
        message = f"The agent stopped responding {tx.rules.max_lapses} times."
        finish(tx, "failed", Failure(code="lease_lapsed", message=message))


def end(tx: Transaction, command: c.EndRun) -> WriteAck:
    held_run(tx, command.claim)
    error = command.error
    if command.outcome == "failed" and error is None:
        error = Failure(code="agent_failed", message="The agent failed.")
    return WriteAck(seq=finish(tx, command.outcome, error).seq)


def cancel(tx: Transaction, command: c.Cancel) -> WriteAck:
    _active(tx, command.run)
    return WriteAck(seq=finish(tx, "cancelled", record_id=command.id).seq)


def finish(
    tx: Transaction, outcome: RunOutcome, error: Failure | None = None, record_id: str | None = None
) -> RunEnded:
    """Ends the active run, and closes whatever it leaves open with a truthful record."""
    run = tx.state.run
    assert run
    _keep_draft(tx, _LAST_WORDS[outcome])
    for wait in tx.state.waits:
        if wait.run == run.id and (wait.blocking or outcome == "cancelled"):
            waits.close(tx, wait, "cancelled")
    for call in tx.state.run_calls:
        calls.abandon(tx, call)
    stamp = tx.stamp(record_id, causes=[run.id])
    ended = RunEnded(**stamp, run=run.id, outcome=outcome, error=error)
    return tx.add(_made_from(tx, run.input_seq, ended))


def _made_from(tx: Transaction, read_at: int, record: _R) -> _R:
    """A record that was on its way during a redaction loses what it would have lost if stored."""
    return without_derived(record) if tx.state.redaction_seq > read_at else record


def _active(tx: Transaction, run_id: str) -> Run:
    if tx.state.run is None or tx.state.run.id != run_id:
        raise TalkwayError("run_ended", f"The run {run_id} isn't active.")
    return tx.state.run


def _with_steps_left(tx: Transaction, claim_id: str) -> Run:
    run = held_run(tx, claim_id)
    if run.steps >= tx.rules.max_steps:
        raise TalkwayError("max_steps", f"The run has used its {tx.rules.max_steps} generations.")
    return run


def _drop_claim(tx: Transaction) -> None:
    _keep_draft(tx, "interrupted")
    for call in tx.state.run_calls:
        if call.has_started and not tx.rules.policy_of(call.record.name).idempotent:
            calls.abandon(tx, call)


def _keep_draft(tx: Transaction, status: MessageStatus) -> None:
    """What was shown stays, signed by the worker that wrote it."""
    run = tx.state.run
    if run and run.claim and (content := tx.facts.draft.content()):
        worker = Author(id=run.claim.worker, role="agent")
        stamp = tx.stamp(run.claim.draft_id, causes=[run.id], by=worker)
        message = AssistantMessage(**stamp, run=run.id, content=content, status=status)
        tx.add(fitted(message, tx.rules.record_bytes))
