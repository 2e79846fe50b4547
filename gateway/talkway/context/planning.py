"""When to compact, and where to cut."""

from dataclasses import dataclass

from talkway.context.accounting import ranges_of
from talkway.context.carrying import carried_turns, carry
from talkway.context.groups import Group
from talkway.context.labels import summary_turn
from talkway.context.layout import Layout, summary_turns
from talkway.context.summarizing import SummaryError
from talkway_protocol.base import JsonObject
from talkway_protocol.context import Carried, CompactionFields, CompactionStatus, Summary
from talkway_protocol.model_input import OpaqueTurn, Turn
from talkway_protocol.settings import CompactionMethod

SMALLEST_PREFIX_TOKENS = 500
# Shares of what the threshold leaves for history. With what is carried they stay well under it.
_KEPT_SHARE = 0.4
_SUMMARY_SHARE = 0.2
# A report of usage is believed only this far when it comes to dropping recent messages.
_MOST_CORRECTION = 2.0


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan:
    layout: Layout
    prefix: list[Group]
    """What this compaction covers beyond the one before."""
    pending: CompactionFields
    """The compaction as it starts."""
    carried: Carried
    summary_tokens: int
    """How long a summary to ask for."""

    def summarized(self, summary: Summary) -> CompactionFields:
        """The completed compaction. Raises `SummaryError` if it would gain nothing."""
        counted = self._count_with(summary_turn(summary))
        if counted >= _whole(self.layout):
            raise SummaryError("The summary is no shorter than what it would replace.")
        return self._completed(counted, method="summary", summary=summary)

    def hosted(self, provider_state: JsonObject) -> CompactionFields:
        counted = self._count_with(OpaqueTurn(provider_state=provider_state))
        return self._completed(counted, provider_state=provider_state)

    def _count_with(self, stand_in: Turn) -> int:
        rest = self.layout.uncovered[len(self.prefix) :]
        return _count(self.layout, [stand_in, *carried_turns(self.carried)], rest)

    def _completed(self, counted: int, **outcome: object) -> CompactionFields:
        after = round(counted * _correction(self.layout))
        common = {"status": CompactionStatus.COMPLETED, "carried": self.carried}
        return self.pending.model_copy(update=common | outcome | {"tokens_after": after})


def is_over_threshold(layout: Layout) -> bool:
    threshold = layout.situation.threshold
    return threshold is not None and layout.estimator.tokens(layout.demand) > threshold


def plan_summary(layout: Layout) -> Plan | None:
    """Keeps the recent messages that fit well below the threshold. None if the rest is small."""
    groups, pinned = layout.uncovered, layout.pinned
    sizes = [layout.counter.turns(group.turns) for group in groups]
    messages = layout.situation.settings.compaction_config.keep_recent
    tokens = _history_tokens(layout) * _KEPT_SHARE
    cut = len(groups)
    while cut:
        group = groups[cut - 1]
        messages -= group.is_message
        tokens -= sizes[cut - 1]
        if (messages < 0 or tokens < 0) and group.record.id not in pinned:
            break
        cut -= 1
    return _worth_it(layout, cut, "summary")


def plan_hosted(layout: Layout) -> Plan | None:
    """Covers all before the request, as far as that fits the model in one call."""
    groups, counter = layout.uncovered, layout.counter
    cut = len(groups)
    while cut and groups[cut - 1].record.id in layout.pinned:
        cut -= 1
    tokens = layout.estimator.countable(layout.situation.aim) - layout.fixed
    tokens -= counter.turns(summary_turns(layout.situation.base))
    for index, group in enumerate(groups[:cut]):
        tokens -= counter.turns(group.turns)
        if tokens < 0:
            return _worth_it(layout, index, "hosted-endpoint")
    return _worth_it(layout, cut, "hosted-endpoint")


def plan_whole(layout: Layout) -> Plan | None:
    """Covers all of an input that the provider has compacted by itself."""
    return _plan(layout, len(layout.uncovered), "hosted-inline") if layout.uncovered else None


def _worth_it(layout: Layout, cut: int, method: CompactionMethod) -> Plan | None:
    leaving = (g for g in layout.uncovered[:cut] if g.record.id not in layout.pinned)
    tokens = sum(layout.counter.turns(group.turns) for group in leaving)
    return _plan(layout, cut, method) if tokens >= SMALLEST_PREFIX_TOKENS else None


def _plan(layout: Layout, cut: int, method: CompactionMethod) -> Plan:
    situation, base = layout.situation, layout.situation.base
    prefix, rest = layout.uncovered[:cut], layout.uncovered[cut:]
    seqs = [seq for group in prefix for seq in (group.record.seq, *group.seqs)]
    through_seq = max(*seqs, base.through_seq if base else 0)
    later = [group.record.seq for group in rest]
    later += [seq for seq, why in layout.dialogue.unshown.items() if why == "waiting"]
    uncovered = [seq for seq in later if seq <= through_seq]
    last = prefix[-1]
    last_seq = max([last.record.seq, *last.seqs])
    pending = CompactionFields(
        status=CompactionStatus.PENDING,
        mode=situation.settings.compaction_config.mode,
        method=method,
        through=next(record.id for record in layout.records if record.seq == last_seq),
        through_seq=through_seq,
        read_from_seq=min(uncovered, default=through_seq + 1),
        uncovered=ranges_of(uncovered) or None,
        tokens_before=layout.estimator.tokens(_whole(layout)),
    )
    return Plan(
        layout=layout,
        prefix=prefix,
        pending=pending,
        carried=carry(
            base.carried if base else None, prefix, situation.carry_budget, layout.counter
        ),
        summary_tokens=int(_history_tokens(layout) * _SUMMARY_SHARE),
    )


def _whole(layout: Layout) -> int:
    """Our count of the input before this compaction, with nothing clipped that it will read."""
    base = layout.situation.base
    opening = [*summary_turns(base), *carried_turns(base.carried if base else None)]
    return _count(layout, opening, layout.uncovered)


def _count(layout: Layout, opening: list[Turn], groups: list[Group]) -> int:
    groups = [group for group in groups if group.record.id not in layout.pinned]
    groups += [group for group in layout.kept if group.record.id in layout.pinned]
    return layout.fixed + layout.counter.turns([*opening, *(t for g in groups for t in g.turns)])


def _history_tokens(layout: Layout) -> float:
    threshold = layout.situation.threshold or layout.situation.room
    return max(threshold / _correction(layout) - layout.fixed, 0)


def _correction(layout: Layout) -> float:
    whole = _whole(layout)
    return min(layout.estimator.tokens(whole) / whole, _MOST_CORRECTION)
