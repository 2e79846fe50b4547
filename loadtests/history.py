"""A cold join and one turn, in a conversation of 100,000 records against one of 1,000."""

import argparse
import asyncio
import json
import statistics
import time

from harness.gateway import NodeProcess
from harness.model import MockModel
from loadtests import rig

_SIZES = (1000, 100_000)
_FORGETTING_S = 4.5
"""After this a node holds nothing of an unused conversation."""
_AT_ONCE = 200


async def _fill(node: NodeProcess, conversation: str, records: int) -> None:
    shop = await rig.connect(node, "shop", "app")
    for first in range(0, records, _AT_ONCE):
        for number in range(first, first + _AT_ONCE):
            text = f"Message {number:06d}, of about the length of a short question."
            rig.post(shop, "append-message", conversation=conversation, content=text)
        for _ in range(_AT_ONCE):
            await shop.expect("ack")
    shop.close()


async def _join_and_ask(node: NodeProcess, conversation: str) -> tuple[float, float]:
    began = time.perf_counter()
    socket, _ = await rig.join(node, conversation)
    joined = time.perf_counter()
    rig.post(socket, "send-message", conversation=conversation, content="And now?")
    while (record := json.loads(await socket.receive()).get("record", {})).get("outcome") is None:
        pass
    assert record["outcome"] == "completed", record
    socket.close()
    return (joined - began) * 1000, (time.perf_counter() - joined) * 1000


async def main(rounds: int) -> None:
    async with MockModel() as model:
        settings = {"base_url": model.base_url, "name": "mock"}
        async with rig.deployment(processes=1, model=settings) as deployment:
            [node] = deployment.nodes
            for size in _SIZES:
                await _fill(node, f"c{size}", size)
            timings = {size: [] for size in _SIZES}
            for number in range(rounds):
                await asyncio.sleep(_FORGETTING_S)
                await _join_and_ask(node, "warm-up")
                for size in _SIZES[:: -1 if number % 2 else 1]:
                    timings[size].append(await _join_and_ask(node, f"c{size}"))
    totals = []
    for size, pairs in timings.items():
        join_ms, turn_ms = map(statistics.median, zip(*pairs, strict=True))
        totals.append(join_ms + turn_ms)
        print(f"{size:>7} records: join {join_ms:.1f} ms, turn {turn_ms:.1f} ms")
    print(f"ratio: {totals[1] / totals[0]:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9, help="each figure is their median")
    rig.run(main(parser.parse_args().rounds))
