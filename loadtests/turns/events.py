"""A client of server-sent events that costs the generator as little as its WebSocket does."""

import asyncio
import time
from collections.abc import AsyncIterator

import orjson

_LONGEST_IDLE_S = 4.5
"""Servers close a connection that has been idle for five seconds."""


class EventClient:
    """Keeps its connection between requests, as a browser does."""

    def __init__(self, port: int) -> None:
        self._port = port
        self._writer: asyncio.StreamWriter | None = None
        self._usable_until = 0.0

    async def post(self, path: str, body: object) -> AsyncIterator[bytes]:
        """The data of each event. Read it to its end."""
        if time.monotonic() > self._usable_until:
            self.close()
            self._reader, self._writer = await asyncio.open_connection("127.0.0.1", self._port)
        content = orjson.dumps(body)
        self._writer.write(
            b"POST %b HTTP/1.1\r\nhost: 127.0.0.1\r\ncontent-type: application/json\r\n"
            b"content-length: %d\r\n\r\n%b" % (path.encode(), len(content), content)
        )
        head = await self._reader.readuntil(b"\r\n\r\n")
        if not head.startswith(b"HTTP/1.1 200") or b"chunked" not in head:
            raise RuntimeError(f"{path} gave no stream: {head.decode()}")
        partial = b""
        while size := int(await self._reader.readline(), 16):
            *lines, partial = (partial + (await self._reader.readexactly(size + 2))[:-2]).split(
                b"\n"
            )
            for line in lines:
                if line.startswith(b"data:"):
                    yield line[5:].strip()
        await self._reader.readline()
        self._usable_until = time.monotonic() + _LONGEST_IDLE_S

    def close(self) -> None:
        if self._writer:
            self._writer.close()
