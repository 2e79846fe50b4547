"""Clients that all reconnect at once, to two processes, each having missed a record."""

import argparse
import asyncio
import json
import sys
import time

from harness.gateway import NodeProcess
from loadtests import rig

_FORGETTING_S = 5
"""After this the nodes hold nothing of the conversations, as after a restart."""


async def _resume(node: NodeProcess, conversation: str, cursor: str) -> tuple[list[str], int]:
    """What came before `synced`, and how often it had to ask again."""
    socket = await rig.connect(node, f"user-{time.perf_counter_ns()}", conversations=[conversation])
    subscription = {"channel": f"conversations/{conversation}", "after": cursor}
    rig.post(socket, "subscribe", **subscription)
    got, retries = [], 0
    while (frame := json.loads(await socket.receive()))["type"] != "synced":
        if frame["type"] == "error":
            assert frame["retryable"], frame
            retries += 1
            rig.post(socket, "subscribe", **subscription)
        elif frame["type"] != "ack":
            got.append(frame["record"]["id"] if frame["type"] == "record" else frame["type"])
    return got, retries


async def main(count: int) -> int:
    async with rig.deployment() as deployment:
        clients = [(deployment.nodes[n % 2], f"c{n // 3}") for n in range(count)]
        shop = await rig.connect(deployment.nodes[0], "shop", "app")

        async def write_to_all(record: str) -> None:
            for name in dict.fromkeys(name for _, name in clients):
                await rig.call(shop, "append-message", id=record, conversation=name, content="Hi")

        await write_to_all("seen")
        joined = await rig.a_few_at_a_time(rig.join(*client) for client in clients)
        for socket, _ in joined:
            socket.close()
        await write_to_all("missed")
        await asyncio.sleep(_FORGETTING_S)

        began = time.perf_counter()
        resumed = await asyncio.gather(
            *(_resume(*client, cursor) for client, (_, cursor) in zip(clients, joined, strict=True))
        )
        elapsed_s = time.perf_counter() - began
    wrong = sum(got != ["missed"] for got, _ in resumed)
    retries = sum(retries for _, retries in resumed)
    print(f"{count} clients synced in {elapsed_s:.1f} s, with {retries} retries")
    print(f"{wrong} got anything but the one record that they had missed")
    return 1 if wrong else 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=5000)
    sys.exit(rig.run(main(parser.parse_args().clients)))
