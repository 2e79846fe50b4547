import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, cast

import asyncpg

from talkway_store.sql.steps import Dialect, Row, Statement, Steps, T
from talkway_store.values import StoreError, StoreUnavailable

POOL_SIZE = 8
TIMEOUT_S = 4.0
_WRITE_TIMEOUT_S = 60.0
"""Once a transaction has begun. It may delete a very long log."""

# A gateway that is paused in a transaction must not keep the others from its rows for long.
_BEGIN = (
    "BEGIN; SET LOCAL idle_in_transaction_session_timeout = 10000; SET LOCAL lock_timeout = 3000"
)

_BAD_SETUP = (
    asyncpg.InvalidAuthorizationSpecificationError,
    asyncpg.InvalidCatalogNameError,
    asyncpg.InvalidSchemaNameError,
    asyncpg.InsufficientPrivilegeError,
)
_BAD_ROW = (asyncpg.DataError, asyncpg.ProgramLimitExceededError)
_OUTAGE = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError, OSError)


class PostgresDriver:
    dialect: Dialect = "postgres"

    def __init__(self, url: str) -> None:
        if url.partition("?")[0].count("@") > 1:  # Else a part of it would be looked up as a host.
            raise StoreError("In archive.url, write each @ of the password as %40.")
        self._url = url
        self._pool: asyncpg.Pool[asyncpg.Record] | None = None

    async def open(self) -> None:
        self._pool = self._pool or await asyncpg.create_pool(
            self._url, min_size=0, max_size=POOL_SIZE, connect=_connect, reset=_leave_as_is
        )

    async def read(self, steps: Steps[T]) -> T:
        return await self._run(steps, writes=False)

    async def write(self, steps: Steps[T], *, erases: bool = False) -> T:
        return await self._run(steps, writes=True)

    async def close(self) -> None:
        if pool := self._pool:
            self._pool = None
            pool.terminate()

    async def _run(self, steps: Steps[T], *, writes: bool) -> T:
        if not self._pool:
            raise StoreUnavailable("The archive is closed.")
        try:
            async with asyncio.timeout(TIMEOUT_S) as timeout, self._pool.acquire() as connection:
                try:
                    if writes:
                        await connection.execute(_BEGIN)
                        timeout.reschedule(asyncio.get_running_loop().time() + _WRITE_TIMEOUT_S)
                    result = await _take(steps, connection)
                    if writes:
                        await connection.execute("COMMIT")
                    return result
                except BaseException:
                    _abandon(connection)
                    raise
        except _BAD_SETUP as error:
            raise StoreError(f"PostgreSQL refuses archive.url: {_cause_of(error)}.") from None
        except _BAD_ROW:
            raise
        except _OUTAGE as error:
            raise StoreUnavailable(f"Can't use PostgreSQL: {_cause_of(error)}.") from error


async def _connect(*arguments: Any, **options: Any) -> Any:
    try:
        return await asyncpg.connect(*arguments, **options)
    except ValueError:  # Its words may quote a part of the password.
        raise StoreError(
            "archive.url must be like postgresql://user:password@host:5432/database, "
            "with the password percent-encoded, and options that PostgreSQL knows."
        ) from None


async def _leave_as_is(connection: object) -> None:
    """No statement changes its session, so the pool can save a round trip."""


def _abandon(connection: Any) -> None:
    """Rolls back with no word from the server, which may be silent."""
    with suppress(asyncpg.InterfaceError):  # The pool has taken a broken one back already.
        connection.terminate()


async def _take(steps: Steps[T], connection: Any) -> T:
    try:
        statement = next(steps)
        while True:
            statement = steps.send(await _rows(connection, statement))
    except StopIteration as done:
        return cast(T, done.value)


async def _rows(connection: Any, statement: Statement) -> Sequence[Row]:
    match statement.arguments:
        case None:
            await connection.execute(statement.text)
        case [only]:
            return cast(list[Row], await connection.fetch(statement.text, *only))
        case [_, *_] as several:
            return cast(list[Row], await connection.fetchmany(statement.text, several))
    return []


def _cause_of(error: Exception) -> str:
    return str(error).partition("\n")[0].rstrip(". ") or "it didn't answer in time"
