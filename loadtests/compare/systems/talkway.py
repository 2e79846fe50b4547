import asyncio
import json
from collections.abc import Callable
from typing import Any

import orjson

from loadtests import rig
from loadtests.compare.system import Publisher, System
from loadtests.sockets import Socket, encode
from loadtests.turns.provider import STREAM_HEAD, delta, read_request


class Talkway(System):
    """Tokens come from agents' sockets, as `write-draft`."""

    def __init__(self, **tables: Any) -> None:
        super().__init__()
        self.tables = tables

    async def start(self) -> None:
        deployment = await self.resources.enter_async_context(rig.deployment(**self.tables))
        self.nodes, self.pids = deployment.nodes, deployment.pids

    async def subscriber(self, conversation: str, place: int) -> Socket:
        socket, _ = await rig.join(self.nodes[place], conversation)
        return self.keep(socket)

    async def publisher(self, conversation: str, place: int) -> Publisher:
        run = await self.ask(conversation, place)
        agent = self.keep(await rig.connect(self.nodes[place], "worker", "agent"))
        claim = (await rig.call(agent, "claim-run", conversation=conversation, run=run))["claim"]
        common = {"type": "write-draft", "conversation": conversation, "claim": claim}

        def chunk(number: int, text: str) -> bytes:
            own = {"chunk": number, "partType": "text", "text": text}
            return encode(orjson.dumps(common | own))

        return Publisher(agent.transport, chunk)

    def reader(self) -> Callable[[bytes], str]:
        def read(message: bytes) -> str:
            frame = orjson.loads(message)
            return frame["text"] if frame["type"] == "delta" else ""

        return read

    async def ask(self, conversation: str, place: int) -> str:
        """Starts a run. The question is the conversation's id."""
        user = await rig.connect(self.nodes[place], conversation)
        ack = await rig.call(user, "send-message", conversation=conversation, content=conversation)
        user.close()
        return ack["run"]


class TalkwayAgent(Talkway):
    """Tokens come to the built-in agent, from a Chat Completions stream."""

    async def start(self) -> None:
        self._streams: dict[str, asyncio.Future[asyncio.StreamWriter]] = {}
        provider = await asyncio.start_server(self._begin_answer, "127.0.0.1", 0)
        self.resources.callback(provider.close)
        port = provider.sockets[0].getsockname()[1]
        self.tables["model"] = {"base_url": f"http://127.0.0.1:{port}/v1", "name": "mock"}
        await super().start()

    async def publisher(self, conversation: str, place: int) -> Publisher:
        stream = self._streams[conversation] = asyncio.Future()
        await self.ask(conversation, place)
        writer = await stream
        self.resources.callback(writer.close)
        return Publisher(writer.transport, lambda _, text: delta(content=text))

    async def _begin_answer(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        question = json.loads(await read_request(reader))["messages"][-1]["content"]
        writer.write(STREAM_HEAD)
        self._streams[question].set_result(writer)
