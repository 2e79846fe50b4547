"""For a load balancer, an orchestrator, and for Prometheus. They need no token."""

from collections.abc import Callable

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from talkway.transport.operations import TEXT, Operation, Resource
from talkway_store import Store, StoreUnavailable


def routes(store: Store, is_draining: Callable[[], bool]) -> list[Resource]:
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

    return [
        Resource(
            "/healthz",
            get=Operation(
                alive,
                "checkHealth",
                "Check that the process is alive",
                {200: TEXT},
                needs_token=False,
            ),
        ),
        Resource(
            "/readyz",
            get=Operation(
                ready,
                "checkReadiness",
                "Check that the node takes traffic",
                {200: TEXT, 503: TEXT},
                needs_token=False,
            ),
        ),
    ]


def metrics_route(exposition: Callable[[], bytes]) -> Resource:
    async def metrics(request: Request) -> Response:
        return Response(exposition(), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    get = Operation(metrics, "getMetrics", "Get Prometheus metrics", {200: TEXT}, needs_token=False)
    return Resource("/metrics", get=get)
