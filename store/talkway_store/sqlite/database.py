"""The file, and the one thread that touches it."""

import asyncio
import os
import sqlite3
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from talkway_store.values import NoStore, StoreError, StoreUnavailable

T = TypeVar("T")

BUSY_TIMEOUT_S = 3


@dataclass(slots=True)
class _Call:
    work: Callable[[sqlite3.Connection], Any]
    writes: bool
    erases: bool
    future: asyncio.Future[Any]
    result: Any = None
    error: Exception | None = None


class Database:
    """Runs functions in transactions. Writes that queue up share one commit, and so one fsync."""

    def __init__(
        self, url: str, application: bytes, prepare: Callable[[sqlite3.Connection], None]
    ) -> None:
        """`application` marks the file as ours. `prepare` checks or writes its schema."""
        host, _, path = url.partition("://")[2].partition("/")
        if host or path in ("", ":memory:"):
            raise StoreError(
                "A SQLite URL names a file: sqlite:///talkway.db, "
                "or sqlite:////var/lib/talkway.db for an absolute path."
            )
        self._path = Path(path).expanduser().absolute()
        self._application_id = int.from_bytes(application)
        self._prepare = prepare
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="talkway-sqlite")
        self._db: sqlite3.Connection | None = None
        self._gateway_lock: sqlite3.Connection | None = None
        self._queue: list[_Call] = []
        self._draining: asyncio.Task[None] | None = None
        self._wal_holds_erased = False

    async def open(self, *, as_gateway: bool, create: bool) -> None:
        if self._db:
            return
        try:
            await self._in_thread(self._open, as_gateway, create)
        except (sqlite3.Error, OSError) as error:
            await self.close()
            cause = error.strerror if isinstance(error, OSError) else error
            raise StoreError(f"Can't use the SQLite file {self._path}: {cause}.") from error
        except StoreError:
            await self.close()
            raise

    async def close(self) -> None:
        if self._draining:
            await asyncio.shield(self._draining)
        await self._in_thread(self._close)

    async def read(self, work: Callable[[sqlite3.Connection], T]) -> T:
        return await self._submit(work, writes=False, erases=False)

    async def write(self, work: Callable[[sqlite3.Connection], T], *, erases: bool = False) -> T:
        """Returns after the commit. With `erases`, the rows that it removed are overwritten.

        Copies that SQLite left behind when it moved a row between pages stay until a VACUUM.
        """
        return await self._submit(work, writes=True, erases=erases)

    async def _submit(
        self, work: Callable[[sqlite3.Connection], T], *, writes: bool, erases: bool
    ) -> T:
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._queue.append(_Call(work, writes, erases, future))
        self._draining = self._draining or asyncio.create_task(self._drain())
        return await future

    async def _drain(self) -> None:
        try:
            while self._queue:
                calls, self._queue = self._queue, []
                await self._in_thread(self._run, calls)
                for call in calls:
                    if call.future.cancelled():
                        continue
                    if call.error:
                        call.future.set_exception(call.error)
                    else:
                        call.future.set_result(call.result)
        finally:
            self._draining = None

    async def _in_thread(self, function: Callable[..., None], *arguments: object) -> None:
        await asyncio.get_running_loop().run_in_executor(self._thread, function, *arguments)

    # The rest runs in the thread.

    def _open(self, as_gateway: bool, create: bool) -> None:
        if not (create or self._path.exists()):
            kind = NoStore if os.access(self._path.parent, os.W_OK) else StoreError
            raise kind(f"There is no store at {self._path}: check the folder and `store`.")
        self._path.touch(mode=0o600)
        if as_gateway:
            self._lock_out_other_gateways()
        db = self._db = sqlite3.connect(self._path, BUSY_TIMEOUT_S, isolation_level=None)
        for pragma in ("synchronous = FULL", "fullfsync = ON", "secure_delete = ON"):
            db.execute(f"PRAGMA {pragma}")
        # In KiB. At the default of 2 MiB, ranking a long log's passages takes twice as long.
        db.execute("PRAGMA cache_size = -32768")
        with db:
            db.execute("BEGIN IMMEDIATE" if is_blank(db) else "BEGIN")
            if is_blank(db) and not _application_of(db):  # Another process may have been first.
                db.execute(f"PRAGMA application_id = {self._application_id}")
            if _application_of(db) != self._application_id:
                raise StoreError(f"{self._path} is another program's database: name a new file.")
            self._prepare(db)
        _use_wal(db)
        self._wal_holds_erased = as_gateway  # The last one may have died before it could scrub.

    def _lock_out_other_gateways(self) -> None:
        """Holds a transaction on an empty file, which the system ends however we exit."""
        lock = self._gateway_lock = sqlite3.connect(f"{self._path.resolve()}-lock", timeout=0)
        try:
            lock.execute("PRAGMA journal_mode = OFF")
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            raise StoreError(
                f"Another gateway is using {self._path}. SQLite serves one process: "
                "stop the other, or use Redis."
            ) from None

    def _close(self) -> None:
        for connection in (self._db, self._gateway_lock):
            if connection:
                connection.close()
        self._db = self._gateway_lock = None

    def _run(self, calls: list[_Call]) -> None:
        self._transact("BEGIN IMMEDIATE", [call for call in calls if call.writes])
        self._transact("BEGIN", [call for call in calls if not call.writes])
        erased = any(call.erases for call in calls)
        if self._db and (erased or self._wal_holds_erased):
            self._wal_holds_erased = not _empty_wal(self._db, patient=erased)

    def _transact(self, begin: str, calls: list[_Call]) -> None:
        if not calls:
            return
        try:
            if not self._db:
                raise sqlite3.OperationalError("the store is not open")
            with self._db as db:
                db.execute(begin)
                for call in calls:
                    _attempt(db, call)
        except sqlite3.Error as error:
            for call in calls:
                call.error = StoreUnavailable(f"SQLite can't use {self._path}: {error}.")


def _attempt(db: sqlite3.Connection, call: _Call) -> None:
    """Undoes one call that fails by its own fault, and leaves the others in the transaction."""
    db.execute("SAVEPOINT call")
    try:
        call.result = call.work(db)
    except Exception as error:
        if type(error) in (sqlite3.OperationalError, sqlite3.DatabaseError):
            raise  # The file is at fault: full, locked or damaged.
        db.execute("ROLLBACK TO call")
        call.error = error
    db.execute("RELEASE call")


def is_blank(db: sqlite3.Connection) -> bool:
    return not db.execute("SELECT 1 FROM sqlite_master").fetchall()


def _application_of(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA application_id").fetchone()[0])


def _use_wal(db: sqlite3.Connection) -> None:
    """For this switch, SQLite doesn't wait for another process that is opening the new file."""
    deadline = time.monotonic() + BUSY_TIMEOUT_S
    while time.monotonic() < deadline:
        with suppress(sqlite3.OperationalError):
            db.execute("PRAGMA journal_mode = WAL")
            return
        time.sleep(0.01)
    db.execute("PRAGMA journal_mode = WAL")


def _empty_wal(db: sqlite3.Connection, *, patient: bool) -> bool:
    """Old versions of pages stay in the write-ahead log until it is cut. A reader can delay it."""
    emptied = False
    db.execute(f"PRAGMA busy_timeout = {1000 if patient else 0}")
    with suppress(sqlite3.DatabaseError):
        emptied = not db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
    db.execute(f"PRAGMA busy_timeout = {BUSY_TIMEOUT_S * 1000}")
    return emptied
