"""The in-memory store as the live store over an archive."""

from collections.abc import AsyncIterator, Collection, Mapping, Sequence

from loadtests.simulate import archiving
from loadtests.simulate.log import now
from loadtests.simulate.store import MemoryStore
from talkway_store import Cursor, Cut, DraftMark, Entry, Key, Tail
from talkway_store.archive.tier import (
    Changes,
    Extent,
    Identity,
    Lower,
    Position,
    Receipt,
    Stub,
    TableChange,
    Whole,
)


class MemoryTier(MemoryStore):
    """Its server is paired while it is empty and never loses everything, so it has no restore."""

    # Pairing. As with `open`, no fault reaches these.

    async def identity(self) -> Identity:
        return self._server.identity

    async def name(self, store: str) -> str:
        identity = self._server.identity
        self._server.identity = identity._replace(store=identity.store or store)
        return self._server.identity.store

    async def pair(self, archive: str, *, restored: bool = False) -> None:
        self._server.identity = self._server.identity._replace(archive=archive, is_empty=False)

    async def begin_restore(self, archive: str) -> None:
        raise NotImplementedError

    async def put_stubs(self, stubs: Sequence[Stub]) -> None:
        raise NotImplementedError

    def require(self, archive: str) -> None:
        assert archive == self._server.identity.archive

    async def beat(self) -> int:
        self._server.identity = self._server.identity._replace(beat=now())
        return self._server.identity.beat

    async def unnoted(self) -> AsyncIterator[None]:
        return
        yield

    # Reading

    async def upper_tail(
        self, key: Key, after: Cursor, draft: DraftMark, ids: Sequence[str]
    ) -> tuple[Tail, Lower]:
        server = self._server
        return await self._call(
            lambda: (server.tail(key, after, draft, ids), archiving.lower(server.find(key)))
        )

    async def upper_read(
        self,
        key: Key,
        first: int,
        last: int,
        *,
        max_bytes: int,
        newest: bool,
        cut: Cut | None = None,
    ) -> tuple[list[Entry], Lower]:
        log = await self._call(self._server.find, key)
        return log.read(first, last, max_bytes, newest), archiving.lower(log)

    async def upper_pick(self, key: Key, seqs: Collection[int]) -> tuple[list[Entry], Lower]:
        log = await self._call(self._server.find, key)
        return log.pick(seqs), archiving.lower(log)

    async def upper_checkpoint(self, key: Key) -> tuple[Entry | None, Cursor]:
        log = await self._call(self._server.find, key)
        return log.checkpoint, log.base

    async def upper_ids(self, key: Key) -> dict[str, bytes]:
        return await self.all_ids(key)

    async def upper_blob(self, key: Key, name: str) -> bytes | None:
        return await self.get_blob(key, name)

    async def extents(self, keys: Sequence[Key]) -> list[Extent]:
        return await self._call(lambda: [archiving.extent(self._server.find(key)) for key in keys])

    # Copying

    async def take_behind(self, limit: int, hold_ms: int) -> tuple[list[Key], int]:
        return await self._call(archiving.take_behind, self._server, limit, hold_ms)

    async def release(self, keys: Sequence[Key]) -> None:
        await self._call(archiving.release, self._server, keys)

    async def mark_behind(self, keys: Sequence[Key]) -> None:
        await self._call(archiving.mark_behind, self._server, keys)

    async def changes(self, positions: Mapping[Key, Position]) -> dict[Key, Changes]:
        return await self._call(archiving.changes, self._server, positions)

    async def confirm(self, receipts: Sequence[Receipt]) -> None:
        await self._call(archiving.confirm, self._server, receipts)

    async def table_changes(self, limit: int) -> list[TableChange]:
        return await self._call(archiving.table_changes, self._server, limit)

    async def confirm_tables(self, changes: Sequence[TableChange]) -> None:
        await self._call(archiving.confirm_tables, self._server, changes)

    # Leaving and coming back

    async def take_resting(self, idle_ms: int, limit: int, hold_ms: int) -> list[Key]:
        return await self._call(archiving.take_resting, self._server, idle_ms, limit, hold_ms)

    async def evict(self, heads: Mapping[Key, Cursor], idle_ms: int) -> None:
        await self._call(archiving.evict, self._server, heads, idle_ms)

    async def bring_back(
        self, key: Key, head: Cursor, overview: bytes, whole: Whole | None
    ) -> None:
        await self._call(archiving.bring_back, self._server, key, head, overview, whole)
