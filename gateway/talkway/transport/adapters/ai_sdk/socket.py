"""`/v1/ai-sdk/ws`, for `WebSocketChatTransport`: many requests on one socket, each with a token."""

import asyncio
import time
from typing import Annotated, Literal

import orjson
from pydantic import Field
from starlette.datastructures import Headers
from starlette.routing import BaseRoute, WebSocketRoute
from starlette.types import Receive, Scope, Send

from talkway.auth import bearer_token
from talkway.base.errors import as_refusal
from talkway.conversation.actor import Actor
from talkway.hub import Encoded, Frame, Throttle
from talkway.transport.adapters.ai_sdk.chunks import Chunks, error_text
from talkway.transport.adapters.ai_sdk.requests import (
    ChatFields,
    ChatRequest,
    carry_out,
    read_request,
    resumed,
)
from talkway.transport.adapters.following import Follower, StreamPlan
from talkway.transport.adapters.parsing import Foreign, parse_fields, read
from talkway.transport.adapters.services import Services
from talkway.transport.adapters.visit import Visit
from talkway.transport.connection import Connection
from talkway_protocol.base import Id, JsonObject
from talkway_protocol.errors import CloseCode, TalkwayError

_LONG_FRAME = 256 * 1024
_LAST_WORDS_S = 1
"""A socket outlives its token by this, so that its streams can say why they end."""

_Header = Annotated[str, Field(max_length=64 * 1024)]


class _Envelope(Foreign):
    request_id: str = Field(max_length=256)


class _RequestFrame(Foreign):
    type: Literal["send", "resume"]
    id: Id
    headers: dict[_Header, _Header] = Field(default={}, max_length=256, fail_fast=True)
    body: JsonObject = {}
    last_sequence: None = None
    """A replay is cut into other chunks, so it can only start at the beginning."""

    def header(self, wanted: str, default: str = "") -> str:
        return {name.lower(): value for name, value in self.headers.items()}.get(wanted, default)


def route(services: Services) -> BaseRoute:
    return WebSocketRoute("/v1/ai-sdk/ws", _Endpoint(services))


class _Endpoint:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._strangers = Throttle(services.limits)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        services = self._services
        async with services.connections.accept(
            scope, receive, send, services.limits.body_bytes
        ) as connection:
            await _Handler(services, connection, Headers(scope=scope), self._strangers).serve()


class _Response:
    """The frames that answer one request."""

    def __init__(self, connection: Connection, request_id: str) -> None:
        self.aborted = False
        self.follower: Follower | None = None
        self._connection = connection
        self._request_id = request_id
        self._sequence = 0
        self._prefix = b'{"type":"chunk","requestId":%b,"sequence":' % orjson.dumps(request_id)

    def emit(self, chunk: bytes) -> None:
        self._connection.send(Encoded(b'%b%d,"chunk":%b}' % (self._prefix, self._sequence, chunk)))
        self._sequence += 1

    def say(self, kind: str, **fields: str) -> None:
        if not self.aborted:
            self._connection.send(Frame({"type": kind, "requestId": self._request_id, **fields}))

    def abort(self) -> None:
        """Only detaches. The client sends it on unmounting too, so it says nothing of the run."""
        self.aborted = True
        if self.follower:
            self.follower.detach()


class _Handler:
    def __init__(
        self, services: Services, connection: Connection, handshake: Headers, strangers: Throttle
    ) -> None:
        self._services = services
        self._connection = connection
        self._authorization = handshake.get("authorization", "")
        self._responses: dict[str, _Response] = {}
        self._strangers, self._own = strangers, Throttle(services.limits)
        self._actor: Actor | None = None
        self._good_until = 0.0
        limit_s = services.limits.hello_s
        late = (CloseCode.BAD_TOKEN, f"No request with a good token within {limit_s:g} s.")
        self._deadline = asyncio.get_running_loop().call_later(limit_s, connection.close, *late)

    async def serve(self) -> None:
        try:
            while (data := await self._connection.receive()) is not None:
                await self._take(data)
                del data  # It may be large, and the socket may stay quiet for long.
                # A full read buffer never makes `receive` wait, and others need their turn.
                await asyncio.sleep(0)
        finally:
            self._deadline.cancel()
            for response in self._responses.values():
                response.abort()

    def _throttle_for(self, data: bytes) -> Throttle:
        """A token is inside its frame, so nobody is known yet who could pay for the first."""
        if self._actor:
            return self._services.hub.throttle(self._actor)
        return self._strangers if len(data) > _LONG_FRAME else self._own

    async def _take(self, data: bytes) -> None:
        request_id, throttle = "", self._throttle_for(data)
        try:
            throttle.charge_transfer(len(data))
            frame = await throttle.finish(parse_fields(data, _Envelope, _RequestFrame, ChatFields))
            request_id = read(_Envelope, frame).request_id
            if frame.get("type") != "abort":
                await self._accept(request_id, frame)
            elif response := self._responses.get(request_id):
                response.abort()
        except TalkwayError as error:
            _Response(self._connection, request_id).say("error", errorText=error_text(error))

    async def _accept(self, request_id: str, frame: JsonObject) -> None:
        request = read(_RequestFrame, frame)
        actor = self._actor = await self._authenticate(request)
        if request_id in self._responses:
            self._responses[request_id].abort()
            raise TalkwayError("invalid", "requestId: it is in use.")
        if len(self._responses) >= (limit := self._services.limits.subscriptions):
            raise TalkwayError("rate_limited", f"One socket may have {limit} open requests.")
        chat = None
        if request.type == "send":
            fields = frame | {name: request.body.get(name) for name in ("context", "whenBusy")}
            chat = await self._services.hub.throttle(actor).finish(read_request(fields))
        response = self._responses[request_id] = _Response(self._connection, request_id)
        responding = self._respond(response, actor, request.id, chat, request.header("traceparent"))
        task = self._services.tasks.spawn(responding)
        task.add_done_callback(lambda _: self._responses.pop(request_id))

    async def _authenticate(self, request: _RequestFrame) -> Actor:
        token = bearer_token(request.header("authorization", self._authorization))
        actor = await self._services.auth.verify(token)
        assert actor.expires_at
        if actor.expires_at > self._good_until:
            self._good_until = actor.expires_at
            self._deadline.cancel()
            left_s = actor.expires_at - time.time() + _LAST_WORDS_S
            expired = (CloseCode.BAD_TOKEN, "The token has expired.")
            self._deadline = asyncio.get_running_loop().call_later(
                left_s, self._connection.close, *expired
            )
        return actor

    async def _respond(
        self,
        response: _Response,
        actor: Actor,
        conversation: str,
        chat: ChatRequest | None,
        traceparent: str,
    ) -> None:
        plan: StreamPlan | None
        try:
            visit = await Visit.begin(self._services, actor, conversation, traceparent)
            plan, held = await carry_out(visit, chat) if chat else resumed(visit)
        except Exception as error:
            response.say("error", errorText=error_text(as_refusal(error)))
            return
        del chat  # It holds the whole history, and the stream may last.
        if plan is None or response.aborted:
            response.say("no-active")
            return
        response.say("start")
        chunks = Chunks(response.emit, conversation, held)
        response.follower = visit.follower(chunks, self._connection)
        await response.follower.follow(plan)
        response.say("end")
