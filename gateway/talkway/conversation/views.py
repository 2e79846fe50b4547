"""The state as clients get it."""

from collections.abc import Sequence

from talkway.conversation.actor import Audience
from talkway.conversation.rules import Rules
from talkway.conversation.settings import effective_settings
from talkway.conversation.state import State
from talkway.conversation.visibility import all_seen_by, compaction_seen_by, principal_seen_by
from talkway_protocol.frames import ConversationState, Overview, RunState
from talkway_protocol.records import Record, Resume, ToolCall, Vote, Wait


def state_seen_by(audience: Audience, state: State, rules: Rules) -> ConversationState:
    waits, calls, votes = _open_waits(state)
    return ConversationState(
        owner=state.owner,
        title=state.title,
        run=_run_seen_by(audience, _run(state)),
        handler=state.handler,
        assignee=state.assignee,
        waits=all_seen_by(audience, waits),
        calls=all_seen_by(audience, calls),
        votes=all_seen_by(audience, votes),
        settings=effective_settings(state, rules),
        compactions=[compaction_seen_by(audience, item) for item in state.compactions],
        compaction_in_progress=state.pending_compaction is not None,
    )


def overview(conversation: str, state: State, appended: Sequence[Record]) -> Overview:
    assert state.owner is not None
    assert state.active_at
    waits, calls, votes = _open_waits(state)
    return Overview(
        id=conversation,
        seq=state.seq,
        owner=state.owner,
        owner_name=state.owner_name,
        agent=state.agent,
        title=state.title,
        active_at=state.active_at,
        preview=state.preview,
        run=_run(state),
        handler=state.handler,
        assignee=state.assignee,
        assignee_name=state.assignee_name,
        escalated=state.escalated,
        waits=waits,
        calls=calls,
        votes=votes,
        # An answer's value can be large, and the inbox only says who decided what.
        decided=[
            record.model_copy(update={"value": None})
            for record in appended
            if isinstance(record, Resume)
        ],
    )


def overview_seen_by(audience: Audience, item: Overview) -> Overview:
    lists = ("waits", "calls", "votes", "decided")
    seen = {name: all_seen_by(audience, getattr(item, name)) for name in lists}
    return item.model_copy(update=seen | {"run": _run_seen_by(audience, item.run)})


def needs_attention(state: State) -> bool:
    """Whether it waits for staff: for their decision, or for a person's reply."""
    for_staff = any(
        wait.record.reason != "client-tool" and wait.record.roles != ["user"]
        for wait in state.waits.values()
    )
    return for_staff or state.escalated or (state.handler == "human" and bool(state.waiting))


def _run(state: State) -> RunState | None:
    if state.run is None or state.run_status is None:
        return None
    return RunState(id=state.run.id, status=state.run_status, principal=state.run.principal)


def _run_seen_by(audience: Audience, run: RunState | None) -> RunState | None:
    return run and run.model_copy(update={"principal": principal_seen_by(audience, run.principal)})


def _open_waits(state: State) -> tuple[list[Wait], list[ToolCall], list[Vote]]:
    waits = [wait.record for wait in state.waits.values()]
    calls = [state.calls[wait.call].record for wait in waits if wait.call]
    return waits, calls, [vote for wait in state.waits.values() for vote in wait.votes]
