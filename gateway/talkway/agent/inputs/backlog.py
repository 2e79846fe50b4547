"""Reads a history that is too long to hold, from its oldest end, a stretch at a time."""

import asyncio
from dataclasses import replace
from typing import NamedTuple

from talkway.agent.inputs.source import Source, earlier_carriers, read_page, with_references
from talkway.context import lookback
from talkway.context.carrying import carry
from talkway.context.counting import Counter
from talkway.context.differences import carried_by
from talkway.context.groups import read_dialogue
from talkway.context.spec import Gathered, InputSpec
from talkway.context.stretches import last_pause, revisions_among, revisions_of
from talkway.context.withholding import cleared
from talkway_protocol.context import Carried
from talkway_protocol.records import ModelCall, Record

STRETCH = 1000
"""In records. One is shorter where they are large, and longer where a run is."""
MARGIN = 32
"""Reading begins this much earlier, which mostly takes in the start of the oldest run."""


class Stretch(NamedTuple):
    records: list[Record]
    """With a margin before it, and then the later records that set some of it aside."""
    spec: InputSpec
    last: int


class Backlog:
    """It remembers the log's edits, so that it needn't look for them again for each stretch."""

    def __init__(self, until: int, *, is_shown: bool = True) -> None:
        """The stretch that comes near `until` is the last, and goes on to the head."""
        self._is_shown = is_shown
        self._until = until
        self._revisions: list[Record] = []
        self._searched = range(0)

    async def stretch(self, source: Source, first: int, head: int, spec: InputSpec) -> Stretch:
        most_bytes, until = spec.stretch_bytes, min(self._until, head)
        margin = await read_page(source, max(first - MARGIN, 1), first - 1, most_bytes, newest=True)
        records, read_to, last = margin.records, first - 1, None
        while last is None:
            end = max(read_to, first) + max(STRETCH, len(records))
            end = end if end + STRETCH <= until else head
            page = await read_page(source, read_to + 1, end, most_bytes)
            records += page.records
            if (read_to := page.last) < until:
                last = last_pause(records, first, spec.waiting)
            else:
                records += await source.between(read_to + 1, head)
                last = head
        if last < head:
            records = [record for record in records if record.seq <= last]
            await self._search(source, last + 1, head)
            records += revisions_of(records, self._revisions)
            spec = replace(spec, run=None, stretch_end=last)
        carried_from = None if self._is_shown else first
        spec = await with_references(source, records, spec, carried_from=carried_from)
        return Stretch(records, spec, last)

    async def _search(self, source: Source, first: int, head: int) -> None:
        if first not in self._searched or self._searched[-1] > head:
            self._revisions, self._searched = [], range(first, first)
        while (start := self._searched.stop) <= head:
            found = await source.some(start, head, newest=False)
            self._revisions += revisions_among(each.record for each in found if each.record)
            self._searched = range(self._searched.start, found[-1].seq + 1)


async def gather(
    source: Source, until: int, head: int, spec: InputSpec, counter: Counter
) -> Gathered:
    """What a window carries of the records before `until`, when the last call can't say."""
    carried, first, backlog = Carried(), 1, Backlog(until, is_shown=False)
    if not spec.carry_budget:
        return Gathered(carried, until)
    if anchor := await _newest_anchor(source, head):
        carried = carried_by(anchor, await earlier_carriers(source, [anchor], ()))
        first = anchor.read_from_seq
    until = max(until, first)
    while first < until:
        stretch = await backlog.stretch(source, first, head, spec)
        carried = await asyncio.to_thread(_carry, carried, stretch, range(first, until), counter)
        first = stretch.last + 1
    return Gathered(carried, until)


def _carry(before: Carried, stretch: Stretch, seqs: range, counter: Counter) -> Carried:
    records, spec, _ = stretch
    groups = [g for g in read_dialogue(records, spec).groups if g.record.seq in seqs]
    return carry(before, cleared(groups, spec), spec.carry_budget, counter)


async def _newest_anchor(source: Source, head: int) -> ModelCall | None:
    later: list[Record] = []
    end = head
    while end:
        found = await source.some(1, end, newest=True)
        end = found[0].seq - 1
        for record in (each.record for each in reversed(found) if each.record):
            if isinstance(record, ModelCall) and lookback.may_build_on(record, later):
                meanwhile = await source.between(lookback.last_accounted(record) + 1, record.seq)
                if lookback.may_build_on(record, meanwhile):
                    return record
            elif lookback.changes_exclusions(record):
                return None
            elif lookback.may_outdate_a_call(record):
                later.append(record)
    return None
