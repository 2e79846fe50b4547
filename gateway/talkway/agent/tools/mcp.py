"""The tools of an MCP server. Import this only where one is configured: `mcp` is an extra."""

import asyncio
import json
import re
from functools import partial

import mcp
from mcp import types
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from pydantic import ValidationError

from talkway.agent.tools import results
from talkway.agent.tools.interface import Tool, ToolContext, ToolOutcome, ToolSetupError
from talkway.agent.tools.mcp_connection import Connection, NotConnected
from talkway.base.errors import describe, first_fault
from talkway.config.tools import McpServerConfig, ToolConfig

CONTEXT_KEY = "talkway/context"
"""Where a call's `_meta` says whom it serves."""

_LISTING_S = 60
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")
"""MCP allows dots, which providers refuse."""


class McpServer:
    """Starts to connect at once, and again when a call finds the connection lost."""

    def __init__(self, config: McpServerConfig) -> None:
        self._config = config
        self._connections = [Connection(config)]

    async def aclose(self) -> None:
        await asyncio.gather(*(connection.aclose() for connection in self._connections))

    async def tools(self) -> list[Tool]:
        server, allowed = self._config.name, self._config.allow
        try:
            async with asyncio.timeout(_LISTING_S):
                listed = await _list_tools(await self._connections[-1].client())
        except Exception as error:
            cause = error if isinstance(error, NotConnected) else describe(error)
            raise ToolSetupError(f"The MCP server {server} gave no tools: {cause}") from error
        if missing := sorted(set(allowed or ()) - listed.keys()):
            raise ToolSetupError(
                f"The MCP server {server} has no tool {missing[0]}. It has: {', '.join(listed)}"
            )
        return [self._tool(t) for t in listed.values() if allowed is None or t.name in allowed]

    def _tool(self, listed: types.Tool) -> Tool:
        # Its `idempotentHint` is left aside: only the deployment may allow a second run.
        try:
            config = ToolConfig(
                name=self._config.prefix + _NOT_IN_A_NAME.sub("_", listed.name),
                description=listed.description or "",
                parameters=listed.input_schema,
                approval=self._config.approval,
                timeout_s=self._config.timeout_s,
            )
        except ValidationError as error:
            raise ToolSetupError(
                f"Leave {listed.name} out of the allow list of the MCP server {self._config.name}: "
                f"{first_fault(error)}"
            ) from error
        return Tool(config, partial(self._call, listed.name))

    async def _call(self, name: str, arguments_json: str, context: ToolContext) -> ToolOutcome:
        try:
            try:
                result = await self._send(name, arguments_json, context)
            except SessionNotFoundError:
                # The server restarted, and refused the call unread.
                result = await self._send(name, arguments_json, context)
        except NotConnected:
            return results.failure("The tool's server could not be reached, so it did not run.")
        except ConnectionClosedError:
            return results.failure("The tool's server did not reply. It may have taken effect.")
        return _outcome(result)

    async def _send(
        self, name: str, arguments_json: str, context: ToolContext
    ) -> types.CallToolResult:
        if self._connections[-1].lost:
            closing = [connection for connection in self._connections if not connection.closed]
            self._connections = [*closing, Connection(self._config)]
        connection = self._connections[-1]
        client = await connection.client()
        meta: types.RequestParamsMeta = {CONTEXT_KEY: context.to_wire()}  # type: ignore[misc]
        try:
            return await client.call_tool(name, json.loads(arguments_json), meta=meta)
        except SessionNotFoundError:
            connection.give_up()
            raise


async def _list_tools(client: mcp.Client) -> dict[str, types.Tool]:
    tools: dict[str, types.Tool] = {}
    cursor: str | None = None
    asked: set[str | None] = set()
    while cursor not in asked:  # None or a repeat ends the list. "" is a cursor like any other.
        asked.add(cursor)
        page = await client.list_tools(cursor=cursor)
        tools |= {tool.name: tool for tool in page.tools}
        cursor = page.next_cursor
    return tools


def _outcome(result: types.CallToolResult) -> ToolOutcome:
    text = "\n".join(map(_as_text, result.content))
    if result.is_error:
        return results.failure(text or "The tool failed.")
    if not result.content:
        return results.from_value(result.structured_content)
    return results.from_text(text)


def _as_text(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent(text=text):
            return text
        case types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.EmbeddedResource(resource=resource) | (types.ResourceLink() as resource):
            return f"[resource: {resource.uri}]"
    return f"[{block.type} left out]"
