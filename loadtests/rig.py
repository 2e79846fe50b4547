"""What the benchmarks share: servers to measure, Talkway's first frames, and statistics."""

import asyncio
import resource
import secrets
from collections.abc import AsyncIterator, Coroutine, Iterable, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, TypeVar

import psutil
import uvloop

from harness.gateway import SECRET, NodeProcess, token
from harness.redis import RedisServer
from loadtests.sockets import Socket

T = TypeVar("T")


class Deployment(NamedTuple):
    redis: RedisServer
    nodes: list[NodeProcess]

    @property
    def pids(self) -> list[int]:
        return [self.redis.pid, *(node.process.pid for node in self.nodes)]


@asynccontextmanager
async def deployment(processes: int = 2, **tables: Any) -> AsyncIterator[Deployment]:
    """`talkway serve` with its defaults, on a Redis with `appendonly yes` and `everysec`."""
    with ExitStack() as stack:
        directory = Path(stack.enter_context(TemporaryDirectory()))
        redis = stack.enter_context(RedisServer(directory))
        tables |= {"store": redis.url, "auth": {"secret": SECRET}}
        nodes = [stack.enter_context(NodeProcess(directory, tables)) for _ in range(processes)]
        await asyncio.gather(*(node.start() for node in nodes))
        yield Deployment(redis, nodes)


async def connect(node: NodeProcess, sub: str, role: str = "user", **claims: Any) -> Socket:
    socket = await Socket.connect(f"{node.url}/v1/ws")
    socket.send({"type": "hello", "protocol": 1, "token": token(sub, role, **claims)})
    await socket.expect("welcome")
    return socket


def post(socket: Socket, kind: str, **fields: Any) -> None:
    socket.send({"type": kind, "id": secrets.token_hex(8), **fields})


async def call(socket: Socket, kind: str, **fields: Any) -> dict[str, Any]:
    post(socket, kind, **fields)
    return await socket.expect("ack")


async def join(node: NodeProcess, conversation: str) -> tuple[Socket, str]:
    """A subscribed socket of some user, and its cursor."""
    socket = await connect(node, secrets.token_hex(4), conversations=[conversation])
    post(socket, "subscribe", channel=f"conversations/{conversation}")
    return socket, (await socket.expect("synced"))["cursor"]


async def a_few_at_a_time(work: Iterable[Coroutine[Any, Any, T]], at_once: int = 50) -> list[T]:
    turns = asyncio.Semaphore(at_once)

    async def in_turn(one: Coroutine[Any, Any, T]) -> T:
        async with turns:
            return await one

    return await asyncio.gather(*map(in_turn, work))


def cpu_s(pids: Iterable[int]) -> float:
    """User and system time of these processes and their children, also those that have ended."""
    total = 0.0
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(pid)
            total += sum(sum(p.cpu_times()[:4]) for p in [parent, *parent.children(True)])
    return total


def resident_kib(pid: int) -> float:
    return psutil.Process(pid).memory_info().rss / 1024


def percentile(values: Sequence[float], percent: float) -> float:
    return sorted(values)[min(len(values) - 1, int(len(values) * percent / 100))]


def print_table(title: str, rows: dict[str, dict[str, float]]) -> None:
    """Each figure stands under its key."""
    print(f"{title:<20}", *max(rows.values(), key=len), sep="  ")
    for name, row in rows.items():
        print(f"{name:<20}", *(f"{value:>{len(key)}}" for key, value in row.items()), sep="  ")


def run(work: Coroutine[Any, Any, T]) -> T:
    """With as many open files as the system allows, which the servers inherit."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 65_536), most))
    return uvloop.run(work)
