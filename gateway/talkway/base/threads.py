"""Runs one tool's or hook's blocking calls.

Nothing can stop a thread. In a shared executor, a function that hangs would starve the other
tools and name lookups, and keep the process from exiting. So each has its own daemons.
"""

import asyncio
import contextlib
import contextvars
import threading
from collections.abc import Callable
from typing import Any

MAX_THREADS = 32


class Threads:
    def __init__(self) -> None:
        self._free = asyncio.Semaphore(MAX_THREADS)

    async def run(self, call: Callable[[], Any]) -> Any:
        loop = asyncio.get_running_loop()
        ended: asyncio.Future[tuple[Any, BaseException | None]] = loop.create_future()

        def end(value: Any, error: BaseException | None) -> None:
            self._free.release()
            if not ended.cancelled():
                ended.set_result((value, error))

        def work() -> None:
            value = error = None
            try:
                value = call()
            except BaseException as raised:
                error = raised
            with contextlib.suppress(RuntimeError):  # the loop closed meanwhile
                loop.call_soon_threadsafe(end, value, error)

        await self._free.acquire()
        threading.Thread(target=contextvars.copy_context().run, args=[work], daemon=True).start()
        value, error = await ended
        if error is not None:
            raise error
        return value
