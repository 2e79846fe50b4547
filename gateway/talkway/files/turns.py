"""Files that need one of the node's readers take turns, so that no person has more than one."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from weakref import WeakValueDictionary

from talkway.config.limits import MIB
from talkway.hub import SERVICES
from talkway_protocol.base import Role
from talkway_protocol.errors import TalkwayError
from talkway_store import Key

_WAITING_BYTES = 256 * MIB


class Turns:
    def __init__(self) -> None:
        self._locks = WeakValueDictionary[tuple[str, str, str], asyncio.Lock]()
        self._waiting_bytes = Counter[tuple[str, str]]()

    @asynccontextmanager
    async def take(self, key: Key, uploader: str, role: Role, size: int) -> AsyncIterator[None]:
        """A service has a turn for each conversation. `size` is what waits in memory."""
        who = (key.tenant, uploader)
        if self._waiting_bytes[who] >= _WAITING_BYTES:
            raise TalkwayError("rate_limited", "Too many of your uploads are waiting. Try again.")
        queue = (*who, key.conversation if role in SERVICES else "")
        self._waiting_bytes[who] += size
        try:
            async with self._locks.setdefault(queue, asyncio.Lock()):
                yield
        finally:
            self._waiting_bytes[who] -= size
            if not self._waiting_bytes[who]:
                del self._waiting_bytes[who]
