"""Gathers a deployment's tools, and runs a call so that it always ends in a result."""

import asyncio
import traceback
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from itertools import chain
from typing import TYPE_CHECKING, Any, Self

import structlog

from talkway.agent.tools import http, results
from talkway.agent.tools.functions import function_tool, imported
from talkway.agent.tools.interface import (
    ServerStatus,
    Tool,
    ToolContext,
    ToolOutcome,
    ToolRunner,
    ToolSetupError,
)
from talkway.agent.tools.specs import spec_of
from talkway.base.errors import describe
from talkway.base.requests import http_client
from talkway.base.tasks import Tasks
from talkway.config.tools import Approval, McpServerConfig, ToolConfig
from talkway.conversation.rules import Rules, ToolPolicy
from talkway_protocol.model_input import ToolSpec

if TYPE_CHECKING:
    from talkway.agent.tools.mcp import McpServer

log = structlog.get_logger()


class Toolbox:
    """Enter it first: that imports the functions and asks the MCP servers for their tools."""

    def __init__(
        self,
        tools: Sequence[ToolConfig],
        mcp_servers: Sequence[McpServerConfig],
        functions: Sequence[Callable[..., Any]] = (),
    ) -> None:
        self._tables = tools
        self._mcp_servers = mcp_servers
        self._functions = functions
        self._tasks = Tasks()
        self._own: list[Tool] = []
        self._offered: dict[McpServer, list[Tool]] = {}
        self._skipped: dict[McpServer, list[str]] = {}
        self._runners: dict[str, ToolRunner] = {}
        self._specs: list[ToolSpec] = []
        self._policies: dict[str, ToolPolicy] = {}
        self._is_open = False

    @property
    def specs(self) -> Sequence[ToolSpec]:
        """What the built-in model is offered. A live view: MCP servers' tools come and go."""
        return self._specs

    @property
    def policies(self) -> Mapping[str, ToolPolicy]:
        """What the hub enforces, also for the tools of your own agents. A live view too."""
        return self._policies

    @property
    def servers(self) -> list[ServerStatus]:
        return [
            ServerStatus(server.name, len(tools), server.error, self._skipped[server])
            for server, tools in self._offered.items()
        ]

    async def __aenter__(self) -> Self:
        _refuse_repeats(table.name for table in self._tables)
        async with AsyncExitStack() as resources:
            self._own = [function_tool(function) for function in self._functions]
            self._own += await self._declared_tools(resources)
            _refuse_repeats(tool.config.name for tool in self._own)
            await self._start_servers(resources)
            self._is_open = True
            self._gather()
            self._resources = resources.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._resources.aclose()

    async def run(self, name: str, arguments_json: str, context: ToolContext) -> ToolOutcome:
        """Raises nothing but the caller's own cancellation."""
        if name not in self._runners:
            return results.failure(f"There is no tool named {name}.")
        timeout_s = self.policies[name].timeout.total_seconds()
        # In a task of its own, so that a tool that ignores its cancellation holds nobody up.
        task = self._tasks.spawn(self._attempt(name, arguments_json, context))
        try:
            done, _ = await asyncio.wait([task], timeout=timeout_s)
        finally:
            task.cancel()
        if done:
            return task.result()
        log.warning("tool_timed_out", tool=name, call=context.call)
        return results.failure(
            f"The tool gave no result within {timeout_s:g} s. It may have taken effect."
        )

    async def _attempt(self, name: str, arguments_json: str, context: ToolContext) -> ToolOutcome:
        try:
            return await self._runners[name](arguments_json, context)
        except asyncio.CancelledError:
            return results.failure("The tool was cancelled.")
        except (Exception, SystemExit, BaseExceptionGroup) as error:
            # The exception's own words may quote the conversation, so they stay out of the log.
            place = traceback.extract_tb(error.__traceback__)[-1]
            at = f"{place.filename}:{place.lineno}"
            log.warning(
                "tool_raised", tool=name, call=context.call, error=type(error).__name__, at=at
            )
            return results.failure(describe(error))

    async def _declared_tools(self, resources: AsyncExitStack) -> list[Tool]:
        tools = [Tool(table, None) for table in self._tables if table.client]
        tools += [function_tool(imported(t.function), t.name) for t in self._tables if t.function]
        if endpoints := [table for table in self._tables if table.url]:
            client = await resources.enter_async_context(http_client())
            tools += [Tool(table, partial(http.post, client, table)) for table in endpoints]
        return tools

    async def _start_servers(self, resources: AsyncExitStack) -> None:
        if not self._mcp_servers:
            return
        if not find_spec("mcp"):
            raise ToolSetupError("MCP servers need an extra: pip install 'talkway[mcp]'")
        from talkway.agent.tools.mcp import McpServer  # takes over a second

        self._offered = {McpServer(config, self._gather): [] for config in self._mcp_servers}
        for server in self._offered:
            resources.push_async_callback(server.aclose)
        await asyncio.gather(*(server.started() for server in self._offered))

    def _gather(self) -> None:
        """It never waits, so no tool can be seen without its policy."""
        if not self._is_open:
            return
        listed = {server: server.tools or [] for server in self._offered}
        tools = [*self._own, *chain.from_iterable(listed.values())]
        names = Counter(tool.config.name for tool in tools)
        for server, its_tools in listed.items():
            self._offer(server, its_tools, names)
        present = [*self._own, *chain.from_iterable(self._offered.values())]
        tables = {table.name: table for table in self._tables}
        offered = [tables.pop(config.name, config).over(config) for config, _ in present]
        if tables:
            # A misspelt name looks the same, and would leave the real tool without its gate.
            log.info("policies_left_to_own_agents", tools=sorted(tables))
        self._runners = {config.name: run for config, run in present if run}
        self._specs[:] = map(spec_of, offered)
        self._policies.clear()
        self._policies |= _of_absent_tools(self._absent(tools, names), tables.values())
        self._policies |= {config.name: config.policy() for config in offered}

    def _offer(self, server: "McpServer", tools: list[Tool], names: Counter[str]) -> None:
        """No server gets a name that two have. Nodes that met them in another order would differ,
        and a call that was approved for one could run on the other.
        """
        self._offered[server] = [tool for tool in tools if names[tool.config.name] == 1]
        skipped = [*server.skipped] + [
            f"{name} is left out: another tool has its name. Give the server a prefix."
            for name in (tool.config.name for tool in tools)
            if names[name] > 1
        ]
        for reason in skipped:
            if reason not in self._skipped.get(server, ()):
                log.warning("mcp_tool_skipped", server=server.name, reason=reason)
        self._skipped[server] = skipped

    def _absent(self, tools: list[Tool], names: Counter[str]) -> list[tuple[str, Approval]]:
        """The name, or a pattern for it, and the gate of each tool that a server may yet offer."""
        absent = [(c.name, c.approval) for c, _ in tools if names[c.name] > 1]
        for server, config in zip(self._offered, self._mcp_servers, strict=True):
            absent += [(f"{config.prefix}*", config.approval)] if server.tools is None else []
        return absent


def _of_absent_tools(
    absent: list[tuple[str, Approval]], tables: Iterable[ToolConfig]
) -> dict[str, ToolPolicy]:
    """Your own agents may run such a tool, so its gate holds. Of two, one with a gate counts."""
    policies: dict[str, ToolPolicy] = {}
    for name, approval in sorted(absent, key=lambda each: each[1] is None):
        gate = approval.policy() if approval else None
        policies.setdefault(name, ToolPolicy(approval=gate, incomplete=True))
    rules = Rules(tools=dict(policies))
    for table in tables:
        own, inherited = table.policy(), rules.policy_of(table.name)
        gate = own.approval if "approval" in table.model_fields_set else inherited.approval
        policies[table.name] = replace(own, approval=gate, incomplete=inherited.incomplete)
    return policies


def _refuse_repeats(names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ToolSetupError(
                f"{count} tools are named {name}. Rename one, or give its MCP server a prefix."
            )
