import os
import shutil
import sys
from abc import abstractmethod
from collections.abc import Callable

import orjson

from harness.waiting import free_port
from loadtests.compare.system import (
    INSTALLED,
    PEERS,
    Publisher,
    System,
    install_npm_packages,
    install_once,
)
from loadtests.sockets import Socket, encode

_NPM_PACKAGES = ["socket.io@4.8.4", "@socket.io/redis-streams-adapter@0.3.1", "redis@6.4.0"]
_PYTHON_PACKAGE = "python-socketio==5.20.0"


class _SocketIo(System):
    """Two servers on one Redis, with a room for each conversation."""

    @abstractmethod
    async def serve(self, port: int, redis_url: str) -> None: ...

    async def start(self) -> None:
        redis = self.start_redis()
        self._ports = [free_port(), free_port()]
        for port in self._ports:
            await self.serve(port, redis.url)

    async def subscriber(self, conversation: str, place: int) -> Socket:
        socket = await self._connect(place)
        socket.send(b"421" + orjson.dumps(["join", conversation]))
        assert (await socket.receive()).startswith(b"431")
        return socket

    async def publisher(self, conversation: str, place: int) -> Publisher:
        return Publisher(
            (await self._connect(place)).transport,
            lambda _, text: encode(b"42" + orjson.dumps(["token", conversation, text])),
        )

    def reader(self) -> Callable[[bytes], str]:
        return lambda message: orjson.loads(message[2:])[1] if message.startswith(b"42") else ""

    async def _connect(self, place: int) -> Socket:
        url = f"http://127.0.0.1:{self._ports[place]}/socket.io/?EIO=4&transport=websocket"
        socket = self.keep(await Socket.connect(url))
        await socket.receive()
        socket.send(b"40")
        assert (await socket.receive()).startswith(b"40")
        return socket


class SocketIoNode(_SocketIo):
    _home = INSTALLED / "node"

    def install(self) -> None:
        install_npm_packages(self._home, _NPM_PACKAGES)
        shutil.copy(PEERS / "socketio_server.mjs", self._home)

    async def serve(self, port: int, redis_url: str) -> None:
        await self.start_server(["node", self._home / "socketio_server.mjs", port, redis_url], port)


class SocketIoPython(_SocketIo):
    _home = INSTALLED / "python"

    def install(self) -> None:
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--upgrade"]
        install_once(self._home, [*pip, "--target", self._home, _PYTHON_PACKAGE])

    async def serve(self, port: int, redis_url: str) -> None:
        command = [sys.executable, PEERS / "socketio_server.py", port, redis_url]
        await self.start_server(command, port, env=os.environ | {"PYTHONPATH": str(self._home)})
