"""Rules for which trace something belongs to."""

from talkway.conversation.state import State
from talkway_protocol import commands as c
from talkway_protocol.traces import Trace


def begins_span(command: c.ConversationCommand) -> bool:
    """Whether it asks for a run or a compaction. Any other only points to its caller's span."""
    is_asking_notice = isinstance(command, c.PostNotice) and command.answer
    return is_asking_notice or isinstance(command, c.SendMessage | c.Regenerate | c.Compact)


def of_hooks(command: c.WritingCommand, state: State) -> Trace | None:
    """The span that the hooks of a command go under."""
    if isinstance(command, c.ClaimedCommand):
        return state.run_trace
    return command._trace if isinstance(command, c.TracedCommand) else None


def of_compaction(state: State, compaction: str, own: Trace | None) -> Trace | None:
    """For one that the gateway starts. `own` is under the work that needs it, if any is known."""
    if own and state.run_trace:
        return state.run_trace.child(compaction)
    earlier, piece = state.shared.compactions, state.compaction_trace
    if own and not own.parent and piece and earlier[-1].partial:
        return (piece.caller or piece).child(compaction)  # It goes on from that piece.
    return own
