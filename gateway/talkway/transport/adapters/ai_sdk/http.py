"""`/v1/ai-sdk/chat`, for `DefaultChatTransport`, and the history for either transport."""

from functools import partial
from typing import Literal

import orjson
from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import BaseRoute

from talkway.base.json_text import Steps
from talkway.transport.adapters.ai_sdk.chunks import Chunks, Held, error_text
from talkway.transport.adapters.ai_sdk.messages import inline_images, ui_messages
from talkway.transport.adapters.ai_sdk.requests import (
    ChatFields,
    ChatRequest,
    UiMessage,
    carry_out,
    read_request,
    resumed,
)
from talkway.transport.adapters.events import EventStream, refusing
from talkway.transport.adapters.following import StreamPlan
from talkway.transport.adapters.history import read_page
from talkway.transport.adapters.parsing import parse_body, parse_fields
from talkway.transport.adapters.services import Services
from talkway.transport.adapters.visit import Visit
from talkway.transport.http import headers_for, json_reply, path_id, query_of
from talkway.transport.operations import EVENTS, TEXT, Operation, Resource
from talkway_protocol.base import JsonObject, WireModel
from talkway_protocol.errors import TalkwayError
from talkway_protocol.frames import Error

_PATH = "/v1/ai-sdk/chat"
_HEADERS = {"X-Vercel-AI-UI-Message-Stream": "v1"}
_STREAM = "Each event's `data` is a UI message chunk, as JSON. The last is `[DONE]`."
_REFUSAL = {"application/json": Error, **TEXT}


class _HistoryQuery(BaseModel):
    before: int | None = Field(default=None, ge=1, description="The `before` of the last page.")
    images: Literal["inline", "links"] = "inline"


class AiSdkChat(ChatFields):
    """What Talkway reads of the AI SDK's request."""

    messages: list[UiMessage] = Field(min_length=1)  # type: ignore[assignment]


class AiSdkHistory(WireModel):
    messages: list[JsonObject]
    """Each is a `UIMessage`."""
    before: int | None = None
    """Asks for the page before. Absent on the first."""


def routes(services: Services) -> list[BaseRoute]:
    async def send(request: Request) -> Response:
        actor = await services.auth.authenticate(request)
        throttle = services.hub.throttle(actor)
        chat = await parse_body(request, services.limits.body_bytes, throttle, _parse)
        visit = await Visit.begin(
            services, actor, chat.fields.id, request.headers.get("traceparent")
        )
        return _stream(visit, *await carry_out(visit, chat))

    async def resume(request: Request) -> Response:
        visit = await visit_of(request)
        plan, held = resumed(visit)
        return _stream(visit, plan, held) if plan else Response(status_code=204)

    async def history(request: Request) -> Response:
        visit, query = await visit_of(request), query_of(request, _HistoryQuery)
        async with visit.throttle.job():
            records, before = await read_page(visit, query.before)
            messages = await visit.throttle.finish(ui_messages(visit, records))
            if query.images == "inline":
                await inline_images(visit, records, messages)
            page = {"messages": messages, **({"before": before} if before else {})}
            body = await visit.throttle.run(lambda: orjson.dumps(page))
        return Response(body, headers=headers_for(200), media_type="application/json")

    async def visit_of(request: Request) -> Visit:
        actor = await services.auth.authenticate(request)
        return await Visit.begin(services, actor, path_id(request, "chat"))

    return [
        Resource(
            _PATH,
            post=Operation(
                refusing(send, _refusal),
                "sendAiSdkChat",
                "Send an AI SDK chat and stream the answer",
                {200: EVENTS},
                description=_STREAM,
                body=AiSdkChat,
                refusals=[404, 409, 410, 413, 502],
                refusal=_REFUSAL,
            ),
        ),
        Resource(
            _PATH + "/{chat}/stream",
            get=Operation(
                refusing(resume, _refusal),
                "resumeAiSdkChat",
                "Stream the answer under way, if there is one",
                {200: EVENTS, 204: None},
                description=_STREAM,
                refusals=[410],
                refusal=_REFUSAL,
            ),
        ),
        Resource(
            _PATH + "/{chat}/messages",
            get=Operation(
                history,
                "listAiSdkMessages",
                "Read a chat as UI messages",
                {200: AiSdkHistory},
                query=_HistoryQuery,
                refusals=[410],
            ),
        ),
    ]


def _parse(body: bytes) -> Steps[ChatRequest]:
    return (yield from read_request((yield from parse_fields(body, ChatFields))))


def _stream(visit: Visit, plan: StreamPlan, held: Held) -> Response:
    narrate = partial(Chunks, conversation=visit.live.key.conversation, held=held)
    return EventStream(visit, plan, narrate, headers=_HEADERS, last_event=b"[DONE]")


def _refusal(request: Request, error: TalkwayError) -> Response:
    """The stock client takes the body for its error's message."""
    if "application/json" in request.headers.get("accept", ""):
        return json_reply(error.to_frame(None), error.http_status)
    return PlainTextResponse(error_text(error), error.http_status, headers_for(error.http_status))
