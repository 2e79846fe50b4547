"""A Redis that is filled first, and then gets a gateway, with or without an archive."""

import asyncio
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from os import environ
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from redis import Redis

from harness.gateway import SECRET, NodeProcess, environment_of
from harness.model import MockModel
from harness.postgres import PostgresServer, query
from harness.redis import RedisServer
from talkway import Settings
from talkway.data import importing
from talkway.data.lines import Line
from talkway_store.redis.layout import Layout

_YEAR_S = 365 * 86_400
_PATIENCE_S = 3600


def tables_for(model: MockModel) -> dict[str, Any]:
    refund = {"name": "refund", "url": model.base_url, "approval": {"expires_in_s": _YEAR_S}}
    settings = {"base_url": model.base_url, "name": "mock", "context_window": 128_000}
    return {"model": settings, "tools": [refund]}


async def run_talkway(command: str, tables: dict[str, Any]) -> bytes:
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "talkway", command),
        env=environ | environment_of(tables),
        stdout=pipe,
        stderr=pipe,
    )
    output, errors = await process.communicate()
    assert process.returncode == 0, errors.decode()
    return output


class Servers:
    def __init__(self, stack: ExitStack, model: MockModel, database: str | None) -> None:
        self._stack = stack
        self._directory = Path(stack.enter_context(TemporaryDirectory()))
        self.redis = stack.enter_context(RedisServer(self._directory))
        self.client = stack.enter_context(Redis("127.0.0.1", self.redis.port, socket_timeout=60))
        self.postgres = stack.enter_context(PostgresServer()) if database == "postgres" else None
        self.tables = tables_for(model) | {"store": self.redis.url, "auth": {"secret": SECRET}}
        self._settings = Settings.model_validate(self.tables)
        self._layout = Layout(
            self._settings.redis.prefix, self._settings.redis.shards, db=0, clustered=False
        )
        if database:
            url = self.postgres.url if self.postgres else f"sqlite:///{self._directory}/archive.db"
            self.tables["archive"] = {"url": url}

    async def fill(self, source: Iterable[Line]) -> None:
        """As `talkway import` does, with no archive."""
        store = self._settings.create_store()
        await store.open()
        try:
            await importing.load(store, self._settings.rules({}), enumerate(source))
        finally:
            await store.close()

    async def serve(self) -> NodeProcess:
        self.node = self._stack.enter_context(NodeProcess(self._directory, self.tables))
        return await self.node.start()

    async def until_copied(self) -> None:
        await self._until_empty(b"unnoted", b"behind", b"tables-behind")

    async def until_archived(self) -> None:
        """Until every conversation has left Redis."""
        await self._until_empty(b"unnoted", b"behind", b"tables-behind", b"resting")

    async def archive_bytes(self) -> int:
        """Without PostgreSQL's write-ahead log, which doesn't grow with the data."""
        if self.postgres:
            [(size,)] = await query(self.postgres.url, "SELECT pg_database_size('postgres')")
            return size
        return sum(file.stat().st_size for file in self._directory.glob("archive.db*"))

    async def _until_empty(self, *schedules: bytes) -> None:
        keys = [shard + name for shard in self._layout.shards for name in schedules]
        async with asyncio.timeout(_PATIENCE_S):
            while self.client.exists(*keys):
                assert self.node.process.poll() is None, self.node.log.read_text()
                await asyncio.sleep(0.1)


@contextmanager
def servers_for(model: MockModel, database: str | None) -> Iterator[Servers]:
    with ExitStack() as stack:
        yield Servers(stack, model, database)
