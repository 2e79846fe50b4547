"""Reads a log back only as far as an input needs."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from talkway.agent.inputs import backlog
from talkway.agent.inputs.source import Source, earlier_carriers, read_page, with_references
from talkway.context import lookback, old_requests, replaced
from talkway.context.counting import BY_BYTES, Counter
from talkway.context.differences import last_carrier
from talkway.context.incremental import Memo
from talkway.context.selection import SelectedInput, select
from talkway.context.spec import InputSpec
from talkway_protocol.context import SeqRange
from talkway_protocol.records import Record, RunStarted, UserMessage

_T = TypeVar("_T")

_SMALL_BYTES = 512 * 1024
_TOKENIZER_COST = 16
"""Tokenizing a byte takes about this many times as long as all else that is done with it."""


async def compute(size: int, work: Callable[[], _T]) -> _T:
    """Does `work` on `size` bytes: in a thread, unless that would cost more than the work."""
    return work() if size <= _SMALL_BYTES else await asyncio.to_thread(work)


async def read_and_select(
    source: Source,
    head: int,
    spec: InputSpec,
    counter: Counter,
    unsent: Sequence[Record] = (),
    *,
    at_least_from: int | None = None,
    memo: Memo | None = None,
) -> SelectedInput:
    """`unsent` are records that would follow `head`, to see what they would lead to."""
    for may_skip in (True, False):
        tail = _Tail(source, head, spec, unsent, may_skip=may_skip)
        selected = await _select_from(tail, source, head, spec, counter, at_least_from, memo)
        if replaced.is_sound(selected):
            break
    return selected


async def _select_from(
    tail: "_Tail",
    source: Source,
    head: int,
    spec: InputSpec,
    counter: Counter,
    at_least_from: int | None,
    memo: Memo | None,
) -> SelectedInput:
    """Reads further back and selects again, until older records would change nothing."""
    known, wanted = spec, at_least_from or head
    while True:
        await tail.read_back(max(wanted - backlog.MARGIN, 1))
        records, first, doubled = tail.records, tail.first, tail.first - tail.length
        gap_end = None if at_least_from or tail.skipped else old_requests.gap_end(records, spec)
        if gap_end:
            if selected := await _select_past_gap(source, tail, gap_end, spec, counter, memo):
                return selected
            wanted = gap_end if gap_end < first else doubled
            continue
        needed = lookback.first_needed(records, spec, tail.near, doubled)
        if first > 1 and (wanted := min(needed, at_least_from or first)) < first:
            continue
        known = await with_references(source, records, known)
        if (wanted := lookback.oldest_request(records, known) or first) < first:
            continue
        known = await _with_carriers(source, records, replace(known, skipped=tuple(tail.skipped)))
        size = tail.size + sum(map(len, known.file_texts.values()))
        if counter is not BY_BYTES:
            size += _TOKENIZER_COST * source.new_bytes
        selected = await compute(size, partial(select, records, known, counter, memo))
        if selected.is_settled and selected.lacks_carried:
            learned = replace(spec, learned=selected.spec.learned)
            gathered = await backlog.gather(source.for_backlog, first, head, learned, counter)
            known = replace(known, gathered=gathered)
            selected = await compute(size, partial(select, records, known, counter, selected.memo))
        if selected.is_settled:
            return selected
        wanted = max(doubled, spec.first_uncovered) if selected.has_backlog else doubled


async def select_oldest(
    source: Source, head: int, spec: InputSpec, counter: Counter, history: backlog.Backlog
) -> SelectedInput:
    """From the oldest stretch that has something which no compaction covers."""
    first = spec.first_uncovered
    while (stretch := await history.stretch(source.for_backlog, first, head, spec)).last < head:
        selected = await asyncio.to_thread(select, stretch.records, stretch.spec, counter)
        if selected.uncovered:
            return selected
        first = stretch.last + 1
    return await read_and_select(source, head, spec, counter, at_least_from=first)


async def _select_past_gap(
    source: Source,
    tail: "_Tail",
    gap_end: int,
    spec: InputSpec,
    counter: Counter,
    memo: Memo | None,
) -> SelectedInput | None:
    """None if what lies between the old requests and the tail could change the input."""
    records, first = tail.records, tail.first
    if gap_end < first:
        return None
    found = await source.named(old_requests.ids_of(records, spec))
    requests = sorted(found.values(), key=lambda request: request.seq)
    if not old_requests.suffice(requests, records, spec):
        return None
    spec = await with_references(source, [*requests, *records], spec)
    spec = await _with_carriers(source, records, replace(spec, old_requests=requests))
    # The requests' size is unknown, so this is never done on the event loop.
    selected = await asyncio.to_thread(select, records, spec, counter, memo)
    latest = selected.dialogue.latest_message
    window_ends_in_tail = any(first <= group.record.seq <= gap_end for group in selected.dropped)
    has_client_context = latest is not None and latest.seq >= first
    return selected if window_ends_in_tail and has_client_context and selected.is_settled else None


async def _with_carriers(source: Source, records: Sequence[Record], spec: InputSpec) -> InputSpec:
    calls = [lookback.anchor_of(records), last_carrier(records)]
    carriers = await earlier_carriers(source, calls, [*spec.older.values(), *records])
    return replace(spec, older={**spec.older, **{call.id: call for call in carriers}})


class _Tail:
    """The newest records of a log, without the long ranges that are known to be replaced."""

    def __init__(
        self,
        source: Source,
        head: int,
        spec: InputSpec,
        unsent: Sequence[Record],
        *,
        may_skip: bool,
    ) -> None:
        self._may_skip = may_skip
        self.records = [*unsent]
        self.first = head + 1
        self.size = 0
        self.near = head - backlog.STRETCH
        """What is older than this is a backlog, unless a window has reached it."""
        self.skipped: list[SeqRange] = []
        self._source = source
        self._head = head
        self._page_bytes = spec.stretch_bytes

    @property
    def length(self) -> int:
        return self._head - self.first - sum(last - first + 1 for first, last in self.skipped)

    async def read_back(self, start: int) -> None:
        """Reads towards `start`, and stops early once its size in bytes has doubled."""
        while True:
            stop = max(
                [start, *(last + 1 for _, last in self._skippable() if last + 1 < self.first)]
            )
            most_bytes = max(self._page_bytes, self.size)
            page = await read_page(self._source, stop, self.first - 1, most_bytes, newest=True)
            self.records = page.records + self.records
            self.first, self.size = page.first, self.size + page.size
            if self.size >= self._page_bytes:
                self.near = max(self.near, self.first)
            if await self._skip():
                start = max(min(start, self.first - backlog.MARGIN), 1)
            elif self.first > stop or stop == start:
                return

    def _skippable(self) -> list[SeqRange]:
        return replaced.skippable(self.records) if self._may_skip else []

    async def _skip(self) -> bool:
        """Skips a range that the reading has reached, if the next record replaced all of it."""
        ranges = self._skippable()
        for first, last in (each for each in ranges if each[0] < self.first <= each[1] + 1):
            revision, *later = (record for record in self.records if record.seq > last)
            name = isinstance(revision, UserMessage | RunStarted) and revision.supersedes
            target = (await self._source.named([name])).get(name) if name else None
            if target and first <= target.seq <= last:
                # Without its target at hand, a transcript would set aside all that is before it.
                self.records = [revision.model_copy(update={"supersedes": None}), *later]
                self.near -= last - first + 1
                self.first = first
                self.skipped.append((first, last))
                return True
        return False
