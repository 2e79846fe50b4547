"""Serves `/`, `/chat`, `/console` and, under `/web`, all that they and `<talkway-chat>` load."""

import hashlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Match, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from talkway.hub import Hub
from talkway.transport.http import Authenticate, receiving
from talkway.web.markdown import MAX_BODY_BYTES, Renderer, batch_in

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
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}


def _library() -> Path:
    """The JavaScript client: inside the package in a wheel, and beside it in a checkout."""
    packaged = _STATIC / "lib"
    return packaged if packaged.is_dir() else Path(__file__).parents[3] / "clients/js/lib"


def _assets() -> dict[str, Path]:
    """By their addresses, relative to a page."""
    return {
        f"{prefix}/{file.relative_to(folder).as_posix()}": file
        for prefix, folder in (("web", _STATIC), ("web/lib", _library()))
        for file in sorted(folder.rglob("*"))
        if file.suffix in _TYPES and file.suffix != ".html"
    }


def _page(name: str, assets: Iterable[str]) -> Route:
    """It names all its modules, or a browser would find them one round trip after another."""
    folders = (f"web/{name}/", "web/shared/", "web/lib/")
    modules = (path for path in assets if path.startswith(folders) and path.endswith(".js"))
    links = "".join(f'<link rel="modulepreload" href="{path}" />' for path in modules)
    html = (_STATIC / f"{name}.html").read_bytes()
    return _file(name, html.replace(b"</head>", f"{links}</head>".encode()), ".html")


def _file(path: str, body: bytes, suffix: str) -> Route:
    """From memory: a page loads dozens of small files, and each read from disk takes a thread."""
    tag = f'"{hashlib.sha256(body).hexdigest()[:16]}"'
    headers = _HEADERS | {"ETag": tag}

    async def file(request: Request) -> Response:
        if tag in request.headers.get("if-none-match", ""):
            return Response(status_code=304, headers=headers)
        return Response(body, media_type=_TYPES[suffix], headers=headers)

    return Route(f"/{path}", file)


@cache
def _static_routes() -> tuple[Route, ...]:
    assets = _assets()
    files = (_file(path, file.read_bytes(), file.suffix) for path, file in assets.items())
    return _page("chat", assets), _page("console", assets), *files


def with_front_page(not_found: ASGIApp) -> ASGIApp:
    """`/` comes after every route, so that one which a program adds to the app counts first."""
    front = _file("", (_STATIC / "index.html").read_bytes(), ".html")

    async def fallback(scope: Scope, receive: Receive, send: Send) -> None:
        is_front = front.matches(scope)[0] == Match.FULL
        await (front if is_front else not_found)(scope, receive, send)

    return fallback


def routes(hub: Hub, authenticate: Authenticate) -> list[BaseRoute]:
    renderer = Renderer()

    async def markdown(request: Request) -> Response:
        actor = await authenticate(request)
        hub.charge(actor)
        throttle = hub.throttle(actor)
        async with receiving(request, MAX_BODY_BYTES, throttle) as body, throttle.job():
            html = await renderer.render(await throttle.run(lambda: batch_in(body)), throttle)
            return await throttle.run(lambda: JSONResponse({"html": html}))

    return [Route("/web/markdown", markdown, methods=["POST"]), *_static_routes()]
