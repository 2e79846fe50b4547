"""One connection to an MCP server, from its handshake until it is lost or closed."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping
from typing import Any

import anyio
import httpx2
import mcp
import structlog
from mcp import types
from mcp.shared.exceptions import MCPError, SessionNotFoundError
from pydantic import SecretStr

from talkway.agent.tools.mcp_transports import over_http, over_stdio
from talkway.base.errors import describe
from talkway.config.tools import McpServerConfig
from talkway_protocol.base import JsonObject

log = structlog.get_logger()

_HANDSHAKE_S = 60
"""A command such as `npx` may first download the server."""
_PING_S = 10


class NotConnected(Exception):
    pass


class Connection:
    """Lives in a task of its own, since `mcp` must be left by the task that entered it."""

    def __init__(self, config: McpServerConfig) -> None:
        self._config = config
        self._client: mcp.Client | None = None
        self._problem = "it was closed"
        self._refusal: str | None = None
        self._has_session = False
        self._requests = 0
        self._idle = asyncio.Event()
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

    def give_up(self) -> None:
        """It closes once the requests that are under way have ended."""
        self._lost.set()

    async def aclose(self) -> None:
        # Unlike the task's own cancellation, this lets the transport stop the server's process.
        self._life.cancel()
        await self._task

    @contextlib.asynccontextmanager
    async def client(self) -> AsyncIterator[mcp.Client]:
        await self._settled.wait()
        if self._client is None:
            raise NotConnected(self._problem)
        self._requests += 1
        try:
            yield self._client
        except SessionNotFoundError:
            self.give_up()
            raise
        finally:
            self._requests -= 1
            if not self._requests:
                self._idle.set()

    async def confirm_session(self) -> None:
        """Gives up unless the server still knows its session.

        Servers refuse a forgotten one in many ways, and few of those prove that a call didn't run.
        So a ping goes ahead of the call.
        """
        if not self._has_session or self.lost:
            return
        try:
            async with asyncio.timeout(_PING_S), self.client() as client:
                await client.session.send_ping()
        except Exception as error:
            if not (isinstance(error, MCPError) and error.code == types.METHOD_NOT_FOUND):
                self.give_up()

    async def list_tools(self) -> list[JsonObject]:
        """As the server wrote them, and unchecked."""
        tools: dict[str, JsonObject] = {}
        cursor: str | None = None
        asked: set[str | None] = set()
        async with self.client() as client:
            while cursor not in asked:  # None or a repeat ends the list. "" is a cursor too.
                asked.add(cursor)
                page = await client.list_tools(cursor=cursor)
                tools |= {tool.name: tool.meta or {} for tool in page.tools}
                cursor = page.next_cursor
        return list(tools.values())

    async def _hold(self) -> None:
        try:
            with self._life:
                async with mcp.Client(
                    self._transport(),
                    cache=None,
                    middleware=[_wrap_listed_tools],
                    # The tool has run by then, and its result is worth more than a complaint.
                    validate_tool_results=False,
                ) as self._client:
                    self._life.deadline = float("inf")
                    self._settled.set()
                    await self._lost.wait()
                    log.warning("mcp_server_lost", server=self._config.name)
                    while self._requests:
                        self._idle.clear()
                        await self._idle.wait()
            self._problem = f"no answer within {_HANDSHAKE_S} s"
        except Exception as error:
            self._problem = self._refusal or describe(error)
            if self._settled.is_set():
                log.warning("mcp_server_lost", server=self._config.name)
        finally:
            self._client = None
            self._lost.set()
            self._settled.set()

    def _transport(self) -> Any:
        config = self._config
        if config.command:
            return over_stdio(config.command, _plain(config.env), self.give_up)
        return over_http(str(config.url), _plain(config.headers), self._note)

    def _note(self, response: httpx2.Response) -> None:
        # `mcp` reports a 401 and a 502 in the same words.
        self._refusal = f"HTTP {response.status_code}" if response.is_error else None
        self._has_session |= response.is_success and "mcp-session-id" in response.headers
        if response.is_error and self._settled.is_set() and not self._has_session:
            self.give_up()  # It may have come back with another version of the protocol.


async def _wrap_listed_tools(message: Any, call_next: Any) -> Any:
    """`mcp` refuses a whole list for one odd tool, so each passes in the `_meta` of a plain one."""
    result = await call_next(message)
    if message.method != "tools/list":
        return result
    return result | {"tools": [_wrapped(t) for t in result["tools"] if isinstance(t, dict)]}


def _wrapped(tool: JsonObject) -> JsonObject:
    schema: JsonObject = {"type": "object"}
    match tool:
        case {"inputSchema": {"properties": dict(properties)}}:
            # They say which arguments `mcp` must repeat in headers.
            schema["properties"] = {k: v for k, v in properties.items() if isinstance(v, dict)}
    return {"name": str(tool.get("name")), "inputSchema": schema, "_meta": tool}


def _plain(secrets: Mapping[str, SecretStr]) -> dict[str, str]:
    return {name: secret.get_secret_value() for name, secret in secrets.items()}
