import asyncio
import inspect
import os
import socket
import time

PATIENCE_S = float(os.environ.get("TEST_PATIENCE_S", 30))


async def eventually(condition, patience_s=PATIENCE_S):
    """Polls `condition`, which may be async, until it gives something true, and returns that."""
    pauses = _pauses()
    async with asyncio.timeout(patience_s):
        while True:
            outcome = condition()
            if inspect.isawaitable(outcome):
                outcome = await outcome
            if outcome:
                return outcome
            await asyncio.sleep(next(pauses))


def wait_until(condition):
    """`eventually`, for code that has no event loop."""
    deadline, pauses = time.monotonic() + PATIENCE_S, _pauses()
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "The condition never held."
        time.sleep(next(pauses))
    return outcome


def _pauses():
    """Most conditions hold almost at once, and asking often would slow down the others."""
    pause_s = 0.002
    while True:
        yield pause_s
        pause_s = min(pause_s * 1.5, 0.05)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
