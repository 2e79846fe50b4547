"""Looks under the store: into the archive's own tables, and at what has left for it."""

from collections.abc import Iterable

import orjson

from loadtests.chaos.evidence import INSIDE, Json
from talkway.indexing.indexer import READERS
from talkway.indexing.words import terms_of
from talkway_store import Key, Query
from talkway_store.archive.reads import LOG
from talkway_store.archive.tier import Tier
from talkway_store.sql import index
from talkway_store.sql.steps import Driver, Steps, once

_RECORDS = f"SELECT payload FROM talkway_entries WHERE log = {LOG} ORDER BY seq"
_PLACES = {
    "records": _RECORDS,
    "checkpoint": f"SELECT payload FROM talkway_checkpoints WHERE log = {LOG}",
    "overview": f"SELECT overview FROM talkway_logs WHERE id = {LOG}",
    "ids": f"SELECT value FROM talkway_ids WHERE log = {LOG}",
    "files": f"SELECT data FROM talkway_blobs WHERE log = {LOG}",
    "heading": f"SELECT owner FROM talkway_headings WHERE log = {LOG}",
    "passages": f"SELECT CAST(terms AS text) FROM talkway_passages WHERE log = {LOG}",
}


class Archive:
    def __init__(self, live: Tier, driver: Driver) -> None:
        """Both are the checker's own connections."""
        self._live = live
        self._driver = driver

    async def left_at(self, key: Key) -> int:
        """The log's length if all of it has left the live store, and else 0."""
        [extent] = await self._live.extents([key])
        return extent.head.seq if extent.base == extent.head else 0

    async def log(self, key: Key) -> list[Json]:
        return list(map(orjson.loads, await self._driver.read(_column(_RECORDS, key))))

    async def texts(self, key: Key, markers: Iterable[str] = ()) -> dict[str, str]:
        """The index keeps only digests, so it is asked which of `markers` it has."""
        places = {n: await self._driver.read(_column(query, key)) for n, query in _PLACES.items()}
        words = (word for marker in markers for word in (marker, INSIDE + marker))
        places["index"] = [word for word in words if await self._is_indexed(key, word)]
        return {f"the archive's {name}": " ".join(found) for name, found in places.items()}

    async def _is_indexed(self, key: Key, word: str) -> bool:
        query = Query(key.tenant, terms_of(word), sum(READERS.values()), limit=1)
        return bool(await self._driver.read(index.search(self._driver.dialect, query)))


def _column(query: str, key: Key) -> Steps[list[str]]:
    rows = yield once(query, *key)
    return [value if isinstance(value, str) else value.decode() for (value,) in rows if value]
