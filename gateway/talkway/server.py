"""Talkway's own server: uvicorn with the fast path for sockets, and a drain before it stops."""

import asyncio
import signal
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

import structlog
import uvicorn
from starlette.applications import Starlette

from talkway.config.limits import Limits
from talkway.gateway import Gateway

log = structlog.get_logger()

_KNOWN_UVICORN = "0.58"
"""The release whose internals the fast path is tested with. Any other serves plain ASGI."""
_BACKLOG = 8192
_LAST_WORDS_S = 2
"""For requests and close frames that are on their way after the drain."""


class ListenError(Exception):
    """The address can't be used. The message is one line."""


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # A signal must start the drain, not stop the server.


def listen(host: str, port: int, *, shared: bool = False) -> socket.socket:
    """The system spreads connections over the `shared` listeners of one port."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server(
            (host, port), family=family, backlog=_BACKLOG, reuse_port=shared
        )
    except OSError as error:
        raise ListenError(f"can't listen on {host}:{port}: {error.strerror}") from None
    # Connections inherit it. uvloop sets it by itself, but asyncio doesn't for such a listener, and
    # a frame would then wait 40 ms for the acknowledgement of the one before it.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@asynccontextmanager
async def serving(app: Starlette, listener: socket.socket) -> AsyncIterator[None]:
    """Serves an app of `create_app` until the block ends, and then drains it."""
    gateway: Gateway = app.state.gateway
    limits = gateway.settings.limits
    is_known = uvicorn.__version__.startswith(f"{_KNOWN_UVICORN}.")
    config = uvicorn.Config(
        app,
        lifespan="off",
        log_config=None,
        access_log=False,
        server_header=False,
        backlog=_BACKLOG,
        ws_per_message_deflate=False,  # It would more than double a socket's memory.
        timeout_keep_alive=75,  # Above the usual proxy's 60 s, so that the proxy closes first.
        timeout_graceful_shutdown=_LAST_WORDS_S,
        **(_fast_path(limits) if is_known else _plain_asgi(limits)),
    )
    server = _Server(config)
    async with gateway.running():
        task = asyncio.create_task(server.serve([listener]))
        log.info("listening", url=url_of(listener))
        try:
            yield
        finally:
            await gateway.drain()
            server.should_exit = True
            if is_known:  # Otherwise uvicorn's own timeout ends the wait for stalled peers.
                await asyncio.wait([task], timeout=_LAST_WORDS_S / 2)
                for connection in list(server.server_state.connections):
                    connection.transport.abort()
            await task


def _fast_path(limits: Limits) -> dict[str, Any]:
    from talkway.transport.direct import DirectHttpProtocol, DirectProtocol

    return {"http": DirectHttpProtocol, "ws": DirectProtocol, "ws_max_size": limits.frame_bytes}


def _plain_asgi(limits: Limits) -> dict[str, Any]:
    advice = (
        f"Serving plain ASGI, which costs more for each socket and token: the fast path needs "
        f"uvicorn {_KNOWN_UVICORN}, and this is {uvicorn.__version__}."
    )
    log.warning("no_fast_path", advice=advice)
    # It has one limit for all sockets. Each connection then applies its own.
    return {"ws_max_size": max(limits.frame_bytes, limits.body_bytes)}


async def until_signalled() -> None:
    """Returns on SIGTERM or SIGINT. A second one then ends the process at once."""
    loop, signalled = asyncio.get_running_loop(), asyncio.Event()
    signals = (signal.SIGTERM, signal.SIGINT)
    for number in signals:
        loop.add_signal_handler(number, signalled.set)
    await signalled.wait()
    for number in signals:
        loop.remove_signal_handler(number)
        signal.signal(number, signal.SIG_DFL)
    log.info("draining")
