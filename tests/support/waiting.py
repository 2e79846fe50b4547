import asyncio
import inspect
import os
import socket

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


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
