"""The calls of `Index` that are the same for every store whose index is in SQL."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from talkway_store.indexing import Match, Posting, Query, Scope, Unembedded
from talkway_store.sql import index, ranking, vectors
from talkway_store.sql.steps import Runner


class IndexedStore(ABC):
    has_index = True

    def __init__(self, sql: Runner) -> None:
        self._sql = sql

    @abstractmethod
    def now(self) -> int: ...

    async def search(self, query: Query) -> list[Match]:
        return await self._sql.read(index.search(self._sql.dialect, query))

    async def beside(self, scope: Scope, places: Sequence[Posting], reach: int) -> set[Posting]:
        return await self._sql.read(ranking.beside(scope, places, reach))

    async def take_unembedded(self, model: str, limit: int, hold_ms: int) -> list[Unembedded]:
        dialect, now = self._sql.dialect, self.now()
        # A read comes first, so that an idle node writes nothing.
        if found := await self._sql.read(vectors.waiting(dialect, model, limit, now)):
            return await self._sql.write(vectors.hold(dialect, model, found, now, now + hold_ms))
        return []

    async def put_vectors(self, model: str, made: Mapping[Unembedded, bytes | None]) -> None:
        await self._sql.write(vectors.put(self._sql.dialect, model, made))

    async def vectors(self, scope: Scope, model: str, limit: int) -> dict[Posting, bytes]:
        return await self._sql.read(vectors.newest(scope, model, limit))
