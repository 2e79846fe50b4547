"""An HTTP server that stands for your tools and webhook receivers, and ways to call a toolbox."""

import asyncio
import base64
import contextlib
import inspect
import json
from dataclasses import dataclass

from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from harness.peer import strict_json
from harness.serving import serving
from harness.waiting import eventually
from talkway.agent.tools import Toolbox, ToolContext
from talkway.config.tools import McpServerConfig, ToolConfig
from talkway_protocol.base import Principal

WEBHOOK_SECRET = "whsec_" + base64.b64encode(b"32 bytes that sign test webhooks").decode()


@dataclass
class Received:
    headers: Headers
    body: bytes

    def json(self):
        return json.loads(self.body)


class Endpoint:
    """Keeps each request. `reply(request)` may be async, and gives a Response or a JSON value."""

    def __init__(self, reply):
        self.url = None
        self.reply = reply
        self.requests = []
        self.released = asyncio.Event()

    async def received(self, count=1):
        await eventually(lambda: len(self.requests) >= count)
        return self.requests[count - 1]

    def hold(self):
        """From now on it answers only once `released` is set."""
        answer = self.reply

        async def reply(request):
            await self.released.wait()
            return answer(request)

        self.reply = reply
        return self

    async def handle(self, request):
        try:
            received = Received(request.headers, await request.body())
        except ClientDisconnect:  # Its sender was killed.
            return Response(status_code=400)
        self.requests.append(received)
        reply = self.reply(received)
        if inspect.isawaitable(reply):
            reply = await reply
        return reply if isinstance(reply, Response) else JSONResponse(reply)


@contextlib.asynccontextmanager
async def endpoint(reply=lambda request: {"done": True}, **options):
    server = Endpoint(reply)
    app = Starlette(routes=[Route("/", server.handle, methods=["POST"])])
    async with serving(app, **options) as url:
        server.url = url + "/"
        try:
            yield server
        finally:
            server.released.set()


async def _remember_nothing(scope, name, text):
    raise AssertionError("this tool was not meant to remember")


CONTEXT = ToolContext(
    tenant="acme",
    conversation="c1",
    call="tw_call1",
    principal=Principal(id="ada", role="user", claims={"plan": "pro"}),
    approvers=("olga", "omar"),
    remember=_remember_nothing,
)


def toolbox(*functions, tools=(), servers=()):
    """Takes the settings' tables as plain dicts."""
    return Toolbox(
        [ToolConfig(**table) for table in tools],
        [McpServerConfig(**table) for table in servers],
        functions,
    )


async def call(box, name, /, **arguments):
    """The status and the parsed result, which is checked to be strict and storable."""
    outcome = await box.run(name, json.dumps(arguments), CONTEXT)
    result = strict_json(outcome.result_json)
    stored = json.dumps(result, ensure_ascii=False).encode()
    assert rb"\u0000" not in stored.replace(rb"\\", b"")
    return outcome.status, result
