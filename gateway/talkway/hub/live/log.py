"""Reads one conversation's records, and its index of ids, from the store."""

from collections.abc import AsyncIterator, Callable, Collection, Iterable, Sequence
from typing import NamedTuple, Protocol

import orjson
from pydantic import BaseModel, ValidationError

from talkway.base.errors import UnknownRecord
from talkway.base.json_text import most_values_in
from talkway.hub.throttling import Throttle
from talkway_protocol.base import JsonObject
from talkway_protocol.erasure import erased
from talkway_protocol.errors import TalkwayError
from talkway_protocol.privacy import Audience
from talkway_protocol.records import RECORD, Record
from talkway_protocol.visibility import seen_by
from talkway_store import NO_DRAFT, START, Cursor, Cut, Entry, Head, Key, Store

PAGE_BYTES = 256 * 1024
LARGEST_PAGE = 1000
_PAGE_VALUES = 131_072
"""Parsed, a JSON value of three bytes takes up to a hundred."""
_SCAN_RECORDS = 500
_NOWHERE = START._replace(seq=1)
"""No log has this cursor, so a look from it brings no entries along."""


class Indexed(NamedTuple):
    """What the index has of an id. It answers resends and causes for a log's whole life."""

    seq: int
    is_record: bool = True
    """False for the id of a worker's command, whose record has a minted one."""
    fingerprint: str | None = None
    """Only a command has one. It is empty once the record has been redacted."""
    ack: JsonObject | None = None
    """The fields of the command's `ack` beside `seq`."""

    def to_bytes(self) -> bytes:
        return orjson.dumps(self.seq if self.fingerprint is None else tuple(self))

    @classmethod
    def from_bytes(cls, data: bytes) -> "Indexed":
        value = orjson.loads(data)
        # A newer release may have added to it.
        return cls(value) if isinstance(value, int) else cls(*value[: len(cls._fields)])


class RecordPage(NamedTuple):
    records: list[Record]
    """Oldest first."""
    more: bool
    """Whether the log goes on, in the direction of reading."""


class _Envelope(BaseModel):
    """What the records of every release have."""

    kind: str
    skippable: bool = False


def parse_record(payload: bytes) -> Record | None:
    """None if only a newer release can read it, and has marked it as safe to skip.

    Raises `UnknownRecord` for any other of a newer release, and `ValidationError` for no record.
    """
    try:
        record = RECORD.validate_json(payload)
    except ValidationError as error:
        if _Envelope.model_validate_json(payload).skippable:
            return None
        raise UnknownRecord(error) from None
    # An older release erased less.
    return erased(record) if record.redacted else record


def log_changed() -> TalkwayError:
    return TalkwayError("unavailable", "The log changed while it was read. Try again.")


async def head_of(store: Store, key: Key) -> Head:
    return (await store.tail(key, _NOWHERE, NO_DRAFT)).head


class Cache(Protocol):
    """Holds some of a log's records for a reader that comes again."""

    def add(self, record: Record, payload: bytes) -> None:
        """The log has grown by this record."""

    def close(self) -> None: ...


class Log:
    __slots__ = ("_on_unknown", "cache", "key", "store")

    def __init__(
        self, store: Store, key: Key, on_unknown: Callable[[UnknownRecord], object] | None = None
    ) -> None:
        self.store = store
        self.key = key
        self.cache: Cache | None = None
        self._on_unknown = on_unknown

    def drop_cache(self) -> None:
        if cache := self.cache:
            self.cache = None
            cache.close()

    def parse(self, payload: bytes) -> Record | None:
        try:
            return parse_record(payload)
        except UnknownRecord as unknown:
            if self._on_unknown:
                self._on_unknown(unknown)
            raise

    async def entries(
        self, first: int, last: int, *, newest: bool = False, cut: Cut | None = None
    ) -> Sequence[Entry]:
        """Oldest first. Past `PAGE_BYTES` it keeps the start of the range, or the `newest` end."""
        first = max(first, 1)
        if first > last:
            return []
        return await self.store.read(
            self.key, first, last, max_bytes=PAGE_BYTES, newest=newest, cut=cut
        )

    async def scan(
        self, first: int, last: int, throttle: Throttle | None = None
    ) -> AsyncIterator[Record]:
        """Every record of a range, however long. Raises if the log has lost its end meanwhile."""
        while first <= last:
            if not (entries := await self.entries(first, min(last, first + _SCAN_RECORDS - 1))):
                raise log_changed()
            parsed = (self.parse(entry.payload) for entry in entries)
            for record in filter(None, await throttle.gather(parsed) if throttle else parsed):
                yield record
            first = entries[-1].cursor.seq + 1

    async def at(self, seq: int) -> Record | None:
        entries = await self.entries(seq, seq)
        return self.parse(entries[0].payload) if entries else None

    async def pick(self, seqs: Collection[int]) -> dict[int, Record]:
        entries = await self.store.pick(self.key, seqs) if seqs else []
        return {each.seq: each for entry in entries if (each := self.parse(entry.payload))}

    async def cursor_at(self, seq: int) -> Cursor:
        entries = await self.entries(seq, seq)
        return entries[0].cursor if entries else START

    async def look_up(self, name: str) -> Indexed | None:
        return (await self.look_up_all([name])).get(name)

    async def look_up_all(self, names: Iterable[str]) -> dict[str, Indexed]:
        """Those that exist, in one round trip."""
        if not (wanted := sorted(set(names))):
            return {}
        tail = await self.store.tail(self.key, _NOWHERE, NO_DRAFT, wanted)
        return {name: Indexed.from_bytes(value) for name, value in tail.ids.items()}

    async def find(self, name: str) -> Record | None:
        """The record with this id, or with another of its `names_of`."""
        indexed = await self.look_up(name)
        return await self.at(indexed.seq) if indexed and indexed.is_record else None

    async def find_all(self, names: Iterable[str]) -> list[Record]:
        """As `find`, in two round trips."""
        found = (await self.look_up_all(names)).values()
        return list((await self.pick([each.seq for each in found if each.is_record])).values())

    async def page(
        self,
        audience: Audience,
        throttle: Throttle,
        first: int,
        last: int,
        *,
        limit: int,
        max_bytes: int,
        newest: bool,
    ) -> RecordPage:
        """Up to `limit` records of a range that `audience` sees: the oldest, or the `newest`."""
        limit, max_values = min(limit, LARGEST_PAGE), _PAGE_VALUES
        records: list[Record] = []
        while first <= last and len(records) < limit:
            wanted = limit - len(records)
            start, end = (last - wanted + 1, last) if newest else (first, first + wanted - 1)
            entries = await self.entries(max(start, first), min(end, last), newest=newest)
            if not entries:
                break
            in_order = reversed(entries) if newest else entries
            for seq, seen, data in await throttle.gather(
                self._shown(audience, e) for e in in_order
            ):
                if seen:
                    max_bytes -= len(data) + 1
                    max_values -= most_values_in(data)
                    if min(max_bytes, max_values) < 0 and records:
                        limit = len(records)
                        break
                    records.append(seen)
                first, last = (first, seq - 1) if newest else (seq + 1, last)
        return RecordPage(records[::-1] if newest else records, more=first <= last)

    def _shown(self, audience: Audience, entry: Entry) -> tuple[int, Record | None, bytes]:
        record = self.parse(entry.payload)
        seen = seen_by(audience, record) if record else None
        return entry.cursor.seq, seen, seen.to_json() if seen else b""
