"""What the parts of the Redis store share."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, TypeVar

from talkway_store.redis.client import Client, Script
from talkway_store.redis.layout import Layout
from talkway_store.redis.pool import Word
from talkway_store.redis.url import parse_url
from talkway_store.values import Key, StoreUnavailable

T = TypeVar("T")

BATCH = 2000
"""Logs in one script call. Lua can't unpack three values for many more."""


class Node:
    def __init__(self, url: str, *, prefix: str, shards: int, replicas: int) -> None:
        parsed = parse_url(url)
        self._layout = Layout(prefix, shards, db=parsed.db, clustered=parsed.mode == "cluster")
        self._client = Client(parsed, list(self._layout.homes))
        self._replicas = replicas
        self._channel = self._layout.node_channel(secrets.token_hex(6))
        """Where this node gets its news. It is also the node's name."""
        self._clock = Clock()

    async def _on_log(self, key: Key, script: Script, *arguments: Word, size: int = 0) -> Any:
        home, log = self._layout.place(key)
        return await self._client.script(home, script, log, *arguments, size=size)

    async def _on_each(
        self,
        keys: Sequence[Key],
        script: Script,
        *arguments: Word,
        more: Callable[[Key], Iterable[Word]] = lambda key: (),
    ) -> list[Any]:
        """Runs a script that takes `arguments`, and then each log followed by `more` of it."""

        async def run(home: bytes, positions: list[int]) -> Any:
            own = (keys[position] for position in positions)
            words = (word for key in own for word in (self._layout.place(key).log, *more(key)))
            return await self._client.script(home, script, *arguments, *words)

        return await self._on_logs(keys, run)

    async def _on_logs(
        self, keys: Sequence[Key], call: Callable[[bytes, list[int]], Awaitable[Sequence[T]]]
    ) -> list[T]:
        """Calls with each home and its positions in `keys`, and puts the results in that order."""
        if len(self._layout.homes) == 1 and 0 < len(keys) <= BATCH:  # No cluster, so no sorting.
            return list(await call(self._layout.first, list(range(len(keys)))))
        batches = [
            (home, positions[start : start + BATCH])
            for home, positions in self._layout.by_home(keys).items()
            for start in range(0, len(positions), BATCH)
        ]
        replies = await together(call(home, positions) for home, positions in batches)
        results: dict[int, T] = {}
        for (_, positions), reply in zip(batches, replies, strict=True):
            results.update(zip(positions, reply, strict=False))
        return [results[position] for position in sorted(results)]


class Clock:
    """The server's time, carried forward by the monotonic clock."""

    def __init__(self) -> None:
        self._offset = time.time() * 1000 - _ticks()

    def now(self) -> int:
        return int(_ticks() + self._offset)

    async def set_by(self, call: Awaitable[Any]) -> Any:
        """Awaits a reply that starts with the time, and moves no more than that proves needed."""
        sent = _ticks()
        heard, *reply = await call
        self._offset = min(max(self._offset, heard - _ticks()), heard + 1 - sent)
        return reply


def _ticks() -> float:
    return time.monotonic() * 1000


async def together(calls: Iterable[Awaitable[T]], *, partial: bool = False) -> list[T]:
    """Lets all calls end before it raises. With `partial`, those that succeed are enough."""
    pending = list(calls)
    if len(pending) == 1:
        return [await pending[0]]
    outcomes = await asyncio.gather(*pending, return_exceptions=True)
    results = [outcome for outcome in outcomes if not isinstance(outcome, BaseException)]
    for outcome in outcomes:
        tolerated = partial and results and isinstance(outcome, StoreUnavailable)
        if isinstance(outcome, BaseException) and not tolerated:
            raise outcome
    return results
