"""`GET /v1/search`"""

from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.responses import Response

from talkway.data.searching import search
from talkway.hub import Hub
from talkway.indexing.words import LONGEST_QUERY
from talkway.transport.http import Authenticate, json_reply, query_of
from talkway.transport.operations import Operation, Resource
from talkway_protocol.base import Id
from talkway_protocol.search import SearchPage
from talkway_store import Store

_LONGEST_PAGE = 100


class _Query(BaseModel):
    q: str = Field(min_length=1, max_length=LONGEST_QUERY, description="The words to find.")
    conversation: Id | None = Field(default=None, description="Only this one.")
    limit: int = Field(default=20, ge=1, description=f"A page has {_LONGEST_PAGE} at most.")
    before: int | None = Field(
        default=None, ge=0, lt=1 << 63, description="The `next` of the page before."
    )


def routes(hub: Hub, store: Store, authenticate: Authenticate) -> list[Resource]:
    async def find(request: Request) -> Response:
        actor = await authenticate(request)
        hub.charge(actor)
        query, throttle = query_of(request, _Query), hub.throttle(actor)
        async with throttle.job():
            page = await search(
                *(store, actor, throttle, query.q),
                conversation=query.conversation,
                limit=min(query.limit, _LONGEST_PAGE),
                before=query.before,
            )
        return json_reply(page)

    get = Operation(
        find, "search", "Search the records", {200: SearchPage}, query=_Query, refusals=[404, 410]
    )
    return [Resource("/v1/search", get=get)]
