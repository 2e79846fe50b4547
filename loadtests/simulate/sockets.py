"""A WebSocket between a client and an ASGI app in the same process."""

import asyncio
from collections import deque
from typing import Any, Generic, Self, TypeVar

from starlette.types import Message
from websockets.exceptions import ConnectionClosedError
from websockets.frames import Close

from loadtests.simulate.pipes import Gate, Pipe

T = TypeVar("T")

_GONE = {"type": "websocket.disconnect", "code": 1006}


class _Inbox(Generic[T]):
    """A queue with one reader. Once it has ended and is empty, it gives None."""

    def __init__(self) -> None:
        self.ended = False
        self._items: deque[T] = deque()
        self._arrival: asyncio.Future[None] | None = None

    def put(self, item: T) -> None:
        if not self.ended:
            self._items.append(item)
            self._wake()

    def end(self) -> None:
        self.ended = True
        self._wake()

    def discard(self) -> None:
        self._items.clear()
        self.end()

    async def get(self) -> T | None:
        if not (self._items or self.ended):
            self._arrival = asyncio.get_running_loop().create_future()
            await self._arrival
        return self._items.popleft() if self._items else None

    def _wake(self) -> None:
        if self._arrival and not self._arrival.done():
            self._arrival.set_result(None)


class MemorySocket:
    """`asgi_receive` and `asgi_send` are the app's end, and the rest is the client's."""

    def __init__(self, inward: Gate, outward: Gate) -> None:
        self.close_frame: Close | None = None
        self._up, self._down = Pipe(inward), Pipe(outward)
        self._at_gateway, self._at_client = _Inbox[Message](), _Inbox[bytes]()
        self._reading = asyncio.Event()
        self._reading.set()
        self._at_gateway.put({"type": "websocket.connect"})

    @property
    def transport(self) -> Self:
        return self

    def send(self, message: bytes) -> None:
        if not self._at_client.ended:
            frame = {"type": "websocket.receive", "text": message.decode()}
            self._up.put(self._at_gateway.put, frame)

    async def receive(self) -> bytes:
        if (message := await self._at_client.get()) is None:
            raise ConnectionError(f"The socket is closed: {self.close_frame}")
        return message

    def close(self) -> None:
        """What it has sent still arrives."""
        self._at_client.discard()
        self._up.put(self._at_gateway.end)
        self._reading.set()

    abort = close

    def is_closing(self) -> bool:
        return self._at_client.ended

    def pause_reading(self) -> None:
        self._reading.clear()

    def resume_reading(self) -> None:
        self._reading.set()

    def cut(self) -> None:
        """What is under way is lost, and both ends notice."""
        self._at_client.end()
        self._at_gateway.discard()

    async def asgi_receive(self) -> Message:
        return await self._at_gateway.get() or _GONE

    async def asgi_send(self, message: Message) -> None:
        if not self._reading.is_set():
            await self._reading.wait()
        if message["type"] == "websocket.send":
            self._down.put(self._at_client.put, message["text"].encode())
        elif message["type"] == "websocket.close":
            self.close_frame = Close(message["code"], message.get("reason", ""))
            self.hang_up()

    def hang_up(self) -> None:
        self._down.put(self._at_client.end)


class ClientConnection:
    """The part of the class of this name in `websockets` that the Python client uses."""

    def __init__(self, socket: MemorySocket) -> None:
        self.transport = socket

    async def send(self, message: bytes | str, **_: Any) -> None:
        if self.transport.is_closing():
            raise ConnectionClosedError(self.transport.close_frame, None)
        self.transport.send(message if isinstance(message, bytes) else message.encode())

    async def recv(self, decode: bool | None = None) -> str | bytes:
        try:
            message = await self.transport.receive()
        except ConnectionError:
            raise ConnectionClosedError(self.transport.close_frame, None) from None
        return message if decode is False else message.decode()

    async def close(self) -> None:
        self.transport.close()
