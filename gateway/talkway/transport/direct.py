"""The fast path under Talkway's own server: a frame is built once and written to each transport.

Through ASGI, each socket would need a queue, a task, and its own encoding of every frame.

It builds on uvicorn's internals, so only `server.py` loads it, on the versions that it lists.
"""

import asyncio
import struct
from collections.abc import Callable

import h11
from starlette.types import Message, Receive
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.frames import Frame as WireFrame
from websockets.frames import apply_mask  # type: ignore[attr-defined]
from websockets.http11 import Request
from websockets.protocol import State

from talkway.config.limits import Limits
from talkway.hub import Frame
from talkway.transport.connection import FAST_PATH, Connection

_FINAL_TEXT = 0x81
_MASKED = 0x80
_MASK_BYTES = 4
_TWO_BYTE_SIZE = 126
_SHORT_BYTES = 4096
"""No setting puts the frame limit lower."""
_LONGEST_TEXT = 1024 * 1024
_LINGER_S = 1


class DirectProtocol(WebSocketsSansIOProtocol):
    """Offers itself to the app, as an ASGI extension."""

    shortcut: Callable[[bytes], bool] | None = None
    """The connection's, while the app waits for a message."""
    _unparsed = 0
    """Bytes that the parser was given and hasn't made a frame of. Zero between frames."""

    def handle_connect(self, event: Request) -> None:
        super().handle_connect(event)
        if not self.close_sent:
            self.scope["extensions"][FAST_PATH] = {"protocol": self}

    def connection(self, receive: Receive, limits: Limits, max_frame_bytes: int) -> Connection:
        return DirectConnection(self, receive, limits, max_frame_bytes)

    def data_received(self, data: bytes) -> None:
        if self.shortcut and not self._unparsed and not self.frames and self.queue.empty():
            data = _offer_frames(data, self.shortcut)
        if data:
            self._unparsed += len(data) if self.handshake_initiated else 0
            super().data_received(data)

    def handle_events(self) -> None:
        sizes = (len(event.data) for event in self.conn.events if isinstance(event, WireFrame))
        self._unparsed -= sum(len(_header(size)) + _MASK_BYTES + size for size in sizes)
        super().handle_events()

    def send_receive_event_to_app(self) -> None:
        # As text, a long message would take up to four times the room, only to be encoded again.
        if sum(map(len, self.frames)) > _LONGEST_TEXT:
            self.curr_msg_data_type = "bytes"
        super().send_receive_event_to_app()

    def handle_parser_exception(self) -> None:
        """Closes later than uvicorn: unread input causes a reset, which can lose the close code."""
        close = self.conn.close_sent
        assert close
        self.tell_app_of_close(close.code, close.reason)
        self.transport.write(b"".join(self.conn.data_to_send()))
        self.transport.pause_reading()
        self.stop_keepalive()
        self.close_sent = True
        self.close_timer = self.loop.call_later(_LINGER_S, self.transport.abort)

    def tell_app_of_close(self, code: int, reason: str) -> None:
        self.queue.put_nowait({"type": "websocket.disconnect", "code": code, "reason": reason})


class DirectHttpProtocol(H11Protocol):
    """Offers itself likewise, so that an event stream can write to its transport."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.app_state = self.app_state | {FAST_PATH: self}

    def handle_websocket_upgrade(self, event: h11.Request) -> None:
        del self.app_state[FAST_PATH]  # Or each socket would keep this protocol alive.
        super().handle_websocket_upgrade(event)


class DirectConnection(Connection):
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
        if self.closed or self._protocol.close_sent or self._transport.is_closing():
            return
        if self.congested and self._transport.get_write_buffer_size() > self._limits.backlog_bytes:
            self._close_as_too_slow()
            return
        if frame.encoded is None:
            frame.encoded = _header(len(frame.data)) + frame.data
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
        protocol.tell_app_of_close(code, reason)
        if self._transport.is_closing() or protocol.conn.state is not State.OPEN:
            return
        protocol.conn.send_close(code, reason)
        protocol.close_sent = True
        self._transport.write(b"".join(protocol.conn.data_to_send()))
        if protocol.read_paused:
            protocol.read_paused = False
            self._transport.resume_reading()
        protocol.close_timer = protocol.loop.call_later(self._limits.stall_s, self._transport.abort)


def _header(size: int) -> bytes:
    """Of a server's text frame (RFC 6455, section 5.2)."""
    if size < _TWO_BYTE_SIZE:
        return bytes((_FINAL_TEXT, size))
    if size < 65536:
        return struct.pack("!BBH", _FINAL_TEXT, _TWO_BYTE_SIZE, size)
    return struct.pack("!BBQ", _FINAL_TEXT, _TWO_BYTE_SIZE + 1, size)


def _offer_frames(data: bytes, take: Callable[[bytes], bool]) -> bytes:
    """Offers the short, whole text frames that `data` starts with, and returns what is left.

    The general parser costs several times what a token's own handling does.
    """
    at = 0
    while len(data) - at >= 4 and data[at] == _FINAL_TEXT:
        size, mask_at = data[at + 1] - _MASKED, at + 2
        if size == _TWO_BYTE_SIZE:
            size, mask_at = data[at + 2] << 8 | data[at + 3], at + 4
        elif not 0 <= size < _TWO_BYTE_SIZE:
            break
        start = mask_at + _MASK_BYTES
        end = start + size
        if end > len(data) or size > _SHORT_BYTES:
            break
        if not take(apply_mask(data[start:end], data[mask_at:start])):
            break
        at = end
    return data[at:]
