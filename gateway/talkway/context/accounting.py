"""Says where each record went, in few enough ranges to be stored with every call."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from talkway.context.carrying import carried_turns
from talkway.context.selection import Recall, SelectedInput
from talkway.context.withholding import REFUSED, cleared_data
from talkway_protocol.content import FilePart
from talkway_protocol.context import Carried, InputAccount, InputItem, Omission, SeqRange
from talkway_protocol.model_input import UserTurn
from talkway_protocol.records import ToolResult

_MOST_STRETCHES = 400
_MOST_TRIMMED_STRETCHES = 16
_MOST_WITHHELD_THAT_LEFT = 32
_SHOWN, _SUMMARIZED, _WINDOW = "shown", "summarized", "window"

_Stretch = tuple[int, int, str]


def account_for(selected: SelectedInput, counted: int) -> InputAccount:
    spec = selected.spec
    stretches = _merged(_with_instructions(_fates(selected), spec.instructions_seq))
    if len(stretches) > _MOST_STRETCHES:
        last = stretches[-_MOST_STRETCHES][1]
        stretches[: 1 - _MOST_STRETCHES] = [(1, last, "not-itemized")]
    ranges: dict[str, list[SeqRange]] = defaultdict(list)
    for first, last, fate in stretches:
        ranges[fate].append((first, last))
    shown, summarized = ranges.pop(_SHOWN, []), ranges.pop(_SUMMARIZED, [])
    recall = selected.recall if cleared_data(selected.recall.turns, spec) else Recall()
    return InputAccount(
        model=spec.model,
        shown=shown,
        summarized=summarized,
        compaction=spec.base.id if spec.base else None,
        omitted=[Omission(reason=reason, ranges=each) for reason, each in ranges.items()],
        trimmed=_trimmed(selected),
        recalled=ranges_of(recall.seqs) or None,
        recalled_in_part=ranges_of(recall.in_part) or None,
        carried=_carried(selected),
        read_from_seq=_first_in_window(selected),
        estimate=selected.estimator.estimate(counted),
        threshold_tokens=spec.threshold,
        window_tokens=spec.window,
        shrunk_to_tokens=spec.learned.shrunk_to,
        media_bytes=spec.learned.media_bytes,
        withheld=_withheld(selected),
    )


def without_media(
    account: InputAccount, selected: SelectedInput, reason: str, file_ids: Collection[str]
) -> InputAccount:
    """For the pictures and sounds of shown messages that didn't go with the request."""
    seqs = {
        group.record.seq
        for group in (selected.shown if file_ids else ())
        for turn in group.turns
        if isinstance(turn, UserTurn)
        and any(isinstance(part, FilePart) and part.file_id in file_ids for part in turn.content)
    }
    trimmed = [*account.trimmed, _trimming(reason, seqs)] if seqs else account.trimmed
    return account.model_copy(update={"trimmed": trimmed})


def ranges_of(seqs: Iterable[int]) -> list[SeqRange]:
    return [(first, last) for first, last, _ in _merged((seq, seq, "") for seq in sorted(seqs))]


def _carried(selected: SelectedInput) -> Carried | None:
    if selected.spec.base and not selected.dropped:
        return None  # A compaction's own record has what it carries.
    # If the provider refused this block, later ones must not build on it: they would fail too.
    is_usable = cleared_data(carried_turns(selected.carried), selected.spec)
    return selected.carried if is_usable else None


def _fates(selected: SelectedInput) -> Iterator[_Stretch]:
    if not selected.records:
        return
    covered = _fate_of_covered(selected)
    fates = {seq: covered for group in selected.dialogue.groups for seq in group.seqs}
    fates |= {seq: _WINDOW for group in selected.dropped for seq in group.seqs}
    fates |= {seq: REFUSED if g.is_refused else _SHOWN for g in selected.shown for seq in g.seqs}

    first = selected.records[0].seq
    around = covered if first > 1 or selected.spec.base or selected.dropped else "not-for-model"
    unread = selected.spec.first_uncovered if selected.has_backlog else first
    start = 1
    for seq in (request.seq for request in selected.spec.old_requests):
        if start < seq:
            yield start, seq - 1, around
        yield seq, seq, fates.get(seq) or selected.dialogue.unshown.get(seq, around)
        start = seq + 1
    if start < unread:
        yield start, unread - 1, around
    if unread < first:
        yield unread, first - 1, (around := _WINDOW)
    older = around
    # A skipped range has the fate of its last record.
    unshown = selected.dialogue.unshown | {last: "superseded" for _, last in selected.spec.skipped}
    results = {record.seq for record in selected.records if isinstance(record, ToolResult)}
    skipped = {last for _, last in selected.spec.skipped if last >= first}
    seqs = sorted({record.seq for record in selected.records} | skipped)
    current, last = None, 0
    for seq in seqs:
        if fate := fates.get(seq):
            around = fate
        elif reason := unshown.get(seq):
            # Among records that have left the input, only a waiting message is listed apart.
            fate = reason if _stands_out(selected, seq, reason, around) else around
        else:
            # A result that is in no group has its message before the records at hand.
            fate = older if seq in results else around
        if current and fate != current:
            yield first, last, current
            # The next takes in any record before it that only a newer release can read.
            first = last + 1
        current, last = fate, seq
    assert current
    yield first, last, current


def _fate_of_covered(selected: SelectedInput) -> str:
    if not selected.summary:
        return _WINDOW
    return _SUMMARIZED if cleared_data(selected.summary, selected.spec) else REFUSED


def _stands_out(selected: SelectedInput, seq: int, reason: str, around: str) -> bool:
    if reason == "waiting" or around == _SHOWN:
        return True
    return not selected.spec.covers(seq) and around != _WINDOW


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


def _trimmed(selected: SelectedInput) -> list[Omission]:
    seqs: dict[str, list[int]] = defaultdict(list)
    for group in selected.shown:
        for reason in sorted(group.trimmed):
            seqs[reason] += group.seqs or [group.record.seq]
    return [_trimming(reason, set(each)) for reason, each in seqs.items()]


def _trimming(reason: str, seqs: set[int]) -> Omission:
    ranges = ranges_of(seqs)
    is_short = len(ranges) <= _MOST_TRIMMED_STRETCHES
    return Omission(reason=reason, ranges=ranges if is_short else [(min(seqs), max(seqs))])


def _withheld(selected: SelectedInput) -> list[InputItem] | None:
    """What has left the input need not be remembered, unless it could be recalled."""
    spec, withheld = selected.spec, selected.spec.learned.withheld
    shown = [item for item in (selected.items if withheld else ()) if item in withheld]
    may_return = spec.recall_tokens or spec.settings.recall_tool
    left = [item for item in withheld.difference(shown) if item.seq and may_return]
    left.sort(key=lambda item: (item.seq, item.kind, item.index))
    return [*left[-_MOST_WITHHELD_THAT_LEFT:], *shown] or None


def _first_in_window(selected: SelectedInput) -> int:
    waiting = (seq for seq, reason in selected.dialogue.unshown.items() if reason == "waiting")
    head = selected.records[-1].seq if selected.records else 1
    return min([head, *waiting, *(group.record.seq for group in selected.kept)])
