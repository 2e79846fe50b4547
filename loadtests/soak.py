"""The gateways' memory while conversations come and go: answers, approvals, cancels and drops."""

import argparse
import asyncio
import json
import random
import time
from itertools import count
from typing import Any

from harness.gateway import NodeProcess
from harness.model import Call, MockModel, Pause, Say
from harness.tools import endpoint
from loadtests import rig
from loadtests.sockets import Socket

_AT_ONCE = 20
_SAMPLES = 10


def _answer(prompt: Any) -> list[object]:
    words = [step for n in range(20) for step in (Say(f"word{n} "), Pause(0.02))]
    return [*words, Call("refund")] if prompt.messages[-1].text == "approve" else words


async def _record(socket: Socket, kind: str) -> dict[str, Any]:
    while (record := json.loads(await socket.receive()).get("record", {})).get("kind") != kind:
        pass
    return record


async def _visit(nodes: list[NodeProcess], name: str) -> None:
    here, there = random.sample(nodes, 2)
    user, _ = await rig.join(here, name)
    tab, _ = await rig.join(there, name)
    operator = await rig.connect(there, f"operator-{name}", "operator")
    rig.post(operator, "subscribe", channel=f"conversations/{name}/presence")
    rig.post(operator, "subscribe", channel="inbox")
    plot = random.choice(["listen", "approve", "cancel", "vanish"])
    run = (await rig.call(user, "send-message", conversation=name, content=plot))["run"]
    if plot == "approve":
        wait = (await _record(tab, "wait"))["id"]
        rig.post(operator, "resume", conversation=name, wait=wait, decision="approve")
    elif plot != "listen":
        await user.expect("delta")
        if plot == "cancel":
            rig.post(operator, "cancel", conversation=name, run=run)
        user.close()
    await _record(tab, "run-ended")
    for socket in (user, tab, operator):
        socket.close()


async def main(seconds: float) -> None:
    async with MockModel() as model, endpoint() as tool:
        model.respond(_answer)
        tables = {
            "model": {"base_url": model.base_url, "name": "mock"},
            "tools": [{"name": "refund", "url": tool.url, "approval": True}],
        }
        async with rig.deployment(**tables) as (_, nodes), asyncio.TaskGroup() as visitors:
            began, numbers = time.perf_counter(), count()

            async def keep_visiting() -> None:
                while time.perf_counter() - began < seconds:
                    await _visit(nodes, f"c{next(numbers)}")

            for _ in range(_AT_ONCE):
                visitors.create_task(keep_visiting())
            for _ in range(_SAMPLES):
                await asyncio.sleep(seconds / _SAMPLES)
                sizes = [f"{rig.resident_kib(node.process.pid) / 1024:.1f}" for node in nodes]
                print(
                    f"{time.perf_counter() - began:4.0f} s: {' and '.join(sizes)} MiB", flush=True
                )
    print(f"{next(numbers)} conversations, with three sockets each")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    rig.run(main(parser.parse_args().seconds))
