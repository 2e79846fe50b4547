import asyncio
import inspect
import os
import socket
import time

PATIENCE_S = float(os.environ.get("TEST_PATIENCE_S", 30))


async def eventually(condition, patience_s=PATIENCE_S):
    """Polls `condition`, which may be async, until it gives something true, and returns that."""
    async with asyncio.timeout(patience_s):
        while True:
            outcome = condition()
            if inspect.isawaitable(outcome):
                outcome = await outcome
            if outcome:
                return outcome
            await asyncio.sleep(0.02)


def wait_until(condition):
    """`eventually`, for code that has no event loop."""
    deadline = time.monotonic() + PATIENCE_S
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "The condition never held."
        time.sleep(0.02)
    return outcome


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
