"""Makes a group that is too large fit, by clipping its longest texts."""

from collections.abc import Sequence
from dataclasses import replace

from talkway.context.counting import Counter
from talkway.context.groups import Group
from talkway.context.labels import is_labelled
from talkway_protocol.content import TextPart
from talkway_protocol.model_input import ToolTurn, Turn, UserTurn


def clip_group(group: Group, tokens: int, counter: Counter, *, own_words: bool) -> Group:
    """Clips results and data, and with `own_words` what a user typed too. It may still not fit."""
    sizes = [counter.text(text) for turn in group.turns for text in _texts(turn, own_words)]
    each = fair_share(sizes, tokens - (counter.turns(group.turns) - sum(sizes)))
    turns = [clip_turn(turn, each, counter, own_words=own_words) for turn in group.turns]
    if turns == group.turns:
        return group
    return replace(group, turns=turns, trimmed=group.trimmed | {"clipped"})


def clip_turn(turn: Turn, tokens: int, counter: Counter, *, own_words: bool = False) -> Turn:
    """Clips each of its texts to `tokens`."""
    if isinstance(turn, ToolTurn):
        return turn.model_copy(update={"text": counter.clip(turn.text, tokens)})
    if isinstance(turn, UserTurn):
        parts = [
            TextPart(text=counter.clip(part.text, tokens))
            if isinstance(part, TextPart) and (own_words or is_labelled(part))
            else part
            for part in turn.content
        ]
        return UserTurn(content=parts)
    return turn


def _texts(turn: Turn, own_words: bool) -> list[str]:
    if isinstance(turn, ToolTurn):
        return [turn.text]
    if isinstance(turn, UserTurn):
        parts = (part for part in turn.content if isinstance(part, TextPart))
        return [part.text for part in parts if own_words or is_labelled(part)]
    return []


def fair_share(sizes: Sequence[int], total: int) -> int:
    """The largest cap on each size that keeps their sum within `total`."""
    for index, size in enumerate(sorted(sizes)):
        share = total // (len(sizes) - index)
        if size > share:
            return max(share, 0)
        total -= size
    return max(sizes, default=0)
