"""Serves a script as a Chat Completions route, so that its answers take a real model's path."""

import asyncio
import json
import re
from collections.abc import AsyncIterator, Callable

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from talkway.demo import script
from talkway.transport.http import read_body
from talkway_protocol.base import JsonObject

BASE_PATH = "/demo/model"
_WORD_S = 0.025
_LARGEST_REQUEST = 64 * 1024 * 1024


def route(answer_to: Callable[[JsonObject], script.Answer]) -> Route:
    async def complete(request: Request) -> Response:
        body = json.loads(await read_body(request, _LARGEST_REQUEST))
        answer = script.Answer(script.SUMMARY) if "response_format" in body else answer_to(body)
        return StreamingResponse(_events(answer), media_type="text/event-stream")

    return Route(f"{BASE_PATH}/chat/completions", complete, methods=["POST"])


async def _events(answer: script.Answer) -> AsyncIterator[str]:
    for word in re.findall(r"\S+\s*", answer.text):
        yield _event({"content": word})
        await asyncio.sleep(_WORD_S)
    if answer.tool:
        function = {"name": answer.tool, "arguments": json.dumps(answer.arguments)}
        yield _event({"tool_calls": [{"index": 0, "id": "call", "function": function}]})
    yield _event({}, "tool_calls" if answer.tool else "stop")
    yield "data: [DONE]\n\n"


def _event(delta: JsonObject, finish_reason: str | None = None) -> str:
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    return f"data: {json.dumps({'choices': [choice]})}\n\n"
