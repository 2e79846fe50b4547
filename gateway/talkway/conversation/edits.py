"""What may be edited, withdrawn or regenerated, and what must end before it is replaced."""

from talkway.conversation import compactions, runs, waits
from talkway.conversation.names import ending_of
from talkway.conversation.state import OpenCall, Run, State
from talkway.conversation.transaction import Transaction
from talkway_protocol.context import SeqRange
from talkway_protocol.errors import TalkwayError
from talkway_protocol.frames import Editable
from talkway_protocol.records import UserMessage


def editable(state: State) -> Editable:
    """Clients get this, and the rules below allow nothing else."""
    messages, run = _editable_ranges(state), state.run or state.last_run
    if run and (run.seq <= state.edit_floor or state.queue or state.handler == "human"):
        run = None
    return Editable(
        author=state.speaker if messages else None,
        messages=messages,
        run=run.id if run else None,
        principal=run.principal.id if run else None,
        waiting=[item.id for item in state.queue if state.run and item.is_message] or None,
    )


def own_message(tx: Transaction, message_id: str, field: str) -> UserMessage:
    message = tx.facts.named.get(message_id)
    if not isinstance(message, UserMessage) or message.author.id != tx.actor.id:
        raise TalkwayError("invalid", f"{field} must name one of your own earlier messages.")
    if ending_of(message.id) in tx.facts.named:
        raise TalkwayError("superseded", "This message has been edited or withdrawn already.")
    return message


def is_waiting(tx: Transaction, message: UserMessage) -> bool:
    return editable(tx.state).allows_withdraw(tx.actor.author, message)


def require_waiting(tx: Transaction, message: UserMessage) -> None:
    if not is_waiting(tx, message):
        raise TalkwayError("too_late", "This message isn't waiting behind a run.")


def make_way_for_edit(tx: Transaction, message: UserMessage) -> None:
    state = tx.state
    if not editable(state).allows_edit(tx.actor.author, message):
        if any(first <= message.seq <= last for first, last in state.superseded):
            why = "An edit has replaced this already, or it went ahead of an older message."
            raise TalkwayError("superseded", why)
        raise _refusal(state, message.seq, "An earlier message is still being answered.")
    _end_replaced(tx, state.calls_after(message.seq), "A message was edited meanwhile.")


def make_way_for_regeneration(tx: Transaction, run_id: str) -> Run:
    state = tx.state
    run = state.run or state.last_run
    if run is None or run.id != run_id:
        raise TalkwayError("not_latest", "Only the latest run can be regenerated.")
    if not editable(state).allows_regenerate(tx.actor.author):
        if tx.actor.role == "user" and tx.actor.id != run.principal.id:
            raise TalkwayError("forbidden", "Only staff may regenerate another person's answer.")
        raise _refusal(state, run.seq, "Messages are waiting, or a person has the conversation.")
    _end_replaced(tx, state.calls_of(run.id), "The answer was regenerated meanwhile.")
    return run


def _editable_ranges(state: State) -> list[SeqRange]:
    # To set aside a message behind the active run would end the run.
    newest, run = state.spoke_seq, state.run
    if run:
        newest = min(newest, max(run.request_seq, run.steered_seq))
    ranges, first = [], state.edit_floor + 1
    for gap_first, gap_last in [*sorted(state.superseded), (newest + 1, newest)]:
        if first <= (last := min(gap_first - 1, newest)):
            ranges.append((first, last))
        first = max(first, gap_last + 1)
    return ranges


def _refusal(state: State, seq: int, why_busy: str) -> TalkwayError:
    if seq > state.edit_floor:
        return TalkwayError("busy", why_busy)
    message = "Another person's message, a notice, a decision or a handover came after this."
    return TalkwayError("too_late", message)


def _end_replaced(tx: Transaction, calls: list[OpenCall], why: str) -> None:
    """A non-blocking approval outlives its run, and nobody must approve what no transcript has."""
    if tx.state.run:
        runs.finish(tx, "cancelled")
    waits.cancel_calls(tx, calls)
    compactions.fail_pending(tx, "superseded", why)
