"""Serves `/chat`, `/console` and, under `/web`, all that they load."""

from collections.abc import Awaitable, Callable
from pathlib import Path

from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from talkway.web.markdown import Renderer, read_texts

_STATIC = Path(__file__).parent / "static"

_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "connect-src 'self'",
    "img-src 'self' blob:",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'self'",
    # The browser itself then refuses any HTML string but the server's Markdown.
    "require-trusted-types-for 'script'",
    "trusted-types markdown",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    # Always revalidated, so that a page never mixes the modules of two releases.
    "Cache-Control": "no-cache",
}


class _Assets(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(_HEADERS)
        return response


def _library() -> Path:
    """The JavaScript client: inside the package in a wheel, and beside it in a checkout."""
    packaged = _STATIC / "lib"
    return packaged if packaged.is_dir() else Path(__file__).parents[3] / "clients/js/lib"


def _page(name: str) -> Route:
    async def page(request: Request) -> Response:
        return FileResponse(_STATIC / f"{name}.html", headers=_HEADERS)

    return Route(f"/{name}", page, name=name)


def routes(authenticate: Callable[[Request], Awaitable[object]]) -> list[BaseRoute]:
    """`authenticate` raises `TalkwayError` for a request without a good bearer token."""
    renderer = Renderer()

    async def markdown(request: Request) -> Response:
        await authenticate(request)
        texts = await read_texts(request.stream())
        html = await renderer.render(texts, caller=request.headers.get("authorization", ""))
        return JSONResponse({"html": html})

    return [
        _page("chat"),
        _page("console"),
        Route("/web/markdown", markdown, methods=["POST"]),
        Mount("/web/lib", _Assets(directory=_library())),
        Mount("/web", _Assets(directory=_STATIC)),
    ]
