"""The items of an input that a provider can object to, and the input without some of them."""

from collections.abc import Container, Iterable, Iterator
from dataclasses import replace

from talkway.context.groups import AFTER_A_LOST_SIGNATURE, Group
from talkway.context.labels import data_turn, is_labelled
from talkway.context.spec import InputSpec
from talkway_protocol.content import FilePart, PersonPart, TextPart, text_of
from talkway_protocol.context import InputItem
from talkway_protocol.model_input import AssistantTurn, ToolTurn, Turn, UserTurn

REFUSED = "refused"

_NO_RESULT = "[The result is left out: the model provider refused it.]"
_NO_PART = TextPart(text="[A part is left out here: the model provider refused it.]")


def items_of(group: Group) -> Iterator[InputItem]:
    seq, first = group.record.seq, group.turns[0]
    if not isinstance(first, AssistantTurn):
        yield from (item for item, _ in _parts(group))
        return
    yield InputItem(kind="answer", seq=seq)
    yield from (InputItem(kind="result", seq=seq, index=n) for n in range(len(first.calls)))
    if first.provider_state:
        yield InputItem(kind="signature", seq=seq)


def data_item(turn: Turn) -> InputItem:
    """Memory or a summary has no `seq`. Its length names it, so a changed one is tried again."""
    length = len(text_of(turn.content)) if isinstance(turn, UserTurn) else 0
    return InputItem(kind="data", index=length)


def cleared_data(turns: Iterable[Turn], spec: InputSpec) -> list[Turn]:
    return [turn for turn in turns if data_item(turn) not in spec.learned.withheld]


def cleared(groups: Iterable[Group], spec: InputSpec) -> list[Group]:
    """The groups without their withheld items. A withheld answer leaves a notice of its calls."""
    withheld = spec.learned.withheld
    return [_without(group, withheld, spec.run) for group in groups] if withheld else list(groups)


def _without(group: Group, withheld: frozenset[InputItem], run: str | None) -> Group:
    if withheld.isdisjoint(items_of(group)):
        return group
    first = group.turns[0]
    if not isinstance(first, AssistantTurn):
        parts = [part for _, part in _parts(group, withheld) if part]
        turns: list[Turn] = [UserTurn(content=parts)] if parts else []
        is_lost = not parts
    elif is_lost := InputItem(kind="answer", seq=group.record.seq) in withheld:
        turns = _steps_taken(group)
    else:
        turns = _answer_without(group, first, withheld, run)
    if is_lost:
        return replace(group, turns=turns, is_refused=True)
    return replace(group, turns=turns, trimmed=group.trimmed | {REFUSED})


def _parts(
    group: Group, withheld: Container[InputItem] = ()
) -> Iterator[tuple[InputItem, PersonPart | None]]:
    """Each part with its item. A withheld one is None if it is a person's own words.

    Any other becomes a note, so that the model doesn't make up what it held.
    """
    parts = (part for turn in group.turns if isinstance(turn, UserTurn) for part in turn.content)
    for index, part in enumerate(parts):
        kind = (
            "media" if isinstance(part, FilePart) else "file" if is_labelled(part, "file") else ""
        )
        item = InputItem(kind=kind or "text", seq=group.record.seq, index=index)
        note = _NO_PART if kind or not group.is_message else None
        yield item, note if item in withheld else part


def _steps_taken(group: Group) -> list[Turn]:
    """Without this, the model might run a tool again."""
    calls = [f"{turn.name} ({turn.status})" for turn in group.turns if isinstance(turn, ToolTurn)]
    text = f"The model provider refused a step of yours. It had called {', '.join(calls)}."
    return [data_turn("notice", text)] if calls else []


def _answer_without(
    group: Group, answer: AssistantTurn, withheld: Container[InputItem], run: str | None
) -> list[Turn]:
    seq, rest = group.record.seq, group.turns[1:]
    for index, turn in enumerate(rest):
        if InputItem(kind="result", seq=seq, index=index) in withheld:
            rest[index] = turn.model_copy(update={"text": _NO_RESULT})
    if InputItem(kind="signature", seq=seq) in withheld:
        answer = answer.model_copy(update={"provider_state": None})
        if answer.calls and getattr(group.record, "run", None) == run:
            rest.append(AFTER_A_LOST_SIGNATURE)
    return [answer, *rest]
