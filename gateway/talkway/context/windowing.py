"""Which of the newest groups a window holds."""

from collections.abc import Mapping, Sequence

from talkway.context.groups import Group
from talkway.context.lookback import anchor_of, left_the_window
from talkway.context.spec import InputSpec
from talkway_protocol.records import Record
from talkway_protocol.settings import ContextStrategy

# Below this, a step would cost more of the conversation than a cache saves.
_SMALLEST_STEPPING_WINDOW = 20
_STEP_TO = 0.6


def newest(
    groups: list[Group], pinned: frozenset[str], spec: InputSpec, share: float = 1
) -> list[Group]:
    """At most that share of `maxMessages`, unless more are pinned."""
    if spec.strategy is not ContextStrategy.WINDOWING:
        return groups
    counts = {group: int(group.is_message) for group in groups}
    places = int(spec.settings.windowing_config.max_messages * share)
    places -= sum(counts[group] for group in groups if group.record.id in pinned)
    return within(groups, pinned, counts, max(places, 0))


def within(
    groups: list[Group], pinned: frozenset[str], costs: Mapping[Group, int], budget: float
) -> list[Group]:
    """The pinned groups, and as many of the newest others as `budget` pays for."""
    kept = []
    for group in reversed(groups):
        if group.record.id not in pinned:
            budget -= costs[group]
        if budget >= 0 or group.record.id in pinned:
            kept.append(group)
    return kept[::-1]


def held(
    groups: list[Group], pinned: frozenset[str], records: Sequence[Record], spec: InputSpec
) -> list[Group] | None:
    """The groups from where the last input began. None if this window slides with each message."""
    is_large = spec.settings.windowing_config.max_messages >= _SMALLEST_STEPPING_WINDOW
    if spec.strategy is not ContextStrategy.WINDOWING or not is_large:
        return None
    left = left_the_window(anchor) if (anchor := anchor_of(records)) else []
    costs = {g: int(any(first <= g.record.seq <= last for first, last in left)) for g in groups}
    return within(groups, pinned, costs, 0)


def stepped(
    fitting: list[Group],
    held_count: int,
    pinned: frozenset[str],
    sizes: Mapping[Group, int],
    tokens: int,
    spec: InputSpec,
) -> list[Group]:
    """A window keeps its start while it fits, and then drops enough to keep the next one long.

    A provider's cache serves only the part of a prompt that begins as the one before did.
    """
    least = within(newest(fitting, pinned, spec, _STEP_TO), pinned, sizes, tokens * _STEP_TO)
    if not len(least) < held_count <= len(fitting):
        return least
    places = held_count - sum(group.record.id in pinned for group in fitting)
    return within(fitting, pinned, dict.fromkeys(fitting, 1), places)
