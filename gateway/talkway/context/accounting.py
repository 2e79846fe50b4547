"""Says where each record went, in few enough ranges to be stored with every call."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from talkway.context.layout import Layout
from talkway_protocol.context import InputAccount, Omission, SeqRange

_MOST_STRETCHES = 400
_SHOWN, _SUMMARIZED, _WINDOW = "shown", "summarized", "window"

_Stretch = tuple[int, int, str]


def account_for(layout: Layout, counted: int) -> InputAccount:
    situation = layout.situation
    stretches = _merged(_with_instructions(_fates(layout), situation.instructions_seq))
    if len(stretches) > _MOST_STRETCHES:
        last = stretches[-_MOST_STRETCHES][1]
        stretches[: 1 - _MOST_STRETCHES] = [(1, last, "not-itemized")]
    ranges: dict[str, list[SeqRange]] = defaultdict(list)
    for first, last, fate in stretches:
        ranges[fate].append((first, last))
    shown, summarized = ranges.pop(_SHOWN, []), ranges.pop(_SUMMARIZED, [])
    return InputAccount(
        model=situation.model,
        shown=shown,
        summarized=summarized,
        compaction=situation.base.id if situation.base else None,
        omitted=[Omission(reason=reason, ranges=each) for reason, each in ranges.items()],
        trimmed=_trimmed(layout),
        # A compaction's own record has what it carries.
        carried=None if situation.base and not layout.dropped else layout.carried,
        read_from_seq=_first_in_view(layout),
        estimate=layout.estimator.estimate(counted),
        threshold_tokens=situation.threshold,
        window_tokens=situation.window,
        shrunk_to_tokens=situation.shrunk_to,
    )


def ranges_of(seqs: Iterable[int]) -> list[SeqRange]:
    return [(first, last) for first, last, _ in _merged((seq, seq, "") for seq in sorted(seqs))]


def _fates(layout: Layout) -> Iterator[_Stretch]:
    if not layout.records:
        return
    covered = _SUMMARIZED if layout.has_summary else _WINDOW
    fates = {seq: covered for group in layout.dialogue.groups for seq in group.seqs}
    fates |= {seq: _WINDOW for group in layout.dropped for seq in group.seqs}
    fates |= {seq: _SHOWN for group in layout.kept for seq in group.seqs}

    first = layout.records[0].seq
    around = covered if first > 1 or layout.situation.base or layout.dropped else "not-for-model"
    if first > 1:
        yield 1, first - 1, around
    for record in layout.records:
        around = fate = fates.get(record.seq, around)
        reason = layout.dialogue.unshown.get(record.seq)
        # Among records that have left the input, only a waiting message is listed apart.
        if reason and record.seq not in fates and _stands_out(layout, record.seq, reason, around):
            fate = reason
        # It takes in any record before it that only a newer release can read.
        yield first, record.seq, fate
        first = record.seq + 1


def _stands_out(layout: Layout, seq: int, reason: str, around: str) -> bool:
    if reason == "waiting" or around == _SHOWN:
        return True
    return not layout.situation.covers(seq) and around != _WINDOW


def _with_instructions(stretches: Iterable[_Stretch], seq: int | None) -> Iterator[_Stretch]:
    """The instructions that count are shown, however old their record is."""
    for first, last, fate in stretches:
        if seq is not None and first <= seq <= last:
            parts = [(first, seq - 1, fate), (seq, seq, _SHOWN), (seq + 1, last, fate)]
            yield from (part for part in parts if part[0] <= part[1])
        else:
            yield first, last, fate


def _merged(stretches: Iterable[_Stretch]) -> list[_Stretch]:
    merged: list[_Stretch] = []
    for first, last, fate in stretches:
        if merged and merged[-1][2] == fate and merged[-1][1] == first - 1:
            first = merged.pop()[0]
        merged.append((first, last, fate))
    return merged


def _trimmed(layout: Layout) -> list[Omission]:
    seqs: dict[str, list[int]] = defaultdict(list)
    for group in layout.kept:
        for reason in sorted(group.trimmed):
            seqs[reason] += group.seqs or [group.record.seq]
    return [Omission(reason=why, ranges=[(min(each), max(each))]) for why, each in seqs.items()]


def _first_in_view(layout: Layout) -> int:
    waiting = (seq for seq, reason in layout.dialogue.unshown.items() if reason == "waiting")
    head = layout.records[-1].seq if layout.records else 1
    return min([head, *waiting, *(group.record.seq for group in layout.kept)])
