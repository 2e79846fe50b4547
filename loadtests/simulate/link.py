"""A node's calls to a server through the simulated network, and the ways in which they fail."""

import asyncio
import time
from collections.abc import Callable
from contextvars import copy_context
from typing import Any, TypeVar

from loadtests.simulate.pipes import Gate, Pipe
from talkway_store import StoreError, StoreUnavailable

T = TypeVar("T")


class Link:
    def __init__(self, name: str) -> None:
        """`name` is the server's, for errors."""
        self.outward, self.inward = Gate(), Gate()
        self._name = name
        self._requests = Pipe(self.outward)
        self._replies = Pipe(self.inward, copy_context())
        self._unanswered: dict[asyncio.Future[Any], float] = {}
        self._is_open = False
        self._outages = 0
        """Counted, since faults overlap."""

    def disconnect(self) -> None:
        """A request that is under way may still land, but gets no reply."""
        self._outages += 1
        self.time_out(0)

    def reconnect(self) -> None:
        self._outages -= 1

    def time_out(self, after_s: float) -> None:
        """Fails the calls that have waited this long."""
        for reply, since in list(self._unanswered.items()):
            if time.monotonic() - since >= after_s and not reply.done():
                reply.set_exception(StoreUnavailable(f"{self._name} didn't answer."))

    async def _call(self, step: Callable[..., T], *arguments: Any) -> T:
        if self._outages or not self._is_open:
            await asyncio.sleep(0.001)
            raise StoreUnavailable(f"{self._name} can't be reached.")
        reply: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._unanswered[reply] = time.monotonic()
        self._requests.put(self._serve, reply, step, arguments)
        try:
            return await reply
        finally:
            del self._unanswered[reply]

    def _serve(self, reply: asyncio.Future[T], step: Callable[..., T], arguments: Any) -> None:
        try:
            self._replies.put(_answer, reply, reply.set_result, step(*arguments))
        except StoreError as refusal:
            self._replies.put(_answer, reply, reply.set_exception, refusal)


def _answer(reply: asyncio.Future[Any], settle: Callable[[Any], None], outcome: object) -> None:
    if not reply.done():
        settle(outcome)
