"""What each client may take of a node: so many commands, and a share of its time."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import TypeVar, cast

from talkway.base.clock import monotonic
from talkway.base.json_text import Steps
from talkway.config.limits import Limits
from talkway.conversation.actor import AGENTS, APPS, Actor
from talkway.hub.transfers import Transfers
from talkway_protocol.errors import TalkwayError

_T = TypeVar("_T")

SERVICES = AGENTS | APPS
"""The roles that act for many people."""
SLICE_S = 0.002
"""Work that can be divided lets the others have a turn this often."""
_BURST_S = 0.25
_JOBS_AT_ONCE = 4
_TRANSFER_S_A_BYTE = 2e-9


class Throttle:
    """A token bucket of CPU time. Past it, work waits."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._paid_until = 0.0
        """When the bucket will be full again, if no more is charged."""
        self._slice_s = 0.0
        """The CPU time that was charged since this client last let the others run."""
        self._turns = asyncio.Lock()
        self._running = asyncio.Semaphore(_JOBS_AT_ONCE)
        self._jobs = 0
        self._thread = asyncio.Lock()
        self.transfers = Transfers(limits)

    @property
    def is_idle(self) -> bool:
        is_busy = self._jobs or self.transfers or self._turns.locked() or self._thread.locked()
        return not is_busy and self._paid_until <= time.monotonic()

    @property
    def wait_s(self) -> float:
        """How long until more work may be done. Another thread may use this and `charge`."""
        return max(0, self._paid_until - time.monotonic() - _BURST_S / self._limits.cpu_share)

    def charge(self, cpu_s: float) -> None:
        self._slice_s += cpu_s
        self._paid_until = max(self._paid_until, time.monotonic()) + cpu_s / self._limits.cpu_share

    def charge_transfer(self, size: int) -> None:
        """An estimate for moving bytes, since the event loop's own I/O can't be timed."""
        self.charge(size * _TRANSFER_S_A_BYTE)

    @contextmanager
    def timed(self) -> Iterator[None]:
        """Charges for a block that doesn't await."""
        began = time.thread_time()
        try:
            yield
        finally:
            self.charge(time.thread_time() - began)

    async def turn(self) -> None:
        """Returns when the next piece of work may be done. Hold no lock that others need."""
        async with self._turns:
            if self._slice_s >= SLICE_S:
                await asyncio.sleep(self.wait_s)
                self._slice_s = 0

    async def run(self, work: Callable[[], _T]) -> _T:
        await self.turn()
        with self.timed():
            return work()

    async def run_in_thread(self, work: Callable[[], _T]) -> _T:
        """For work that releases the GIL. A client has one thread at a time."""
        async with self._thread:
            await self.turn()
            return await asyncio.to_thread(self.timed()(work))

    async def finish(self, steps: Steps[_T]) -> _T:
        """Takes the steps in slices, and returns their result."""
        while True:
            await self.turn()
            with self.timed():
                until = time.monotonic() + SLICE_S
                try:
                    while time.monotonic() <= until:
                        next(steps)
                except StopIteration as done:
                    return cast(_T, done.value)

    async def gather(self, items: Iterable[_T]) -> list[_T]:
        """`list(items)` in slices, for items that are worked out as they are asked for."""
        gathered: list[_T] = []
        await self.finish(gathered.append(item) for item in items)  # type: ignore[func-returns-value]
        return gathered

    @asynccontextmanager
    async def job(self) -> AsyncIterator[None]:
        """Around work that may hold much memory, so that only a few run at a time.

        Never wait for the client's network inside. That is what `transfers` are for.
        """
        if self._jobs >= (limit := self._limits.unanswered_commands):
            raise TalkwayError("rate_limited", f"{limit} requests are unanswered already.")
        self._jobs += 1
        try:
            async with self._running:
                await self.turn()
                yield
        finally:
            self._jobs -= 1


class Throttles:
    """Rate limits for each person, shared by all their sockets and requests on this node."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._throttles: dict[tuple[str, str, str], Throttle] = {}
        self._commands_paid_until: dict[tuple[str, str], float] = {}

    def of(self, actor: Actor, conversation: str = "") -> Throttle:
        """A service has one for each conversation. Ask for it anew with each request."""
        whose = (actor.tenant, actor.id, conversation if actor.role in SERVICES else "")
        if whose not in self._throttles:
            self._throttles[whose] = Throttle(self._limits)
        return self._throttles[whose]

    def count_command(self, actor: Actor) -> None:
        """A token bucket of commands, kept as the time at which it will be full again."""
        if actor.role in SERVICES:
            return
        now, person, per_s = monotonic(), (actor.tenant, actor.id), self._limits.commands_per_s
        owed_s = max(0, self._commands_paid_until.get(person, now) - now) + 1 / per_s
        if owed_s > self._limits.burst / per_s + 1e-6:
            raise TalkwayError("rate_limited", f"The limit is {per_s:g} commands a second.")
        self._commands_paid_until[person] = now + owed_s

    def prune(self) -> None:
        now, paid_until = monotonic(), self._commands_paid_until
        self._commands_paid_until = {who: at for who, at in paid_until.items() if at > now}
        self._throttles = {who: each for who, each in self._throttles.items() if not each.is_idle}
