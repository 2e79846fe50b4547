"""All of a node's open sockets."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.types import Receive, Scope, Send

from talkway.config.limits import Limits
from talkway.metrics import Metrics
from talkway.transport.connection import FAST_PATH, AsgiConnection, Connection
from talkway_protocol.errors import CloseCode

_CLOSE_STEP_S = 0.02
_RESTARTING = "This node is shutting down."


class Connections:
    def __init__(self, limits: Limits, metrics: Metrics) -> None:
        self._limits = limits
        self._metrics = metrics
        self._open: dict[Connection, None] = {}
        self._closing = False

    def __len__(self) -> int:
        return len(self._open)

    @asynccontextmanager
    async def accept(
        self, scope: Scope, receive: Receive, send: Send, max_frame_bytes: int
    ) -> AsyncIterator[Connection]:
        await receive()
        await send({"type": "websocket.accept"})
        connection: Connection
        if direct := scope.get("extensions", {}).get(FAST_PATH):
            connection = direct["protocol"].connection(receive, self._limits, max_frame_bytes)
        else:
            connection = AsgiConnection(receive, send, self._limits, max_frame_bytes)
        async with self.keeping(connection):
            yield connection

    @asynccontextmanager
    async def keeping(self, connection: Connection) -> AsyncIterator[None]:
        """Has it take part in draining, and closes it in the end."""
        self._open[connection] = None
        if self._closing:
            connection.close(CloseCode.RESTARTING, _RESTARTING)
        try:
            yield
        finally:
            del self._open[connection]
            connection.close(CloseCode.INTERNAL)
            self._metrics.closed(connection.close_code)
            await connection.finish()

    async def close_all(self, within_s: float) -> None:
        """A few at a time, so that the other nodes don't get everyone at once."""
        self._closing = True
        connections = list(self._open)
        at_once = int(len(connections) * _CLOSE_STEP_S / within_s) + 1
        for number, connection in enumerate(connections):
            if number and number % at_once == 0:
                await asyncio.sleep(_CLOSE_STEP_S)
            connection.close(CloseCode.RESTARTING, _RESTARTING)
