"""A client that stops reading and one that floods, on the same node as a client that behaves."""

from contextlib import ExitStack, closing, suppress

import orjson

from loadtests.chaos.evidence import Nuisance
from loadtests.rig import call, connect, join, post
from loadtests.sockets import Socket
from tests.support.gateway import NodeProcess

LIMITS = {"backlog_bytes": 1 << 20, "unanswered_commands": 256, "hold_s": 1}

_CONVERSATION = "nuisance"
_MESSAGES = 60
_MESSAGE = "x" * 200_000
"""Together, well past the backlog and the kernel's buffers."""
_FLOOD = 400


async def disturb(node: NodeProcess, outcome: Nuisance) -> None:
    outcome.written, outcome.flooded = _MESSAGES, _FLOOD
    with ExitStack() as sockets, suppress(OSError):
        sleeper, neighbour, writer, flooder = (
            sockets.enter_context(closing(socket))
            for socket in (
                (await join(node, _CONVERSATION))[0],
                (await join(node, _CONVERSATION))[0],
                await connect(node, "writer", "operator"),
                await connect(node, "flooder", "operator"),
            )
        )
        sleeper.transport.pause_reading()
        for _ in range(_FLOOD):
            post(flooder, "append-message", conversation="flood", content="Hi", causes=["never"])
        for _ in range(_MESSAGES):
            await call(writer, "append-message", conversation=_CONVERSATION, content=_MESSAGE)
            await _read_message(neighbour)
            outcome.read_by_neighbour += 1
        while outcome.flood_replies.total() < _FLOOD:
            if "id" in (reply := orjson.loads(await flooder.receive())):
                outcome.flood_replies[reply.get("code", "ack")] += 1
        sleeper.transport.resume_reading()
        while outcome.read_by_sleeper < _MESSAGES:
            await _read_message(sleeper)
            outcome.read_by_sleeper += 1


async def _read_message(socket: Socket) -> None:
    while (await socket.expect("record"))["record"]["kind"] != "user-message":
        pass
