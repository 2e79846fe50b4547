"""Reads one conversation's records from the store."""

from collections.abc import AsyncIterator, Sequence

from talkway.hub.index import Indexed
from talkway_protocol.records import RECORD, Record
from talkway_store import NO_DRAFT, START, Entry, Key, Store

PAGE_BYTES = 256 * 1024
_PAGE_RECORDS = 500


def record_of(entry: Entry) -> Record:
    return RECORD.validate_json(entry.payload)


class Log:
    __slots__ = ("key", "store")

    def __init__(self, store: Store, key: Key) -> None:
        self.store = store
        self.key = key

    async def page(
        self, first: int, last: int, *, newest: bool = False, max_bytes: int = PAGE_BYTES
    ) -> list[Record]:
        """Oldest first. Past `max_bytes` it keeps the start of the range, or the `newest` end."""
        return [record_of(entry) for entry in await self.entries(first, last, newest, max_bytes)]

    async def entries(self, first: int, last: int, newest: bool, max_bytes: int) -> Sequence[Entry]:
        first = max(first, 1)
        if first > last:
            return []
        return await self.store.read(self.key, first, last, max_bytes=max_bytes, newest=newest)

    async def scan(self, first: int, last: int) -> AsyncIterator[Record]:
        """Every record of a range, however long."""
        while page := await self.page(first, min(last, first + _PAGE_RECORDS - 1)):
            for record in page:
                yield record
            first = page[-1].seq + 1

    async def at(self, seq: int) -> Record | None:
        return next(iter(await self.page(seq, seq)), None)

    async def find(self, name: str) -> Record | None:
        """The record with this id, or with another of its `names_of`."""
        # No log has this cursor, so the store sends the id alone and no page of entries.
        tail = await self.store.tail(self.key, START._replace(seq=1), NO_DRAFT, [name])
        indexed = Indexed.from_bytes(tail.ids[name]) if name in tail.ids else None
        return await self.at(indexed.seq) if indexed and indexed.is_record else None
