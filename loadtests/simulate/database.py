"""The archive: SQLite in memory, which each node reaches through the simulated network."""

import asyncio
import sqlite3
from collections.abc import Sequence
from typing import cast

from loadtests.simulate.link import Link
from talkway_store.sql.sqlite import run
from talkway_store.sql.steps import Dialect, Row, Statement, Steps, T, rows_of


class Database:
    def __init__(self) -> None:
        self.connection = sqlite3.connect(":memory:", isolation_level=None)
        self.unlocked = asyncio.Event()
        """Writes wait for it."""
        self.unlocked.set()
        self.busy = asyncio.Lock()
        """One fault at a time."""

    def query(self, statement: Statement) -> Sequence[Row]:
        return run(self.connection, rows_of(statement))

    def transact(self, steps: Steps[T]) -> T:
        with self.connection:
            self.connection.execute("BEGIN")
            return run(self.connection, steps)


class MemoryDriver(Link):
    dialect: Dialect = "sqlite"

    def __init__(self, database: Database) -> None:
        super().__init__("The archive")
        self._database = database

    async def open(self) -> None:
        self._is_open = True

    async def read(self, steps: Steps[T]) -> T:
        """Each statement travels by itself, so other nodes' writes can come between."""
        try:
            statement = next(steps)
            while True:
                statement = steps.send(await self._call(self._database.query, statement))
        except StopIteration as done:
            return cast(T, done.value)

    async def write(self, steps: Steps[T], *, erases: bool = False) -> T:
        await self._database.unlocked.wait()
        return await self._call(self._database.transact, steps)

    async def close(self) -> None:
        self._is_open = False
        self.time_out(0)
