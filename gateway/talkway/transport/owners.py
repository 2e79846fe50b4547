"""`DELETE /v1/owners/{owner}`: how an app erases all of one person's data."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from talkway.data.erasing import erase_owner
from talkway.hub import Hub
from talkway.transport.http import Authenticate, json_reply, require_whole_tenant
from talkway_protocol.errors import TalkwayError
from talkway_store import Store


def routes(hub: Hub, store: Store, authenticate: Authenticate) -> list[Route]:
    async def erase(request: Request) -> Response:
        actor, query = await authenticate(request), request.query_params
        require_whole_tenant(actor, "Erasing an owner")
        if query.keys() - {"scope"}:
            raise TalkwayError("invalid", "The only parameter is scope.")
        owner = request.path_params["owner"]
        erased = await erase_owner(
            hub, store, actor.tenant, owner, query.getlist("scope"), actor.author
        )
        return json_reply(erased._asdict())

    return [Route("/v1/owners/{owner:path}", erase, methods=["DELETE"])]
