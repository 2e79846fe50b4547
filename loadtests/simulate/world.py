"""Virtual time, and the one place where the process's clocks, dice and threads are replaced."""

import asyncio
import gc
import random
import secrets
import selectors
import sys
import time
import uuid
from collections.abc import Callable, Coroutine, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from itertools import count
from typing import Any, TypeVar
from unittest.mock import patch

import looptime

from loadtests.simulate.pipes import TICK_S, Gate
from talkway.conversation.schemas import Check, Finding
from talkway.hub.commits.checker import Checker

T = TypeVar("T")

PROCESS: ContextVar[Gate | None] = ContextVar("process", default=None)
"""While it is shut, no callback of this context runs: the process is paused."""

_EPOCH_S = 1_800_000_000
_MOST_TURNS = 5000
"""Of the loop, within one tick."""


class Livelock(Exception):
    """Some task never waits for time to pass, so virtual time stands still."""


class _NoSockets(selectors.SelectSelector):
    _now, _turns = 0.0, 0

    def select(self, timeout: float | None = None) -> list[Any]:
        now = time.monotonic()
        self._now, self._turns = now, self._turns + 1 if now == self._now else 0
        if self._turns == _MOST_TURNS:
            raise Livelock(f"At {now} s, in {_next_to_run()}")
        return []


def _next_to_run() -> list[str]:
    """The calls that the tasks at the front of the loop's queue are in, from the outside in."""
    calls = []
    for handle in asyncio.get_running_loop()._ready:
        task = getattr(handle._callback, "__self__", None)
        call = task.get_coro() if isinstance(task, asyncio.Task) else None
        while frame := getattr(call, "cr_frame", None):
            calls.append(f"{frame.f_code.co_qualname}:{frame.f_lineno}")
            call = call.cr_await
    return calls


class _Task(asyncio.Task[Any]):
    """A `TaskGroup` cancels its tasks in a set's order, which would follow their addresses."""

    def __init__(self, number: int, work: Any, **options: Any) -> None:
        self._number = number
        super().__init__(work, **options)

    def __hash__(self) -> int:
        return self._number


class _Loop(looptime.LoopTimeEventLoop, asyncio.SelectorEventLoop):
    def run_in_executor(self, executor: Any, func: Any, *args: Any) -> asyncio.Future[Any]:
        """A thread's work is done in the loop's next turn."""

        async def work() -> Any:
            return func(*args)

        return self.create_task(work())


async def _check_here(checker: Checker, check: Check, person: object) -> Finding:
    """Another process would not keep to virtual time."""
    await asyncio.sleep(TICK_S)
    return check.run()


def run(seed: int, main: Callable[[], Coroutine[Any, Any, T]]) -> T:
    """The same seed gives the same course of events."""
    loop = _Loop(_NoSockets(), resolution=TICK_S, noop_cycles=0)
    numbers = count()
    loop.set_task_factory(lambda _, work, **more: _Task(next(numbers), work, loop=loop, **more))
    ids, dice = random.Random(seed), random.getstate()
    run_callback = asyncio.Handle._run

    def run_unless_paused(handle: asyncio.Handle) -> None:
        process = handle._context.get(PROCESS)
        if process and process.is_shut:
            process.waiting.append(lambda: loop._ready.append(handle))
        else:
            run_callback(handle)

    with ExitStack() as stack:
        for module, name, replacement in (
            (time, "time", lambda: _EPOCH_S + loop.time()),
            (time, "monotonic", loop.time),
            (time, "thread_time", loop.time),
            (secrets, "token_hex", lambda size=32: ids.randbytes(size).hex()),
            (uuid, "uuid4", lambda: uuid.UUID(bytes=ids.randbytes(16), version=4)),
        ):
            stack.enter_context(substituted(module, name, replacement))
        # asyncio has no public way to hold back the timers and tasks of one context.
        stack.enter_context(patch.object(asyncio.Handle, "_run", run_unless_paused))
        stack.enter_context(patch.object(Checker, "run", _check_here))
        # By default the cycle collector runs often enough to slow the simulation down.
        stack.callback(gc.set_threshold, *gc.get_threshold())
        gc.set_threshold(100_000)
        stack.callback(random.setstate, dice)
        random.seed(f"{seed} world")
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            return runner.run(main())


@contextmanager
def substituted(home: object, name: str, replacement: object) -> Iterator[None]:
    """Replaces it in its own module, and in each of Talkway's that has imported it."""
    original = getattr(home, name)
    ours = [module for path, module in sys.modules.items() if path.startswith("talkway")]
    with ExitStack() as stack:
        for module in [home, *ours]:
            for alias in [alias for alias, value in vars(module).items() if value is original]:
                stack.enter_context(patch.object(module, alias, replacement))
        yield
