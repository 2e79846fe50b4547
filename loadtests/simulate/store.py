"""One node's connection to the in-memory server, which can stall, break and lose messages."""

from collections.abc import Collection, Mapping, Sequence
from contextvars import copy_context
from fnmatch import fnmatchcase
from typing import NoReturn

from loadtests.simulate.link import Link
from loadtests.simulate.log import now
from loadtests.simulate.pipes import Pipe
from loadtests.simulate.server import Server
from talkway_store import (
    Append,
    Cursor,
    Cut,
    DraftMark,
    DraftOutcome,
    DraftWrite,
    Entry,
    Head,
    Job,
    Key,
    Listed,
    Listener,
    News,
    StoreError,
    Tail,
)
from talkway_store.common import check_append, id_patterns, tell
from talkway_store.values import NoIndex


class MemoryStore(Link):
    def __init__(self, server: Server) -> None:
        super().__init__("The store")
        self.hears_news = True
        """While False, news is lost and nothing says so."""
        self._server = server
        self._messages = Pipe(self.inward, copy_context())
        self._listener: Listener | None = None
        self._subscription_outages = 0

    async def open(self, listener: Listener | None = None, *, create: bool = True) -> list[str]:
        if not (create or self._server.exists):
            raise StoreError("There is no store on this server.")
        self._server.exists = self._is_open = True
        self._listener = listener
        return []

    async def ping(self) -> None:
        await self._call(lambda: None)

    async def close(self) -> None:
        self._is_open, self._listener = False, None
        self.time_out(0)
        self._server.unwatch(self, list(self._server.watchers))
        for listeners in self._server.listeners.values():
            listeners.pop(self, None)

    # Faults

    def disconnect(self) -> None:
        super().disconnect()
        self.drop_subscription()

    def reconnect(self) -> None:
        super().reconnect()
        self.restore_subscription()

    def drop_subscription(self) -> None:
        self._subscription_outages += 1
        self._messages.clear()

    def restore_subscription(self) -> None:
        self._subscription_outages -= 1
        self._notify("on_gap")

    # What the server calls

    def hear(self, news: News) -> None:
        if self.hears_news:
            self._notify("on_news", news)

    def receive(self, topic: str, message: bytes) -> None:
        self._notify("on_message", topic, message)

    # Logs

    async def append(self, key: Key, change: Append) -> bool:
        check_append(change)
        return await self._call(self._server.append, self, key, change)

    async def tail(
        self, key: Key, after: Cursor, draft: DraftMark, ids: Sequence[str] = ()
    ) -> Tail:
        return await self._call(self._server.tail, key, after, draft, ids)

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
        return await self._call(lambda: self._server.find(key).read(first, last, max_bytes, newest))

    async def pick(self, key: Key, seqs: Collection[int]) -> list[Entry]:
        return await self._call(lambda: self._server.find(key).pick(seqs))

    async def checkpoint(self, key: Key) -> Entry | None:
        return await self._call(lambda: self._server.find(key).checkpoint)

    async def all_ids(self, key: Key) -> dict[str, bytes]:
        return await self._call(lambda: dict(self._server.find(key).ids))

    async def write_drafts(self, writes: Sequence[DraftWrite]) -> list[DraftOutcome]:
        return await self._call(lambda: [self._server.write_draft(self, each) for each in writes])

    async def await_replicas(self, key: Key, cursor: Cursor) -> None:
        """None are configured, so a failover can lose any write."""

    async def delete(
        self, key: Key, *, expected: Cursor | None = None, jobs: Mapping[str, bytes] | None = None
    ) -> bool:
        return await self._call(self._server.delete, self, key, expected, jobs or {})

    # Schedule

    def now(self) -> int:
        return now()

    async def due(self, limit: int) -> list[tuple[Key, str]]:
        return await self._call(self._server.due, limit)

    async def postpone(self, deadlines: Sequence[tuple[Key, str]], ms: int) -> None:
        await self._call(self._server.postpone, deadlines, ms)

    async def take_jobs(self, limit: int, hold_ms: int) -> list[Job]:
        return await self._call(self._server.take_jobs, limit, hold_ms)

    async def retry_job(self, job: Job, after_ms: int) -> None:
        await self._call(self._server.retry_job, job, after_ms)

    async def finish_job(self, job: Job) -> None:
        await self._call(self._server.finish_job, job)

    # Catalog

    async def tenants(self) -> list[str]:
        return await self._call(sorted, self._server.tenants)

    async def listed(
        self,
        tenant: str,
        name: str,
        *,
        limit: int,
        below: tuple[int, str] | None = None,
        among: Sequence[str] | None = None,
    ) -> list[Listed]:
        rows = await self._call(self._server.listed, tenant, name, below)
        patterns = ["*"] if among is None else id_patterns(among)
        return [row for row in rows if any(fnmatchcase(row.conversation, p) for p in patterns)][
            :limit
        ]

    async def overviews(self, keys: Sequence[Key]) -> list[bytes | None]:
        return await self._call(self._server.overviews, keys)

    async def tombstones(self, tenant: str) -> list[str]:
        keys = await self._call(sorted, self._server.tombstones)
        return [key.conversation for key in keys if key.tenant == tenant]

    async def put_blob(self, key: Key, name: str, data: bytes) -> bool:
        return await self._call(self._server.put_blob, key, name, data)

    async def get_blob(self, key: Key, name: str, *, ends: int | None = None) -> bytes | None:
        return await self._call(lambda: self._server.find(key).blobs.get(name))

    async def blob_names(self, key: Key) -> list[str]:
        return await self._call(lambda: sorted(self._server.find(key).blobs))

    async def blob_sizes(self, keys: Sequence[Key]) -> list[dict[str, int]]:
        found = await self._call(lambda: [self._server.find(key).blobs for key in keys])
        return [{name: len(data) for name, data in blobs.items()} for blobs in found]

    async def space(self, key: Key) -> None:
        """It has no limit."""

    async def drop_blobs(self, key: Key, names: Sequence[str]) -> None:
        await self._call(self._server.drop_blobs, key, names)

    async def drop_early_blobs(self, key: Key) -> None:
        await self._call(self._server.drop_early_blobs, key)

    async def put_value(self, tenant: str, table: str, name: str, value: bytes | None) -> None:
        await self._call(self._server.put_value, tenant, table, name, value)

    async def put_amounts(
        self, tenant: str, table: str, amounts: Mapping[str, int], most: int
    ) -> bool:
        return await self._call(self._server.put_amounts, tenant, table, amounts, most)

    async def values(self, tenant: str, table: str) -> Mapping[str, bytes]:
        return await self._call(self._server.table, tenant, table)

    async def totals(
        self, tenant: str, table: str, names: Sequence[str] | None = None
    ) -> dict[str, int]:
        return await self._call(self._server.totals, tenant, table, names)

    async def drop_totals(
        self, tenant: str, table: str, names: Sequence[str] | None = None
    ) -> None:
        await self._call(self._server.drop_totals, tenant, table, names)

    async def tables(self, tenant: str) -> list[str]:
        return await self._call(self._server.tables, tenant)

    # Bus

    async def watch(self, keys: Sequence[Key]) -> list[Head]:
        return await self._call(self._server.watch, self, keys)

    async def unwatch(self, keys: Sequence[Key]) -> None:
        self._server.unwatch(self, keys)

    async def listen(self, topic: str) -> None:
        self._server.listeners[topic][self] = None
        await self.ping()

    async def unlisten(self, topic: str) -> None:
        self._server.listeners[topic].pop(self, None)

    async def publish(self, topic: str, message: bytes) -> None:
        await self._call(self._server.publish, topic, message)

    # Index

    has_index = False

    async def search(self, *_: object) -> NoReturn:
        raise NoIndex("This store can't search: set archive.url.")

    postings = beside = take_unembedded = put_vectors = vectors = search

    async def catch_up(self) -> bool:
        return False

    async def lag_ms(self) -> int:
        return 0

    def _notify(self, callback: str, *arguments: object) -> None:
        if self._listener and not self._subscription_outages:
            self._messages.put(self._deliver, callback, arguments)

    def _deliver(self, callback: str, arguments: tuple[object, ...]) -> None:
        if self._listener:
            tell(getattr(self._listener, callback), *arguments)
