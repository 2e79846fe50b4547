"""A gateway with a search index, and a mock model that shows what it was sent."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import ExitStack, asynccontextmanager
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from harness.archives import query
from harness.gateway import NodeProcess, settings_for
from harness.model import MockModel
from harness.postgres import PostgresServer
from harness.redis import RedisServer
from loadtests import rig
from loadtests.sockets import Socket

DATABASES = ("sqlite", "postgres")
WINDOW_MESSAGES, RECALL_TOKENS = 40, 2000

_AT_ONCE = 50
_IDLE_S = 3
_PATIENCE_S = 3600
_UNEMBEDDED = "SELECT 1 FROM talkway_passages WHERE model = '' LIMIT 1"


class Scene(NamedTuple):
    node: NodeProcess
    model: MockModel
    vectors_url: str | None
    """Of the database, if it gets vectors."""


@asynccontextmanager
async def scene_on(database: str, **more: Any) -> AsyncIterator[Scene]:
    """The SQLite store, or Redis over PostgreSQL, to which a conversation at rest soon moves."""
    async with MockModel() as model:
        with ExitStack() as stack:
            directory = Path(stack.enter_context(TemporaryDirectory()))
            context = {"max_messages": WINDOW_MESSAGES}
            tables = settings_for(directory, model, context=context, **more)
            if database == "postgres":
                tables["store"] = stack.enter_context(RedisServer(directory)).url
                url = stack.enter_context(PostgresServer()).url
                tables["archive"] = {"url": url, "idle_s": _IDLE_S}
            node = await stack.enter_context(NodeProcess(directory, tables)).start()
            url = tables["archive"]["url"] if "archive" in tables else tables["store"]
            yield Scene(node, model, url if "embeddings" in tables else None)


class Chat:
    """One conversation, in which each question takes the place of the one before."""

    def __init__(self, scene: Scene) -> None:
        self._node, self._model, self._vectors_url = scene
        self._id = secrets.token_hex(8)
        self._question: str | None = None
        self._sockets: dict[str, Socket] = {}

    async def append(self, speaker: str, texts: Iterable[str]) -> None:
        socket, texts = await self._socket_of(speaker, "user"), iter(texts)
        while batch := list(islice(texts, _AT_ONCE)):
            for text in batch:
                rig.post(socket, "append-message", conversation=self._id, content=text)
            for _ in batch:
                await socket.expect("ack")

    async def until_indexed(self) -> None:
        """Search finds a note that follows all the rest. No model sees that."""
        operator, mark = await self._socket_of("olga", "operator"), secrets.token_hex(8)
        await rig.call(operator, "add-note", conversation=self._id, content=mark)
        async with asyncio.timeout(_PATIENCE_S):
            while not (await self._node.get("/v1/search", q=mark))["results"]:
                await asyncio.sleep(0.2)
            while self._vectors_url and await query(self._vectors_url, _UNEMBEDDED):
                await asyncio.sleep(1)
        await asyncio.sleep(_IDLE_S + 2)

    async def recall(self, tokens: int) -> None:
        app, settings = await self._socket_of("shop", "app"), {"recallTokens": tokens}
        await rig.call(app, "configure", conversation=self._id, settings=settings)

    async def ask(self, question: str) -> tuple[str, float]:
        """What the model was sent, and the milliseconds from the question to the run's end."""
        if not (socket := self._sockets.get("")):
            socket = self._sockets[""] = (await rig.join(self._node, self._id))[0]
        edit = {"supersedes": self._question} if self._question else {}
        self._question, began = secrets.token_hex(8), time.perf_counter()
        command = {"id": self._question, "conversation": self._id, "content": question}
        socket.send({"type": "send-message", **command, **edit})
        while (record := (await socket.expect("record"))["record"])["kind"] != "run-ended":
            pass
        took_ms = (time.perf_counter() - began) * 1000
        assert record["outcome"] == "completed", record
        self._model.requests.clear()
        return self._model.prompts.pop().text, took_ms

    async def _socket_of(self, name: str, role: str) -> Socket:
        if name not in self._sockets:
            claims = {"name": name, "conversations": [self._id]}
            self._sockets[name] = await rig.connect(
                self._node, secrets.token_hex(8), role, **claims
            )
        return self._sockets[name]
