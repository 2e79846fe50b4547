"""Reads a log back only as far as an input needs."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from talkway.agent.inputs import backlog
from talkway.agent.inputs.source import Source, earlier_carriers, read_page, with_references
from talkway.context import lookback, old_requests
from talkway.context.counting import Counter
from talkway.context.differences import last_carrier
from talkway.context.selection import SelectedInput, select
from talkway.context.spec import InputSpec
from talkway_protocol.records import Record


async def read_and_select(
    source: Source,
    head: int,
    spec: InputSpec,
    counter: Counter,
    unsent: Sequence[Record] = (),
    *,
    at_least_from: int | None = None,
) -> SelectedInput:
    """`unsent` are records that would follow `head`, to see what they would lead to."""
    records: list[Record] = [*unsent]
    known, size, near = spec, 0, head - backlog.STRETCH
    first, wanted = head + 1, at_least_from or head
    while True:
        start = max(wanted - backlog.MARGIN, 1)
        page = await read_page(source, start, first - 1, max(spec.stretch_bytes, size), newest=True)
        records[:0] = page.records
        first, size = page.first, size + page.size
        near = max(near, first) if size >= spec.stretch_bytes else near
        doubled = 2 * first - head
        if not at_least_from and (gap_end := old_requests.gap_end(records, spec)):
            if first <= gap_end and (
                selected := await _select_past_gap(source, records, spec, counter, gap_end)
            ):
                return selected
            wanted = doubled if first <= gap_end else gap_end
            continue
        needed = min(lookback.first_needed(records, spec, near, doubled), at_least_from or first)
        if first > 1 and needed < first:
            wanted = needed
            continue
        known = await with_references(source, records, known)
        if (asked_at := lookback.oldest_request(records, known) or first) < first:
            wanted = asked_at
            continue
        known = await _with_carriers(source, records, known)
        selected = await asyncio.to_thread(select, records, known, counter)
        if selected.is_settled and selected.lacks_carried:
            learned = replace(spec, learned=selected.spec.learned)
            gathered = await backlog.gather(source, first, head, learned, counter)
            known = replace(known, gathered=gathered)
            selected = await asyncio.to_thread(select, records, known, counter)
        if selected.is_settled:
            return selected
        wanted = max(doubled, spec.first_uncovered) if selected.has_backlog else doubled


async def _select_past_gap(
    source: Source, records: Sequence[Record], spec: InputSpec, counter: Counter, gap_end: int
) -> SelectedInput | None:
    """None if the records between the old requests and `records` could change the input."""
    found = await source.named(old_requests.ids_of(records, spec))
    requests = sorted(found.values(), key=lambda request: request.seq)
    if not old_requests.suffice(requests, records, spec):
        return None
    spec = await with_references(source, [*requests, *records], spec)
    spec = await _with_carriers(source, records, replace(spec, old_requests=requests))
    selected = await asyncio.to_thread(select, records, spec, counter)
    first, latest = records[0].seq, selected.dialogue.latest_message
    ends_in_stretch = any(first <= group.record.seq <= gap_end for group in selected.dropped)
    has_client_context = latest is not None and latest.seq >= first
    return selected if ends_in_stretch and has_client_context and selected.is_settled else None


async def _with_carriers(source: Source, records: Sequence[Record], spec: InputSpec) -> InputSpec:
    calls = [lookback.anchor_of(records), last_carrier(records)]
    carriers = await earlier_carriers(source, calls, [*spec.older.values(), *records])
    return replace(spec, older={**spec.older, **{call.id: call for call in carriers}})


async def select_oldest(
    source: Source, head: int, spec: InputSpec, counter: Counter, history: backlog.Backlog
) -> SelectedInput:
    """From the oldest stretch that has something which no compaction covers."""
    first = spec.first_uncovered
    while (stretch := await history.stretch(source, first, head, spec)).last < head:
        selected = await asyncio.to_thread(select, stretch.records, stretch.spec, counter)
        if selected.uncovered:
            return selected
        first = stretch.last + 1
    return await read_and_select(source, head, spec, counter, at_least_from=first)
