"""CPU for a delivered token through each stock client's endpoint, beside the native socket's."""

import argparse
import asyncio
import json
import secrets
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import h11
import orjson

from harness.gateway import NodeProcess, token
from loadtests import rig
from loadtests.compare.generator import WORKLOADS, measure
from loadtests.compare.system import Publisher
from loadtests.compare.systems.talkway import Talkway
from loadtests.sockets import Socket

_TARGET = 1.5
_LONGEST_S = 20
"""Recording sockets answer no pings, and servers would soon close them."""


class _Events(asyncio.Protocol):
    """A response of server-sent events that, like `Socket`, leaves its parsing for later."""

    def __init__(self) -> None:
        self.recorded: list[tuple[float, bytes]] | None = None
        self.begun = asyncio.Event()
        self._http = h11.Connection(h11.CLIENT)
        self._unread = b""

    async def open(self, node: NodeProcess, path: str, bearer: str, body: object = None) -> None:
        data = orjson.dumps(body) if body else b""
        headers = {"Host": "gateway", "Authorization": bearer, "Content-Length": str(len(data))}
        request = h11.Request(
            method="POST" if body else "GET", target=path, headers=[*headers.items()]
        )
        loop = asyncio.get_running_loop()
        self._transport, _ = await loop.create_connection(lambda: self, "127.0.0.1", node.port)
        self._transport.write(self._http.send(request) + data)
        await asyncio.wait_for(self.begun.wait(), 60)

    def data_received(self, data: bytes) -> None:
        if self.recorded is not None:
            self.recorded.append((time.perf_counter(), data))
        elif list(self._read(data)):
            self.begun.set()

    def replay(self) -> Iterator[tuple[float, bytes]]:
        for moment, data in self.recorded or ():
            for event in self._read(data):
                yield moment, event

    def close(self) -> None:
        self._transport.abort()

    def _read(self, data: bytes) -> Iterator[bytes]:
        self._http.receive_data(data)
        while isinstance(part := self._http.next_event(), h11.Event):
            if isinstance(part, h11.Data):
                *events, self._unread = (self._unread + part.data).split(b"\n\n")
                yield from (event[6:] for event in events if event.startswith(b"data: {"))


class _Adapter(Talkway):
    """These clients can only join a run that is under way, so it starts before they come."""

    async def start(self) -> None:
        self._runs: dict[str, asyncio.Task[Publisher]] = {}
        await super().start()

    async def subscriber(self, conversation: str, place: int) -> Any:
        await self.publisher(conversation, place)
        bearer = f"Bearer {token(secrets.token_hex(4), conversations=[conversation])}"
        return self.keep(await self.join(self.nodes[place], conversation, bearer))

    async def publisher(self, conversation: str, place: int) -> Publisher:
        if conversation not in self._runs:
            self._runs[conversation] = asyncio.create_task(super().publisher(conversation, place))
        return await self._runs[conversation]

    async def join(self, node: NodeProcess, conversation: str, bearer: str) -> Any:
        raise NotImplementedError

    def reader(self) -> Callable[[bytes], str]:
        def read(message: bytes) -> str:
            event = orjson.loads(message)
            return event.get("chunk", event).get("delta", "")

        return read


class _AiSdkSocket(_Adapter):
    async def join(self, node: NodeProcess, conversation: str, bearer: str) -> Socket:
        socket = await Socket.connect(f"{node.url}/v1/ai-sdk/ws")
        request = {"requestId": secrets.token_hex(8), "id": conversation}
        socket.send({"type": "resume", "headers": {"authorization": bearer}} | request)
        await socket.expect("chunk")
        return socket


class _AiSdkHttp(_Adapter):
    async def join(self, node: NodeProcess, conversation: str, bearer: str) -> _Events:
        events = _Events()
        await events.open(node, f"/v1/ai-sdk/chat/{conversation}/stream", bearer)
        return events


class _AgUi(_Adapter):
    async def join(self, node: NodeProcess, conversation: str, bearer: str) -> _Events:
        events = _Events()
        catching_up = {"threadId": conversation, "runId": "run", "messages": []}
        await events.open(node, "/v1/ag-ui", bearer, catching_up)
        return events


_SYSTEMS = {"native": Talkway, "ai-sdk-ws": _AiSdkSocket, "ai-sdk-http": _AiSdkHttp, "ag-ui": _AgUi}


async def _compare(arguments: argparse.Namespace) -> list[dict[str, Any]]:
    rounds: dict[str, list[dict[str, float]]] = {name: [] for name in _SYSTEMS}
    for number in range(1, arguments.rounds + 1):
        for name, results in rounds.items():
            async with _SYSTEMS[name]() as system:
                workload = WORKLOADS[arguments.workload]
                results.append(await measure(system, workload, arguments.seconds))
            cpu = results[-1]["cpuUsPerDelivery"]
            print(f"round {number}: {name}, {cpu:.1f} µs", file=sys.stderr)

    def median(name: str, figure: str = "cpuUsPerDelivery") -> float:
        return statistics.median(result[figure] for result in rounds[name])

    return [
        {
            "endpoint": name,
            "cpuUsPerDelivery": round(median(name), 1),
            "timesNative": round(median(name) / median("native"), 2),
            "p99Ms": round(median(name, "p99Ms"), 1),
            "lost": sum(result["lost"] for result in results),
        }
        for name, results in rounds.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/loadtest adapters", description=__doc__)
    parser.add_argument("--workload", choices=WORKLOADS, default="chat")
    parser.add_argument("--seconds", type=float, default=5, help="of each round, after a warm-up")
    parser.add_argument("--rounds", type=int, default=3, help="each figure is their median")
    arguments = parser.parse_args()
    if not 0.1 <= arguments.seconds <= _LONGEST_S or arguments.rounds < 1:
        parser.error(f"--seconds is from 0.1 to {_LONGEST_S}, and --rounds is 1 or more")
    rows = rig.run(_compare(arguments))
    for row in rows:
        print(json.dumps(row))
    if any(row["lost"] or row["timesNative"] > _TARGET for row in rows):
        sys.exit(f"An endpoint lost tokens, or took over {_TARGET} times the native CPU.")


if __name__ == "__main__":
    main()
