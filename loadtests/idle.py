"""Memory of an idle, subscribed socket, three to a conversation, in one process."""

import argparse
import asyncio

from harness.gateway import NodeProcess
from loadtests import rig
from loadtests.sockets import Socket

_WARM_UP_CONVERSATIONS = 50


async def _conversation(node: NodeProcess, name: str) -> list[Socket]:
    sockets = [(await rig.join(node, name))[0] for _ in range(3)]
    await rig.call(sockets[0], "append-message", conversation=name, content="Hello")
    return sockets


async def _hold(node: NodeProcess, names: list[str]) -> list[Socket]:
    groups = await rig.a_few_at_a_time(_conversation(node, name) for name in names)
    return [socket for group in groups for socket in group]


async def main(count: int, idle_s: float) -> None:
    async with rig.deployment(processes=1) as deployment:
        [node] = deployment.nodes
        warm = await _hold(node, [f"warm{n}" for n in range(_WARM_UP_CONVERSATIONS)])
        before = rig.resident_kib(node.process.pid)
        sockets = await _hold(node, [f"c{n}" for n in range(count // 3)])
        cpu_before = rig.cpu_s(deployment.pids)
        await asyncio.sleep(idle_s)
        load = (rig.cpu_s(deployment.pids) - cpu_before) / idle_s
        each = (rig.resident_kib(node.process.pid) - before) / len(sockets)
        still_open = sum(not socket.closed for socket in sockets)
        print(f"{still_open} of {len(sockets)} sockets open after {idle_s:g} idle seconds")
        print(f"{each:.1f} KiB each, over {before / 1024:.0f} MiB for the process")
        print(f"{load:.1%} of a core while idle, Redis included")
        for socket in warm + sockets:
            socket.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sockets", type=int, default=15_000)
    parser.add_argument("--seconds", type=float, default=45, help="long enough for two pings")
    arguments = parser.parse_args()
    rig.run(main(arguments.sockets, arguments.seconds))
