"""Which sites' pages may use the API. A program sends no `Origin`, and is never turned away."""

from collections.abc import Sequence

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from talkway.transport.http import json_reply, route_path
from talkway_protocol.errors import TalkwayError

_GUARDED = ("/v1/", "/web/")
"""The API, and what `<talkway-chat>` loads."""
_REFUSAL = TalkwayError("forbidden", "This page's origin isn't in server.allowed_origins.")


class Origins:
    """Browsers apply CORS to no socket, so the gateway does the refusing itself."""

    def __init__(self, app: ASGIApp, allowed: Sequence[str]) -> None:
        self._app = app
        self._allowed = frozenset(allowed)
        self._with_cors = CORSMiddleware(
            app,
            allow_origins=allowed,
            allow_methods=["GET", "POST", "PUT", "DELETE"],
            allow_headers=["*"],
            expose_headers=["*"],
            max_age=7200,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if route_path(scope).startswith(_GUARDED):
            is_http = scope["type"] == "http"
            if not self._admits(scope):
                app = json_reply(_REFUSAL.to_frame(None), 403) if is_http else _refuse_handshake
            elif is_http:
                app = self._with_cors
        await app(scope, receive, send)

    def _admits(self, scope: Scope) -> bool:
        headers = Headers(scope=scope)
        origin = headers.get("origin")
        if origin is None or origin in self._allowed or "*" in self._allowed:
            return True
        return origin.partition("://")[2] == headers.get("host")


async def _refuse_handshake(scope: Scope, receive: Receive, send: Send) -> None:
    await send({"type": "websocket.close"})
