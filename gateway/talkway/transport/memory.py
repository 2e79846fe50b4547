"""How an app reads and writes memory."""

from pydantic import BaseModel, ValidationError
from starlette.requests import Request
from starlette.responses import Response

from talkway.conversation.actor import APPS
from talkway.memory import Memory
from talkway.transport.http import Authenticate, json_reply, read_body
from talkway.transport.operations import Operation, Resource
from talkway_protocol.base import WireModel
from talkway_protocol.errors import TalkwayError

_BODY_BYTES = 64 * 1024


class _Note(BaseModel, extra="forbid"):
    text: str


class Notes(WireModel):
    notes: dict[str, str]
    """Each one's text, by its name."""


class Done(WireModel):
    """An empty object."""


def routes(memory: Memory, authenticate: Authenticate) -> list[Resource]:
    async def tenant_of(request: Request) -> str:
        actor = await authenticate(request)
        actor.require_role(APPS, "Memory")
        return actor.tenant

    async def read(request: Request) -> Response:
        notes = await memory.notes(await tenant_of(request), request.path_params["scope"])
        return json_reply(Notes(notes=notes))

    async def write(request: Request) -> Response:
        tenant = await tenant_of(request)
        text = await _text_in(request) if request.method == "PUT" else None
        await memory.write(tenant, request.path_params["scope"], request.path_params["name"], text)
        return json_reply(Done())

    return [
        Resource(
            "/v1/memory/{scope}",
            get=Operation(read, "listNotes", "Read a scope's notes", {200: Notes}),
        ),
        Resource(
            "/v1/memory/{scope}/{name}",
            put=Operation(
                write, "putNote", "Store a note", {200: Done}, body=_Note, refusals=[413]
            ),
            delete=Operation(write, "deleteNote", "Delete a note", {200: Done}),
        ),
    ]


async def _text_in(request: Request) -> str:
    try:
        return _Note.model_validate_json(await read_body(request, _BODY_BYTES)).text
    except ValidationError:
        raise TalkwayError("invalid", 'The body must be JSON such as {"text": "…"}.') from None
