"""Uploading and downloading a conversation's files."""

from urllib.parse import quote

from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from talkway.base.blobs import call_of
from talkway.config.limits import KIB
from talkway.conversation.actor import AGENTS, PEOPLE, Actor
from talkway.conversation.manage import agent_for, require_existing_or_creator
from talkway.files import Files, Upload
from talkway.files.media import served_as
from talkway.hub import Hub, LiveConversation
from talkway.transport.http import Authenticate, json_reply, path_id, query_of, receiving
from talkway.transport.operations import Operation, Resource
from talkway_protocol.content import FilePart
from talkway_protocol.errors import TalkwayError
from talkway_protocol.records import ToolCall

# An upload is somebody else's content on the gateway's origin. No browser may run it.
_INERT = {
    "Content-Security-Policy": "default-src 'none'; sandbox",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "private, no-store",
}
_SLICE_BYTES = 256 * KIB
_ANY_FILE = {"application/octet-stream": bytes, "*/*": bytes}
"""Some client generators know only the first."""


class _UploadQuery(BaseModel, extra="ignore"):
    name: str = Field(default="", description="The file's name: one line of up to 255 characters.")


def routes(hub: Hub, files: Files, authenticate: Authenticate) -> list[Resource]:
    async def upload(request: Request) -> Response:
        actor = await authenticate(request)
        actor.require_role(PEOPLE | AGENTS, "Uploading")
        hub.charge(actor)
        live = await hub.open(actor, path_id(request, "conversation"))
        require_existing_or_creator(live.state, actor, hub.rules)
        throttle = hub.throttle(actor, live.key.conversation)
        async with receiving(request, files.most_bytes, throttle) as body:
            upload = Upload(
                body,
                request.headers.get("content-type", ""),
                query_of(request, _UploadQuery).name,
            )
        [part] = await files.upload(
            live, actor.id, [upload], actor.role, throttle, agent_for(live.state, actor)
        )
        return json_reply(part.to_wire())

    async def download(request: Request) -> ASGIApp:
        actor = await authenticate(request)
        hub.charge(actor)
        live = await hub.open(actor, path_id(request, "conversation"))
        file_id = path_id(request, "file")
        part = await _may_see(actor, live, file_id) and await files.describe(live.key, file_id)
        if not part:
            raise _not_found(file_id)
        throttle = hub.throttle(actor, live.key.conversation)
        disposition = f"attachment; filename*=UTF-8''{quote(part.name or file_id, safe='')}"
        headers = _INERT | {"Content-Disposition": disposition}

        async def respond(scope: Scope, receive: Receive, send: Send) -> None:
            async with throttle.transfers.open() as reserve:
                await reserve(part.size)
                async with throttle.job():
                    if not (data := await files.data(live.key, file_id)):
                        raise _not_found(file_id)
                    throttle.charge_transfer(len(data))
                reply = Response(data, media_type=served_as(part.media_type), headers=headers)
                await _send_in_slices(reply, send)

        return respond

    return [
        Resource(
            "/v1/conversations/{conversation}/files",
            post=Operation(
                upload,
                "uploadFile",
                "Upload a file",
                {200: FilePart},
                description="The body is the file. The reply goes into a message's `content`.",
                query=_UploadQuery,
                body=_ANY_FILE,
                refusals=[409, 410, 413],
            ),
        ),
        Resource(
            "/v1/conversations/{conversation}/files/{file}",
            get=Operation(
                download, "downloadFile", "Download a file", {200: _ANY_FILE}, refusals=[410]
            ),
        ),
    ]


async def _send_in_slices(reply: Response, send: Send) -> None:
    """Sent whole, a file would lie uncounted in the server's buffer until the client reads it."""
    await send({"type": "http.response.start", "status": 200, "headers": reply.raw_headers})
    for start in range(0, size := len(reply.body), _SLICE_BYTES):
        end = start + _SLICE_BYTES
        body = reply.body[start:end]
        await send({"type": "http.response.body", "body": body, "more_body": end < size})


def _not_found(file_id: str) -> TalkwayError:
    return TalkwayError("not_found", f"There is no file {file_id}.")


async def _may_see(actor: Actor, live: LiveConversation, file_id: str) -> bool:
    """A tool's result is as private as its call. An upload's id is known only from its record."""
    if actor.audience != "user" or not (call := call_of(file_id)):
        return True
    record = await live.log.find(call)
    return isinstance(record, ToolCall) and record.visible
