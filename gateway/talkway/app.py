"""The ASGI app: a gateway and its routes."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Any

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.routing import BaseRoute, WebSocketRoute

from talkway import web
from talkway.config.loading import load_settings
from talkway.config.settings import Settings
from talkway.gateway import Gateway
from talkway.transport import (
    adapters,
    agents,
    commands,
    conversations,
    files,
    health,
    memory,
    openapi,
    owners,
    search,
    usage,
)
from talkway.transport.http import EXCEPTION_HANDLERS
from talkway.transport.origins import Origins
from talkway.transport.socket import SocketEndpoint


def create_app(
    settings: Settings | None = None, *, tools: Sequence[Callable[..., Any]] = ()
) -> Starlette:
    """Without `settings`, they are loaded. `tools` are typed functions for the built-in agent."""
    gateway = Gateway(settings or load_settings(), tools)

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        async with gateway.running():
            yield
            await gateway.drain()

    app = Starlette(
        routes=_routes(gateway),
        middleware=[Middleware(Origins, gateway.settings.server.allowed_origins)],
        exception_handlers=EXCEPTION_HANDLERS,
        lifespan=lifespan,
    )
    if gateway.settings.server.pages:
        app.router.default = web.with_front_page(app.router.default)
    app.state.gateway = gateway
    return app


def _routes(gateway: Gateway) -> list[BaseRoute]:
    hub, server, authenticate = gateway.hub, gateway.settings.server, gateway.auth.authenticate
    socket = SocketEndpoint(hub, gateway.connections, gateway.auth, server.heartbeat_s)
    services = adapters.Services(
        hub, gateway.tasks, gateway.connections, gateway.auth, gateway.files, server.heartbeat_s
    )
    api = [
        WebSocketRoute("/v1/ws", socket),
        *commands.routes(hub, authenticate),
        *conversations.routes(hub, gateway.store, authenticate),
        *search.routes(hub, gateway.store, authenticate),
        *files.routes(hub, gateway.files, authenticate),
        *adapters.routes(services),
        *agents.routes(hub, gateway.roster, authenticate),
        *usage.routes(gateway.store, authenticate),
        *memory.routes(gateway.memory, authenticate),
        *owners.routes(hub, gateway.store, authenticate),
        *health.routes(gateway.store, lambda: gateway.draining),
        health.metrics_route(lambda: gateway.metrics.exposition(gateway.load())),
    ]
    return [*api, openapi.route(api), *(web.routes(hub, authenticate) if server.pages else ())]
