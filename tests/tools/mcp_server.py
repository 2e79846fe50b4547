"""A real MCP server that lists its tools two to a page. Run it for stdio."""

import asyncio
import json
import os

from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server

NAMES = ["add", "about", "files.delete", "picture", "refuse", "large", "hang", "die"]
NUMBERS = {"type": "object", "properties": {"a": {"type": "number"}, "b": {"type": "number"}}}


async def list_tools(context, params):
    cursors = [None, "second", "", "fourth", None]
    page = cursors.index(params and params.cursor)
    first = 2 * page
    return types.ListToolsResult(
        tools=[
            types.Tool(name=name, description=f"Does {name}.", input_schema=NUMBERS)
            for name in NAMES[first : first + 2]
        ],
        next_cursor=cursors[page + 1],
    )


def says(text, *more, **fields):
    return types.CallToolResult(content=[types.TextContent(text=text), *more], **fields)


async def call_tool(context, params):
    match params.name:
        case "add":
            return says(str(params.arguments["a"] + params.arguments["b"]))
        case "about":
            about = {"pid": os.getpid(), "env": sorted(os.environ)}
            return says(json.dumps(about | {"context": params.meta["talkway/context"]}))
        case "picture":
            return says("A cat.", types.ImageContent(data="AAAA", mime_type="image/png"))
        case "refuse":
            return says("Not today.", is_error=True)
        case "large":
            return says("x" * 3_000_000)
        case "hang":
            await asyncio.Event().wait()
        case "die":
            os._exit(1)
    return says(f"Did {params.name}.")


def make_server():
    return Server("test", on_list_tools=list_tools, on_call_tool=call_tool)


async def main():
    server = make_server()
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


if __name__ == "__main__":
    asyncio.run(main())
