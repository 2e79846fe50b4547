"""`GET /v1/usage`: a tenant's tokens by day, agent and model."""

from datetime import date

from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import Response

from talkway.data.usage import DayOfUsage, usage_between
from talkway.transport.http import Authenticate, json_reply, query_of, require_whole_tenant
from talkway.transport.operations import Operation, Resource
from talkway_protocol.base import WireModel
from talkway_protocol.errors import TalkwayError
from talkway_store import Store


class _Query(BaseModel):
    since: date = date.min
    until: date = date.max


class UsageReport(WireModel):
    usage: list[DayOfUsage]


def routes(store: Store, authenticate: Authenticate) -> list[Resource]:
    async def read(request: Request) -> Response:
        actor = await authenticate(request)
        require_whole_tenant(actor, "Reading the usage")
        query = query_of(request, _Query)
        if query.since > query.until:
            raise TalkwayError("invalid", "since: it is after until.")
        rows = await usage_between(store, actor.tenant, query.since, query.until)
        return json_reply(UsageReport(usage=rows).model_dump(mode="json"))  # Keeps a null model.

    get = Operation(
        read, "getUsage", "Count tokens by day, agent and model", {200: UsageReport}, query=_Query
    )
    return [Resource("/v1/usage", get=get)]
