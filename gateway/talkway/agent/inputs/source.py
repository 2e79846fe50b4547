"""What is stored of a conversation, and what some records need of it to be read."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

from talkway.context import differences, lookback
from talkway.context.carrying import SEARCHED_CHARACTERS
from talkway.context.results import spilled_to
from talkway.context.spec import InputSpec
from talkway_protocol.records import ModelCall, Posted, Record, ToolResult

# A result that is too large is clipped to a quarter of the room.
_WINDOWS_OF_RESULTS = 4
_WINDOWS_OF_FILES = 6
"""Files' texts are read for this many inputs' length, since some wait or were replaced."""
_START_CHARACTERS = SEARCHED_CHARACTERS * 4 // 3
"""A text clipped to this length still has all of the start that carrying searches."""
_LEAST_CHARACTERS = 1000


class Sized(NamedTuple):
    seq: int
    record: Record | None
    """None if it is of a kind that this release passes over."""
    size: int
    memory: int = 0
    """An estimate of the bytes that it takes once it is parsed."""


class Page(NamedTuple):
    records: list[Record]
    first: int
    last: int
    size: int


class Source(Protocol):
    new_bytes: int
    """How much of what it gives may be new since the last input, and so is yet to be counted."""

    @property
    def for_backlog(self) -> "Source":
        """For records that no model will be shown as they are. It keeps none of them."""

    async def some(self, first: int, last: int, *, newest: bool) -> list[Sized]:
        """One at least, from the start of a range or its `newest` end. Oldest first."""

    async def between(self, first: int, last: int) -> list[Record]: ...

    async def named(self, ids: Collection[str]) -> Mapping[str, Record]: ...

    async def text_of(self, file_id: str, characters: int) -> str:
        """Clipped to that length."""


async def read_page(
    source: Source, first: int, last: int, most_bytes: int, *, newest: bool = False
) -> Page:
    """The start of a range, or its `newest` end, until records and files reach `most_bytes`."""
    records, size, start, end = list[Record](), 0, first, last
    while start <= end and size < most_bytes:
        found = await source.some(start, end, newest=newest)
        for each in reversed(found) if newest else found:
            size += each.size
            if record := each.record:
                records.append(record)
            if isinstance(record, Posted):
                size += sum(part.size for part in lookback.files_of(record))
            if size >= most_bytes:
                break
        start, end = (start, each.seq - 1) if newest else (each.seq + 1, end)
    if newest:
        return Page(records[::-1], end + 1, last, size)
    return Page(records, first, start - 1, size)


async def with_references(
    source: Source, records: Sequence[Record], spec: InputSpec, *, carried_from: int | None = None
) -> InputSpec:
    """Adds the older records and the files' texts that `records` refer to.

    With `carried_from`, the records from that `seq` on are only searched for what to carry.
    """
    at_hand, texts = {record.id for record in records}, dict(spec.file_texts)
    older = {id: record for id, record in spec.older.items() if id not in at_hand}
    while found := await source.named(lookback.missing_ids(records, older.values())):
        older |= found
    if carried_from is None:
        await _add_attachments(source, records, spec, texts, _WINDOWS_OF_FILES)
    else:
        searched = [record for record in records if record.seq >= carried_from]
        await _add_attachments(source, searched, spec, texts, windows=0)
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


async def _add_attachments(
    source: Source, records: Sequence[Record], spec: InputSpec, texts: dict[str, str], windows: int
) -> None:
    """Each message's files share the length of one input. Newer ones push older ones out."""
    room = spec.most_characters * windows
    for parts in reversed(lookback.attached_files(records, spec)):
        left = spec.most_characters if room > 0 else min(spec.most_characters, _START_CHARACTERS)
        # The smallest first, so that the large ones get what those leave.
        for index, part in enumerate(sorted(parts, key=lambda part: part.size)):
            if part.file_id not in texts:
                share = max(left // (len(parts) - index), _LEAST_CHARACTERS)
                texts[part.file_id] = await source.text_of(part.file_id, share)
            left -= len(texts[part.file_id])
            room -= len(texts[part.file_id])


async def _add_spilled_results(
    source: Source, records: Sequence[Record], spec: InputSpec, texts: dict[str, str]
) -> None:
    """The newest, as many as an input could show. An older one has only its excerpt."""
    room = spec.most_characters * _WINDOWS_OF_RESULTS
    for record in reversed(records):
        if room > 0 and isinstance(record, ToolResult) and (file_id := spilled_to(record)):
            if file_id not in texts:
                texts[file_id] = await source.text_of(file_id, spec.most_characters)
            room -= len(texts[file_id])
