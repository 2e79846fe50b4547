"""What building one input costs at 100,000 records against 1,000, from Redis.

Each log is appended messages and then whole turns. Under compaction it is compacted in between.
"""

import argparse
import statistics
import time

from harness.gateway import SECRET, NodeProcess
from harness.model import MockModel
from loadtests import rig
from talkway import Settings
from talkway.gateway import Gateway
from talkway_store import Key

_STRATEGIES = ("windowing", "compaction")
_SMALL = 1000
_TURNS = 60
_RECORDS_A_TURN = 6
_AT_ONCE = 20
TEXT = "Order ORD-{:06d} has not arrived, and I would like to know what happens next."


async def append_messages(
    node: NodeProcess, conversation: str, strategy: str, records: int
) -> None:
    shop = await rig.connect(node, "shop", "app")
    settings = {"contextStrategy": f"CONTEXT_STRATEGY_{strategy.upper()}"}
    await rig.call(shop, "configure", conversation=conversation, settings=settings)
    for first in range(0, records, _AT_ONCE):
        for number in range(first, first + _AT_ONCE):
            content = TEXT.format(number)
            rig.post(shop, "append-message", conversation=conversation, content=content)
        for _ in range(_AT_ONCE):
            await shop.expect("ack")
    shop.close()


async def _fill(node: NodeProcess, conversation: str, strategy: str, records: int) -> None:
    await append_messages(node, conversation, strategy, records - _TURNS * _RECORDS_A_TURN)
    peer = await node.join("shop", "app", conversation)
    if strategy == "compaction":
        await peer.ok("compact")
        await peer.record("compaction-completed")
    for number in range(_TURNS):
        assert (await peer.ask(TEXT.format(number)))["outcome"] == "completed"


async def main(large: int, rounds: int) -> None:
    sizes = (_SMALL, large)
    async with MockModel() as model:
        tables = {"model": {"base_url": model.base_url, "name": "mock"}}
        async with rig.deployment(processes=1, **tables) as deployment:
            for strategy in _STRATEGIES:
                for size in sizes:
                    await _fill(deployment.nodes[0], f"{strategy}{size}", strategy, size)
            tables |= {"store": deployment.redis.url, "auth": {"secret": SECRET}}
            async with Gateway(Settings.model_validate(tables)).inspecting() as inputs:
                for strategy in _STRATEGIES:
                    timings = {size: [] for size in sizes}
                    for size in sizes * rounds:
                        began = time.perf_counter()
                        await inputs.preview(Key("", f"{strategy}{size}"))
                        timings[size].append((time.perf_counter() - began) * 1000)
                    small_ms, large_ms = map(statistics.median, timings.values())
                    print(
                        f"{strategy}: {small_ms:.1f} ms at {_SMALL:,} records, "
                        f"{large_ms:.1f} ms at {large:,}, ratio {large_ms / small_ms:.2f}"
                    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=100_000, help="of the longer log")
    parser.add_argument("--rounds", type=int, default=101, help="each figure is their median")
    arguments = parser.parse_args()
    rig.run(main(arguments.records, arguments.rounds))
