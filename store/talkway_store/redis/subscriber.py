"""A node's one pub/sub connection."""

import asyncio
import random
from collections.abc import Callable

from redis.asyncio.connection import Connection
from redis.exceptions import RedisError

from talkway_store.common import log, tell
from talkway_store.redis import client
from talkway_store.redis.pool import connection_to
from talkway_store.redis.url import Address

PING_EVERY_S = 1.0
RECONNECT_AFTER_S = 0.25


class Subscriber:
    """Keeps a connection subscribed to the channels in `handlers`, and replaces one that fails.

    One task does all the writing, in rounds: the changes to the subscriptions, then a PING. Its
    answer confirms the changes and shows that the connection is alive.
    """

    def __init__(self, server: client.Client, home: bytes, on_gap: Callable[[], None]) -> None:
        self._client = server
        self._home = home
        self._on_gap = on_gap
        self._handlers: dict[bytes, Callable[[bytes], None]] = {}
        self._confirmed: set[bytes] = set()
        self._wanted_changed = asyncio.Event()
        self._round_ended = asyncio.Condition()
        self._pong = asyncio.Event()
        self._broken_by: Exception | None = None
        self._closed = False
        self._task = asyncio.create_task(self._stay_connected())

    async def subscribe(self, channel: bytes, handler: Callable[[bytes], None]) -> None:
        self._handlers[channel] = handler
        if channel in self._confirmed:
            return
        self._wanted_changed.set()
        try:
            async with asyncio.timeout(client.TIMEOUT_S), self._round_ended:
                await self._round_ended.wait_for(
                    lambda: channel in self._confirmed or channel not in self._handlers
                )
        except TimeoutError as error:
            raise self._client.unavailable(self._broken_by or error) from None

    def unsubscribe(self, channel: bytes) -> None:
        self._handlers.pop(channel, None)
        self._wanted_changed.set()

    async def close(self) -> None:
        self._closed = True  # A task group loses a cancellation that comes with a failure.
        self._task.cancel()
        await asyncio.wait([self._task])

    async def _stay_connected(self) -> None:
        while not self._closed:
            try:
                await self._serve(await self._client.topology.primary(self._home))
            except* (RedisError, TimeoutError) as failures:
                error = failures.exceptions[0]
                if not self._broken_by:
                    log.warning("store_subscription_lost", why=str(self._client.unavailable(error)))
                self._broken_by = error
            await asyncio.sleep(RECONNECT_AFTER_S * random.uniform(0.5, 1.5))

    async def _serve(self, address: Address) -> None:
        connection = connection_to(address, self._client.url)
        try:
            async with asyncio.timeout(client.TIMEOUT_S):
                await connection.connect()  # type: ignore[no-untyped-call]
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._read(connection))
                await self._write(connection, address)
        finally:
            self._confirmed.clear()
            await connection.disconnect(nowait=True)

    async def _write(self, connection: Connection, address: Address) -> None:
        while address == await self._client.topology.primary(self._home):
            self._wanted_changed.clear()
            async with asyncio.timeout(client.TIMEOUT_S):
                await self._round(connection)
            async with self._round_ended:
                self._round_ended.notify_all()
            if self._broken_by:
                self._broken_by = None
                log.info("store_subscription_restored")
                tell(self._on_gap)
            timer = asyncio.get_running_loop().call_later(PING_EVERY_S, self._wanted_changed.set)
            await self._wanted_changed.wait()
            timer.cancel()
        raise RedisError("Another server has become the primary")

    async def _round(self, connection: Connection) -> None:
        added = self._handlers.keys() - self._confirmed
        dropped = self._confirmed - self._handlers.keys()
        self._confirmed -= dropped
        self._pong.clear()
        if added:
            await connection.send_command("SUBSCRIBE", *added)
        if dropped:
            await connection.send_command("UNSUBSCRIBE", *dropped)
        await connection.send_command("PING")
        await self._pong.wait()
        self._confirmed |= added

    async def _read(self, connection: Connection) -> None:
        while True:
            reply = await connection.read_response()
            if reply[0] == b"message":
                if handler := self._handlers.get(reply[1]):
                    tell(handler, reply[2])
            elif reply == b"PONG" or reply[0] == b"pong":
                self._pong.set()
