"""What all HTTP routes share: bounded bodies, JSON replies and refusals."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any, TypeVar, get_origin

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import Scope

from talkway.base.errors import as_refusal, first_fault
from talkway.base.streams import read_at_most
from talkway.conversation.actor import APPS, Actor
from talkway.hub import Throttle
from talkway.transport.operations import OPERATION
from talkway_protocol.base import Id
from talkway_protocol.errors import TalkwayError
from talkway_store import StoreUnavailable

Authenticate = Callable[[Request], Awaitable[Actor]]
"""Raises `TalkwayError` for a request without a good bearer token."""

_Q = TypeVar("_Q", bound=BaseModel)
_ID = TypeAdapter(Id)
_PRIVATE = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_FAILURES = {
    404: TalkwayError("not_found", "There is no such route."),
    405: TalkwayError("invalid", "This route takes only the methods in the Allow header."),
    500: TalkwayError("internal", "Talkway failed on this request. Its log has the cause."),
}


def json_reply(value: object, status: int = 200) -> Response:
    body = to_json(value, exclude_none=True)
    return Response(body, status, headers_for(status), "application/json")


def headers_for(status: int) -> dict[str, str]:
    return _PRIVATE | {"WWW-Authenticate": "Bearer"} if status == 401 else _PRIVATE


async def read_body(request: Request, limit: int) -> bytes:
    return await _read(request, request.stream(), limit)


@asynccontextmanager
async def receiving(request: Request, limit: int, throttle: Throttle) -> AsyncIterator[bytes]:
    """The body, read at its sender's cost. It counts as their memory until the block ends."""
    async with throttle.transfers.open() as reserve:

        async def chunks() -> AsyncIterator[bytes]:
            async for chunk in request.stream():
                await reserve(len(chunk))
                await throttle.turn()
                throttle.charge_transfer(len(chunk))
                yield chunk

        yield await _read(request, chunks(), limit)


async def _read(request: Request, chunks: AsyncIterator[bytes], limit: int) -> bytes:
    declared = int(request.headers.get("content-length", 0))
    if declared > limit or (body := await read_at_most(chunks, limit)) is None:
        raise TalkwayError("too_large", f"The body may have {limit} bytes.")
    return body


def require_whole_tenant(actor: Actor, action: str) -> None:
    actor.require_role(APPS, action)
    if actor.conversations is not None:
        raise TalkwayError("forbidden", f"{action} needs a token for the whole tenant.")


def route_path(scope: Scope) -> str:
    """Without the prefix that the app is mounted under. As in Starlette, only whole segments."""
    path: str = scope.get("path", "")
    rest = path.removeprefix(scope.get("root_path", ""))
    return rest if rest[:1] in ("", "/") else path


def path_id(request: Request, name: str) -> str:
    try:
        return _ID.validate_python(request.path_params[name])
    except ValidationError as error:
        raise TalkwayError("invalid", f"{name}: {first_fault(error)}") from None


def query_of(request: Request, kind: type[_Q]) -> _Q:
    """An unknown parameter is refused, unless the model says otherwise."""
    assert kind is request.scope[OPERATION].query, "The route describes another query."
    given = request.query_params
    lists = {name for name, f in kind.model_fields.items() if get_origin(f.annotation) is list}
    values = {name: given.getlist(name) if name in lists else given[name] for name in given}
    try:
        return kind.model_validate(values, extra=kind.model_config.get("extra", "forbid"))
    except ValidationError as error:
        raise TalkwayError("invalid", first_fault(error)) from None


async def _refuse(request: Request, error: Exception) -> Response:
    refusal = as_refusal(error)
    return json_reply(refusal.to_frame(None), refusal.http_status)


async def _nobody_listens(request: Request, error: Exception) -> Response:
    return Response(status_code=400)


async def _fail(request: Request, error: Exception) -> Response:
    """Starlette's own errors, in the API's shape. Routes that a program adds keep the plain one."""
    failure = error if isinstance(error, HTTPException) else HTTPException(500)
    status, headers = failure.status_code, dict(failure.headers or {})
    if not route_path(request.scope).startswith("/v1/"):
        return PlainTextResponse(failure.detail, status, headers)
    reply = json_reply(_FAILURES[status].to_frame(None), status)
    reply.headers.update(headers)
    return reply


EXCEPTION_HANDLERS: dict[Any, Callable[[Request, Exception], Awaitable[Response]]] = {
    **dict.fromkeys(_FAILURES, _fail),
    TalkwayError: _refuse,
    StoreUnavailable: _refuse,
    ClientDisconnect: _nobody_listens,
}
