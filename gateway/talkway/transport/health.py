"""For a load balancer, an orchestrator, and for Prometheus. They need no token."""

from collections.abc import Callable

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import BaseRoute, Route

from talkway_store import Store, StoreUnavailable


def routes(store: Store, is_draining: Callable[[], bool]) -> list[BaseRoute]:
    async def alive(request: Request) -> Response:
        return PlainTextResponse("ok\n")

    async def ready(request: Request) -> Response:
        if is_draining():
            return PlainTextResponse("draining\n", 503)
        try:
            await store.ping()
        except StoreUnavailable:
            return PlainTextResponse("the store is unavailable\n", 503)
        return PlainTextResponse("ready\n")

    return [Route("/healthz", alive), Route("/readyz", ready)]


def metrics_route(exposition: Callable[[], bytes]) -> Route:
    async def metrics(request: Request) -> Response:
        return Response(exposition(), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return Route("/metrics", metrics)
