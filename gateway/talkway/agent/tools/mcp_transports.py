"""The two ways to an MCP server. Each sees the messages as text, for the sake of their digits."""

import asyncio
import contextlib
import json
import math
import re
from collections.abc import AsyncIterable, AsyncIterator, Callable, Mapping, Sequence
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any

import anyio
import httpx2
from anyio.abc import Process
from mcp import types
from mcp.client.stdio import get_default_environment
from mcp.client.streamable_http import streamable_http_client
from mcp.os.posix.utilities import terminate_posix_process_tree
from mcp.shared.message import SessionMessage
from pydantic_core import to_json

from talkway.agent.tools.results import MAX_RESULT_BYTES
from talkway.base.digits import marked, unmarked
from talkway.base.unicode import mend

_EXIT_S = 2
_AT_RISK = re.compile(rb'"structuredContent"|\\u[dD][89a-fA-F]')
_PIPE_ERRORS = (anyio.BrokenResourceError, anyio.ClosedResourceError, OSError)


@contextlib.asynccontextmanager
async def over_stdio(
    command: Sequence[str], env: Mapping[str, str], on_end: Callable[[], None]
) -> AsyncIterator[Any]:
    """Calls `on_end` when the server's output ends, so that no call is sent to a dead process."""
    process = await anyio.open_process(
        command, env={**get_default_environment(), **env}, stderr=None, start_new_session=True
    )
    to_client, replies = anyio.create_memory_object_stream[SessionMessage | Exception]()
    requests, from_client = anyio.create_memory_object_stream[SessionMessage]()

    async def read() -> None:
        assert process.stdout
        with to_client, contextlib.suppress(*_PIPE_ERRORS):
            async for line in _lines(process.stdout):
                await to_client.send(_parsed(await _protected(line)))
        on_end()

    async def write() -> None:
        assert process.stdin
        with from_client, contextlib.suppress(*_PIPE_ERRORS):
            async for each in from_client:
                text = each.message.model_dump_json(by_alias=True, exclude_unset=True)
                await process.stdin.send(unmarked(text).encode() + b"\n")

    try:
        async with replies, requests, anyio.create_task_group() as jobs:
            jobs.start_soon(read)
            jobs.start_soon(write)
            yield replies, requests
            jobs.cancel_scope.cancel()
    finally:
        with anyio.CancelScope(shield=True):
            await _stop(process)


def _parsed(line: bytes) -> SessionMessage | Exception:
    try:
        text = line.decode(errors="replace")
        return SessionMessage(types.jsonrpc_message_adapter.validate_json(text, by_name=False))
    except ValueError as error:  # Servers print banners too. The session passes over them.
        return error


async def _stop(process: Process) -> None:
    assert process.stdin
    with anyio.move_on_after(_EXIT_S), contextlib.suppress(*_PIPE_ERRORS):
        await process.stdin.aclose()
        await process.wait()
    if process.returncode is None:
        await terminate_posix_process_tree(process, _EXIT_S)
    with anyio.move_on_after(_EXIT_S):
        await process.aclose()


@contextlib.asynccontextmanager
async def over_http(
    url: str, headers: Mapping[str, str], on_reply: Callable[[httpx2.Response], None]
) -> AsyncIterator[Any]:
    """Calls `on_reply` for each POST, once its status and headers are there."""

    async def note(response: httpx2.Response) -> None:
        if response.request.method == "POST":
            on_reply(response)

    client = _Client(
        event_hooks={"response": [note]},
        headers=headers,
        timeout=None,
        limits=httpx2.Limits(max_connections=None, keepalive_expiry=1),
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
    )
    transport = streamable_http_client(
        url,
        http_client=client,
        max_sse_event_size=MAX_RESULT_BYTES,
        keep_open_on_network_error=True,  # one call's failure is not the others'
    )
    async with client, transport as streams:
        yield streams


class _Client(httpx2.AsyncClient):
    def build_request(self, *given: Any, json: Any = None, **options: Any) -> httpx2.Request:
        if json is not None:
            options["content"] = unmarked(to_json(json).decode())
        return super().build_request(*given, **options)

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        response = await super().send(request, **options)
        if response.status_code != 200 or not options.get("stream"):
            return response
        headers = response.headers.copy()
        headers.pop("content-encoding", None)
        return httpx2.Response(
            200, headers=headers, stream=_ProtectedBody(response), request=request
        )


class _ProtectedBody(httpx2.AsyncByteStream):
    def __init__(self, response: httpx2.Response) -> None:
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        if "event-stream" not in self._response.headers.get("content-type", ""):
            yield await _protected(await self._response.aread())
            return
        async for line in _lines(self._response.aiter_bytes(), MAX_RESULT_BYTES):
            field, colon, value = line.partition(b":")
            yield field + colon + await _protected(value) + b"\n"

    async def aclose(self) -> None:
        await self._response.aclose()


async def _protected(message: bytes) -> bytes:
    """`mcp` would round a result's numbers, and refuse all of it for half an emoji."""

    def rewritten() -> bytes:
        text = message.decode(errors="replace")
        reply = json.loads(text)
        if "structuredContent" in reply["result"]:
            reply["result"]["structuredContent"] = marked(text)["result"]["structuredContent"]
        return mend(json.dumps(reply, ensure_ascii=False)).encode()

    if _AT_RISK.search(message):
        with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
            return await asyncio.to_thread(rewritten)
    return message


async def _lines(chunks: AsyncIterable[bytes], longest: float = math.inf) -> AsyncIterator[bytes]:
    """A line is broken once it is past `longest`."""
    line = bytearray()
    async for chunk in chunks:
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            yield bytes(line + end)
            line.clear()
        line += rest
        if len(line) > longest:
            yield bytes(line)
            line.clear()
