"""What code keeps of the groups that leave the input, whatever a summariser remembers."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from talkway.context.counting import Counter
from talkway.context.groups import Group
from talkway.context.labels import data_turn
from talkway_protocol.content import text_of
from talkway_protocol.context import Carried
from talkway_protocol.model_input import AssistantTurn, OpaqueTurn, ToolTurn, Turn

# So that one long listing doesn't push out everything else.
_MOST_FROM_A_TURN = 12
SEARCHED_CHARACTERS = 65_536
_LONGEST_IDENTIFIER = 200

# These would pass for the start of a word.
_JSON_ESCAPE = re.compile(r"\\(?:[nrt]|u[0-9a-fA-F]{4})")
_WORD = re.compile(r"[#/\w][\w.:/@#%+=&?~-]*", re.ASCII)
_IDENTIFIER = re.compile(
    r"""
      https?://.+                                   # an address
    | [\w.+-]+@[\w-]+\.[\w.-]+                      # an email address
    | \#\d{2,} | \d{5,} | \d+(?:[-.]\d+){2,}        # #4711, 90210, 10.0.0.7, 2026-03-01
    | /?[\w.-]{2,}(?:/[\w.-]+)*\.[a-z]{2,4}         # a file or a host
    | (?!\d{1,4}[a-z]{1,3}$)(?=.*\d)(?=.*[A-Za-z]).{4,}   # ORD-17 or 9f3ab2, but not 250ms
    """,
    re.ASCII | re.VERBOSE,
)


def carry(
    before: Carried | None, groups: Sequence[Group], tokens: int, counter: Counter
) -> Carried:
    """Adds what `groups` hold to what was carried `before`, and keeps the newest within `tokens`.

    Decisions come first, but leave a third to identifiers unless the newest alone needs it.
    """
    before = before or Carried()
    if not (groups or before.decisions or before.identifiers):
        return before
    newest_first = groups[::-1]
    decisions = [line for group in newest_first for line in reversed(group.decisions)]
    decisions += reversed(before.decisions)
    identifiers = chain(
        (word for group in newest_first for word in reversed(_identifiers_in(group))),
        reversed(before.identifiers),
    )
    newest = counter.text(decisions[0]) + 1 if decisions else 0
    kept, spent = _newest_within(decisions, min(tokens, max(tokens * 2 // 3, newest)), counter)
    return Carried(
        decisions=kept, identifiers=_newest_within(identifiers, tokens - spent, counter)[0]
    )


def without(carried: Carried, groups: Sequence[Group]) -> Carried:
    """For groups that have come back into the input."""
    held = {item for group in groups for item in (*group.decisions, *_identifiers_in(group))}
    return Carried(
        decisions=[line for line in carried.decisions if line not in held],
        identifiers=[word for word in carried.identifiers if word not in held],
    )


def carried_turns(carried: Carried | None) -> list[Turn]:
    return [data_turn("carried", text)] if (text := carried_text(carried)) else []


def carried_text(carried: Carried | None) -> str:
    lines = list(carried.decisions) if carried else []
    if carried and carried.identifiers:
        lines.append("Identifiers: " + " ".join(carried.identifiers))
    return "\n".join(lines)


def _newest_within(items: Iterable[str], tokens: int, counter: Counter) -> tuple[list[str], int]:
    kept: dict[str, None] = {}
    spent = 0
    for item in items:
        if item in kept:
            continue
        cost = counter.text(item) + 1
        if cost > tokens:
            continue
        if spent + cost > tokens:
            break
        kept[item] = None
        spent += cost
    return list(reversed(kept)), spent


def _identifiers_in(group: Group) -> list[str]:
    if group.identifiers is None:
        found = (islice(_find(turn), _MOST_FROM_A_TURN) for turn in group.turns)
        group.identifiers = list(chain(*found))
    return group.identifiers


def _find(turn: Turn) -> Iterator[str]:
    seen = set()
    text = _JSON_ESCAPE.sub(" ", _text(turn)[:SEARCHED_CHARACTERS])
    for match in _WORD.finditer(text):
        word = match[0].rstrip(".:/?&-")
        if word.isalpha() or word in seen or len(word) > _LONGEST_IDENTIFIER:
            continue
        seen.add(word)
        if _IDENTIFIER.fullmatch(word):
            yield word


def _text(turn: Turn) -> str:
    match turn:
        case ToolTurn():
            return turn.text
        case OpaqueTurn():
            return ""
        case AssistantTurn():
            return " ".join([text_of(turn.content), *(call.arguments_json for call in turn.calls)])
        case _:
            return text_of(turn.content)
