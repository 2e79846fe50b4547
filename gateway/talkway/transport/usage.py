"""`GET /v1/usage`: a tenant's tokens by day, agent and model."""

from datetime import date

from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from talkway.data.usage import usage_between
from talkway.transport.http import Authenticate, json_reply, query_of, require_whole_tenant
from talkway_protocol.errors import TalkwayError
from talkway_store import Store


class _Query(BaseModel):
    since: date = date.min
    until: date = date.max


def routes(store: Store, authenticate: Authenticate) -> list[Route]:
    async def read(request: Request) -> Response:
        actor = await authenticate(request)
        require_whole_tenant(actor, "Reading the usage")
        query = query_of(request, _Query)
        if query.since > query.until:
            raise TalkwayError("invalid", "since: it is after until.")
        rows = await usage_between(store, actor.tenant, query.since, query.until)
        return json_reply({"usage": [row.model_dump(mode="json") for row in rows]})

    return [Route("/v1/usage", read)]
