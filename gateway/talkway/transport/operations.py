"""A route together with its description, which `openapi.py` publishes."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from pydantic import BaseModel
from starlette.requests import Request
from starlette.routing import Route
from starlette.types import ASGIApp

from talkway_protocol.frames import Error

Content = Any
"""The type of a JSON body, or a dict of types by media type. None is no body."""

TEXT = {"text/plain": str}
EVENTS = {"text/event-stream": Any}
"""Tools disagree on whether a schema there describes the stream or each event."""

OPERATION = "talkway.operation"
"""The key of a request's `Operation` in its scope."""


@dataclass(frozen=True, slots=True)
class Operation:
    handler: Callable[[Request], Awaitable[ASGIApp]]
    id: str
    """Generated clients name a method after it, so it never changes."""
    summary: str
    replies: Mapping[int, Content]
    _: KW_ONLY
    description: str = ""
    query: type[BaseModel] | None = None
    body: Content = None
    needs_token: bool = True
    refusals: Collection[int] = ()
    """Its statuses beyond those that any request with a token may get."""
    refusal: Content = Error


class Resource(Route):
    """All of one path's operations, by method. With a route for each, a 405 would name only one."""

    def __init__(self, path: str, **operations: Operation) -> None:
        self.operations = operations
        super().__init__(path, self._dispatch, methods=list(operations))

    async def _dispatch(self, request: Request) -> ASGIApp:
        method = "get" if request.method == "HEAD" else request.method.lower()
        request.scope[OPERATION] = operation = self.operations[method]
        return await operation.handler(request)
