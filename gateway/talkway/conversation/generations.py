"""Rules for one step of a run: what its model was shown, and the message that came of it."""

from talkway.conversation import (
    budgets,
    calls,
    citations,
    compactions,
    handovers,
    lookups,
    steering,
)
from talkway.conversation.actor import HUB
from talkway.conversation.claims import held_run
from talkway.conversation.clipping import fitted
from talkway.conversation.internal import RecordModelCall, TakeSteering
from talkway.conversation.runs import finish, made_from
from talkway.conversation.spending import payer_of
from talkway.conversation.state import Run
from talkway.conversation.transaction import Transaction
from talkway_protocol import commands as c
from talkway_protocol.acks import FinishAck
from talkway_protocol.errors import TalkwayError
from talkway_protocol.frames import ClaimedCall
from talkway_protocol.records import (
    AssistantMessage,
    ModelCall,
    RunSteered,
)


def take_steering(tx: Transaction, command: TakeSteering) -> None:
    """Only if a generation can follow. Otherwise the messages go to the next run."""
    run = _with_steps_left(tx, command.claim)
    budgets.require_left(tx, payer_of(tx.state))
    if messages := [request.id for request in run.steering]:
        tx.add(RunSteered(**tx.stamp(causes=messages, by=HUB), run=run.id))


def record_model_call(tx: Transaction, command: RecordModelCall) -> None:
    run = _with_steps_left(tx, command.claim)
    compactions.require_unrevised(tx, command.read_at)
    if (run.steering and not command.peek) or run.taken_seq > command.read_at:
        raise TalkwayError("stale_input", "A message has come to steer the run meanwhile.")
    budgets.require_left(tx, payer_of(tx.state))
    budgets.refund_input(tx)
    tx.add(ModelCall(**tx.stamp(causes=[run.id]), **dict(command.account), run=run.id))
    budgets.charge_input(tx)


def finish_message(tx: Transaction, command: c.FinishMessage) -> FinishAck:
    run = _with_steps_left(tx, command.claim)
    assert run.claim
    # A delayed duplicate of `model-input` may have taken a message that the worker never saw.
    if command.input_seq is not None and command.input_seq < run.taken_seq:
        raise TalkwayError("stale_input", "The run has been steered since. Release it.")
    from_draft = command.content is None
    message = AssistantMessage(
        **tx.stamp(run.claim.draft_id, causes=[run.id]),
        run=run.id,
        content=tx.draft.content() if command.content is None else command.content,
        status="truncated" if from_draft and tx.draft.truncated else command.status,
        usage=command.usage,
        metadata=command.metadata,
        provider_state=command.provider_state,
    )
    # A worker that asks for no input has met no budget since its claim.
    is_unchecked = bool(command.calls) and run.generation is None
    over_budget = budgets.exceeded(tx, payer_of(tx.state)) if is_unchecked else None
    budgets.charge_answer(tx, message.content, command.calls, command.usage, command.model)
    stored = fitted(made_from(tx, run.input_seq, message), tx.rules.record_bytes)
    tx.add(stored if command.calls else citations.with_sources(tx, stored))
    opened, stop = _open_calls(tx, message, command.calls)
    if over_budget:
        finish(tx, "failed", over_budget.as_failure())
    elif stop == "handed_over":
        finish(tx, "completed")
    elif opened and steering.is_ignored(tx.state):
        finish(tx, "cancelled", keeps_non_blocking=True)  # Steering leaves approvals open.
    elif stop:
        finish(tx, "failed", handovers.too_many().as_failure())
    elif command._ends_run and tx.state.run_is_done:
        finish(tx, "completed")
    if tx.state.run is None:
        opened = [call.model_copy(update={"status": "closed", "wait": None}) for call in opened]
    return FinishAck(seq=message.seq, message=message.id, calls=opened, steered=run.steered or None)


def _open_calls(
    tx: Transaction, message: AssistantMessage, new_calls: list[c.NewCall]
) -> tuple[list[ClaimedCall], str | None]:
    """With the code of a refused handover on which a model would insist until `max_steps`."""
    final = ["too_many_handovers"]
    # A person who has only taken over isn't asked to answer, so the model still must.
    if tx.state.escalated_at and len(new_calls) == 1:
        final.append("handed_over")
    opened, stop = [], None
    for new in new_calls:
        if tx.state.run and tx.state.run.steering:
            steering.cancel(tx, record := calls.add_unrun(tx, message, new))
            call = calls.as_claimed(tx.state, record)
        elif new.name == handovers.TOOL and tx.agent.hands_to:
            call, refusal = calls.hand_over(tx, message, new)
            stop = refusal if refusal in final else stop
        elif new.name == lookups.TOOL and lookups.tool_for(tx.state, tx.rules):
            call = calls.look_up(tx, message, new)
        else:
            call = calls.open_call(tx, message, new)
        opened.append(call)
    return opened, stop


def _with_steps_left(tx: Transaction, claim_id: str) -> Run:
    run = held_run(tx, claim_id)
    if run.steps >= tx.agent.max_steps:
        raise TalkwayError("max_steps", f"The run has used its {tx.agent.max_steps} generations.")
    return run
