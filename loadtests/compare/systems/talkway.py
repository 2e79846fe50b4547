import asyncio
import json
from collections.abc import Callable
from typing import Any

import orjson

from loadtests import rig
from loadtests.compare.system import Publisher, System
from loadtests.sockets import Socket, encode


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
        return Publisher(writer.transport, _event)

    async def _begin_answer(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        head = (await reader.readuntil(b"\r\n\r\n")).lower()
        length = int(head.partition(b"content-length:")[2].split()[0])
        question = json.loads(await reader.readexactly(length))["messages"][-1]["content"]
        writer.write(
            b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n"
            b"transfer-encoding: chunked\r\n\r\n"
        )
        self._streams[question].set_result(writer)


def _event(number: int, text: str) -> bytes:
    chunk = {
        "id": "chatcmpl-0123456789abcdefghijklmnopqrs",
        "object": "chat.completion.chunk",
        "created": 1_700_000_000,
        "model": "mock",
        "choices": [{"index": 0, "delta": {"content": text}, "finish_reason": None}],
    }
    event = b"data: %b\n\n" % orjson.dumps(chunk)
    return b"%x\r\n%b\r\n" % (len(event), event)
