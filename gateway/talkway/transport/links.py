"""All of a node's open sockets."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.types import Receive, Scope, Send

from talkway.config.limits import Limits
from talkway.metrics import Metrics
from talkway.transport.direct import EXTENSION, DirectLink
from talkway.transport.link import AsgiLink, Link
from talkway_protocol.errors import CloseCode

_CLOSE_STEP_S = 0.02
_RESTARTING = "This node is shutting down."


class Links:
    def __init__(self, limits: Limits, metrics: Metrics) -> None:
        self._limits = limits
        self._metrics = metrics
        self._open: set[Link] = set()
        self._closing = False

    def __len__(self) -> int:
        return len(self._open)

    @asynccontextmanager
    async def accept(
        self, scope: Scope, receive: Receive, send: Send, max_frame_bytes: int
    ) -> AsyncIterator[Link]:
        await receive()
        await send({"type": "websocket.accept"})
        link: Link
        if direct := scope.get("extensions", {}).get(EXTENSION):
            link = DirectLink(direct["protocol"], receive, self._limits, max_frame_bytes)
        else:
            link = AsgiLink(receive, send, self._limits, max_frame_bytes)
        async with self.keeping(link):
            yield link

    @asynccontextmanager
    async def keeping(self, link: Link) -> AsyncIterator[None]:
        """Has it take part in draining, and closes it in the end."""
        self._open.add(link)
        if self._closing:
            link.close(CloseCode.RESTARTING, _RESTARTING)
        try:
            yield
        finally:
            self._open.discard(link)
            link.close(CloseCode.INTERNAL)
            self._metrics.closed(link.close_code)
            await link.finish()

    async def close_all(self, within_s: float) -> None:
        """A few at a time, so that the other nodes don't get everyone at once."""
        self._closing = True
        links = list(self._open)
        at_once = int(len(links) * _CLOSE_STEP_S / within_s) + 1
        for number, link in enumerate(links):
            if number and number % at_once == 0:
                await asyncio.sleep(_CLOSE_STEP_S)
            link.close(CloseCode.RESTARTING, _RESTARTING)
