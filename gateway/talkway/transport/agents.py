"""`/v1/agents`: the agents that a tenant has, and how its app adds to them or changes them."""

import json
import re
from collections.abc import Mapping

from pydantic import TypeAdapter, ValidationError
from pydantic.alias_generators import to_camel
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from talkway.base.errors import first_fault
from talkway.config.agents import AgentName, TenantAgent
from talkway.config.roster import Roster, tool_faults
from talkway.conversation.actor import STAFF
from talkway.hub import Hub
from talkway.transport.decoding import parse_json
from talkway.transport.http import Authenticate, json_reply, read_body, require_whole_tenant
from talkway_protocol.errors import TalkwayError

MOST_AGENTS = 100

_BODY_BYTES = 128 * 1024
_NAME: TypeAdapter[str] = TypeAdapter(AgentName)


def routes(hub: Hub, roster: Roster, authenticate: Authenticate) -> list[Route]:
    async def listed(request: Request) -> Response:
        actor = await authenticate(request)
        actor.require_role(STAFF, "Listing the agents")
        hub.charge(actor)
        agents = (await hub.tenants.rules(actor.tenant)).agents
        rows = [{"name": name, "description": each.description} for name, each in agents.items()]
        return json_reply({"agents": rows})

    async def one(request: Request) -> Response:
        actor = await authenticate(request)
        require_whole_tenant(actor, "Managing agents")
        name, stored = _name_in(request), await hub.tenants.stored_agents(actor.tenant)
        if request.method == "DELETE":
            await hub.tenants.store_agent(actor.tenant, name, None)
            return Response(status_code=204)
        if request.method == "PUT":
            text = _checked(hub, roster, name, await read_body(request, _BODY_BYTES), stored)
            await hub.tenants.store_agent(actor.tenant, name, text)
        elif not (text := stored.get(name, b"")):
            raise TalkwayError("not_found", f"This tenant has stored no agent {name}.")
        return json_reply(json.loads(text))

    return [
        Route("/v1/agents", listed),
        Route("/v1/agents/{name}", one, methods=["GET", "PUT", "DELETE"]),
    ]


def _name_in(request: Request) -> str:
    try:
        return _NAME.validate_python(request.path_params["name"])
    except ValidationError as error:
        raise TalkwayError("invalid", f"name: {first_fault(error)}") from None


def _checked(
    hub: Hub, roster: Roster, name: str, body: bytes, stored: Mapping[str, bytes]
) -> bytes:
    """Writers that race can pass the limit by an agent each."""
    if name not in stored and len(stored) >= MOST_AGENTS:
        raise TalkwayError(
            "too_large", f"A tenant may store {MOST_AGENTS} agents. Delete one first."
        )
    given = parse_json(body, hub.limits.json_depth)
    try:
        changes = TenantAgent.model_validate(given)
    except ValidationError as error:
        raise TalkwayError("invalid", first_fault(error)) from None
    config, agents = roster.changed(name, changes), {*roster.configs, *stored}
    for fault in (*roster.faults(name, config, agents), *tool_faults(config, hub.rules)):
        raise TalkwayError("invalid", re.sub(r"^\w+", lambda key: to_camel(key[0]), fault))
    return json.dumps(given).encode()
