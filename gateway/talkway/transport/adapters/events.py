"""Server-sent events as a `Connection`: bounded, and closed when the node drains."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from talkway.base.errors import as_refusal
from talkway.config.limits import Limits
from talkway.hub import Encoded
from talkway.transport.adapters.following import DISCONNECTED, Follower, StreamPlan
from talkway.transport.adapters.narrator import Emit, Narrator
from talkway.transport.adapters.visit import Visit
from talkway.transport.connection import FAST_PATH, AsgiConnection
from talkway_protocol.errors import TalkwayError
from talkway_store import StoreUnavailable

if TYPE_CHECKING:
    from talkway.transport.direct import DirectHttpProtocol

_NORMAL_CLOSURE = 1000
_HEADERS = {
    "Content-Type": "text/event-stream",
    "Cache-Control": "no-store, no-transform",
    "X-Accel-Buffering": "no",
}

_Handler = Callable[[Request], Awaitable[Response]]


def refusing(handler: _Handler, refusal: Callable[[Request, TalkwayError], Response]) -> _Handler:
    """Words the errors from before a stream has begun in a client's own protocol."""

    async def handle(request: Request) -> Response:
        try:
            return await handler(request)
        except (TalkwayError, StoreUnavailable) as error:
            return refusal(request, as_refusal(error))

    return handle


class EventStream(Response):
    """Tells of `plan` through the narrator that `narrate` makes."""

    def __init__(
        self,
        visit: Visit,
        plan: StreamPlan,
        narrate: Callable[[Emit], Narrator],
        *,
        headers: Mapping[str, str] | None = None,
        last_event: bytes | None = None,
    ) -> None:
        self.init_headers({**_HEADERS, **(headers or {})})
        self._visit = visit
        self._plan = plan
        self._narrate = narrate
        self._last_event = last_event

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        visit, services = self._visit, self._visit.services
        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        connection = _connection_for(scope, receive, send, services.limits)
        narrator = self._narrate(connection.emit)
        follower = visit.follower(narrator, connection)
        connection.on_close = lambda reason: follower.fail(TalkwayError(DISCONNECTED, reason))
        async with services.connections.keeping(connection):
            watching = asyncio.create_task(self._watch(connection, receive, follower))
            try:
                await follower.follow(self._plan)
            finally:
                watching.cancel()
            if self._last_event:
                connection.emit(self._last_event)
            connection.close(_NORMAL_CLOSURE)

    async def _watch(
        self, connection: "_EventConnection", receive: Receive, follower: Follower
    ) -> None:
        """Keeps proxies from closing a quiet stream, until its reader leaves."""
        while True:
            try:
                async with asyncio.timeout(self._visit.services.heartbeat_s / 2):
                    if (await receive())["type"] == "http.disconnect":
                        follower.detach()
                        return
            except TimeoutError:
                quiet, connection.quiet = connection.quiet, True
                if quiet:
                    connection.write(b":\n\n")


class _EventConnection(AsgiConnection):
    """Works under any ASGI server."""

    on_close: Callable[[str], None]
    """May emit one last event."""

    def __init__(self, receive: Receive, send: Send, limits: Limits) -> None:
        async def as_http(message: Message) -> None:
            more = "text" in message
            body = message["text"].encode() if more else self._last_words
            await send({"type": "http.response.body", "body": body, "more_body": more})

        super().__init__(receive, as_http, limits, 0)
        self._last_words = b""

    def emit(self, event: bytes) -> None:
        if self.closed:
            # The last event goes out even past a full backlog, or a cut stream would look complete.
            self._last_words = self._last_words or b"data: %b\n\n" % event
        else:
            self.write(b"data: %b\n\n" % event)

    def write(self, data: bytes) -> None:
        self.send(Encoded(data))

    def _send_close(self, code: int, reason: str) -> None:
        self.on_close(reason)
        super()._send_close(code, reason)


class _DirectEventConnection(_EventConnection):
    """The fast path under Talkway's own server: no queue and no task between token and socket."""

    def __init__(
        self, protocol: "DirectHttpProtocol", receive: Receive, send: Send, limits: Limits
    ) -> None:
        super().__init__(receive, send, limits)
        self._flow = protocol.flow
        self._transport = protocol.transport

    @property
    def congested(self) -> bool:
        return self._flow.write_paused

    def write(self, data: bytes) -> None:
        if self.closed or self._transport.is_closing():
            return
        if self._flow.write_paused and self._backlog_is_full():
            self._close_as_too_slow()
            return
        self.quiet = False
        self._transport.write(b"%x\r\n%b\r\n" % (len(data), data))  # RFC 9112, section 7.1

    async def finish(self) -> None:
        await super().finish()
        # Closing a transport waits for its buffer, which a peer that doesn't read never empties.
        if self._flow.write_paused:
            self._transport.abort()

    async def _room(self) -> None:
        await self._flow.drain()

    def _backlog_is_full(self) -> bool:
        return self._transport.get_write_buffer_size() > self._limits.backlog_bytes


def _connection_for(scope: Scope, receive: Receive, send: Send, limits: Limits) -> _EventConnection:
    protocol = scope.get("state", {}).get(FAST_PATH)
    # Only such a response is chunked.
    if protocol and scope["http_version"] == "1.1" and scope["method"] != "HEAD":
        return _DirectEventConnection(protocol, receive, send, limits)
    return _EventConnection(receive, send, limits)
