"""Sends a command or a script to the right server, within a bounded time.

redis-py's own clients resend after a lost reply, and follow a slot that is half moved. Here only
what the server refused to run is sent again.
"""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Sequence
from importlib.resources import files
from typing import Any

from redis.asyncio.connection import Connection
from redis.exceptions import (
    AskError,
    MovedError,
    NoScriptError,
    RedisError,
    ResponseError,
    TryAgainError,
)

from talkway_store.redis.pool import Pool, Word, ask
from talkway_store.redis.topology import Topology
from talkway_store.redis.url import Address, RedisUrl
from talkway_store.values import StoreUnavailable

TIMEOUT_S = 4.0
MIGRATION_POLL_S = 0.02


class Script:
    """A file of `lua/`, with the shared code put in after its first line, which holds its flags."""

    def __init__(self, name: str) -> None:
        folder = files(__package__) / "lua"
        flags, _, body = (folder / f"{name}.lua").read_text().partition("\n")
        shared = [(folder / each).read_text() for each in ("common.lua", "notes.lua")]
        self._source = "\n".join([flags, *shared, body])
        self._sha = hashlib.sha1(self._source.encode(), usedforsecurity=False).hexdigest()

    async def run(
        self, connection: Connection, home: bytes, arguments: Sequence[Word], archive: str = ""
    ) -> Any:
        try:
            return await ask(connection, "EVALSHA", self._sha, 1, home, *arguments, archive)
        except NoScriptError:
            return await ask(connection, "EVAL", self._source, 1, home, *arguments, archive)


class Client:
    """Each call names a `home`, the key prefix whose slot it works in."""

    def __init__(self, url: RedisUrl, homes: Sequence[bytes]) -> None:
        self.url = url
        self.topology = Topology(url, homes)
        self.archive = ""
        """If set, a script runs only on a Redis that is paired with this archive."""
        self._pools: dict[Address, Pool] = {}
        self._closed = False

    async def command(self, home: bytes, *command: Word) -> Any:
        return await self.exchange(home, lambda connection: ask(connection, *command))

    async def script(self, home: bytes, script: Script, *arguments: Word, size: int = 0) -> Any:
        """`size`, in bytes, gives a large write more time."""
        allowance_s = len(arguments) / 50_000 + size / 10_000_000
        return await self.exchange(
            home,
            lambda connection: script.run(connection, home, arguments, self.archive),
            allowance_s,
        )

    async def exchange(
        self, home: bytes, talk: Callable[[Connection], Awaitable[Any]], allowance_s: float = 0
    ) -> Any:
        if self._closed:
            raise StoreUnavailable("The store is closed.")
        try:
            async with asyncio.timeout(TIMEOUT_S + allowance_s):
                return await self._route(home, talk)
        except (RedisError, TimeoutError) as error:
            if not isinstance(error, ResponseError):
                await self._close_idle()  # What broke one connection has likely broken the rest.
            raise self.unavailable(error) from error

    async def _route(self, home: bytes, talk: Callable[[Connection], Awaitable[Any]]) -> Any:
        while True:
            address = await self.topology.primary(home)
            if address not in self._pools:
                self._pools[address] = Pool(address, self.url)
            pool = self._pools[address]
            connection = await pool.take()
            try:
                return await talk(connection)
            except MovedError as redirect:
                self.topology.moved(home, Address(redirect.host, redirect.port))
            except (AskError, TryAgainError):
                pass  # The slot's keys are on two servers, so neither may run a script. Wait.
            finally:
                pool.give_back(connection)
                if self._closed:
                    await pool.close_idle()
            await asyncio.sleep(MIGRATION_POLL_S)

    def unavailable(self, error: Exception) -> StoreUnavailable:
        # A server that doesn't know a command repeats its arguments, which may be a password.
        cause = str(error).partition(", with args")[0].rstrip(". ") or "it didn't answer in time"
        where = ",".join(map(str, self.url.addresses))
        return StoreUnavailable(f"Can't use Redis at {where}: {cause}.")

    async def close(self) -> None:
        self._closed = True
        await self._close_idle()

    async def _close_idle(self) -> None:
        for pool in list(self._pools.values()):
            await pool.close_idle()
