"""Rules for a message that joins the active run.

It is stored first, and from then on no call starts that was made without it. It is taken when the
run's worker next asks for an input. If the run ends before that, it waits like any other message.
"""

from talkway.conversation import calls
from talkway.conversation.fold.messages import request_of
from talkway.conversation.lifecycles import OVERTAKEN
from talkway.conversation.state import State
from talkway.conversation.transaction import Transaction
from talkway_protocol.records import ToolCall, UserMessage
from talkway_protocol.state import is_blocked

_ALWAYS_FITS = 256
"""Tokens. However long the request was, "no, stop" must get through."""


def may_steer(tx: Transaction, message: UserMessage, replaced: UserMessage | None) -> bool:
    """Only with the run's own authority, and while all that it answers fits the model together."""
    run, request = tx.state.run, request_of(message)
    if run is None or tx.state.handler == "human":
        return False
    principal = request.principal.model_copy(update={"name": run.principal.name})
    others = (item.tokens for item in run.steering if not replaced or item.id != replaced.id)
    sizes = [*run.requests.values(), *others, request.tokens]
    fits = request.tokens <= _ALWAYS_FITS or sum(sizes) <= tx.agent.request_tokens
    queued = len(tx.state.queue) - bool(replaced)
    has_room = len(sizes) <= tx.rules.waiting_messages and queued < tx.rules.longest_queue
    return principal == run.principal and fits and has_room


def cancel_unstarted(tx: Transaction) -> None:
    """An approval that is still open stays, since whoever decides it is shown the message."""
    for call in list(tx.state.calls.values()):
        is_own = call.principal.id == tx.actor.id  # It may be from an earlier run.
        if call.stage == "ready" or (call.stage == "approved" and is_own):
            cancel(tx, call.record)


def cancel(tx: Transaction, call: ToolCall) -> None:
    calls.close(tx, call, OVERTAKEN.status, calls.failure(OVERTAKEN.error))


def is_ignored(state: State) -> bool:
    """Whether the worker goes on from a history of its own, so that no call would ever start."""
    run = state.run
    is_idle = not state.run_calls and not is_blocked(state.shared)
    return bool(run and run.steering and run.stale_steps > 1) and is_idle
