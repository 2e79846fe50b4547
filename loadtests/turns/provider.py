"""A Chat Completions server that costs little, and sends each answer's first token at once."""

import asyncio
import gc
import sys
import time
from contextlib import suppress

import orjson
import uvloop

from loadtests.turns import scene

STREAM_HEAD = (
    b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
)
LACKS_HISTORY = " The model did not get the whole history."
_USAGE = {"prompt_tokens": 6000, "completion_tokens": scene.TOKENS, "total_tokens": 6150}


def chunk(data: bytes) -> bytes:
    event = b"data: %b\n\n" % data
    return b"%x\r\n%b\r\n" % (len(event), event)


def completion_chunk(choices: list[dict[str, object]], **more: object) -> bytes:
    fields = {
        "id": "chatcmpl-0123456789abcdefghijklmnopqrs",
        "object": "chat.completion.chunk",
        "created": 1_700_000_000,
        "model": "mock",
    }
    return chunk(orjson.dumps(fields | {"choices": choices} | more))


def delta(**fields: str) -> bytes:
    return completion_chunk([{"index": 0, "delta": fields, "finish_reason": None}])


_END = (
    completion_chunk([{"index": 0, "delta": {}, "finish_reason": "stop"}])
    + completion_chunk([], usage=_USAGE)
    + chunk(b"[DONE]")
    + b"0\r\n\r\n"
)


async def read_request(reader: asyncio.StreamReader) -> bytes:
    """Its body."""
    head = (await reader.readuntil(b"\r\n\r\n")).lower()
    _, has_body, rest = head.partition(b"content-length:")
    return await reader.readexactly(int(rest.split()[0])) if has_body else b""


class Provider:
    """A request with no body gets the moment at which each answer began, by its question."""

    def __init__(self) -> None:
        self._began: dict[str, float] = {}

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while body := await read_request(reader):
                self._answer(orjson.loads(body)["messages"], writer.transport)
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n" + orjson.dumps(self._began))
        writer.close()

    def _answer(self, messages: list[dict[str, str]], transport: asyncio.WriteTransport) -> None:
        *history, asked = (each["content"] for each in messages if each["role"] != "system")
        conversation, turn = scene.place_of(asked)
        is_quick = turn < scene.QUICK_TURNS
        first, *rest = scene.tokens(conversation, turn)
        began = self._began[asked] = time.monotonic()
        transport.write(STREAM_HEAD + delta(role="assistant", content=first))

        sides = (scene.question, scene.answer)
        if history != [side(conversation, earlier) for earlier in range(turn) for side in sides]:
            transport.write(delta(content=LACKS_HISTORY) + _END)
        elif is_quick:
            transport.write(delta(content="".join(rest)) + _END)
        else:
            _pace(transport, rest[::-1], began)


def _pace(transport: asyncio.WriteTransport, left: list[str], last_due: float) -> None:
    """`left` has the next token last. A token that is sent late doesn't delay the next."""
    due = last_due + 1 / scene.TOKENS_PER_S

    def send() -> None:
        if transport.is_closing():
            return
        transport.write(delta(content=left.pop()) + (b"" if left else _END))
        if left:
            _pace(transport, left, due)

    asyncio.get_running_loop().call_later(due - time.monotonic(), send)


async def _serve(port: int) -> None:
    gc.disable()  # A collection would count as the system's lateness.
    server = await asyncio.start_server(Provider().serve, "127.0.0.1", port, backlog=1024)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(_serve(int(sys.argv[1])))
