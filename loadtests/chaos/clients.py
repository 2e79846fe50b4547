"""People in a conversation. They write down all that they send and see, and judge none of it."""

import asyncio
import random
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import orjson
from websockets import WebSocketException

from loadtests.chaos.evidence import FORGERY, PRIVATE, Connection, Json, Sent, Witness, is_final
from loadtests.sockets import Socket
from tests.support.gateway import token

_THINK_S = 0.35
_SILENCE_S = 2.0
"""Shorter than many faults, so that a command is resent while its first copy is still under way."""
_MOST_UNANSWERED = 60

# Clients of one audience get the same bytes, so a long run parses and keeps each frame once.
_parse = lru_cache(maxsize=50_000)(orjson.loads)


class Client:
    """Stays connected through any node, resumes from its cursor, and resends until it is told."""

    def __init__(
        self, witness: Witness, urls: Sequence[str], calm: asyncio.Event, rng: random.Random
    ) -> None:
        self.witness = witness
        self.unanswered: dict[str, Sent] = {}
        self.seq = 0
        self.run: str | None = None
        self.waits: deque[str] = deque(maxlen=8)
        self._calm = calm
        self._urls = urls
        self._rng = rng
        self._socket: Socket | None = None
        self._cursor: str | None = None
        self._forged = False
        self._awaited: dict[str, deque[Sent]] = {}
        self._heard_at = 0.0

    @property
    def connected(self) -> bool:
        return self._socket is not None

    def send(self, kind: str, purpose: Any = "plain", **fields: Any) -> Sent:
        witness = self.witness
        name = f"{witness.sub}-{len(witness.sent)}"
        command = {"type": kind, "id": name, "conversation": witness.conversation} | fields
        sent = Sent(command, time.monotonic(), len(witness.connections), purpose=purpose)
        witness.sent.append(sent)
        self.unanswered[command["id"]] = sent
        self.transmit(sent)
        return sent

    def transmit(self, sent: Sent) -> None:
        if self._socket and not self._socket.transport.is_closing():
            self._awaited.setdefault(sent.command["id"], deque()).append(sent)
            self._socket.send(orjson.dumps(sent.command))

    def is_awaiting(self, sent: Sent) -> bool:
        return bool(self._awaited.get(sent.command["id"]))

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
        if self._cursor and self.seq:
            self._cursor, self._forged = self._cursor.rpartition(".")[0] + ".lost", True

    def tend(self) -> None:
        if not self._calm.is_set() and time.monotonic() - self._heard_at > _SILENCE_S:
            self.reconnect()
        self._resend()

    async def stay_connected(self) -> None:
        while True:
            try:
                with suppress(OSError, WebSocketException):
                    await self._converse()
            finally:
                self.reconnect()
            await asyncio.sleep(self._rng.uniform(0.02, 0.1))

    async def _converse(self) -> None:
        witness = self.witness
        async with asyncio.timeout(None if self._calm.is_set() else _SILENCE_S / 2):
            socket = await Socket.connect(f"{self._rng.choice(self._urls)}/v1/ws")
        self._socket, self._awaited, self._heard_at = socket, {}, time.monotonic()
        connection = Connection("forged" if self._forged else "held" if self._cursor else "none")
        witness.connections.append(connection)
        credentials = token(witness.sub, witness.role, 86_400, conversations=[witness.conversation])
        socket.send({"type": "hello", "protocol": 1, "token": credentials})
        channel = f"conversations/{witness.conversation}"
        socket.send({"type": "subscribe", "id": "join", "channel": channel, "after": self._cursor})
        self._resend()
        while (data := await socket.receive()) and self._socket:
            self._heard_at = time.monotonic()
            frame = _parse(data)
            if "channel" in frame:
                connection.frames.append(frame)
                self._follow(frame)
            elif frame.get("id") in self._awaited:
                self._note_reply(frame)
            elif frame["type"] == "error":
                return  # The subscription failed.

    def _resend(self) -> None:
        for sent in self.unanswered.values():
            if self._socket and not self.is_awaiting(sent):
                sent.tries += 1
                self.transmit(sent)

    def _note_reply(self, reply: Json) -> None:
        sent = self._awaited[reply["id"]].popleft()
        sent.replies.append(reply)
        if is_final(reply):
            self.unanswered.pop(reply["id"], None)

    def _follow(self, frame: Json) -> None:
        if frame["type"] == "reset":
            self._cursor, self._forged, self.seq = None, False, 0
        if cursor := frame.get("cursor"):
            self._cursor, self._forged, self.seq = cursor, False, int(cursor.split(".")[1])
        if record := frame.get("record"):
            if record["kind"] == "run-started":
                self.run = record["id"]
            elif record["kind"] == "wait":
                self.waits.append(record["id"])


class Person:
    """Decides at random what its client does next."""

    def __init__(
        self, client: Client, said: deque[str], calm: asyncio.Event, rng: random.Random
    ) -> None:
        self.client = client
        self._calm = calm
        self._said = said
        """The latest ids that anyone in the conversation has sent. They may not have arrived."""
        self._rng = rng
        self._is_operator = client.witness.role == "operator"
        self._habits = {
            self._append: 50,
            self._ask: 3 if self._is_operator else 10,
            self._follow_up: 8,
            # A cancel would free a stuck run and hide it, so half of the conversations have none.
            self._cancel: 3 if client.witness.conversation[-1] in "02468" else 0,
            self._write_note: 4 if self._is_operator else 1.5,
            self._repeat: 6,
            self._reuse_id: 2,
            self._read_history: 2,
            client.reconnect: 5,
            client.reload: 0.4,
            client.forge_cursor: 0.4,
        }

    async def act(self) -> None:
        client, rng = self.client, self._rng
        while True:
            await asyncio.sleep(rng.uniform(0, 2 * _THINK_S))
            client.tend()
            if not client.connected:
                continue
            self._decide()
            if not self._calm.is_set() and len(client.unanswered) < _MOST_UNANSWERED:
                rng.choices(list(self._habits), list(self._habits.values()))[0]()

    def _decide(self) -> None:
        """Operators race each other, and leave some waits to expire. Users have no say."""
        while self.client.waits:
            wait = self.client.waits.popleft()
            decision = self._rng.choices(["approve", "deny", None], [7, 2, 1])[0]
            if decision and self._is_operator:
                self.client.send("resume", wait=wait, decision=decision)
            elif decision == "approve":
                self.client.send("resume", "unauthorized", wait=wait, decision="approve")

    def _words(self) -> str:
        return FORGERY if self._rng.random() < 0.05 else f"Order {self._rng.getrandbits(32)}"

    def _append(self) -> None:
        for _ in range(self._rng.randint(1, 30)):
            self._said.append(
                self.client.send("append-message", content=self._words()).command["id"]
            )

    def _ask(self) -> None:
        self.client.send("send-message", content=self._words())

    def _follow_up(self) -> None:
        self.client.send("append-message", content=self._words(), causes=list(self._said))

    def _cancel(self) -> None:
        if self.client.run:
            self.client.send("cancel", run=self.client.run)

    def _write_note(self) -> None:
        self.client.send(
            "add-note", "plain" if self._is_operator else "unauthorized", content=PRIVATE
        )

    def _read_history(self) -> None:
        self.client.send("history", before=self._rng.randint(1, self.client.seq + 1), limit=20)

    def _acknowledged(self) -> list[Sent]:
        recent = self.client.witness.sent[-100:]
        return [sent for sent in recent if sent.acks and sent.command["type"] != "history"]

    def _repeat(self) -> None:
        # A reply names only an id, so two commands with one id must not be under way together.
        for sent in self._acknowledged():
            if self._rng.random() < 0.05 and sent.command["id"] not in self.client.unanswered:
                self.client.transmit(sent)

    def _reuse_id(self) -> None:
        for sent in self._acknowledged()[:1]:
            name = sent.command["id"]
            if not self.client.is_awaiting(sent) and name not in self.client.unanswered:
                self.client.send("append-message", "reused-id", id=name, content="Other words")
