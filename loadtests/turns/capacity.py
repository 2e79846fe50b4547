"""How many conversations one core holds."""

import os
import sys
from collections.abc import Awaitable, Callable

import psutil

from loadtests.turns.generator import measure
from loadtests.turns.systems import System

MOST_P99_MS = 100
_MOST_CONVERSATIONS = 1000
_PRECISION = 0.1


def two_cores() -> list[int]:
    """Fewer, if there are no two that a process can be pinned to."""
    return sorted(os.sched_getaffinity(0))[:2] if hasattr(os, "sched_getaffinity") else []


async def find(name: str, kind: type[System], start: int, turns: int) -> dict[str, float]:
    """The most that held, with its figures. Each try has fresh servers."""
    figures: dict[int, dict[str, float]] = {0: {}}

    async def holds(conversations: int) -> bool:
        row = figures[conversations] = await _measure_pinned(kind, conversations, turns)
        shown = ", ".join(f"{key} {value:.1f}" for key, value in row.items())
        print(f"{name}, {conversations} conversations: {shown}", file=sys.stderr)
        return max(row["firstTokenP99Ms"], row["latenessP99Ms"]) <= MOST_P99_MS

    most = await largest(holds, start)
    return {"conversations": most} | figures[most]


async def largest(holds: Callable[[int], Awaitable[bool]], start: int) -> int:
    """Doubles until one fails, and then bisects to within a tenth. 0 if not even one holds."""
    held, failed, count = 0, None, start
    while True:
        if await holds(count):
            held = count
        else:
            failed = count
        if held >= _MOST_CONVERSATIONS or (failed and failed - held <= max(1, held * _PRECISION)):
            return held
        count = (held + failed) // 2 if failed else min(2 * held, _MOST_CONVERSATIONS)


async def _measure_pinned(kind: type[System], conversations: int, turns: int) -> dict[str, float]:
    allowed, (theirs, ours) = os.sched_getaffinity(0), two_cores()
    os.sched_setaffinity(0, {theirs})  # The servers inherit it, with each thread that they start.
    try:
        async with kind() as system:
            for pid in (os.getpid(), system.provider_pid):
                psutil.Process(pid).cpu_affinity([ours])
            return await measure(system, conversations, turns)
    finally:
        os.sched_setaffinity(0, allowed)
