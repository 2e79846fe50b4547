"""`DELETE /v1/owners/{owner}`: how an app erases all of one person's data."""

from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.responses import Response

from talkway.data.erasing import erase_owner
from talkway.hub import Hub
from talkway.transport.http import Authenticate, json_reply, query_of, require_whole_tenant
from talkway.transport.operations import Operation, Resource
from talkway_protocol.base import Id, WireModel
from talkway_store import Store


class _Query(BaseModel):
    scope: list[Id] = Field(default=[], description="Memory scopes to erase too.")


class Erasure(WireModel):
    """How many were erased."""

    conversations: int
    notes: int


def routes(hub: Hub, store: Store, authenticate: Authenticate) -> list[Resource]:
    async def erase(request: Request) -> Response:
        actor = await authenticate(request)
        require_whole_tenant(actor, "Erasing an owner")
        owner, scopes = request.path_params["owner"], query_of(request, _Query).scope
        erased = await erase_owner(hub, store, actor.tenant, owner, scopes, actor.author)
        return json_reply(Erasure(conversations=erased.conversations, notes=erased.notes))

    delete = Operation(erase, "eraseOwner", "Erase one person's data", {200: Erasure}, query=_Query)
    return [Resource("/v1/owners/{owner:path}", delete=delete)]
