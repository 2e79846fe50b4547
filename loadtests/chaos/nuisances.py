"""A client that stops reading and one that floods, on the same node as a client that behaves."""

import asyncio
from contextlib import ExitStack, closing, suppress
from typing import Any

import orjson

from loadtests.chaos.deployment import PATIENCE_S, Deployment, Socket, token
from loadtests.chaos.evidence import Json, Nuisance

_CONVERSATION = "nuisance"
_MESSAGES = 60
_MESSAGE = "x" * 200_000
"""Together, well past the backlog and the kernel's buffers."""
_FLOOD = 400
"""Past `limits.unanswered_commands`."""


async def disturb(deployment: Deployment) -> Nuisance:
    outcome = Nuisance(written=_MESSAGES, flooded=_FLOOD)
    with ExitStack() as stack, suppress(OSError):
        async with asyncio.timeout(PATIENCE_S):
            subs = ("sleeper", "neighbour", "writer", "flooder")
            sockets = [stack.enter_context(closing(await _greet(deployment, sub))) for sub in subs]
            await _disturb(outcome, *sockets)
    return outcome


async def _disturb(
    outcome: Nuisance, sleeper: Socket, neighbour: Socket, writer: Socket, flooder: Socket
) -> None:
    for reader in (sleeper, neighbour):
        _send(reader, "subscribe", id="join", channel=f"conversations/{_CONVERSATION}")
        await _next(reader, "synced")
    sleeper.transport.pause_reading()
    for number in range(_FLOOD):
        held = {"conversation": "flood", "content": "Hi", "causes": ["never"]}
        _send(flooder, "append-message", id=f"m{number}", **held)
    for number in range(_MESSAGES):
        large = {"conversation": _CONVERSATION, "content": _MESSAGE}
        _send(writer, "append-message", id=f"m{number}", **large)
        await _next(writer, "ack")
        await _read_message(neighbour)
        outcome.read_by_neighbour += 1
    while outcome.flood_replies.total() < _FLOOD:
        if "id" in (reply := orjson.loads(await flooder.receive())):
            outcome.flood_replies[reply.get("code", "ack")] += 1
    sleeper.transport.resume_reading()
    while outcome.read_by_sleeper < _MESSAGES:
        await _read_message(sleeper)
        outcome.read_by_sleeper += 1


async def _greet(deployment: Deployment, sub: str) -> Socket:
    socket = await deployment.dial(deployment.urls[0])
    _send(socket, "hello", protocol=1, token=token(sub, "operator", "nuisances"))
    return socket


def _send(socket: Socket, kind: str, **fields: Any) -> None:
    socket.send(orjson.dumps({"type": kind, **fields}))


async def _next(socket: Socket, kind: str) -> Json:
    while (frame := orjson.loads(await socket.receive()))["type"] != kind:
        pass
    return frame


async def _read_message(socket: Socket) -> None:
    while (await _next(socket, "record"))["record"]["kind"] != "user-message":
        pass
