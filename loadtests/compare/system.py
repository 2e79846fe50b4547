"""What the load generator needs of a system under test."""

import asyncio
import socket
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, Self

from harness.redis import RedisServer
from harness.waiting import eventually
from loadtests.sockets import Socket

ROOT = Path(__file__).parents[2]
PEERS = Path(__file__).parent / "peers"
INSTALLED = ROOT / ".venv" / "peers"


class Publisher(NamedTuple):
    transport: asyncio.WriteTransport
    encode: Callable[[int, str], bytes]
    """The bytes that carry the token with this number and text."""


class Servers(ABC):
    """Entering it starts them, and leaving it stops them."""

    def __init__(self) -> None:
        self.pids: list[int] = []
        self.resources = AsyncExitStack()

    def install(self) -> None:  # noqa: B027
        """Fetches what is missing."""

    @abstractmethod
    async def start(self) -> None: ...

    async def __aenter__(self) -> Self:
        self.directory = Path(self.resources.enter_context(TemporaryDirectory()))
        try:
            await self.start()
        except BaseException:
            await self.resources.aclose()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.resources.aclose()

    def start_redis(self) -> RedisServer:
        redis = self.resources.enter_context(RedisServer(self.directory))
        self.pids.append(redis.pid)
        return redis

    async def start_server(self, command: Sequence[object], port: int, **options: object) -> None:
        log = self.directory / f"{port}.log"
        output = self.resources.enter_context(log.open("w"))
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, **options)
        self.resources.callback(_stop, process)
        self.pids.append(process.pid)

        def listens() -> bool:
            assert process.poll() is None, log.read_text()
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        await eventually(listens)

    def keep(self, client: Socket) -> Socket:
        self.resources.callback(client.close)
        return client


class System(Servers):
    """A `place` picks one of its two processes."""

    @abstractmethod
    async def subscriber(self, conversation: str, place: int) -> Socket: ...

    @abstractmethod
    async def publisher(self, conversation: str, place: int) -> Publisher: ...

    @abstractmethod
    def reader(self) -> Callable[[bytes], str]:
        """Takes one subscriber's messages in turn, and gives the tokens' text in each."""


def install_programs(*names: str) -> None:
    subprocess.run([ROOT / "scripts" / "programs", *names], check=True)


def install_npm_packages(home: Path, packages: Sequence[str]) -> None:
    install_programs("node")
    install_once(home, ["npm", "install", "--silent", "--prefix", home, *packages])


def install_once(home: Path, *commands: Sequence[object]) -> None:
    """Runs them again only if they have changed, as a new pin does, or didn't finish."""
    stamp = home / "installed"
    if stamp.exists() and stamp.read_text() == repr(commands):
        return
    for command in commands:
        subprocess.run(list(map(str, command)), check=True, stdout=sys.stderr)
    stamp.write_text(repr(commands))


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    try:
        process.wait(3)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
