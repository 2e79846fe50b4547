import asyncio
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain

from redis.asyncio.connection import Connection

from talkway_store.archive.tier import Archived, Lower
from talkway_store.common import MAX_SEQ, TAIL_BYTES, TAIL_ENTRIES, check_append
from talkway_store.redis import codec
from talkway_store.redis.client import Script
from talkway_store.redis.codec import counted
from talkway_store.redis.layout import tables_key, tenant_key
from talkway_store.redis.node import Node
from talkway_store.redis.pool import POOL_SIZE, Word, ask
from talkway_store.values import (
    Append,
    Cursor,
    Cut,
    DraftMark,
    DraftOutcome,
    DraftWrite,
    Entry,
    Key,
    StoreUnavailable,
    Tail,
)

REPLICA_WAIT_MS = 2000

_ARCHIVED = -1
_APPEND = Script("append")
_TAIL = Script("tail")
_READ = Script("read")
_PICK = Script("pick")
_CHECKPOINT = Script("checkpoint")
_WRITE_DRAFTS = Script("write_drafts")
_CONFIRM = Script("confirm")
_DELETE = Script("delete")


class RedisLogs(Node):
    async def append(self, key: Key, change: Append) -> bool:
        check_append(change)
        close, tag = change.close_draft, change.tag.encode() + b" "
        stored = await self._on_log(
            key,
            _APPEND,
            *(self._channel, key.tenant, codec.spell(change.expected), change.tag),
            *(map(codec.spell, (close.expected, close.mark_after)) if close else ("", "")),
            *(change.reserve_ms, change.overview),
            *counted([] if change.checkpoint is None else [change.checkpoint]),
            *counted(change.new_ids),
            *counted(change.due),
            *counted(tag + payload for payload in change.payloads),
            *counted(chain(*change.ids.items())),
            *counted(chain(*change.rewrites.items())),
            *counted(change.drop_blobs),
            *counted(chain(*change.deadlines.items())),
            *counted(chain(*change.jobs.items())),
            *counted(codec.spell_listings(key, change.listings, change.narrowed)),
            *counted(
                word
                for topic, message in change.announcements
                for word in (self._layout.topic_channel(topic), message)
            ),
            *counted(_amounts(key, change)),
            size=sum(map(len, chain(change.payloads, change.rewrites.values()))),
        )
        if stored == _ARCHIVED:
            raise Archived
        return bool(stored)

    async def tail(
        self, key: Key, after: Cursor, draft: DraftMark, ids: Sequence[str] = ()
    ) -> Tail:
        tail, lower = await self.upper_tail(key, after, draft, ids)
        _require_whole(lower.base)
        return tail

    async def upper_tail(
        self, key: Key, after: Cursor, draft: DraftMark, ids: Sequence[str]
    ) -> tuple[Tail, Lower]:
        head, mark, continues, entries, pieces, values, lower = await self._on_log(
            key, _TAIL, *after, codec.spell(draft), TAIL_ENTRIES, TAIL_BYTES, *ids
        )
        tail = Tail(
            codec.read_head(head, mark),
            bool(continues),
            codec.read_entries(after.seq + 1, entries),
            [codec.read_piece(text) for text in pieces],
            {id: value for id, value in zip(ids, values, strict=True) if value is not None},
        )
        return tail, codec.read_lower(*lower)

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
        entries, lower = await self.upper_read(
            key, first, last, max_bytes=max_bytes, newest=newest, cut=cut
        )
        _require_whole(lower.base)
        return entries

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
        marks = (cut.after, *cut.unless) if cut else ()
        start, entries, lower = await self._on_log(
            key, _READ, max(first, 1), min(last, MAX_SEQ), max_bytes, -1 if newest else 1, *marks
        )
        if newest:
            start, entries = start - len(entries) + 1, entries[::-1]
        return codec.read_entries(start, entries), codec.read_lower(*lower)

    async def pick(self, key: Key, seqs: Collection[int]) -> list[Entry]:
        entries, lower = await self.upper_pick(key, seqs)
        _require_whole(lower.base)
        return entries

    async def upper_pick(self, key: Key, seqs: Collection[int]) -> tuple[list[Entry], Lower]:
        wanted = sorted({seq for seq in seqs if 0 < seq <= MAX_SEQ}) or [MAX_SEQ]
        texts, lower = await self._on_log(key, _PICK, *wanted)
        found = [codec.read_entry(*pair) for pair in zip(wanted, texts, strict=True) if pair[1]]
        return found, codec.read_lower(*lower)

    async def checkpoint(self, key: Key) -> Entry | None:
        return (await self.upper_checkpoint(key))[0]

    async def upper_checkpoint(self, key: Key) -> tuple[Entry | None, Cursor]:
        stored, base = await self._on_log(key, _CHECKPOINT)
        return codec.read_checkpoint(stored), codec.read_cursor(base)

    async def all_ids(self, key: Key) -> dict[str, bytes]:
        ids = await self.upper_ids(key)
        _require_whole((await self.upper_checkpoint(key))[1])
        return ids

    async def upper_ids(self, key: Key) -> dict[str, bytes]:
        home, log = self._layout.place(key)
        ids: dict[str, bytes] = {}
        scan = b"0"
        while True:
            scan, page = await self._client.command(
                home, "HSCAN", log + b"/ids", scan, "COUNT", 5000
            )
            ids |= codec.read_hash(page)
            if scan == b"0":
                return ids

    async def write_drafts(self, writes: Sequence[DraftWrite]) -> list[DraftOutcome]:
        async def write(home: bytes, positions: list[int]) -> list[DraftOutcome]:
            batch = [writes[position] for position in positions]
            arguments: list[Word] = [self._channel]
            for key, fence, piece, after in batch:
                suffix = fence.encode()
                arguments += (
                    self._layout.place(key).log,
                    b"%d %b" % (piece.first_chunk, suffix),
                    b"%d %b" % (piece.next_chunk, suffix),
                    codec.spell_piece(piece),
                    codec.spell(after),
                )
            replies = await self._client.script(home, _WRITE_DRAFTS, *arguments)
            return [
                DraftOutcome(True, DraftMark(fence, piece.next_chunk), reply)
                if isinstance(reply, int)
                else _refusal(*reply)
                for (_, fence, piece, _), reply in zip(batch, replies, strict=True)
            ]

        return await self._on_logs([write.key for write in writes], write)

    async def await_replicas(self, key: Key, cursor: Cursor) -> None:
        if not self._replicas:
            return
        home, log = self._layout.place(key)

        async def confirm(connection: Connection) -> None:
            if not await _CONFIRM.run(connection, home, (log, *cursor)):
                raise StoreUnavailable("Redis no longer has this write: a failover lost it.")
            count = await ask(connection, "WAIT", self._replicas, REPLICA_WAIT_MS)
            if count < self._replicas:
                raise StoreUnavailable(f"Only {count} of {self._replicas} replicas have the write.")

        try:
            async with asyncio.timeout(REPLICA_WAIT_MS / 1000):
                await self._replica_waits.acquire()
        except TimeoutError:
            raise StoreUnavailable("Redis's replicas are not keeping up.") from None
        try:
            await self._client.exchange(home, confirm)
        finally:
            self._replica_waits.release()

    @cached_property
    def _replica_waits(self) -> asyncio.Semaphore:
        """WAIT blocks its connection, and a dead replica must not block them all."""
        return asyncio.Semaphore(POOL_SIZE // 2)

    async def delete(
        self, key: Key, *, expected: Cursor | None = None, jobs: Mapping[str, bytes] | None = None
    ) -> bool:
        head = "" if expected is None else codec.spell(expected)
        tombstones = tenant_key(b"", key.tenant, "deleted")
        words: Iterable[Word] = chain(*(jobs or {}).items())
        return bool(await self._on_log(key, _DELETE, self._channel, head, *key, tombstones, *words))


def _require_whole(base: Cursor) -> None:
    """Another node may have paired the store since this one, which has no archive, started."""
    if base.seq:
        raise Archived


def _amounts(key: Key, change: Append) -> Iterator[Word]:
    for (table, name), amount in change.amounts.items():
        yield from (tables_key(b"", key.tenant), table, name, amount)


def _refusal(head: bytes | None, mark: bytes | None) -> DraftOutcome:
    found = codec.read_head(head, mark)
    return DraftOutcome(False, found.draft, found.cursor.seq)
