"""A live store and its archive, as one `Store`.

Each call asks the live store first. That says what has left it and what has been erased since, so
the archive is asked only for the rest, and is never believed about an erasure.
"""

import asyncio
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import suppress

from talkway_store.archive import pairing, reads, writes
from talkway_store.archive.connection import Connection
from talkway_store.archive.follower import Follower
from talkway_store.archive.tier import Archived, Lower, Tier
from talkway_store.common import TAIL_BYTES, TAIL_ENTRIES, page_of, tell
from talkway_store.indexing import Indexer, Postings, Scope
from talkway_store.interface import Listener
from talkway_store.sql.indexed import IndexedStore
from talkway_store.sql.steps import Driver, Steps, T
from talkway_store.values import (
    NO_DRAFT,
    START,
    Append,
    Cursor,
    Cut,
    DraftMark,
    Entry,
    Key,
    Listed,
    News,
    StoreUnavailable,
    Tail,
)

_SHORT_LOG = TAIL_ENTRIES
"""An archived log of up to this length moves back whole to the live store at its next append."""
_PATIENCE_S, _SLOWEST_BYTES_A_S = 4, 2_000_000
"""Together they give the timeout for storing a blob."""
_ERASING_S = 2
"""How long an erasure's reply waits for the archive to carry it out."""


class TieredStore(IndexedStore):
    def __init__(self, live: Tier, driver: Driver, indexer: Indexer, idle_ms: int) -> None:
        self._live = live
        self._archive = Connection(driver, self._on_archive_back)
        super().__init__(self._archive)
        self._follower = Follower(live, self._archive, indexer, idle_ms, self)
        self._listener: Listener | None = None
        self._has_withheld_overviews = False
        # These never need the archive.
        self.ping, self.due, self.postpone = live.ping, live.due, live.postpone
        self.write_drafts, self.await_replicas = live.write_drafts, live.await_replicas
        self.take_jobs, self.retry_job = live.take_jobs, live.retry_job
        self.finish_job = live.finish_job
        self.tenants, self.tombstones, self.tables = live.tenants, live.tombstones, live.tables
        self.put_value, self.values = live.put_value, live.values
        self.put_amounts = live.put_amounts
        self.totals, self.drop_totals = live.totals, live.drop_totals
        self.watch, self.unwatch, self.publish = live.watch, live.unwatch, live.publish
        self.listen, self.unlisten = live.listen, live.unlisten

    async def open(self, listener: Listener | None = None, *, create: bool = True) -> list[str]:
        self._listener = listener
        try:
            await pairing.pair(self._live, self._archive, create=create)
            relay = listener and _Relay(listener, self._follower)
            return await self._live.open(relay, create=create)
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        self._listener = None
        await self._live.close()
        await self._archive.close()

    def now(self) -> int:
        return self._live.now()

    def restore(self) -> AsyncIterator[int]:
        """In place of `open`. See `pairing.restore`."""
        return pairing.restore(self._live, self._archive)

    # Logs

    async def append(self, key: Key, change: Append) -> bool:
        try:
            is_stored = await self._live.append(key, change)
        except Archived:
            is_stored = await self._append_to_archived(key, change)
        if is_stored and (change.rewrites or change.drop_blobs):
            await self._erase_in_archive(key)
        return is_stored

    async def _append_to_archived(self, key: Key, change: Append) -> bool:
        [extent] = await self._live.extents([key])
        if (head := extent.head) != change.expected:
            # It counts as stored only if it is a resend: the log has its tag after `expected`.
            cursors = (Cursor(change.expected.seq + 1, change.tag), change.expected)
            return all([(await self.tail(key, each, NO_DRAFT)).continues for each in cursors])
        overview = (await self._archived_overviews([key])).get(key, b"")
        whole = await self._read(key, reads.whole(key, head)) if head.seq <= _SHORT_LOG else None
        await self._live.bring_back(key, head, overview, whole)
        with suppress(Archived):
            return await self._live.append(key, change)
        return False

    async def tail(
        self, key: Key, after: Cursor, draft: DraftMark, ids: Sequence[str] = ()
    ) -> Tail:
        tail, lower = await self._live.upper_tail(key, after, draft, ids)
        if not (base := lower.base).seq:
            return tail
        if unknown := [name for name in ids if name not in tail.ids]:
            older = await self._read(key, reads.ids(key, base, unknown))
            tail = tail._replace(ids={**older, **tail.ids})
        if after.seq < base.seq and await self._holds(key, after):
            last = min(after.seq + TAIL_ENTRIES, base.seq)
            entries = await self._lower_entries(key, lower, after.seq + 1, last, TAIL_BYTES, False)
            tail = tail._replace(continues=True, entries=entries)
        return tail

    async def _holds(self, key: Key, cursor: Cursor) -> bool:
        if cursor.seq <= 0 or not cursor.tag.isalnum():
            return cursor == START
        return await self._read(key, reads.holds(key, cursor))

    async def read(
        self,
        key: Key,
        first: int,
        last: int,
        *,
        max_bytes: int,
        newest: bool = False,
        cut: Cut | None = None,
    ) -> list[Entry]:
        upper, lower = await self._live.upper_read(
            key, first, last, max_bytes=max_bytes, newest=newest, cut=cut
        )
        first, base = max(first, 1), lower.base.seq
        if first > min(last, base) or (newest and upper and upper[0].cursor.seq > base + 1):
            return upper
        older = await self._lower_entries(key, lower, first, min(last, base), max_bytes, newest)
        # If `older` stops short of the base, `upper` would follow it after a gap.
        entries = older + upper if older[-1].cursor.seq == base else older
        return page_of(reversed(entries) if newest else entries, max_bytes, newest)

    async def pick(self, key: Key, seqs: Collection[int]) -> list[Entry]:
        upper, lower = await self._live.upper_pick(key, seqs)
        below = sorted({seq for seq in seqs if 0 < seq <= lower.base.seq})
        older = await self._read(key, reads.picked(key, below)) if below else []
        return _rewritten(older, lower) + upper

    async def _lower_entries(
        self, key: Key, lower: Lower, first: int, last: int, max_bytes: int, newest: bool
    ) -> list[Entry]:
        entries = await self._read(key, reads.entries(key, first, last, max_bytes, newest))
        return _rewritten(entries, lower)

    async def checkpoint(self, key: Key) -> Entry | None:
        saved, base = await self._live.upper_checkpoint(key)
        if saved or not base.seq:
            return saved
        return await self._archive.read(reads.checkpoint(key, base))

    async def all_ids(self, key: Key) -> dict[str, bytes]:
        # The live store is read first, so ids that leave it meanwhile are found in the archive.
        [before], newer = await self._live.extents([key]), await self._live.upper_ids(key)
        [after], ids = await self._live.extents([key]), dict[str, bytes]()
        base = max(before.base, after.base)
        while base.seq and (
            page := await self._archive.read(reads.ids_after(key, base, next(reversed(ids), "")))
        ):
            ids |= page
        return {} if after.deleted else ids | newer

    async def delete(
        self, key: Key, *, expected: Cursor | None = None, jobs: Mapping[str, bytes] | None = None
    ) -> bool:
        if is_deleted := await self._live.delete(key, expected=expected, jobs=jobs):
            await self._erase_in_archive(key)
        return is_deleted

    async def _erase_in_archive(self, key: Key) -> None:
        """Copies an erasure at once, for those who query the archive with SQL.

        If that fails, the follower does it later.
        """
        with suppress(StoreUnavailable, TimeoutError):
            async with asyncio.timeout(_ERASING_S):
                while not self._archive.is_down and await self._follower.copy([key]):
                    pass

    async def _read(self, key: Key, steps: Steps[T]) -> T:
        try:
            return await self._archive.read(steps)
        except reads.Missing:
            # Most likely it was deleted just now. The follower finds out, and logs a real loss.
            await self._live.mark_behind([key])
            raise StoreUnavailable("The archive lacks a part of this conversation.") from None

    # Lists

    async def listed(
        self,
        tenant: str,
        name: str,
        *,
        limit: int,
        below: tuple[int, str] | None = None,
        among: Sequence[str] | None = None,
    ) -> list[Listed]:
        rows = await self._live.listed(tenant, name, limit=limit, below=below, among=among)
        found = await self._overviews_unless_down(
            [Key(tenant, row.conversation) for row in rows if not row.overview]
        )
        return [
            row._replace(overview=found.get(Key(tenant, row.conversation), row.overview))
            for row in rows
        ]

    async def overviews(self, keys: Sequence[Key]) -> list[bytes | None]:
        pairs = list(zip(keys, await self._live.overviews(keys), strict=True))
        found = await self._overviews_unless_down(
            [key for key, overview in pairs if overview == b""]
        )
        return [found.get(key, overview) for key, overview in pairs]

    async def _overviews_unless_down(self, keys: Sequence[Key]) -> dict[Key, bytes]:
        """Empty in an outage, since a list must still show its live conversations.

        The listener then gets `on_gap` when the archive is back, and reads its lists again.
        """
        if keys and not self._archive.is_down:
            with suppress(StoreUnavailable):
                return await self._archived_overviews(keys)
        self._has_withheld_overviews |= bool(keys)
        return {}

    async def _archived_overviews(self, keys: Sequence[Key]) -> dict[Key, bytes]:
        """After a failover, the archive may have one of a lost append. That is mended first."""
        found = await self._archive.read(reads.overviews(keys))
        extents = zip(found, await self._live.extents(list(found)), strict=True)
        if cut := [k for k, each in extents if found[k].cursor.seq > each.head.seq > 0]:
            await self._live.mark_behind(cut)
            await self._follower.copy(cut)
            found |= await self._archive.read(reads.overviews(cut))
        return {key: overview for key, (_, overview) in found.items()}

    def _on_archive_back(self) -> None:
        if self._listener and self._has_withheld_overviews:
            self._has_withheld_overviews = False
            asyncio.get_running_loop().call_soon(tell, self._listener.on_gap)

    # Blobs

    async def put_blob(self, key: Key, name: str, data: bytes) -> bool:
        [extent] = await self._live.extents([key])
        if name in extent.dropped or name in extent.blobs:
            # The follower would drop or replace the new one.
            await self._erase_in_archive(key)
            [extent] = await self._live.extents([key])
            if name in extent.dropped or name in extent.blobs:
                raise StoreUnavailable("The archive is behind.")
        if extent.deleted:
            return False
        try:
            async with asyncio.timeout(_PATIENCE_S + len(data) / _SLOWEST_BYTES_A_S):
                return await self._archive.write(writes.put_blob(key, name, data))
        except TimeoutError:
            raise StoreUnavailable("The archive didn't take the file in time.") from None

    async def get_blob(self, key: Key, name: str, *, ends: int | None = None) -> bytes | None:
        [extent] = await self._live.extents([key])
        if extent.deleted or name in extent.dropped:
            return None
        if name in extent.blobs and (data := await self._live.upper_blob(key, name)) is not None:
            return data
        return await self._archive.read(reads.blob(key, name, ends))

    async def blob_names(self, key: Key) -> list[str]:
        return sorted((await self.blob_sizes([key]))[0])

    async def blob_sizes(self, keys: Sequence[Key]) -> list[dict[str, int]]:
        extents = dict(zip(keys, await self._live.extents(keys), strict=True))
        kept = [key for key, extent in extents.items() if not extent.deleted]
        sizes = await self._archive.read(reads.blob_sizes(kept)) if kept else {}
        return [
            {name: size for name, size in sizes.get(key, {}).items() if name not in extent.dropped}
            | dict(extent.blobs)
            for key in keys
            for extent in [extents[key]]
        ]

    async def space(self, key: Key) -> None:
        """Blobs go to the archive, so the live store's limit doesn't apply to them."""

    async def drop_blobs(self, key: Key, names: Sequence[str]) -> None:
        await self._live.drop_blobs(key, names)
        await self._erase_in_archive(key)

    async def drop_early_blobs(self, key: Key) -> None:
        names = await self.blob_names(key)
        if names and (await self._live.extents([key]))[0].head == START:
            await self.drop_blobs(key, names)

    # Index

    async def lag_ms(self) -> int:
        _, oldest_ms = await self._live.take_behind(0, 1)  # It takes none, and tells the age.
        return oldest_ms

    async def postings(self, scope: Scope, terms: Sequence[str]) -> Postings:
        return await self._archive.read(reads.postings(self._archive.dialect, scope, terms))

    async def catch_up(self) -> bool:
        return await self._follower.catch_up()


class _Relay:
    """A listener that also tells the follower of a gap, which every failover causes."""

    def __init__(self, listener: Listener, follower: Follower) -> None:
        self._listener = listener
        self._follower = follower

    def on_news(self, news: News) -> None:
        self._listener.on_news(news)

    def on_message(self, topic: str, message: bytes) -> None:
        self._listener.on_message(topic, message)

    def on_gap(self) -> None:
        self._follower.suspects_loss = True
        self._listener.on_gap()


def _rewritten(entries: Sequence[Entry], lower: Lower) -> list[Entry]:
    return [Entry(cursor, lower.rewrites.get(cursor.seq, old)) for cursor, old in entries]
