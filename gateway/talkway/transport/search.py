"""`GET /v1/search`"""

from typing import Annotated

from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from talkway.data.searching import search
from talkway.hub import Hub
from talkway.indexing.words import LONGEST_QUERY
from talkway.transport.http import Authenticate, json_reply, query_of
from talkway_protocol.base import Id
from talkway_store import Store

_LONGEST_PAGE = 100


class _Query(BaseModel):
    q: str = Field(min_length=1, max_length=LONGEST_QUERY)
    conversation: Id | None = None
    limit: int = Field(default=20, ge=1)
    before: Annotated[int, Field(ge=0, lt=1 << 63)] | None = None


def routes(hub: Hub, store: Store, authenticate: Authenticate) -> list[Route]:
    async def find(request: Request) -> Response:
        actor = await authenticate(request)
        hub.charge(actor)
        query, budget = query_of(request, _Query), hub.budget(actor)
        async with budget.job():
            page = await search(
                *(store, actor, budget, query.q),
                conversation=query.conversation,
                limit=min(query.limit, _LONGEST_PAGE),
                before=query.before,
            )
        return json_reply(page)

    return [Route("/v1/search", find)]
