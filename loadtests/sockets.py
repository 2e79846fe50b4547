"""A WebSocket client that costs the load generator little: it can leave its parsing for later."""

import asyncio
import json
import time
from collections import deque
from collections.abc import Iterator
from typing import Any, Self

from websockets.client import ClientProtocol
from websockets.frames import Frame, Opcode
from websockets.uri import parse_uri

PATIENCE_S = 60


def encode(data: bytes, opcode: Opcode = Opcode.TEXT) -> bytes:
    return Frame(opcode, data).serialize(mask=True)


class Socket(asyncio.Protocol):
    def __init__(self, url: str) -> None:
        self.recorded: list[tuple[float, bytes]] | None = None
        """Once set, bytes go here with their time of arrival, unread. Pings get no answer."""
        self.closed = False
        self._protocol = ClientProtocol(parse_uri(url), max_size=None)
        self._messages: deque[bytes] = deque()
        self._arrived = asyncio.Event()

    @classmethod
    async def connect(cls, url: str) -> Self:
        socket = cls(url.replace("http", "ws", 1))
        uri = socket._protocol.uri
        await asyncio.get_running_loop().create_connection(lambda: socket, uri.host, uri.port)
        socket._protocol.send_request(socket._protocol.connect())
        socket._flush()
        await socket.receive()
        if socket._protocol.handshake_exc:
            raise socket._protocol.handshake_exc
        return socket

    def send(self, message: bytes | dict[str, Any]) -> None:
        data = message if isinstance(message, bytes) else json.dumps(message).encode()
        self.transport.write(encode(data))

    async def receive(self) -> bytes:
        while not self._messages:
            if self.closed:
                raise ConnectionError(f"The server closed the socket: {self._protocol.close_rcvd}")
            self._arrived.clear()
            async with asyncio.timeout(PATIENCE_S):
                await self._arrived.wait()
        return self._messages.popleft()

    async def expect(self, kind: str) -> dict[str, Any]:
        """Skips to Talkway's next frame of this type."""
        while (frame := json.loads(await self.receive()))["type"] != kind:
            if frame["type"] == "error":
                raise RuntimeError(frame)
        return frame

    def replay(self) -> Iterator[tuple[float, bytes]]:
        """The recorded messages."""
        for moment, data in self.recorded or ():
            for message in self._read(data):
                yield moment, message

    def close(self) -> None:
        self.transport.abort()

    def connection_made(self, transport: asyncio.Transport) -> None:
        self.transport = transport

    def data_received(self, data: bytes) -> None:
        if self.recorded is not None:
            self.recorded.append((time.perf_counter(), data))
            return
        self._messages += self._read(data)
        self._flush()
        self._arrived.set()

    def connection_lost(self, error: Exception | None) -> None:
        self.closed = True
        self._arrived.set()

    def _read(self, data: bytes) -> Iterator[bytes]:
        self._protocol.receive_data(data)
        for event in self._protocol.events_received():
            if not isinstance(event, Frame):
                yield b""  # The handshake's response.
            elif event.opcode in (Opcode.TEXT, Opcode.BINARY, Opcode.CONT):
                yield bytes(event.data)

    def _flush(self) -> None:
        if (data := b"".join(self._protocol.data_to_send())) and not self.transport.is_closing():
            self.transport.write(data)
