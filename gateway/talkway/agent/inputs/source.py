"""What is stored of a conversation, and what some records need of it to be read."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

from talkway.context import differences, lookback
from talkway.context.results import spilled_to
from talkway.context.spec import InputSpec
from talkway_protocol.records import ModelCall, Record, ToolResult

# A result that is too large is clipped to a quarter of the room.
_WINDOWS_OF_RESULTS = 4


class Sized(NamedTuple):
    seq: int
    record: Record | None
    """None if it is of a kind that this release passes over."""
    size: int


class Page(NamedTuple):
    records: list[Record]
    first: int
    last: int
    size: int


class Source(Protocol):
    async def some(self, first: int, last: int, *, newest: bool) -> list[Sized]:
        """One at least, from the start of a range or its `newest` end. Oldest first."""

    async def between(self, first: int, last: int) -> list[Record]: ...

    async def named(self, ids: Collection[str]) -> Mapping[str, Record]: ...

    async def text_of(self, file_id: str) -> str: ...


async def read_page(
    source: Source, first: int, last: int, most_bytes: int, *, newest: bool = False
) -> Page:
    """The start of a range, or its `newest` end, until records and files reach `most_bytes`."""
    records, size, start, end = list[Record](), 0, first, last
    while start <= end and size < most_bytes:
        found = await source.some(start, end, newest=newest)
        for seq, record, stored in reversed(found) if newest else found:
            records += [record] if record else []
            size += stored + sum(part.size for part in lookback.files_of(record))
            start, end = (start, seq - 1) if newest else (seq + 1, end)
            if size >= most_bytes:
                break
    if newest:
        return Page(records[::-1], end + 1, last, size)
    return Page(records, first, start - 1, size)


async def with_references(source: Source, records: Sequence[Record], spec: InputSpec) -> InputSpec:
    """Adds the older records and the files' texts that `records` refer to."""
    at_hand, texts = {record.id for record in records}, dict(spec.file_texts)
    older = {id: record for id, record in spec.older.items() if id not in at_hand}
    while found := await source.named(lookback.missing_ids(records, older.values())):
        older |= found
    for part in lookback.attached_files(records, spec):
        if part.file_id not in texts:
            texts[part.file_id] = await source.text_of(part.file_id)
    await _add_spilled_results(source, records, spec, texts)
    return replace(spec, older=older, file_texts=texts)


async def earlier_carriers(
    source: Source, calls: Sequence[ModelCall | None], at_hand: Iterable[Record]
) -> list[Record]:
    """The calls that have the rest of what these carried."""
    known, found = list(at_hand), list[Record]()
    while more := [
        record
        for seq in sorted(differences.missing_seqs(calls, [*known, *found]))
        for record in await source.between(seq, seq)
    ]:
        found += more
    return found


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
