"""The three endpoints with no client's help, for requests that no stock client would send."""

import asyncio
import contextlib
import json
import socket

import httpx
import websockets

from harness.gateway import token
from harness.waiting import PATIENCE_S

ENDPOINTS = ["ai-sdk/ws", "ai-sdk/chat", "ag-ui"]


class Refused(Exception):
    """The protocol's own error, from before a stream began."""

    def __init__(self, code, message):
        super().__init__(f"{code}: {message}")


def message(endpoint, text, role="user", id="m1"):
    if endpoint == "ag-ui":
        return {"id": id, "role": role, "content": text}
    return {"id": id, "role": role, "parts": [{"type": "text", "text": text}]}


def request(endpoint, *messages, **fields):
    own = {"threadId": "c", "runId": "r"} if endpoint == "ag-ui" else {"id": "c"}
    return own | {"messages": list(messages)} | fields


def text_in(events):
    kinds = ("text-delta", "TEXT_MESSAGE_CONTENT")
    return "".join(event["delta"] for event in events if event["type"] in kinds)


def error_in(event):
    return event["errorText"] if "errorText" in event else "{code}: {message}".format(**event)


async def events_of(url, endpoint, body, bearer=None):
    async with stream(url, endpoint, body, bearer) as events:
        return [event async for event in events]


def stream(url, endpoint, body, bearer=None):
    """Yields the events. `body` is an object, or bytes that are sent as they are."""
    headers = {"Authorization": f"Bearer {bearer or token('ada')}"}
    opened = _over_a_socket if endpoint == "ai-sdk/ws" else _over_http
    return opened(f"{url}/v1/{endpoint}", body, headers)


def dial(url, **options):
    options = {"max_size": None, "ping_interval": None, "proxy": None} | options
    return websockets.connect(url.replace("http", "ws", 1), **options)


@contextlib.asynccontextmanager
async def _over_a_socket(url, body, headers):
    async def chunks():
        while (frame := await receive(peer))["type"] == "chunk":
            yield frame["chunk"]
        assert frame["type"] == "end"

    async with dial(url, max_queue=1, close_timeout=0) as peer:
        if isinstance(body, dict):
            body = json.dumps(
                {"type": "send", "requestId": "q", "headers": headers} | body
            ).encode()
        await peer.send(body, text=True)
        first = await receive(peer)
        if first["type"] == "error":
            raise Refused(*first["errorText"].split(": ", 1))
        yield chunks()


async def receive(peer):
    return json.loads(await asyncio.wait_for(peer.recv(), PATIENCE_S))


@contextlib.asynccontextmanager
async def _over_http(url, body, headers):
    async def events():
        async for line in response.aiter_lines():
            if line.startswith("data: {"):
                yield json.loads(line.removeprefix("data: "))

    content = body if isinstance(body, bytes) else json.dumps(body)
    small = [(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)]
    transport = httpx.AsyncHTTPTransport(verify=False, socket_options=small)
    async with (
        httpx.AsyncClient(transport=transport, timeout=PATIENCE_S) as http,
        http.stream("POST", url, content=content, headers=headers) as response,
    ):
        if response.is_client_error:
            await response.aread()
            if not url.endswith("ag-ui"):
                raise Refused(*response.text.split(": ", 1))
            assert response.json()["type"] == "RUN_ERROR"
            raise Refused(response.json()["code"], response.json()["message"])
        assert response.headers["content-type"] == "text/event-stream"
        yield events()
