import sqlite3
from collections.abc import Iterator
from typing import cast

from talkway_store.sql.steps import Dialect, Row, Statement, Steps, T
from talkway_store.sqlite.database import Database


class SqliteRunner:
    dialect: Dialect = "sqlite"

    def __init__(self, writer: Database, reader: Database) -> None:
        self._writer = writer
        self._reader = reader

    async def read(self, steps: Steps[T]) -> T:
        return await self._reader.read(lambda db: run(db, steps))

    async def write(self, steps: Steps[T], *, erases: bool = False) -> T:
        return await self._writer.write(lambda db: run(db, steps), erases=erases)


class SqliteDriver(SqliteRunner):
    """For an archive. The processes of one machine may share the file."""

    def __init__(self, url: str) -> None:
        # Two connections, so that no read waits while a write waits for another process.
        super().__init__(*(Database(url, b"TlkA", lambda db: None) for _ in range(2)))

    async def open(self) -> None:
        for database in (self._writer, self._reader):
            await database.open(as_gateway=False, create=True)

    async def close(self) -> None:
        for database in (self._reader, self._writer):
            await database.close()


def run(db: sqlite3.Connection, steps: Steps[T]) -> T:
    try:
        statement = next(steps)
        while True:
            statement = steps.send(list(_rows(db, statement)))
    except StopIteration as done:
        return cast(T, done.value)


def _rows(db: sqlite3.Connection, statement: Statement) -> Iterator[Row]:
    if statement.arguments is None:
        # One by one, since `executescript` would end the transaction.
        text = ""
        for line in statement.text.splitlines(keepends=True):
            if sqlite3.complete_statement(text := text + line):
                db.execute(text)
                text = ""
        return
    text = statement.text.replace("$", "?")
    for arguments in statement.arguments:
        yield from db.execute(text, arguments)
