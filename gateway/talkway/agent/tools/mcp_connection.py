"""One session with an MCP server, from its start until it is lost or closed."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any

import anyio
import httpx2
import mcp
import structlog
from mcp.client.streamable_http import streamable_http_client
from pydantic import SecretStr

from talkway.agent.tools.results import MAX_RESULT_BYTES
from talkway.base.errors import describe
from talkway.config.tools import McpServerConfig

log = structlog.get_logger()

_HANDSHAKE_S = 60
"""A command such as `npx` may first download the server."""


class NotConnected(Exception):
    pass


class Connection:
    """Lives in a task of its own, since `mcp` must be left by the task that entered it."""

    def __init__(self, config: McpServerConfig) -> None:
        self._config = config
        self._client: mcp.Client | None = None
        self._problem = "it was closed"
        self._refusal: str | None = None
        self._settled = asyncio.Event()
        self._lost = asyncio.Event()
        self._life = anyio.CancelScope(deadline=anyio.current_time() + _HANDSHAKE_S)
        self._task = asyncio.create_task(self._hold())

    @property
    def lost(self) -> bool:
        return self._lost.is_set()

    @property
    def closed(self) -> bool:
        return self._task.done()

    async def client(self) -> mcp.Client:
        await self._settled.wait()
        if self._client is None:
            raise NotConnected(self._problem)
        return self._client

    def give_up(self) -> None:
        self._lost.set()

    async def aclose(self) -> None:
        # Unlike the task's own cancellation, this lets `mcp` stop the server's process.
        self._life.cancel()
        await self._task

    async def _hold(self) -> None:
        try:
            with self._life:
                transport = self._over_stdio() if self._config.command else self._over_http()
                async with mcp.Client(transport, cache=None) as self._client:
                    self._life.deadline = float("inf")
                    self._settled.set()
                    await self._lost.wait()
                    log.warning("mcp_server_lost", server=self._config.name)
            self._problem = f"no answer within {_HANDSHAKE_S} s"
        except Exception as error:
            self._problem = self._refusal or describe(error)
            if self._settled.is_set():
                log.warning("mcp_server_lost", server=self._config.name)
        finally:
            self._client = None
            self._lost.set()
            self._settled.set()

    @asynccontextmanager
    async def _over_stdio(self) -> AsyncIterator[Any]:
        """Relays the server's output to see it end, so that no call is sent to a dead process."""
        program, *args = self._config.command or ()
        server = mcp.StdioServerParameters(command=program, args=args, env=_plain(self._config.env))
        sink, relayed = anyio.create_memory_object_stream[Any]()

        async def relay(output: Any) -> None:
            async with sink:
                try:
                    async for message in output:
                        await sink.send(message)
                except anyio.BrokenResourceError:
                    pass  # the session has ended first
                self._lost.set()

        async with (
            mcp.stdio_client(server) as (output, requests),
            anyio.create_task_group() as jobs,
        ):
            jobs.start_soon(relay, output)
            yield relayed, requests
            jobs.cancel_scope.cancel()

    @asynccontextmanager
    async def _over_http(self) -> AsyncIterator[Any]:
        async def note(response: httpx2.Response) -> None:
            # `mcp` reports a 401 and a 502 in the same words.
            self._refusal = f"HTTP {response.status_code}" if response.is_error else None

        client = httpx2.AsyncClient(
            event_hooks={"response": [note]},
            headers=_plain(self._config.headers),
            timeout=None,
            limits=httpx2.Limits(max_connections=None, keepalive_expiry=1),
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
        )
        transport = streamable_http_client(
            str(self._config.url),
            http_client=client,
            max_sse_event_size=MAX_RESULT_BYTES,
            keep_open_on_network_error=True,  # one call's failure is not the others'
        )
        async with client, transport as streams:
            yield streams


def _plain(secrets: Mapping[str, SecretStr]) -> dict[str, str]:
    return {name: secret.get_secret_value() for name, secret in secrets.items()}
