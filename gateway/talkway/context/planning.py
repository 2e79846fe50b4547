"""When to compact, and where to cut."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from talkway.context.accounting import ranges_of
from talkway.context.carrying import carried_turns, carry
from talkway.context.groups import Group
from talkway.context.labels import summary_turn
from talkway.context.selection import SelectedInput, summary_turns
from talkway.context.summarizing import SummaryError, transcript_tokens
from talkway.context.withholding import cleared
from talkway_protocol.base import JsonObject
from talkway_protocol.context import Carried, CompactionFields, CompactionStatus, Summary
from talkway_protocol.model_input import OpaqueTurn, Turn
from talkway_protocol.records import Record
from talkway_protocol.settings import CompactionMethod
from talkway_protocol.transcript import Transcript

SMALLEST_PREFIX_TOKENS = 500
# Shares of what the threshold leaves for history. With what is carried they stay well under it.
_KEPT_SHARE = 0.4
_SUMMARY_SHARE = 0.2
# A report of usage is believed only this far when it comes to dropping recent messages.
_MOST_CORRECTION = 2.0
_LEAST_PIECE_TOKENS = 8000


@dataclass(frozen=True, slots=True, kw_only=True)
class CompactionPlan:
    selected: SelectedInput
    prefix: list[Group]
    """What this compaction covers beyond the one before."""
    pending: CompactionFields
    """The compaction as it starts."""
    carried: Carried
    summary_tokens: int
    """How long a summary to ask for."""

    def first_piece(self, room: int | None, limit: int | None, halvings: int) -> "CompactionPlan":
        """As much of `prefix` as one request should hold, and one message at least.

        `room` is what the summariser's request can hold. It is None for a hosted compaction, which
        `plan_hosted` has fitted already. `limit` is the size that pieces were cut to after one was
        too slow. `halvings` counts the slow ones whose records have no size: each halves it again.
        """
        sizes = [self._size(group) for group in self.prefix]
        usual = max(self.selected.spec.threshold or 0, _LEAST_PIECE_TOKENS)
        most = sum(sizes) if room is None else min(room, usual)
        count = _fitting(sizes, min(most, limit or most))
        for _ in range(halvings):
            limit = max(sum(sizes[:count]) // 2, 1)
            count = _fitting(sizes, limit)
        return self._cut(count, sum(sizes[:count]), limit)

    def up_to(self, count: int) -> "CompactionPlan":
        """The plan for only the first `count` groups of `prefix`."""
        tokens = sum(map(self._size, self.prefix[:count]))
        return self._cut(count, tokens, self.pending.piece_limit)

    def _cut(self, count: int, tokens: int, limit: int | None) -> "CompactionPlan":
        is_all = count == len(self.prefix)
        plan = self if is_all else _plan(self.selected, count, self.pending.method, partial=True)
        sized = plan.pending.model_copy(update={"piece_tokens": tokens, "piece_limit": limit})
        return replace(plan, pending=sized)

    def _size(self, group: Group) -> int:
        counter, is_hosted = self.selected.counter, self.pending.method != "summary"
        return counter.turns(group.turns) if is_hosted else transcript_tokens(group, counter)

    def summarized(self, summary: Summary) -> CompactionFields:
        """The completed compaction. Raises `SummaryError` if it would gain nothing."""
        counted = self._count_with(summary_turn(summary))
        base = self.selected.spec.base
        # One of several pieces may be shorter than its summary. Only their sum has to shrink.
        is_piece = self.pending.partial or (base and base.partial)
        if counted >= _count_before(self.selected) and not is_piece:
            raise SummaryError("The summary is no shorter than what it would replace.")
        return self._completed(counted, method="summary", summary=summary)

    def hosted(self, provider_state: JsonObject) -> CompactionFields:
        counted = self._count_with(OpaqueTurn(provider_state=provider_state))
        return self._completed(counted, provider_state=provider_state)

    def _count_with(self, stand_in: Turn) -> int:
        rest = self.selected.uncovered[len(self.prefix) :]
        return _count(self.selected, [stand_in, *carried_turns(self.carried)], rest)

    def _completed(self, counted: int, **outcome: object) -> CompactionFields:
        after = round(counted * _correction(self.selected))
        common = {"status": CompactionStatus.COMPLETED, "carried": self.carried}
        return self.pending.model_copy(update=common | outcome | {"tokens_after": after})


def _fitting(sizes: Sequence[int], tokens: int) -> int:
    """How many of the first fit in `tokens`. The first that isn't empty always counts."""
    total = 0
    for index, size in enumerate(sizes):
        if total and size and total + size > tokens:
            return index
        total += size
    return len(sizes)


def is_over_threshold(selected: SelectedInput) -> bool:
    threshold, counted = selected.spec.threshold, selected.demand + selected.recall_room
    return threshold is not None and selected.estimator.tokens(counted) > threshold


def plan_summary(selected: SelectedInput) -> CompactionPlan | None:
    """Keeps the recent messages that fit well below the threshold. None if the rest is small."""
    cut = len(selected.uncovered) if selected.spec.stretch_end else _before_recent(selected)
    return _plan_if_worthwhile(selected, cut, "summary")


def first_recent_seq(selected: SelectedInput) -> int:
    """From here on, messages may have to stay verbatim."""
    recent = selected.uncovered[_before_recent(selected) :]
    return min((group.record.seq for group in recent), default=selected.records[-1].seq)


def _before_recent(selected: SelectedInput) -> int:
    """How many groups come before the recent ones, which stay verbatim."""
    groups, pinned = selected.uncovered, selected.pinned
    messages = selected.spec.settings.compaction_config.keep_recent
    tokens = _history_tokens(selected) * _KEPT_SHARE
    cut = len(groups)
    while cut:
        group = groups[cut - 1]
        messages -= group.is_message
        tokens -= selected.counter.turns(group.turns)
        if (messages < 0 or tokens < 0) and group.record.id not in pinned:
            break
        cut -= 1
    return cut


def plan_hosted(selected: SelectedInput) -> CompactionPlan | None:
    """Covers all before the request, as far as that fits the model in one call."""
    groups, counter = selected.uncovered, selected.counter
    cut = len(groups)
    while cut and groups[cut - 1].record.id in selected.pinned:
        cut -= 1
    tokens = selected.estimator.countable(selected.spec.aim) - selected.fixed
    tokens -= counter.turns(summary_turns(selected.spec.base))
    for index, group in enumerate(groups[:cut]):
        tokens -= counter.turns(group.turns)
        if tokens < 0:
            return _plan_if_worthwhile(selected, index, "hosted-endpoint", partial=True)
    return _plan_if_worthwhile(selected, cut, "hosted-endpoint")


def plan_whole(selected: SelectedInput) -> CompactionPlan | None:
    """Covers all of an input that the provider has compacted by itself."""
    if selected.has_backlog or not selected.uncovered:
        return None
    return _plan(selected, len(selected.uncovered), "hosted-inline")


def _plan_if_worthwhile(
    selected: SelectedInput, cut: int, method: CompactionMethod, *, partial: bool = False
) -> CompactionPlan | None:
    if selected.spec.stretch_end:  # More history follows, so even a small piece is progress.
        return _plan(selected, cut, method, partial=True) if cut else None
    leaving = (g for g in selected.uncovered[:cut] if g.record.id not in selected.pinned)
    tokens = sum(selected.counter.turns(group.turns) for group in leaving)
    is_small = tokens < SMALLEST_PREFIX_TOKENS
    return None if is_small else _plan(selected, cut, method, partial=partial)


def _plan(
    selected: SelectedInput, cut: int, method: CompactionMethod, *, partial: bool = False
) -> CompactionPlan:
    spec, base = selected.spec, selected.spec.base
    prefix, rest = cleared(selected.uncovered[:cut], spec), selected.uncovered[cut:]
    seqs = [seq for group in prefix for seq in (group.record.seq, *group.seqs)]
    through_seq = max(*seqs, base.through_seq if base else 0)
    later = [group.record.seq for group in rest]
    later += [seq for seq, why in selected.dialogue.unshown.items() if why == "waiting"]
    if spec.stretch_end:
        later += (s for s in range(spec.stretch_end + 1, through_seq + 1) if not spec.covers(s))
    uncovered = [seq for seq in later if seq <= through_seq]
    last = prefix[-1]
    last_seq = max([last.record.seq, *last.seqs])
    pending = CompactionFields(
        status=CompactionStatus.PENDING,
        mode=spec.settings.compaction_config.mode,
        method=method,
        through=next(record.id for record in selected.records if record.seq == last_seq),
        through_seq=through_seq,
        read_from_seq=min(uncovered, default=through_seq + 1),
        uncovered=ranges_of(uncovered) or None,
        seen_seq=_last_seen(selected, prefix, through_seq, method),
        partial=partial or None,
        tokens_before=selected.estimator.tokens(_count_before(selected)),
    )
    return CompactionPlan(
        selected=selected,
        prefix=prefix,
        pending=pending,
        carried=carry(base.carried if base else None, prefix, spec.carry_budget, selected.counter),
        summary_tokens=int(_history_tokens(selected) * _SUMMARY_SHARE),
    )


def _last_seen(
    selected: SelectedInput, prefix: Sequence[Group], through_seq: int, method: CompactionMethod
) -> int | None:
    """The newest record that the compaction may repeat. Redacting a later one spares it."""
    if method == "hosted-inline":
        return None  # The provider had the whole input, and its own answer.
    spec = selected.spec
    seen = [through_seq, (spec.base and spec.base.seen_seq) or 0]
    if method == "hosted-endpoint":
        seen.append(spec.instructions_seq or 0)
    # A replaced answer covers no record, but reports what its tools did.
    if replaced := [group.record for group in prefix if not group.seqs]:
        seen.append(_last_under(replaced, selected.records))
    return max(seen)


def _last_under(answers: Sequence[Record], records: Sequence[Record]) -> int:
    transcript = Transcript(records)
    entries = filter(None, (transcript.get(answer.id) for answer in answers))
    return max(record.seq for entry in entries for record in entry.walk())


def _count_before(selected: SelectedInput) -> int:
    """Our count of the input before this compaction, if only its pinned groups were clipped."""
    base = selected.spec.base
    opening = [*summary_turns(base), *carried_turns(base.carried if base else None)]
    return _count(selected, opening, selected.uncovered)


def _count(selected: SelectedInput, opening: list[Turn], groups: list[Group]) -> int:
    groups = [group for group in groups if group.record.id not in selected.pinned]
    groups += [group for group in selected.kept if group.record.id in selected.pinned]
    return selected.fixed + selected.counter.turns(
        [*opening, *(t for g in groups for t in g.turns)]
    )


def _history_tokens(selected: SelectedInput) -> float:
    """What the threshold leaves for the history, by our count."""
    threshold = selected.spec.threshold or selected.spec.room
    return max(threshold / _correction(selected) - selected.fixed - selected.recall_room, 0)


def _correction(selected: SelectedInput) -> float:
    """The provider's tokens for each one that we count."""
    whole = _count_before(selected)
    return min(selected.estimator.tokens(whole) / whole, _MOST_CORRECTION)
