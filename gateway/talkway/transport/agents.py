"""`/v1/agents`: the agents that a tenant has, and how its app adds to them or changes them."""

import json
import re
from collections.abc import Mapping

from pydantic import TypeAdapter, ValidationError
from pydantic.alias_generators import to_camel
from starlette.requests import Request
from starlette.responses import Response

from talkway.base.errors import first_fault
from talkway.config.agents import AgentName, TenantAgent
from talkway.config.roster import Roster, tool_faults
from talkway.conversation.actor import STAFF
from talkway.hub import Hub
from talkway.transport.decoding import parse_json
from talkway.transport.http import Authenticate, json_reply, read_body, require_whole_tenant
from talkway.transport.operations import Operation, Resource
from talkway_protocol.base import JsonObject, WireModel
from talkway_protocol.errors import TalkwayError

MOST_AGENTS = 100

_BODY_BYTES = 128 * 1024
_NAME: TypeAdapter[str] = TypeAdapter(AgentName)


class AgentSummary(WireModel):
    name: str
    description: str


class AgentList(WireModel):
    agents: list[AgentSummary]


def routes(hub: Hub, roster: Roster, authenticate: Authenticate) -> list[Resource]:
    async def listed(request: Request) -> Response:
        actor = await authenticate(request)
        actor.require_role(STAFF, "Listing the agents")
        hub.charge(actor)
        agents = (await hub.tenants.rules(actor.tenant)).agents
        rows = [
            AgentSummary(name=name, description=each.description) for name, each in agents.items()
        ]
        return json_reply(AgentList(agents=rows))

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
        Resource(
            "/v1/agents", get=Operation(listed, "listAgents", "List the agents", {200: AgentList})
        ),
        Resource(
            "/v1/agents/{name}",
            get=Operation(
                one, "getAgent", "Get a tenant's agent, as it was put", {200: JsonObject}
            ),
            put=Operation(
                one,
                "putAgent",
                "Store a tenant's agent",
                {200: JsonObject},
                body=TenantAgent,
                refusals=[413],
            ),
            delete=Operation(one, "deleteAgent", "Delete a tenant's agent", {204: None}),
        ),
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
