import asyncio
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from redis.exceptions import RedisError

from talkway_store.common import tell
from talkway_store.indexing import Match, Posting, Postings, Query, Scope
from talkway_store.interface import Listener
from talkway_store.redis import checks, codec
from talkway_store.redis.catalog import RedisCatalog
from talkway_store.redis.client import Script
from talkway_store.redis.logs import RedisLogs
from talkway_store.redis.node import together
from talkway_store.redis.schedule import RedisSchedule
from talkway_store.redis.subscriber import Subscriber
from talkway_store.values import Head, Key, NoIndex, StoreUnavailable

UPKEEP_EVERY_S = 1.0

_TIME = Script("time")
_WATCH = Script("watch")
_UNWATCH = Script("unwatch")

_NO_INDEX = "With Redis, search needs an archive: set archive.url."


class RedisStore(RedisLogs, RedisSchedule, RedisCatalog):
    """Adds the lifecycle and the bus to the other parts of the contract."""

    def __init__(self, url: str, *, prefix: str, shards: int, replicas: int) -> None:
        super().__init__(url, prefix=prefix, shards=shards, replicas=replicas)
        self._listener: Listener | None = None
        self._subscriber: Subscriber | None = None
        self._upkeep: asyncio.Task[None] | None = None
        self._watched: dict[bytes, Key] = {}
        self._leaving: set[Key] = set()
        """No longer watched here, but Redis doesn't know yet."""
        self._unwatching = asyncio.Lock()

    async def open(self, listener: Listener | None = None, *, create: bool = True) -> list[str]:
        first = self._layout.first
        try:
            await checks.check_server(self._client, first)
            await checks.check_stored_format(
                self._client, self._layout, create=create, has_archive=bool(self._client.archive)
            )
            warnings = await checks.durability_warnings(self._client, self._layout)
            await self._set_clock()
            if listener:
                self._listener = listener
                self._subscriber = Subscriber(self._client, first, listener.on_gap)
                await self._subscriber.subscribe(self._channel, partial(self._hear, listener))
        except BaseException:
            await self.close()
            raise
        self._upkeep = asyncio.create_task(self._keep_up())
        return warnings

    async def ping(self) -> None:
        await together(self._client.script(home, _TIME) for home in self._layout.homes)

    async def close(self) -> None:
        if self._upkeep:
            self._upkeep.cancel()
            await asyncio.wait([self._upkeep])
        if self._subscriber:
            await self._subscriber.close()
        await self._client.close()

    async def _set_clock(self) -> None:
        await self._clock.set_by(self._client.script(self._layout.first, _TIME))

    async def _keep_up(self) -> None:
        """Asks for the primary even while calls succeed: a deposed one takes writes for a while."""
        while True:
            await asyncio.sleep(UPKEEP_EVERY_S)
            with suppress(RedisError, TimeoutError):
                await self._client.topology.refresh()
            with suppress(StoreUnavailable):
                await self._set_clock()
                await self._send_unwatches()

    # Index

    has_index = False

    async def lag_ms(self) -> int:
        return 0

    async def search(self, query: Query) -> list[Match]:
        raise NoIndex(_NO_INDEX)

    async def postings(self, scope: Scope, terms: Sequence[str]) -> Postings:
        raise NoIndex(_NO_INDEX)

    async def beside(self, scope: Scope, places: Sequence[Posting], reach: int) -> set[Posting]:
        raise NoIndex(_NO_INDEX)

    async def catch_up(self) -> bool:
        return False

    # Bus

    async def watch(self, keys: Sequence[Key]) -> list[Head]:
        logs = [self._layout.place(key).log for key in keys]
        self._watched.update(zip(logs, keys, strict=True))
        if not self._leaving.isdisjoint(keys):
            self._leaving.difference_update(keys)
            async with self._unwatching:
                pass  # An unwatch of these keys that is under way must not land after this watch.

        async def watch(home: bytes, positions: list[int]) -> list[Head]:
            node = self._channel if self._listener else ""
            found = await self._client.script(home, _WATCH, node, *(logs[at] for at in positions))
            return list(map(codec.read_head, found[::2], found[1::2]))

        return await self._on_logs(keys, watch)

    async def unwatch(self, keys: Sequence[Key]) -> None:
        self._leaving.update(
            key for key in keys if self._watched.pop(self._layout.place(key).log, None)
        )
        if not self._unwatching.locked():  # Otherwise these go with the next round of upkeep.
            with suppress(StoreUnavailable):
                await self._send_unwatches()

    async def _send_unwatches(self) -> None:
        async with self._unwatching:
            keys = list(self._leaving)
            await self._on_each(keys, _UNWATCH, self._channel)
            self._leaving.difference_update(keys)

    def _hear(self, listener: Listener, message: bytes) -> None:
        for news in codec.read_news(message, self._watched):
            tell(listener.on_news, news)

    async def listen(self, topic: str) -> None:
        if self._subscriber and self._listener:
            handler = partial(self._listener.on_message, topic)
            await self._subscriber.subscribe(self._layout.topic_channel(topic), handler)

    async def unlisten(self, topic: str) -> None:
        if self._subscriber:
            self._subscriber.unsubscribe(self._layout.topic_channel(topic))

    async def publish(self, topic: str, message: bytes) -> None:
        channel = self._layout.topic_channel(topic)
        await self._client.command(self._layout.first, "PUBLISH", channel, message)
