"""Rules for a run's life. Its stages are in `talkway_protocol.state`."""

from itertools import takewhile
from typing import TypeVar

from talkway.conversation import budgets, calls, citations, waits
from talkway.conversation.actor import HUB
from talkway.conversation.claims import held_run
from talkway.conversation.clipping import fitted
from talkway.conversation.internal import FailRun
from talkway.conversation.rules import BUILT_IN_WORKER
from talkway.conversation.spending import payer_of
from talkway.conversation.state import Run
from talkway.conversation.transaction import Transaction
from talkway_protocol import commands as c
from talkway_protocol.acks import ClaimAck, WriteAck
from talkway_protocol.base import Author, Failure, Usage
from talkway_protocol.erasure import without_derived
from talkway_protocol.errors import TalkwayError
from talkway_protocol.records import (
    AssistantMessage,
    MessageStatus,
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

_UNBILLED = (
    "provider_refused",
    "provider_unavailable",
    "context_too_long",
    "hosted_unsupported",
    "bad_agent",
)
"""With these and no text, the provider never took the input."""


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
    # An approved call is carried out by the agent that made it, which then passes the run on.
    agent = first.agent or state.agent
    most = min(tx.rules.causes, tx.rules.waiting_messages)
    for request in takewhile(
        lambda other: other.principal == first.principal and other.agent in (None, agent), others
    ):
        tokens += request.tokens
        if tokens > tx.agent.request_tokens or len(taken) == most:
            break
        taken.append(request.id)
    stamp = tx.stamp(causes=taken, by=HUB)
    return tx.add(RunStarted(**stamp, agent=agent, principal=first.principal))


def claim(tx: Transaction, command: c.ClaimRun) -> ClaimAck:
    if command.claim:
        run = held_run(tx, command.claim)
    else:
        run = _active(tx, command.run)
        if "claim" not in RUN_LIFECYCLE[tx.state.run_status]:
            raise TalkwayError("run_taken", f"This run is {tx.state.run_status}.")
        is_built_in = tx.actor.id == BUILT_IN_WORKER
        if command.agent not in (None, run.agent) or (is_built_in and tx.agent.external):
            raise TalkwayError("run_taken", f"This run has passed to the agent {run.agent}.")
        tx.add(RunClaimed(**tx.stamp(causes=[run.id]), run=run.id, attempt=run.lapses + 1))
    assert tx.state.claim
    ack = ClaimAck(seq=tx.state.claim.seq, claim=tx.state.claim.id, attempt=run.lapses + 1)
    would_generate = not (command.claim or run.answered or tx.state.run_calls)
    if would_generate and (error := budgets.exceeded(tx, payer_of(tx.state))):
        finish(tx, "failed", error.as_failure())
    return ack


def pass_on(tx: Transaction) -> None:
    """Takes a run from its worker between two generations, if another agent is to go on with it."""
    run = tx.state.run
    if run and run.claim and not run.answered and tx.state.run_can_pass:
        _drop_claim(tx)
        tx.add(
            RunReleased(**tx.stamp(causes=[run.claim.id], by=HUB), run=run.id, reason="released")
        )


def fail(tx: Transaction, command: FailRun) -> None:
    held_run(tx, command.claim)
    finish(tx, "failed", command.error, usage=command.usage)


def release(tx: Transaction, command: c.ReleaseRun) -> WriteAck:
    run = held_run(tx, command.claim)
    assert run.claim
    _drop_claim(tx)
    stamp = tx.stamp(causes=[command.claim])
    released = RunReleased(**stamp, run=run.id, reason="released", checkpoint=command.checkpoint)
    return WriteAck(seq=tx.add(made_from(tx, run.claim.seq, released)).seq)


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
    return WriteAck(seq=finish(tx, command.outcome, error, usage=command.usage).seq)


def cancel(tx: Transaction, command: c.Cancel) -> WriteAck:
    _active(tx, command.run)
    return WriteAck(seq=finish(tx, "cancelled", record_id=command.id).seq)


def finish(
    tx: Transaction,
    outcome: RunOutcome,
    error: Failure | None = None,
    record_id: str | None = None,
    usage: Usage | None = None,
    *,
    keeps_non_blocking: bool = False,
) -> RunEnded:
    """Ends the active run, and closes whatever it leaves open with a truthful record."""
    run = tx.state.run
    assert run
    if usage or tx.draft.parts:
        budgets.charge_answer(tx, tx.draft.content(), reported=usage)
    elif outcome == "completed" or (error and error.code in _UNBILLED):
        budgets.refund_input(tx)
    _keep_draft(tx, _LAST_WORDS[outcome])
    ends_all_waits = outcome == "cancelled" and not keeps_non_blocking
    for wait in tx.state.waits:
        if wait.run == run.id and (wait.blocking or ends_all_waits):
            waits.close(tx, wait, "cancelled")
    for call in tx.state.run_calls:
        calls.abandon(tx, call)
    stamp = tx.stamp(record_id, causes=[run.id])
    ended = RunEnded(**stamp, run=run.id, outcome=outcome, error=error)
    return tx.add(made_from(tx, run.input_seq, ended))


def made_from(tx: Transaction, read_at: int, record: _R) -> _R:
    """A record that was on its way during a redaction loses what it would have lost if stored."""
    return without_derived(record) if tx.state.redaction_seq > read_at else record


def _active(tx: Transaction, run_id: str) -> Run:
    if tx.state.run is None or tx.state.run.id != run_id:
        raise TalkwayError("run_ended", f"The run {run_id} isn't active.")
    return tx.state.run


def _drop_claim(tx: Transaction) -> None:
    if tx.draft.parts:
        budgets.charge_answer(tx, tx.draft.content())
    _keep_draft(tx, "interrupted")
    for call in tx.state.run_calls:
        if call.has_started and not tx.rules.policy_of(call.record.name).idempotent:
            calls.abandon(tx, call)


def _keep_draft(tx: Transaction, status: MessageStatus) -> None:
    """What was shown stays, signed by the worker that wrote it."""
    run = tx.state.run
    if run and run.claim and (content := tx.draft.content()):
        worker = Author(id=run.claim.worker, role="agent")
        stamp = tx.stamp(run.claim.draft_id, causes=[run.id], by=worker)
        message = AssistantMessage(**stamp, run=run.id, content=content, status=status)
        message = fitted(message, tx.rules.record_bytes)
        tx.add(message if status == "interrupted" else citations.with_sources(tx, message))
