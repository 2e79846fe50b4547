"""A bare client of one conversation. It writes down all that it sends and sees, and judges none."""

import asyncio
import random
import time
from collections import deque
from contextlib import suppress
from functools import lru_cache
from typing import Any

import orjson
from websockets import WebSocketException

from loadtests.chaos.deployment import Deployment, Socket, token
from loadtests.chaos.evidence import (
    VISITOR,
    Connection,
    Json,
    Purpose,
    Sent,
    Witness,
    is_final,
    traceparent_of,
)
from loadtests.chaos.queries import track_open
from talkway_store import Key

_SILENCE_S = 2.0
"""Shorter than many faults, so that a command is resent while its first copy is still under way."""

# Clients of one audience get the same bytes, so each frame is parsed and kept once.
_parse = lru_cache(maxsize=1000)(orjson.loads)


class Client:
    """Stays connected through any node, resumes from its cursor, and resends until it is told."""

    def __init__(
        self, witness: Witness, key: Key, deployment: Deployment, rng: random.Random
    ) -> None:
        self.witness = witness
        named = [] if witness.sub == VISITOR else [key.conversation]
        self.token = token(witness.sub, witness.role, key.tenant, *named)
        self.unanswered: dict[str, Sent] = {}
        self.records: list[Json] = []
        """Those since the last reset."""
        self.open: dict[str, Json] = {}
        """Those of them that still need an end."""
        self.told_of_deletion = False
        self.is_shut_out = False
        """It has been told that it has no access. It tries again with each connection."""
        self._conversation = key.conversation
        self._deployment = deployment
        self._rng = rng
        self._socket: Socket | None = None
        self._connection = Connection("none")
        self._cursor: str | None = None
        self._forged = False
        self._awaited: dict[str, deque[Sent]] = {}
        self._heard_at = 0.0
        self._count = 0

    def send(self, kind: str, purpose: Purpose = "plain", **fields: Any) -> Sent:
        witness = self.witness
        self._count += 1
        name = f"{witness.sub}-{self._count}"
        command = {"type": kind, "id": name, "conversation": self._conversation} | fields
        sent = Sent(command, time.monotonic(), len(witness.connections), purpose=purpose)
        witness.sent.append(sent)
        self.unanswered[command["id"]] = sent
        self._transmit(sent)
        return sent

    def repeat(self, sent: Sent) -> None:
        self.unanswered[sent.command["id"]] = sent
        self._transmit(sent)

    def is_done_with(self, sent: Sent) -> bool:
        """A reply names only an id, so two commands with one id must not be under way together."""
        return sent.command["id"] not in self.unanswered

    def reconnect(self) -> None:
        if self._socket:
            self._socket.close()
            self._socket = None

    def reload(self) -> None:
        self.reconnect()
        self._cursor, self._forged = None, False

    def forge_cursor(self) -> None:
        """As if it came from a store that has since lost its tail."""
        self.reconnect()
        if self._cursor and self.records:
            self._cursor, self._forged = self._cursor.rpartition(".")[0] + ".lost", True

    def tend(self) -> None:
        if time.monotonic() - self._heard_at > _SILENCE_S:
            self.reconnect()
        self._resend()

    def stop_recording(self) -> None:
        self.witness = Witness(self.witness.sub, self.witness.role, self.witness.subscribes)
        self._connection = Connection("none")

    async def stay_connected(self) -> None:
        while True:
            try:
                with suppress(OSError, WebSocketException):
                    await self._converse()
            finally:
                self.reconnect()
            await asyncio.sleep(self._rng.uniform(0.02, 0.1))

    async def _converse(self) -> None:
        async with asyncio.timeout(_SILENCE_S):
            socket = await self._deployment.dial(self._rng.choice(self._deployment.urls))
        self._socket, self._awaited, self._heard_at = socket, {}, time.monotonic()
        self._connection = Connection(
            "forged" if self._forged else "held" if self._cursor else "none", at=time.monotonic()
        )
        self.witness.connections.append(self._connection)
        socket.send(orjson.dumps({"type": "hello", "protocol": 1, "token": self.token}))
        if self.witness.subscribes and not self.told_of_deletion:
            join = {"channel": f"conversations/{self._conversation}", "after": self._cursor}
            socket.send(orjson.dumps({"type": "subscribe", "id": "join"} | join))
        self._resend()
        while (data := await socket.receive()) and self._socket:
            self._heard_at = time.monotonic()
            frame = _parse(data)
            if "channel" in frame:
                self._connection.frames.append(frame)
                self._follow(frame)
            elif frame.get("id") in self._awaited:
                self._note_reply(frame)
            elif frame.get("code") == "forbidden":
                self.is_shut_out = True
            elif frame["type"] == "error":  # The subscription failed.
                self.told_of_deletion = frame["code"] == "deleted"
                return

    def _transmit(self, sent: Sent) -> None:
        if self._socket and not self._socket.transport.is_closing():
            self._awaited.setdefault(sent.command["id"], deque()).append(sent)
            # A resend of what is stored comes from another span, and is still the same command.
            traceparent = traceparent_of("again" if sent.acks else sent.command["id"])
            self._socket.send(orjson.dumps(sent.command | {"traceparent": traceparent}))

    def _resend(self) -> None:
        for name, sent in self.unanswered.items():
            if self._socket and not self._awaited.get(name):
                sent.tries += 1
                self._transmit(sent)

    def _note_reply(self, reply: Json) -> None:
        sent = self._awaited[reply["id"]].popleft()
        sent.replies.append(reply)
        if reply["type"] == "ack" and sent.acked_at is None:
            sent.acked_at = time.monotonic()
        if is_final(reply):
            del self.unanswered[reply["id"]]

    def _follow(self, frame: Json) -> None:
        if cursor := frame.get("cursor"):
            self._cursor, self._forged = cursor, False
        if record := frame.get("record"):
            self.records.append(record)
            track_open(self.open, record)
        elif frame["type"] == "reset":
            self._cursor, self._forged, self.records, self.open = None, False, [], {}
        elif frame["type"] == "unsubscribed":
            self.told_of_deletion = frame["reason"] == "deleted"
            self.is_shut_out = frame["reason"] == "forbidden"
