"""Background work that is logged when it fails and ended when the node stops."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

import structlog

from talkway.base.errors import UnknownRecord
from talkway_protocol.errors import TalkwayError
from talkway_store import StoreUnavailable

log = structlog.get_logger()
_T = TypeVar("_T")


class Tasks:
    def __init__(self) -> None:
        self._running: dict[asyncio.Task[Any], None] = {}

    def __len__(self) -> int:
        return len(self._running)

    def spawn(self, work: Coroutine[Any, Any, _T]) -> asyncio.Task[_T]:
        task = asyncio.create_task(work)
        self._running[task] = None
        task.add_done_callback(self._finished)
        return task

    def every(self, interval_s: float, work: Callable[[], Awaitable[object]]) -> asyncio.Task[None]:
        """Repeats `work` for good, whatever becomes of one round."""

        async def repeat() -> None:
            while True:
                await asyncio.sleep(interval_s)
                try:
                    await work()
                except Exception as error:
                    _report(error)

        return self.spawn(repeat())

    async def stop(self) -> None:
        while self._running:
            for task in self._running:
                task.cancel()
            await asyncio.wait(self._running)

    def _finished(self, task: asyncio.Task[Any]) -> None:
        del self._running[task]
        if not task.cancelled() and (error := task.exception()):
            _report(error)


def _report(error: BaseException) -> None:
    # Background work is repeated by a timer or a deadline, so an outage needs no handling here.
    if not isinstance(error, StoreUnavailable | TalkwayError):
        log.error("task_failed", exc_info=error)


async def through_outages(attempt: Callable[[], Awaitable[_T]], longest_pause_s: float = 2) -> _T:
    """Repeats `attempt` while the store is unavailable, for work that no client would resend."""
    pause_s = 0.05
    while True:
        try:
            return await attempt()
        except StoreUnavailable:
            pass
        except TalkwayError as error:
            if error.code != "unavailable" or isinstance(error, UnknownRecord):
                raise
        await asyncio.sleep(random.uniform(pause_s / 2, pause_s))
        pause_s = min(2 * pause_s, longest_pause_s)
