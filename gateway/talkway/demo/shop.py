"""A sample site with `<talkway-chat>` on it, and the route that gives it tokens."""

from collections.abc import Callable
from pathlib import Path

from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.routing import Route


def routes(sign: Callable[[], str]) -> list[Route]:
    async def page(request: Request) -> Response:
        return FileResponse(Path(__file__).with_suffix(".html"))

    async def token(request: Request) -> Response:
        # A real site signs for whoever has logged in to it.
        return PlainTextResponse(sign())

    return [Route("/", page), Route("/demo/token", token)]
