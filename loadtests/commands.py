"""Acknowledged commands a second on two processes, and the bytes that a record takes in Redis."""

import argparse
import asyncio
import time

from harness.gateway import NodeProcess
from harness.redis import RedisServer
from loadtests import rig

_TEXT = "x" * 100
_CASES = {"100 conversations": 100, "1 conversation": 1}
_WRITERS = 100


def _used_bytes(redis: RedisServer) -> int:
    return int(redis.command("INFO", "memory").partition(b"used_memory:")[2].split()[0])


async def _write(node: NodeProcess, conversation: str, until: float) -> list[float]:
    """Each command follows the last one's `ack`. Returns how long each took."""
    socket, waits_s = await rig.connect(node, "shop", "app"), []
    while (began := time.perf_counter()) < until:
        await rig.call(socket, "append-message", conversation=conversation, content=_TEXT)
        waits_s.append(time.perf_counter() - began)
    socket.close()
    return waits_s


async def main(seconds: float) -> None:
    for case, conversations in _CASES.items():
        async with rig.deployment() as (redis, nodes):
            before, until = _used_bytes(redis), time.perf_counter() + seconds
            writers = (
                _write(nodes[n % 2], f"c{n % conversations}", until) for n in range(_WRITERS)
            )
            waits_s = [wait for waits in await asyncio.gather(*writers) for wait in waits]
            each = (_used_bytes(redis) - before) / len(waits_s)
        print(
            f"{_WRITERS} writers, {case}: {len(waits_s) / seconds:.0f} a second, "
            f"p99 {rig.percentile(waits_s, 99) * 1000:.0f} ms, "
            f"{each:.0f} bytes for a message of {len(_TEXT)} characters"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=10)
    rig.run(main(parser.parse_args().seconds))
