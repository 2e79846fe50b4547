"""Connections. redis-py speaks the protocol; nothing here ever sends a command twice."""

import asyncio
from typing import Any

import hiredis
from redis.asyncio.connection import Connection, SSLConnection
from redis.exceptions import RedisError

from talkway_store.redis.url import Address, Login, RedisUrl

POOL_SIZE = 16

Word = bytes | str | int


def connection_to(address: Address, url: RedisUrl, *, sentinel: bool = False) -> Connection:
    """Connects on first use. It has no timeouts: each caller bounds its whole exchange."""
    login: Login = url.sentinel_login if sentinel else url.login
    options: dict[str, Any] = {
        **address._asdict(),
        **login._asdict(),
        "db": 0 if sentinel else url.db,
        "protocol": 2,
        "socket_timeout": None,
        "socket_connect_timeout": None,
        "driver_info": None,
    }
    return Connection(**options) if url.tls is None else SSLConnection(**options, **url.tls)  # type: ignore[arg-type]


async def ask(connection: Connection, *command: Word) -> Any:
    # redis-py's own packing converts each word in Python first.
    packed = hiredis.pack_command(command)  # type: ignore[arg-type]
    await connection.send_packed_command(packed, check_health=False)
    return await connection.read_response()


class Pool:
    """The connections to one server. When all are taken, a caller waits its turn."""

    def __init__(self, address: Address, url: RedisUrl) -> None:
        self._address = address
        self._url = url
        self._turns = asyncio.Semaphore(POOL_SIZE)
        self._idle: list[Connection] = []

    async def take(self) -> Connection:
        await self._turns.acquire()
        while self._idle:
            connection = self._idle.pop()
            if await _is_sound(connection):
                return connection
            await connection.disconnect(nowait=True)
        return connection_to(self._address, self._url)

    def give_back(self, connection: Connection) -> None:
        if connection.is_connected:  # redis-py closes one whose exchange broke off.
            self._idle.append(connection)
        self._turns.release()

    async def close_idle(self) -> None:
        while self._idle:
            await self._idle.pop().disconnect(nowait=True)


async def _is_sound(connection: Connection) -> bool:
    """False if the server hung up meanwhile, so that a restart fails no later call."""
    try:
        return not await connection.can_read()
    except RedisError:
        return False
