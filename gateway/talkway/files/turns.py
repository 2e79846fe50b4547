"""An uploader's files take turns, so that nobody has more than one of a node's readers."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from talkway.config.limits import MIB
from talkway_protocol.errors import TalkwayError

_WAITING_BYTES = 256 * MIB


@dataclass(slots=True)
class _Queue:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    size: int = 0


class Turns:
    def __init__(self) -> None:
        self._queues: defaultdict[tuple[str, str], _Queue] = defaultdict(_Queue)

    @asynccontextmanager
    async def take(self, tenant: str, uploader: str, size: int) -> AsyncIterator[None]:
        """`size`, above 0, is what the files take in memory while they wait."""
        queue = self._queues[name := (tenant, uploader)]
        if queue.size >= _WAITING_BYTES:
            raise TalkwayError("rate_limited", "Too many of your uploads are waiting. Try again.")
        queue.size += size
        try:
            async with queue.lock:
                yield
        finally:
            queue.size -= size
            if not queue.size:
                del self._queues[name]
