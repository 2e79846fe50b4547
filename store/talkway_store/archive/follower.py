"""Copies the live store's changes to the archive, and takes logs at rest out of the live store.

Every node follows. A copy reads the archive's revision of a log, then the live store, and writes
only if that revision still stands. So a node that was slow can't put old text over an erasure.
"""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import suppress

import structlog

from talkway_store.archive import pairing, reads, reindexing, writes
from talkway_store.archive.connection import Connection
from talkway_store.archive.reads import Stored
from talkway_store.archive.tier import Changes, Position, Receipt, Tier
from talkway_store.archive.writes import Copy
from talkway_store.common import TAIL_BYTES, TAIL_ENTRIES
from talkway_store.indexing import Indexer, Readable
from talkway_store.sql import index
from talkway_store.sql.steps import Steps, T, once, rows_of
from talkway_store.values import START, Entry, Key, StoreUnavailable

log = structlog.get_logger()

_LOGS_AT_ONCE = 128
_VALUES_AT_ONCE = 500
_BLOB_BYTES_AT_ONCE = 16 << 20
_HOLD_MS = 4000
"""Other nodes leave a taken log alone for so long. That only saves work: it is not a lock."""
_RECHECKED_LOGS = 2000


class Follower:
    def __init__(
        self,
        live: Tier,
        archive: Connection,
        indexer: Indexer,
        idle_ms: int,
        store: Readable,
    ) -> None:
        self.suspects_loss = True
        """A failover may have taken from the live store what the archive has already."""
        self._live = live
        self._archive = archive
        self._indexer = indexer
        self._idle_ms = idle_ms
        self._store = store
        self._tables_revision = 0
        self._beat = 0
        self._noting: AsyncIterator[None] | None = None
        self._has_noted_all = False
        self._may_have_stale = True

    async def catch_up(self) -> bool:
        """One round. It and each of its steps return whether more work is waiting."""
        has_more = await self._copy_logs()
        has_more |= await self._evict()
        has_more |= await self._check_for_loss()
        await self._heartbeat()
        # Only when idle, so that a full Redis gets room before it is given more notes.
        has_more = has_more or await self._note_older_data() or await self._reindex()
        return await self._copy_tables() or has_more

    async def _copy_logs(self) -> bool:
        keys, _ = await self._live.take_behind(_LOGS_AT_ONCE, _HOLD_MS)
        try:
            return await self._copy_each(keys) or len(keys) > _LOGS_AT_ONCE // 2
        except StoreUnavailable:
            with suppress(StoreUnavailable):
                await self._live.release(keys)
            raise

    async def copy(self, keys: Sequence[Key]) -> bool:
        """Copies one page of each log. True if any must be copied again to be up to date."""
        if not keys:
            return False
        stored = await self._archive.read(reads.stored(keys))
        found = await self._live.changes({key: stored[key].position for key in keys})
        copies = [copy for key in found if (copy := await self._plan(key, stored[key], found[key]))]
        await self._add_blobs(copies)
        written = copies and await self._write(
            writes.copy_logs(self._archive.dialect, copies, self._live.now()),
            erases=any(copy.erases for copy in copies),
        )
        for copy in written:
            if not copy.deleted and copy.cut_after is not None:
                log.warning("archive_rewound", **copy.key._asdict())
        receipts = [
            Receipt(c.key, c.position.head, end.stamp, c.active_at, [*c.blobs, *end.dropped])
            for c in written
            if (end := c.ending)
        ]
        await self._live.confirm(receipts)
        # One that can't be copied stays held, so that it isn't tried again at once.
        settled = {each.key for each in receipts} | (found.keys() - {copy.key for copy in copies})
        await self._live.release([key for key in keys if key not in settled])
        has_blobs_left = any(c.ending and len(c.blobs) < len(c.ending.blobs) for c in written)
        were_left_out = 0 < len(found) < len(keys)
        return has_blobs_left or were_left_out or len(receipts) < len(copies)

    async def _write(self, steps: Steps[T], *, erases: bool = False) -> T:
        steps = pairing.fenced(await self._live.identity(), steps)
        try:
            return await self._archive.write(steps, erases=erases)
        except pairing.Unpaired as error:
            raise StoreUnavailable(str(error)) from None

    async def _copy_each(self, keys: Sequence[Key]) -> bool:
        """A log that fails by its own fault doesn't hold up the others."""
        try:
            return await self.copy(keys)
        except StoreUnavailable:
            raise
        except Exception as error:
            if len(keys) > 1:
                return any([await self._copy_each([key]) for key in keys])
            log.error("archiving_failed", **keys[0]._asdict(), exc_info=error)
            return False

    async def _plan(self, key: Key, stored: Stored, changes: Changes) -> Copy | None:
        """What to write to the archive. None if the log can't be copied as it stands."""
        base, ending = changes.base, changes.ending
        if stored.deleted and not changes.deleted:
            await self._live.delete(key)  # A failover has lost the deletion.
            await self._live.release([key])
            return None
        if stored.position.head.seq < base.seq:
            # Unless another node has both copied and evicted it since, the archive has lost data.
            if (await self._archive.read(reads.stored([key])))[key] == stored:
                log.warning("archive_incomplete", **key._asdict())
            return None
        if changes.rewound and base.seq and ending and not ending.overview:
            # A failover has left a stub, and the archive has the overview of a lost append.
            overview = await self._indexer.overview(key, self._entries(key, base.seq))
            ending = ending._replace(overview=overview)
        head, after = Position(base, base) if changes.rewound else stored.position
        staged = changes.entries[-1].cursor if changes.entries else after
        # Entries after `after` arrive with their present payloads anyway.
        rewrites = (
            {s: new for s, new in ending.rewrites.items() if s <= after.seq} if ending else {}
        )
        payloads = {cursor.seq: payload for cursor, payload in changes.entries}
        described = await self._describe(key, payloads | rewrites)
        return Copy(
            key=key,
            revision=stored.revision + 1,
            deleted=changes.deleted,
            position=Position(staged if ending else head, staged),
            active_at=described[staged.seq].at if changes.entries else stored.active_at,
            cut_after=base.seq if changes.rewound else None,
            ending=ending,
            heading=self._indexer.heading(ending.overview) if ending and ending.overview else None,
            entries=changes.entries,
            rewrites=rewrites,
            described=described,
        )

    async def _entries(self, key: Key, last: int) -> AsyncIterator[Entry]:
        first = 1
        while first <= last:
            end = min(first + TAIL_ENTRIES - 1, last)
            try:
                page = await self._archive.read(reads.entries(key, first, end, TAIL_BYTES, False))
            except reads.Missing:
                raise StoreUnavailable("The log changed while it was read.") from None
            for entry in page:
                yield entry
            first += len(page)

    async def _describe(
        self, key: Key, payloads: Mapping[int, bytes]
    ) -> dict[int, index.Described]:
        return {
            seq: await index.describe(self._indexer, self._store, key, seq, payload)
            for seq, payload in payloads.items()
        }

    async def _reindex(self) -> bool:
        if not self._may_have_stale:
            return False
        with suppress(reads.Missing):  # The log has been cut or deleted meanwhile.
            if stale := await self._archive.read(reindexing.next_stale()):
                payloads = {cursor.seq: payload for cursor, payload in stale.entries}
                described = await self._describe(stale.key, payloads)
                rows = [row for each in described.values() for row in each.rows]
                await self._write(reindexing.store(self._archive.dialect, stale, rows))
            self._may_have_stale = stale is not None
            return self._may_have_stale
        return False

    async def _add_blobs(self, copies: Sequence[Copy]) -> None:
        """Adds the blobs that the live store has from before there was an archive."""
        room = _BLOB_BYTES_AT_ONCE
        for copy in copies:
            for name in copy.ending.blobs if copy.ending else ():
                if room > 0 and (data := await self._live.upper_blob(copy.key, name)) is not None:
                    copy.blobs[name] = data
                    room -= len(data)

    async def _copy_tables(self) -> bool:
        revision = self._tables_revision  # As with a log, it is from before the live store is read.
        if not (changes := await self._live.table_changes(_VALUES_AT_ONCE)):
            return False
        is_written, self._tables_revision = await self._write(
            writes.copy_tables(revision, changes), erases=not all(each.values for each in changes)
        )
        if is_written:
            await self._live.confirm_tables(changes)
        return not is_written or len(changes) >= _VALUES_AT_ONCE

    async def _evict(self) -> bool:
        if not (keys := await self._live.take_resting(self._idle_ms, _LOGS_AT_ONCE, _HOLD_MS)):
            return False
        # A copy's receipt isn't enough: the archive may have come back from a backup since.
        stored = await self._archive.read(reads.stored(keys))
        positions = ((key, *each.position) for key, each in stored.items())
        heads = {key: head if head == staged else START for key, head, staged in positions}
        await self._live.evict(heads, self._idle_ms)
        return len(keys) > _LOGS_AT_ONCE // 2

    async def _check_for_loss(self) -> bool:
        """A failover that cuts or loses a log doesn't note it as behind.

        So after one, the logs that were copied last are compared with the live store.
        """
        if not self.suspects_loss:
            return False
        self.suspects_loss = False
        try:
            copied = await self._archive.read(reads.last_copied(_RECHECKED_LOGS))
            pairs = zip(copied, await self._live.extents(list(copied)), strict=True)
            keys = [key for key, extent in pairs if (extent.head, extent.deleted) != copied[key]]
            await self._live.mark_behind(keys)
        except StoreUnavailable:
            self.suspects_loss = True
            raise
        return bool(keys)

    async def _heartbeat(self) -> None:
        """Copies the live store's last heartbeat to the archive, and then stores a new one.

        So the archive's is the newer only if the live store has come back from an old snapshot.
        On an idle node, this is also the call that finds the archive up again.
        """
        if self._archive.is_down or abs(self._live.now() - self._beat) >= pairing.BEAT_MS:
            last = (await self._live.identity()).beat
            await self._write(rows_of(once("UPDATE talkway_archive SET beat = $1", last)))
            self._beat = await self._live.beat()

    async def _note_older_data(self) -> bool:
        """Notes as behind some of what the live store had before there was an archive."""
        if not self._has_noted_all:
            # A step that fails ends its iterator, so the next begins a new one.
            noting, self._noting = self._noting or self._live.unnoted(), None
            self._has_noted_all = await anext(noting, "ended") == "ended"
            self._noting = noting
        return not self._has_noted_all
