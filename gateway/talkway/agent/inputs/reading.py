"""Reads a log back only as far as an input needs."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Protocol

from talkway.context import lookback
from talkway.context.counting import Counter
from talkway.context.results import spilled_to
from talkway.context.selection import SelectedInput, select
from talkway.context.spec import InputSpec
from talkway_protocol.records import Record, ToolResult

_FIRST_PAGE = 32
# A result that is too large is clipped to a quarter of the room.
_WINDOWS_OF_RESULTS = 4


class Source(Protocol):
    """What is stored of one conversation."""

    async def between(self, first: int, last: int) -> list[Record]: ...

    async def named(self, ids: Collection[str]) -> Mapping[str, Record]: ...

    async def text_of(self, file_id: str) -> str: ...


async def read_and_select(
    source: Source,
    head: int,
    spec: InputSpec,
    counter: Counter,
    unsent: Sequence[Record] = (),
) -> SelectedInput:
    """`unsent` are records that would follow `head`, to see what they would lead to."""
    records: list[Record] = [*unsent]
    older: dict[str, Record] = {}
    texts: dict[str, str] = {}
    first, wanted = head + 1, head
    while True:
        # A little further than asked for, which mostly takes in the start of the oldest run.
        start = max(wanted - _FIRST_PAGE, 1)
        records[:0] = await source.between(start, first - 1) if start < first else []
        first = start
        needed = lookback.first_needed(records, spec) if first > 1 else 1
        if needed is None or needed < first:
            wanted = needed or 2 * first - head
            continue
        while found := await source.named(lookback.missing_ids(records, older.values())):
            older |= found
        for part in lookback.attached_files(records, spec):
            if part.file_id not in texts:
                texts[part.file_id] = await source.text_of(part.file_id)
        await _add_spilled_results(source, records, spec, texts)
        known = replace(spec, older=older, file_texts=texts)
        selected = await asyncio.to_thread(select, records, known, counter)
        if selected.is_settled:
            return selected
        wanted = 2 * first - head


async def _add_spilled_results(
    source: Source, records: Sequence[Record], spec: InputSpec, texts: dict[str, str]
) -> None:
    """The newest, as many as an input could show. An older one has only its excerpt."""
    room = spec.most_characters * _WINDOWS_OF_RESULTS
    for record in reversed(records):
        if room > 0 and isinstance(record, ToolResult) and (file_id := spilled_to(record)):
            if file_id not in texts:
                texts[file_id] = await source.text_of(file_id)
            room -= min(len(texts[file_id]), spec.most_characters)
