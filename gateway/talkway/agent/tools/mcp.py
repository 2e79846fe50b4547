"""The tools of an MCP server. Import this only where one is configured: `mcp` is an extra."""

import asyncio
import contextlib
import hashlib
import re
from collections.abc import Callable
from functools import partial
from typing import cast

import structlog
from mcp import types
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from pydantic import ValidationError

from talkway.agent.tools import results
from talkway.agent.tools.interface import Tool, ToolContext, ToolOutcome
from talkway.agent.tools.mcp_connection import Connection, NotConnected
from talkway.agent.tools.mcp_results import outcome_of
from talkway.agent.tools.specs import spec_of
from talkway.base.digits import marked
from talkway.base.errors import describe, first_fault
from talkway.base.traces import trace_headers
from talkway.config.tools import McpServerConfig, ToolConfig
from talkway.conversation.schemas import schema_fault
from talkway_protocol.base import JsonObject

log = structlog.get_logger()

CONTEXT_KEY = "talkway/context"
"""Where a call's `_meta` says whom it serves."""

_LISTING_S = 60
_START_S = {"url": 5, "command": 15}
"""How long the gateway's own start waits for a server."""
_FIRST_PAUSE_S = 0.25
_LONGEST_PAUSE_S = {"url": 5, "command": 60}
_LONGEST_NAME = 64
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")
"""MCP allows dots, which providers refuse."""


class McpServer:
    """Tries to list its tools until that works, and again on each new connection."""

    def __init__(self, config: McpServerConfig, on_listed: Callable[[], None]) -> None:
        self.name = config.name
        self.tools: list[Tool] | None = None
        """None until it has listed them."""
        self.skipped: list[str] = []
        self._kind = "command" if config.command else "url"
        self.error: str | None = f"no answer within {_START_S[self._kind]} s"
        self._config = config
        self._on_listed = on_listed
        self._connections: list[Connection] = []
        self._tried = asyncio.Event()
        self._list_is_stale = asyncio.Event()
        self._listing = asyncio.create_task(self._keep_listed())

    async def started(self) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._tried.wait(), _START_S[self._kind])

    async def aclose(self) -> None:
        self._listing.cancel()
        await asyncio.wait([self._listing])
        await asyncio.gather(*(connection.aclose() for connection in self._connections))

    def _connection(self) -> Connection:
        if not self._connections or self._connections[-1].lost:
            closing = [connection for connection in self._connections if not connection.closed]
            self._connections = [*closing, Connection(self._config)]
            self._list_is_stale.set()
        return self._connections[-1]

    async def _keep_listed(self) -> None:
        while True:
            pause_s = _FIRST_PAUSE_S
            while not await self._list():
                await asyncio.sleep(pause_s)
                pause_s = min(2 * pause_s, _LONGEST_PAUSE_S[self._kind])
            await self._list_is_stale.wait()

    async def _list(self) -> bool:
        connection = self._connection()
        self._list_is_stale.clear()
        try:
            async with asyncio.timeout(_LISTING_S):
                listed = await connection.list_tools()
            self.tools, self.skipped = await asyncio.to_thread(self._sorted_out, listed)
        except Exception as error:
            connection.give_up()
            cause = str(error) if isinstance(error, NotConnected) else describe(error)
            if cause != self.error:
                log.warning("mcp_server_unavailable", server=self.name, error=cause)
            self.error = cause
        else:
            self.error = None
            self._on_listed()
        self._tried.set()
        return self.error is None

    def _sorted_out(self, listed: list[JsonObject]) -> tuple[list[Tool], list[str]]:
        """The tools that can be offered, and why the others can't."""
        named = {str(each["name"]): each for each in listed if each.get("name")}
        allowed = named if self._config.allow is None else self._config.allow
        skipped = [
            f"{name} is in the allow list, but the server has only: {', '.join(named)}."
            for name in allowed
            if name not in named
        ]
        tools = []
        for name in filter(allowed.__contains__, named):
            try:
                if (plain := _NOT_IN_A_NAME.sub("_", name)) != name and plain in allowed:
                    raise ValueError(f"it would have the name of {plain}")
                tools.append(self._tool(name, self._config.prefix + plain, named[name]))
            except Exception as error:  # Whatever is wrong with one, the others are offered.
                fault = first_fault(error) if isinstance(error, ValidationError) else error
                skipped.append(f"{name} is left out: {fault}.")
        return tools, skipped

    def _tool(self, name: str, offered_as: str, listed: JsonObject) -> Tool:
        if isinstance(schema := listed.get("inputSchema"), dict):
            schema = {key: value for key, value in schema.items() if value is not None}
        # Its `idempotentHint` is left aside: only the deployment may allow a second run.
        config = ToolConfig(
            name=_shortened(offered_as),
            description=listed.get("description") or "",
            parameters=schema,
            approval=self._config.approval,
            timeout_s=self._config.timeout_s,
        )
        if fault := schema_fault(spec_of(config).parameters):
            raise ValueError(f"providers would refuse it: {fault}")
        return Tool(config, partial(self._call, name))

    async def _call(self, name: str, arguments_json: str, context: ToolContext) -> ToolOutcome:
        try:
            try:
                result = await self._send(name, arguments_json, context)
            except SessionNotFoundError:
                # By the protocol, that refusal means that the call wasn't read.
                result = await self._send(name, arguments_json, context)
        except NotConnected:
            return results.failure("The tool's server could not be reached, so it did not run.")
        except ConnectionClosedError:
            return results.failure("The tool's server did not reply. It may have taken effect.")
        for block in result.content if self._config.cite else ():
            if isinstance(block, types.ResourceLink):
                context.cite(str(block.uri), block.title or block.name)
        return await asyncio.to_thread(outcome_of, result)

    async def _send(
        self, name: str, arguments_json: str, context: ToolContext
    ) -> types.CallToolResult:
        await self._connection().confirm_session()
        meta = cast(types.RequestParamsMeta, {CONTEXT_KEY: context.to_wire(), **trace_headers()})

        async def on_progress(progress: float, total: float | None, message: str | None) -> None:
            numbers = [progress, total] if total else [progress]
            context.progress(message or "/".join(f"{round(each, 2):.15g}" for each in numbers))

        async with self._connection().client() as client:
            return await client.call_tool(
                name, marked(arguments_json), progress_callback=on_progress, meta=meta
            )


def _shortened(name: str) -> str:
    if len(name) <= _LONGEST_NAME:
        return name
    ending = "_" + hashlib.sha256(name.encode()).hexdigest()[:8]
    return name[: _LONGEST_NAME - len(ending)] + ending
