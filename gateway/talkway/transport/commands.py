"""`POST /v1/commands`: one command, and the reply that a socket would get."""

from functools import partial, reduce
from operator import or_
from typing import Annotated

from pydantic import Field
from starlette.requests import Request
from starlette.responses import Response

from talkway.conversation.actor import AGENTS, Actor
from talkway.hub import SERVICES, Frame, Hub, NoOutlet, UnaryCommand
from talkway.transport.decoding import decode_command, decode_long_command, refusal_for, refusal_of
from talkway.transport.http import Authenticate, json_reply, read_body
from talkway.transport.operations import Operation, Resource
from talkway_protocol.acks import ACKS
from talkway_protocol.commands import Command, WriteDraft
from talkway_protocol.errors import TalkwayError
from talkway_protocol.frames import Ack

_POSTED = Annotated[UnaryCommand | WriteDraft, Field(discriminator="type")]
_ACKS = reduce(or_, (ack for command, ack in ACKS.items() if issubclass(command, UnaryCommand)))


class _ChunkErrors(NoOutlet):
    """A chunk has no reply of its own, so its failure comes through the outlet."""

    error: TalkwayError | None = None

    def send(self, frame: Frame) -> None:
        if isinstance(frame.body, dict):
            reply = frame.body
            details = {"nextChunk": reply["nextChunk"]} if "nextChunk" in reply else {}
            self.error = TalkwayError(reply["code"], reply["message"], **details)


def routes(hub: Hub, authenticate: Authenticate) -> list[Resource]:
    limits = hub.limits

    async def post(request: Request) -> Response:
        actor = await authenticate(request)
        # Only a worker's result can outgrow a frame and still be stored, as a file.
        largest = limits.body_bytes if actor.role in AGENTS else limits.frame_bytes
        data = await read_body(request, min(largest, limits.body_bytes))
        try:
            command = await _decoded(hub, actor, data)
        except TalkwayError as error:
            refusal = await hub.throttle(actor).finish(refusal_of(data, error))
            return json_reply(refusal, error.http_status)
        try:
            traceparent = request.headers.get("traceparent")
            return json_reply(await _carry_out(hub, actor, command, traceparent))
        except TalkwayError as error:
            return json_reply(refusal_for(dict(command), error), error.http_status)

    operation = Operation(
        post,
        "sendCommand",
        "Send a command",
        {200: _ACKS},
        description="A resend with the same `id` takes effect once. `x-ack` names each reply.",
        body=_POSTED,
        refusals=[404, 409, 410, 413, 502],
    )
    return [Resource("/v1/commands", post=operation)]


async def _decoded(hub: Hub, actor: Actor, data: bytes) -> Command:
    depth = hub.limits.json_depth
    if len(data) > hub.limits.frame_bytes:
        return await hub.throttle(actor).finish(decode_long_command(data, depth))
    decode = partial(decode_command, data, depth)
    return decode() if actor.role in SERVICES else await hub.throttle(actor).run(decode)


async def _carry_out(hub: Hub, actor: Actor, command: Command, traceparent: str | None) -> Ack:
    outlet = _ChunkErrors()
    session = hub.session(actor, outlet)
    try:
        if isinstance(command, UnaryCommand):
            return (await session.call(command, traceparent)).model_copy(update={"id": command.id})
        if not isinstance(command, WriteDraft):
            raise TalkwayError("invalid", f"{command.type} needs a socket.")
        session.submit(command)
        await session.worker.flush()
        if outlet.error:
            raise outlet.error
        return Ack()
    finally:
        session.close()
