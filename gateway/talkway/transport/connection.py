"""One WebSocket with a bounded backlog. Nothing that a peer does or omits can block the sender."""

import asyncio
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from starlette.types import Message, Receive, Send

from talkway.config.limits import Limits
from talkway.hub import Frame
from talkway_protocol.errors import CloseCode

FAST_PATH = "talkway.direct"
"""The key under which Talkway's own server puts its protocol into a scope."""

_LONGEST_REASON = 123
"""In bytes: what a close frame has room for."""


class Connection(ABC):
    """It is the socket's `Outlet`."""

    def __init__(self, receive: Receive, limits: Limits, max_frame_bytes: int) -> None:
        self.closed = False
        self.close_code: int | None = None
        """Set if this side closed it."""
        self.quiet = True
        """Sending clears it. The heartbeat sets it again."""
        self.shortcut: Callable[[bytes], bool] | None = None
        """May be offered a message while `receive` waits. True if it has dealt with it."""
        self._receive = receive
        self._limits = limits
        self._max_frame_bytes = max_frame_bytes
        self._high_water = min(64 * 1024, limits.backlog_bytes // 4)

    @abstractmethod
    def send(self, frame: Frame) -> None: ...

    @property
    @abstractmethod
    def congested(self) -> bool: ...

    async def drain(self) -> None:
        try:
            while self.congested and not self.closed:
                async with asyncio.timeout(self._limits.stall_s):
                    await self._room()
        except TimeoutError:
            self._close_as_too_slow()

    async def receive(self) -> bytes | None:
        """The next message, or None once the socket is closed."""
        message = await self._next_message()
        if message["type"] != "websocket.receive" or self.closed:
            self.closed = True
            return None
        text = message.get("text")
        data: bytes = message["bytes"] if text is None else text.encode()
        if len(data) > self._max_frame_bytes:
            self.close(CloseCode.TOO_LARGE, f"A frame may have {self._max_frame_bytes} bytes.")
            return None
        return data

    def close(self, code: int, reason: str = "") -> None:
        """A peer that doesn't read the close frame in time is cut off."""
        if not self.closed:
            self.closed, self.close_code = True, code
            self._send_close(code, reason.encode()[:_LONGEST_REASON].decode(errors="ignore"))

    async def finish(self) -> None:  # noqa: B027
        """The handler's last step."""

    async def _next_message(self) -> Message:
        return await self._receive()

    @abstractmethod
    async def _room(self) -> None: ...

    @abstractmethod
    def _send_close(self, code: int, reason: str) -> None: ...

    def _close_as_too_slow(self) -> None:
        self.close(CloseCode.TOO_SLOW, "It read too slowly. Reconnect and resume.")


class AsgiConnection(Connection):
    """Works under any ASGI server."""

    def __init__(self, receive: Receive, send: Send, limits: Limits, max_frame_bytes: int) -> None:
        super().__init__(receive, limits, max_frame_bytes)
        self._send = send
        self._backlog: deque[bytes | Message] = deque()
        self._backlog_bytes = 0
        self._has_room = asyncio.Event()
        self._writer: asyncio.Task[None] | None = None
        self._reading: asyncio.Timeout | None = None

    @property
    def congested(self) -> bool:
        return self._backlog_bytes > self._high_water

    def send(self, frame: Frame) -> None:
        if self._backlog_bytes > self._limits.backlog_bytes:
            self._close_as_too_slow()
        if not self.closed:
            self.quiet = False
            self._backlog_bytes += len(frame.data)
            self._enqueue(frame.data)

    async def finish(self) -> None:
        if self._writer:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._writer, self._limits.stall_s)

    async def _next_message(self) -> Message:
        try:
            async with asyncio.timeout(0 if self.closed else None) as self._reading:
                return await self._receive()
        except TimeoutError:
            return {"type": "websocket.disconnect"}
        finally:
            self._reading = None

    async def _room(self) -> None:
        self._has_room.clear()
        await self._has_room.wait()

    def _send_close(self, code: int, reason: str) -> None:
        if code == CloseCode.TOO_SLOW:
            self._backlog.clear()
        self._enqueue({"type": "websocket.close", "code": code, "reason": reason})
        self._has_room.set()
        if self._reading:
            self._reading.reschedule(0)

    def _enqueue(self, item: bytes | Message) -> None:
        self._backlog.append(item)
        if self._writer is None:
            self._writer = asyncio.create_task(self._write())

    async def _write(self) -> None:
        try:
            while self._backlog:
                item = self._backlog.popleft()
                if isinstance(item, bytes):
                    await self._send({"type": "websocket.send", "text": item.decode()})
                    self._backlog_bytes -= len(item)
                else:
                    await self._send(item)
                if not self.congested:
                    self._has_room.set()
        except (OSError, RuntimeError):
            # How servers say that the peer has gone.
            self.closed = True
            self._has_room.set()
        finally:
            self._writer = None
