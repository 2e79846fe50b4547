"""`fold`: the state after one more record. It reads no settings, so every node agrees.

The part that clients hold too is folded by `talkway_protocol.state`. This adds the rest.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from talkway.conversation.fold import calls, conversation, messages, runs
from talkway.conversation.fold.changes import with_run
from talkway.conversation.state import State
from talkway_protocol import records as r
from talkway_protocol.state import fold as fold_shared

_REDUCERS: dict[type[r.BaseRecord], Callable[[State, Any], State]] = {
    r.ConversationUpdated: conversation.updated,
    r.SystemInstructions: conversation.instructed,
    r.SettingsChanged: conversation.configured,
    r.Handover: conversation.handed_over,
    r.Redaction: conversation.redacted,
    r.UserMessage: messages.user_wrote,
    r.MessageWithdrawn: messages.withdrawn,
    r.Notice: messages.notice_posted,
    r.OperatorMessage: messages.operator_replied,
    r.RunStarted: runs.run_started,
    r.RunSteered: runs.run_steered,
    r.RunClaimed: runs.run_claimed,
    r.ModelCall: runs.model_called,
    r.RunReleased: runs.run_released,
    r.AssistantMessage: runs.assistant_wrote,
    r.RunEnded: runs.run_ended,
    r.ToolCall: calls.tool_called,
    r.ToolStarted: calls.tool_started,
    r.ToolResult: calls.tool_answered,
    r.Wait: calls.wait_opened,
    r.Correction: calls.corrected,
    r.Vote: calls.voted,
    r.Resume: calls.resumed,
    r.CompactionStarted: conversation.compaction_started,
    r.CompactionCompleted: conversation.compaction_completed,
}


def fold(state: State, record: r.Record) -> State:
    def find_call(call: str) -> r.ToolCall:
        return state.calls[call].record

    shared = fold_shared(state.shared, record, find_call)
    reducer = _REDUCERS.get(type(record))
    after = reducer(state, record) if reducer else state
    if after.run and after.run.trace:
        after = runs.timed(after, record)
    after = replace(after, shared=shared, seq=record.seq, active_at=record.at)
    return _passed_on(after, record) if after.run and not after.run.claim else after


def skip(state: State) -> State:
    """The state after a record that this release can't read, and may pass over."""
    return replace(state, seq=state.seq + 1)


def _passed_on(state: State, record: r.Record) -> State:
    """The next agent starts afresh, since what another's workers kept means nothing to it."""
    if not state.run_can_pass:
        return state
    return with_run(
        state, agent=state.agent, steps=0, checkpoint_seq=None, outcomes=(), free_since=record.at
    )
