"""Uploading and downloading a conversation's files."""

from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from talkway.conversation.actor import AGENTS, PEOPLE, Actor
from talkway.conversation.manage import require_existing_or_creator
from talkway.files import Files, Upload
from talkway.files.blobs import call_of
from talkway.files.media import served_as
from talkway.hub import Hub, LiveConversation
from talkway.transport.http import Authenticate, json_reply, path_id, read_body
from talkway_protocol.errors import TalkwayError
from talkway_protocol.records import ToolCall

# An upload is somebody else's content on the gateway's origin. No browser may run it.
_INERT = {
    "Content-Security-Policy": "default-src 'none'; sandbox",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "private, no-store",
}


def routes(hub: Hub, files: Files, authenticate: Authenticate) -> list[Route]:
    async def upload(request: Request) -> Response:
        actor = await authenticate(request)
        actor.require_role(PEOPLE | AGENTS, "Uploading")
        hub.charge(actor)
        live = await hub.open(actor, path_id(request, "conversation"))
        require_existing_or_creator(live.state, actor, hub.rules)
        budget = hub.budget(actor, live.key.conversation)
        async with budget.job():
            body = await read_body(request, files.most_bytes)
            budget.charge_transfer(len(body))
        upload = Upload(
            body,
            request.headers.get("content-type", ""),
            request.query_params.get("name", ""),
        )
        [part] = await files.upload(live, actor.id, [upload], actor.role)
        return json_reply(part.to_wire())

    async def download(request: Request) -> Response:
        actor = await authenticate(request)
        hub.charge(actor)
        live = await hub.open(actor, path_id(request, "conversation"))
        file_id = path_id(request, "file")
        part = await _may_see(actor, live, file_id) and await files.describe(live.key, file_id)
        budget = hub.budget(actor, live.key.conversation)
        async with budget.job():
            if not part or not (data := await files.data(live.key, file_id)):
                raise TalkwayError("not_found", f"There is no file {file_id}.")
            budget.charge_transfer(len(data))
        disposition = f"attachment; filename*=UTF-8''{quote(part.name or file_id, safe='')}"
        headers = _INERT | {"Content-Disposition": disposition}
        return Response(data, media_type=served_as(part.media_type), headers=headers)

    return [
        Route("/v1/conversations/{conversation}/files", upload, methods=["POST"]),
        Route("/v1/conversations/{conversation}/files/{file}", download),
    ]


async def _may_see(actor: Actor, live: LiveConversation, file_id: str) -> bool:
    """A tool's result is as private as its call. An upload's id is known only from its record."""
    if actor.audience != "user" or not (call := call_of(file_id)):
        return True
    record = await live.log.find(call)
    return isinstance(record, ToolCall) and record.visible
