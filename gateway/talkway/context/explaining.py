"""An input and its account, in words for a person."""

from collections.abc import Iterator, Sequence
from textwrap import indent

from talkway.context.rendering import RenderedInput
from talkway.context.selection import SelectedInput
from talkway_protocol.content import FilePart, Part, ReasoningPart, TextPart
from talkway_protocol.context import InputAccount, SeqRange
from talkway_protocol.model_input import AssistantTurn, OpaqueTurn, ToolTurn, Turn

_REASONS = {
    "window": "older than the window, or too much for the model",
    "waiting": "waits for a later run",
    "superseded": "withdrawn, or replaced by an edit, a regeneration or newer instructions",
    "redacted": "erased",
    "interrupted": "partial text that a later attempt replaced",
    "excluded": "removed by selectiveExclusionConfig",
    "clipped": "too large to show whole",
    "refused": "the provider objected to it",
    "too-large": "a picture or a sound that the request had no room for",
    "no-text": "a file in which no text was found",
    "empty": "has no text",
    "not-for-model": "a note, or a record that says nothing",
    "not-itemized": "too many older stretches to list",
}


def explain(selected: SelectedInput, rendered: RenderedInput) -> Iterator[str]:
    account, estimate = rendered.account, rendered.account.estimate
    assert estimate
    yield f"Strategy   {selected.spec.strategy.name.lower()}"
    size = f"{estimate.tokens:,} of {account.window_tokens:,} tokens, by {estimate.method}"
    yield f"Estimate   {size}"
    if account.threshold_tokens:
        yield f"Threshold  {account.threshold_tokens:,} tokens"
    yield f"Tools      {', '.join(tool.name for tool in rendered.input.tools) or 'none'}"
    yield "\nRecords, by seq"
    for fate, ranges in _fates(account):
        if ranges:
            yield f"  {fate}: {', '.join(_range(first, last) for first, last in ranges)}"
    if account.summarized:
        yield "  No summary reads a note, or what had been replaced or erased."
    if rendered.input.instructions:
        yield f"\ninstructions\n{indent(rendered.input.instructions, '  ')}"
    for turn in rendered.input.messages:
        # Indented, so that no text can pass for another turn.
        yield f"\n{turn.role}\n" + indent("\n".join(_lines(turn)), "  ")


def _fates(account: InputAccount) -> Iterator[tuple[str, Sequence[SeqRange]]]:
    yield "shown", account.shown
    yield f"summarised by {account.compaction}", account.summarized
    for verb, omissions in (("left out", account.omitted), ("trimmed", account.trimmed)):
        for each in omissions:
            yield f"{verb}, {each.reason} ({_REASONS[each.reason]})", each.ranges
    yield "recalled", account.recalled or []
    yield "recalled only in part", account.recalled_in_part or []


def _range(first: int, last: int) -> str:
    return str(first) if first == last else f"{first}-{last}"


def _lines(turn: Turn) -> Iterator[str]:
    if isinstance(turn, OpaqueTurn):
        yield "[a hosted compaction, which only the provider can read]"
    elif isinstance(turn, ToolTurn):
        yield f"[{turn.name}, {turn.status}] {turn.text}"
    else:
        yield from filter(None, map(_part, turn.content))
    if isinstance(turn, AssistantTurn):
        yield from (f"[calls {call.name}] {call.arguments_json}" for call in turn.calls)


def _part(part: Part) -> str | None:
    if isinstance(part, FilePart):
        return f"[{part.type}] {part.name}"
    if isinstance(part, ReasoningPart):
        return f"[reasoning] {part.text}"
    return part.text if isinstance(part, TextPart) else None
