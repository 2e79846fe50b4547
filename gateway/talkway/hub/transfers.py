"""Bounds the memory of one client's bodies and downloads while they cross its network.

They are counted by the byte and not by the request, so a slow one keeps no other waiting.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial

from talkway.config.limits import KIB, Limits
from talkway_protocol.errors import TalkwayError

_SMALL_BYTES = 256 * KIB
"""A transfer never waits for this much."""
_LARGEST_AT_ONCE = 4


class Transfers:
    def __init__(self, limits: Limits) -> None:
        self._most = limits.unanswered_commands
        self._most_bytes = _LARGEST_AT_ONCE * max(limits.body_bytes, limits.file_bytes)
        self._sizes: dict[object, int] = {}
        self._overdrawing: object = None
        """One may go past the bound, or half-read bodies would wait for each other for good."""
        self._one_ended = asyncio.Event()

    def __len__(self) -> int:
        return len(self._sizes)

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Callable[[int], Awaitable[None]]]:
        """Gives a function that waits for room for so many more bytes, and holds it to the end."""
        if len(self) >= self._most:
            raise TalkwayError("rate_limited", f"{self._most} requests are unanswered already.")
        self._sizes[transfer := object()] = 0
        try:
            yield partial(self._reserve, transfer)
        finally:
            del self._sizes[transfer]
            if self._overdrawing is transfer:
                self._overdrawing = None
            self._one_ended.set()
            self._one_ended.clear()

    async def _reserve(self, transfer: object, more: int) -> None:
        size = self._sizes[transfer] + more
        while size > _SMALL_BYTES and sum(self._sizes.values()) + more > self._most_bytes:
            if self._overdrawing in (None, transfer):
                self._overdrawing = transfer
                break
            await self._one_ended.wait()
        self._sizes[transfer] = size
