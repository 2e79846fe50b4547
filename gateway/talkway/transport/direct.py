"""The fast path under Talkway's own server: a frame is built once and written to each transport.

Through ASGI, each socket would need a queue, a task, and its own encoding of every frame.
"""

import struct
from collections.abc import Callable

from starlette.types import Message, Receive
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.http11 import Request
from websockets.protocol import State

from talkway.config.limits import Limits
from talkway.hub.outlet import Frame
from talkway.transport.link import Link

EXTENSION = "talkway.direct"
_FINAL_TEXT = 0x81


class DirectProtocol(WebSocketsSansIOProtocol):
    """Offers itself to the app, as an ASGI extension."""

    shortcut: Callable[[bytes], bool] | None = None
    """The link's, while the app waits for a message."""

    def handle_connect(self, event: Request) -> None:
        super().handle_connect(event)
        if not self.close_sent:
            self.scope["extensions"][EXTENSION] = {"protocol": self}

    def send_receive_event_to_app(self) -> None:
        is_next = len(self.frames) == 1 and self.queue.empty()
        if is_next and self.shortcut and self.shortcut(bytes(self.frames[0])):
            self.frames = []
        else:
            super().send_receive_event_to_app()


class DirectLink(Link):
    def __init__(
        self, protocol: DirectProtocol, receive: Receive, limits: Limits, max_frame_bytes: int
    ) -> None:
        super().__init__(receive, limits, max_frame_bytes)
        self._protocol = protocol
        self._transport = protocol.transport
        self._transport.set_write_buffer_limits(high=self._high_water)
        protocol.conn.max_message_size = max_frame_bytes
        del protocol.request, protocol.response  # A few KiB for each idle socket.

    @property
    def congested(self) -> bool:
        return not self._protocol.writable.is_set()

    def send(self, frame: Frame) -> None:
        if self.closed or self._transport.is_closing():
            return
        if self.congested and self._transport.get_write_buffer_size() > self._limits.backlog_bytes:
            self._close_as_too_slow()
            return
        if frame.encoded is None:
            frame.encoded = _encoded(frame.data)
        self.quiet = False
        self._transport.write(frame.encoded)

    async def finish(self) -> None:
        # Closing a transport waits for its buffer, which a peer that doesn't read never empties.
        if self._transport.get_write_buffer_size() and not self._protocol.close_timer:
            self._protocol.loop.call_later(self._limits.stall_s, self._transport.abort)

    async def _next_message(self) -> Message:
        self._protocol.shortcut = self.shortcut
        try:
            return await self._receive()
        finally:
            self._protocol.shortcut = None

    async def _room(self) -> None:
        await self._protocol.writable.wait()

    def _send_close(self, code: int, reason: str) -> None:
        protocol = self._protocol
        protocol.shortcut = None
        protocol.queue.put_nowait({"type": "websocket.disconnect", "code": code, "reason": reason})
        if self._transport.is_closing() or protocol.conn.state is not State.OPEN:
            return
        protocol.conn.send_close(code, reason)
        protocol.close_sent = True
        self._transport.write(b"".join(protocol.conn.data_to_send()))
        if protocol.read_paused:
            protocol.read_paused = False
            self._transport.resume_reading()
        protocol.close_timer = protocol.loop.call_later(self._limits.stall_s, self._transport.abort)


def _encoded(data: bytes) -> bytes:
    """A server's text frame (RFC 6455, section 5.2)."""
    if len(data) < 126:
        return struct.pack("!BB", _FINAL_TEXT, len(data)) + data
    if len(data) < 65536:
        return struct.pack("!BBH", _FINAL_TEXT, 126, len(data)) + data
    return struct.pack("!BBQ", _FINAL_TEXT, 127, len(data)) + data
