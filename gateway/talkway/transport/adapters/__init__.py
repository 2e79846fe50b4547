"""The protocols of stock chat clients, as translations onto the hub's commands and feed.

A request is a `Visit`, which carries out what is new in it and so arrives at a `StreamPlan`.
`follow` then hands the plan's runs to a `Narrator`, which words them in the client's protocol.
"""

from starlette.routing import BaseRoute

from talkway.transport.adapters.ag_ui import http as ag_ui
from talkway.transport.adapters.ai_sdk import http as ai_sdk
from talkway.transport.adapters.ai_sdk import socket as ai_sdk_socket
from talkway.transport.adapters.services import Services

__all__ = ["Services", "routes"]


def routes(services: Services) -> list[BaseRoute]:
    return [*ai_sdk.routes(services), ai_sdk_socket.route(services), *ag_ui.routes(services)]
