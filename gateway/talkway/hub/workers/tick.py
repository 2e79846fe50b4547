"""The process-wide beat on which tokens are read, stored and sent."""

import asyncio
import platform
import re
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Protocol

from talkway.base.tasks import Tasks
from talkway.metrics import Metrics
from talkway_store import DraftOutcome, DraftWrite, Store, StoreUnavailable

_KERNEL = [int(number) for number in re.findall(r"\d+", platform.release())[:2]]
CAN_PACE = sys.platform == "linux" and _KERNEL >= [4, 18]
"""Only these wake a waiting loop when a socket's low-water mark is lowered."""

_HELD_BYTES = 16 * 1024
_TURNS_TO_READ = 3
"""Of the event loop: one each to read a socket, to decrypt, and to write the chunks."""


class Writer(Protocol):
    def take(self) -> DraftWrite | None: ...

    def settle(self, write: DraftWrite, outcome: DraftOutcome | None) -> None: ...


class Tick:
    """Stores the pending chunks of all conversations in one round trip.

    The store's cost is mostly per call, so this is the largest saving in streaming.
    """

    def __init__(self, store: Store, tasks: Tasks, metrics: Metrics, interval_s: float) -> None:
        self._store = store
        self._tasks = tasks
        self._metrics = metrics
        self._interval_s = interval_s
        self._waiting: dict[float, dict[Writer, None]] = {}
        self._paced: dict[socket.socket, None] = {}

    def plan(self, writer: Writer, delay_s: float | None = None) -> None:
        """Includes `writer` in the next tick, or in the next flush with this other delay."""
        self._planned(self._interval_s if delay_s is None else delay_s)[writer] = None

    @contextmanager
    def pacing(self, transport: asyncio.BaseTransport) -> Iterator[None]:
        """Within this block, a provider's connection is read only right before each tick.

        Its tokens would wait for the tick anyway, and waking the loop is most of a token's cost.
        """
        with ExitStack() as stack:
            if self._interval_s and CAN_PACE and not transport.is_closing():
                # With no descriptor to spare, or in a sandbox with no mark, it is read as it comes.
                with suppress(OSError):
                    # A copy, since the transport may close its own, and the number be used again.
                    source = stack.enter_context(transport.get_extra_info("socket").dup())
                    _wake_at(1, source)  # If it fails, then here, and not in everyone's tick.
                    stack.callback(_wake_at, 1, source)
                    stack.callback(self._paced.pop, source)
                    self._paced[source] = None
                    self._planned(self._interval_s)
            yield

    def _planned(self, delay_s: float) -> dict[Writer, None]:
        if (writers := self._waiting.get(delay_s)) is None:
            writers = self._waiting[delay_s] = {}
            self._tasks.spawn(self._flush(delay_s))
        return writers

    async def _flush(self, delay_s: float) -> None:
        await asyncio.sleep(delay_s)
        if self._paced and delay_s == self._interval_s:
            await self._read_paced()
        writers = self._waiting.pop(delay_s)
        if self._paced:
            self._planned(self._interval_s)
        if not (writes := {writer: write for writer in writers if (write := writer.take())}):
            return
        outcomes: list[DraftOutcome | None] = [None] * len(writes)
        try:
            outcomes[:] = await self._store.write_drafts(list(writes.values()))
            self._metrics.drafted(writes.values())
        except StoreUnavailable:
            pass
        finally:
            for (writer, write), outcome in zip(writes.items(), outcomes, strict=True):
                writer.settle(write, outcome)

    async def _read_paced(self) -> None:
        for source in self._paced:
            _wake_at(1, source)
        for _ in range(_TURNS_TO_READ):
            await asyncio.sleep(0)
        for source in self._paced:
            _wake_at(_HELD_BYTES, source)


def _wake_at(size: int, source: socket.socket) -> None:
    """The event loop hears of a socket only once that has so many bytes to read, or has closed."""
    source.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, size)
