"""The changes that several kinds of record make."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from talkway.conversation.lifecycles import CALL, CallEvent, advance
from talkway.conversation.state import OpenCall, Preview, State
from talkway_protocol import records as r
from talkway_protocol.content import text_of
from talkway_protocol.context import SeqRange

_PREVIEW_CHARACTERS = 140
_KEPT_PREVIEWS = 4
_KEPT_EDITS = 32


def with_run(state: State, **changes: Any) -> State:
    assert state.run
    return replace(state, run=replace(state.run, **changes))


def with_call(state: State, call_id: str, event: CallEvent, **changes: Any) -> State:
    calls = dict(state.calls)
    if stage := advance(CALL, calls[call_id].stage, event):
        calls[call_id] = replace(calls[call_id], stage=stage, **changes)
    else:
        del calls[call_id]
    return replace(state, calls=calls)


def previews_with(state: State, message: r.Posted | r.AssistantMessage) -> tuple[Preview, ...]:
    if not (text := text_of(message.content)[:_PREVIEW_CHARACTERS]):
        return state.previews
    run = getattr(message, "run", None)
    # One for each run, so that a regeneration still has its question to fall back on.
    others = (each for each in state.previews if run is None or each.run != run)
    newest = Preview(message.seq, text, run, by_customer=message.author.role == "user")
    return (*others, newest)[-_KEPT_PREVIEWS:]


def replacing(state: State, first_seq: int, by_seq: int, calls: Iterable[OpenCall]) -> State:
    """What an edit and a regeneration share."""
    return replace(
        state,
        calls=state.calls | {call.record.id: replace(call, replaced=True) for call in calls},
        summaries=tuple(ref for ref in state.summaries if ref.through_seq < first_seq),
        revised_seq=by_seq,
    )


def without_edits(state: State, seqs: SeqRange) -> State:
    """No message in this range can be edited from now on."""
    forgotten, kept = state.superseded[:-_KEPT_EDITS], state.superseded[-_KEPT_EDITS:]
    return replace(
        state,
        superseded=(*kept, seqs),
        edit_floor=max([state.edit_floor, *(last for _, last in forgotten)]),
    )
