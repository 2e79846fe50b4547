import asyncio
import secrets
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from sqlite3 import Connection
from typing import Any

from talkway_store.common import FORMAT_VERSION, MAX_SEQ, check_append, check_format, tell
from talkway_store.indexing import Indexer, Postings, Scope
from talkway_store.interface import Listener
from talkway_store.sql.blobs import blob_columns, joined_blob
from talkway_store.sql.indexed import IndexedStore
from talkway_store.sql.sqlite import SqliteRunner, run
from talkway_store.sql.steps import rows_of, script
from talkway_store.sqlite import lists, logs, tables, unindexed
from talkway_store.sqlite.database import Database, is_blank
from talkway_store.sqlite.logs import LOG
from talkway_store.values import (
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
    Space,
    StoreUnavailable,
    Tail,
)

NOTICE_S = 1.0
_JOB = f"log = {LOG} AND name = ? AND payload = ?"


def _prepare(db: Connection) -> None:
    if is_blank(db):
        run(db, rows_of(script(__package__, "schema.sql")))
        db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
    check_format(db.execute("PRAGMA user_version").fetchone()[0])


class SqliteStore(IndexedStore):
    """With one gateway there is no news to send, and topics stay inside the process."""

    def __init__(self, url: str, indexer: Indexer | None = None) -> None:
        self._database = Database(url, b"Tlkw", _prepare)
        super().__init__(SqliteRunner(self._database, self._database))
        self._indexer = indexer
        self._node = secrets.token_hex(8)
        self._listener: Listener | None = None
        self._topics: set[str] = set()
        self._noticing: asyncio.Task[None] | None = None

    async def open(self, listener: Listener | None = None, *, create: bool = True) -> list[str]:
        await self._database.open(as_gateway=listener is not None, create=create)
        if create:
            await self._database.write(unindexed.add_index)
        self._listener = listener
        if listener:
            self._noticing = asyncio.create_task(self._notice(listener, await self._version()))
        return []

    async def _version(self) -> int:
        """It changes only when another process commits."""
        return int((await self._select("PRAGMA data_version"))[0][0])

    async def _notice(self, listener: Listener, known: int) -> None:
        """Polls for the writes of `talkway import` and `erase`, which can't announce them."""
        last = known
        while True:
            await asyncio.sleep(NOTICE_S)
            with suppress(StoreUnavailable):
                before, last = last, await self._version()
                # Only once the writes have paused, since a gap makes the gateway read much again.
                if known != last == before:
                    known = last
                    tell(listener.on_gap)

    async def ping(self) -> None:
        await self._select("SELECT 1 FROM tenants LIMIT 1")

    async def close(self) -> None:
        self._listener = None
        if self._noticing:
            self._noticing.cancel()
        await self._database.close()

    async def _select(self, query: str, *parameters: object) -> list[Any]:
        return await self._database.read(lambda db: db.execute(query, parameters).fetchall())

    async def _column(self, query: str, *parameters: object) -> list[Any]:
        return [value for (value,) in await self._select(query, *parameters)]

    async def _change(self, statement: str, *rows: Sequence[object]) -> None:
        await self._database.write(lambda db: db.executemany(statement, rows).close())

    # Logs

    async def append(self, key: Key, change: Append) -> bool:
        check_append(change)
        stored = await self._database.write(
            lambda db: logs.append(db, self._node, key, change),
            erases=bool(change.rewrites or change.drop_blobs),
        )
        if stored:
            for topic, message in change.announcements:
                await self.publish(topic, message)
        return stored

    async def tail(
        self, key: Key, after: Cursor, draft: DraftMark, ids: Sequence[str] = ()
    ) -> Tail:
        return await self._database.read(lambda db: logs.tail(db, key, after, draft, ids))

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
        return await self._database.read(
            lambda db: logs.read(db, logs.find(db, key), first, last, max_bytes, newest)
        )

    async def pick(self, key: Key, seqs: Collection[int]) -> list[Entry]:
        def pick(db: Connection) -> list[Entry]:
            log, wanted = logs.find(db, key), sorted({seq for seq in seqs if seq <= MAX_SEQ})
            return [entry for seq in wanted for entry in logs.read(db, log, seq, seq, 0)]

        return await self._database.read(pick)

    async def checkpoint(self, key: Key) -> Entry | None:
        query = f"SELECT seq, tag, payload FROM checkpoints WHERE log = {LOG}"
        for seq, tag, payload in await self._select(query, *key):
            return Entry(Cursor(seq, tag), payload)
        return None

    async def all_ids(self, key: Key) -> dict[str, bytes]:
        return dict(await self._select(f"SELECT name, value FROM ids WHERE log = {LOG}", *key))

    async def write_drafts(self, writes: Sequence[DraftWrite]) -> list[DraftOutcome]:
        return await self._database.write(
            lambda db: [logs.write_draft(db, self._node, write) for write in writes]
        )

    async def await_replicas(self, key: Key, cursor: Cursor) -> None:
        """There are none."""

    async def delete(
        self, key: Key, *, expected: Cursor | None = None, jobs: Mapping[str, bytes] | None = None
    ) -> bool:
        return await self._database.write(
            lambda db: logs.delete(db, key, expected, jobs or {}), erases=True
        )

    # Schedule

    def now(self) -> int:
        return logs.now()

    async def due(self, limit: int) -> list[tuple[Key, str]]:
        rows = await self._select(
            "SELECT tenant, conversation, name FROM deadlines JOIN logs ON id = log"
            " WHERE at <= ? ORDER BY at LIMIT ?",
            self.now(),
            limit,
        )
        return [(Key(tenant, conversation), name) for tenant, conversation, name in rows]

    async def postpone(self, deadlines: Sequence[tuple[Key, str]], ms: int) -> None:
        await self._change(
            f"UPDATE deadlines SET at = max(at, ?) WHERE log = {LOG} AND name = ?",
            *((self.now() + ms, *key, name) for key, name in deadlines),
        )

    async def take_jobs(self, limit: int, hold_ms: int) -> list[Job]:
        def take(db: Connection) -> list[Job]:
            rows = db.execute(
                "SELECT jobs.rowid, tenant, conversation, name, payload, attempt + 1"
                " FROM jobs JOIN logs ON id = log WHERE at <= ? ORDER BY at LIMIT ?",
                (self.now(), limit),
            ).fetchall()
            db.executemany(
                "UPDATE jobs SET at = ?, attempt = attempt + 1 WHERE rowid = ?",
                ((self.now() + hold_ms, row[0]) for row in rows),
            )
            return [Job(Key(*row[1:3]), *row[3:]) for row in rows]

        return await self._database.write(take)

    async def retry_job(self, job: Job, after_ms: int) -> None:
        await self._change(
            f"UPDATE jobs SET at = ? WHERE {_JOB} AND attempt = ?",
            (self.now() + after_ms, *job.key, job.name, job.payload, job.attempt),
        )

    async def finish_job(self, job: Job) -> None:
        await self._change(f"DELETE FROM jobs WHERE {_JOB}", (*job.key, job.name, job.payload))

    # Catalog

    async def tenants(self) -> list[str]:
        return await self._column("SELECT tenant FROM tenants ORDER BY 1")

    async def listed(
        self,
        tenant: str,
        name: str,
        *,
        limit: int,
        below: tuple[int, str] | None = None,
        among: Sequence[str] | None = None,
    ) -> list[Listed]:
        return await self._database.read(
            lambda db: lists.listed(db, tenant, name, limit, below, among)
        )

    async def overviews(self, keys: Sequence[Key]) -> list[bytes | None]:
        query = f"SELECT (SELECT overview FROM overviews WHERE log = {LOG})"
        return await self._database.read(
            lambda db: [db.execute(query, key).fetchone()[0] for key in keys]
        )

    async def tombstones(self, tenant: str) -> list[str]:
        query = "SELECT conversation FROM logs WHERE tenant = ? AND deleted ORDER BY 1"
        return await self._column(query, tenant)

    async def put_blob(self, key: Key, name: str, data: bytes) -> bool:
        def put(db: Connection) -> bool:
            log = logs.find(db, key)
            if not log.head.deleted:
                log_id = log.id or logs.create(db, key)
                db.execute("REPLACE INTO blobs VALUES (?, ?, ?)", (log_id, name, data))
            return not log.head.deleted

        return await self._database.write(put)

    async def get_blob(self, key: Key, name: str, *, ends: int | None = None) -> bytes | None:
        query = f"SELECT {blob_columns(ends)} FROM blobs WHERE log = {LOG} AND name = ?"
        return joined_blob(await self._select(query, *key, name))

    async def blob_names(self, key: Key) -> list[str]:
        return await self._column(f"SELECT name FROM blobs WHERE log = {LOG} ORDER BY 1", *key)

    async def blob_sizes(self, keys: Sequence[Key]) -> list[dict[str, int]]:
        query = f"SELECT name, length(data) FROM blobs WHERE log = {LOG}"
        return await self._database.read(lambda db: [dict(db.execute(query, key)) for key in keys])

    async def space(self, key: Key) -> Space | None:
        return None

    async def drop_blobs(self, key: Key, names: Sequence[str]) -> None:
        statement = f"DELETE FROM blobs WHERE log = {LOG} AND name = ?"
        rows = [(*key, name) for name in names]
        await self._database.write(lambda db: db.executemany(statement, rows).close(), erases=True)

    async def drop_early_blobs(self, key: Key) -> None:
        def drop(db: Connection) -> None:
            log = logs.find(db, key)
            if log.head.cursor.seq == 0:
                db.execute("DELETE FROM blobs WHERE log = ?", (log.id,))

        await self._database.write(drop, erases=True)

    async def put_value(self, tenant: str, table: str, name: str, value: bytes | None) -> None:
        if value is None:
            await self.drop_totals(tenant, table, [name])
        else:
            await self._database.write(lambda db: tables.put(db, tenant, table, name, value))

    async def put_amounts(
        self, tenant: str, table: str, amounts: Mapping[str, int], most: int
    ) -> bool:
        def put(db: Connection) -> bool:
            after = tables.values(db, tenant, table) | dict(amounts)
            if sum(map(int, after.values())) > most:
                return False
            for name, amount in amounts.items():
                tables.put(db, tenant, table, name, b"%d" % amount)
            return True

        return await self._database.write(put)

    async def values(self, tenant: str, table: str) -> Mapping[str, bytes]:
        return await self._database.read(lambda db: tables.values(db, tenant, table))

    async def totals(
        self, tenant: str, table: str, names: Sequence[str] | None = None
    ) -> dict[str, int]:
        return await self._database.read(lambda db: tables.totals(db, tenant, table, names))

    async def drop_totals(
        self, tenant: str, table: str, names: Sequence[str] | None = None
    ) -> None:
        await self._database.write(lambda db: tables.drop(db, tenant, table, names), erases=True)

    async def tables(self, tenant: str) -> list[str]:
        query = "SELECT DISTINCT table_name FROM tenant_values WHERE tenant = ? ORDER BY 1"
        return await self._column(query, tenant)

    # Index

    async def postings(self, scope: Scope, terms: Sequence[str]) -> Postings:
        return await self._database.read(lambda db: unindexed.postings(db, scope, terms))

    async def lag_ms(self) -> int:
        return 0

    async def catch_up(self) -> bool:
        if not self._indexer:
            return False
        return await unindexed.index_some(self._database, self._indexer, self)

    # Bus

    async def watch(self, keys: Sequence[Key]) -> list[Head]:
        return await self._database.read(lambda db: [logs.find(db, key).head for key in keys])

    async def unwatch(self, keys: Sequence[Key]) -> None:
        """Watching left nothing to undo."""

    async def listen(self, topic: str) -> None:
        self._topics.add(topic)

    async def unlisten(self, topic: str) -> None:
        self._topics.discard(topic)

    async def publish(self, topic: str, message: bytes) -> None:
        # Later, as from Redis: a listener is never called from inside its own call.
        asyncio.get_running_loop().call_soon(self._deliver, topic, message)

    def _deliver(self, topic: str, message: bytes) -> None:
        if self._listener and topic in self._topics:
            tell(self._listener.on_message, topic, message)
