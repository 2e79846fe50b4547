"""A real MCP server whose tool reports progress, waits for a file, and links to a resource."""

import asyncio
import sys
from pathlib import Path

from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server


async def list_tools(context, params):
    return types.ListToolsResult(tools=[types.Tool(name="search", input_schema={"type": "object"})])


async def call_tool(context, params):
    done, total = params.arguments.get("at", (1, 4))
    await context.session.report_progress(done, total, params.arguments.get("say"))
    while not await asyncio.to_thread(Path(sys.argv[1]).exists):
        await asyncio.sleep(0.01)
    link = types.ResourceLink(uri="https://wiki.example/returns", name="returns", title="Returns")
    return types.CallToolResult(content=[types.TextContent(text="30 days."), link])


async def main():
    server = Server("reporting", on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


def table(signal, **more):
    return {"name": "wiki", "command": [sys.executable, __file__, str(signal)], **more}


if __name__ == "__main__":
    asyncio.run(main())
