"""A worker's chunks arrive whole and in order, however their bytes are cut and framed."""

import asyncio
import json
import random

import pytest
from websockets.frames import Frame, Opcode

from harness.peer import text_of


def framed(data, chance):
    """As one frame, or as two with a ping between."""
    if chance.random() < 0.9:
        frames = [Frame(Opcode.TEXT, data)]
    else:
        cut = chance.randrange(len(data))
        first, rest = Frame(Opcode.TEXT, data[:cut], fin=False), Frame(Opcode.CONT, data[cut:])
        frames = [first, Frame(Opcode.PING, b""), rest]
    return [frame.serialize(mask=True) for frame in frames]


@pytest.fixture
async def writing(start):
    """A user who watches, a worker, and the fields that the worker's chunks share."""
    node = await start(model=None)
    ada, worker = await node.join("ada"), await node.connect("bot", "agent")
    run = (await ada.ok("send-message", content="Go"))["run"]
    claim = (await worker.ok("claim-run", run=run))["claim"]
    return ada, worker, {"type": "write-draft", "conversation": "c", "claim": claim}


@pytest.mark.parametrize("seed", range(3))
async def test_chunks_survive_any_cut(writing, seed):
    (ada, worker, common), chance = writing, random.Random(seed)
    texts = [f"{n}é" + "x" * chance.choice([0, 0, 0, 15, 16, 17, 200, 5000]) for n in range(150)]
    texts[70] = "y" * 70_000
    for number, text in enumerate(texts):
        data = json.dumps(common | {"chunk": number, "text": text}, ensure_ascii=False).encode()
        for frame in framed(data, chance):
            cut = chance.choice([0, 0, 1, 2, 3, 5, len(frame) - 1])
            for piece in (frame[:cut], frame[cut:]):
                worker.socket.transport.write(piece)
                for _ in range(chance.choice([0, 5])):
                    await asyncio.sleep(0)
    await worker.ok("finish-message", claim=common["claim"])
    assert text_of(await ada.record("assistant-message")) == ada.streamed == "".join(texts)


async def test_a_frame_inside_another_frames_payload_is_not_a_frame(writing):
    ada, worker, common = writing
    inner = Frame(Opcode.TEXT, json.dumps(common | {"chunk": 0, "text": "inner"}).encode())
    payload = inner.serialize(mask=True)
    worker.socket.transport.write(bytes([0x82, 0x80 | len(payload), 0, 0, 0, 0]))
    await ada.ok("history")
    worker.socket.transport.write(payload)
    assert (await worker.frame("error"))["code"] == "invalid"
    await worker.ok("end-run", claim=common["claim"], outcome="completed")
    await ada.record("run-ended")
    assert ada.streamed == ""


async def test_a_chunk_that_is_not_utf8_is_not_stored(writing):
    ada, worker, common = writing
    data = json.dumps(common | {"chunk": 0, "text": "?"}).encode().replace(b"?", b"\xff")
    await worker.socket.send(data, text=True)
    assert (await worker.closed(), ada.streamed) == (1007, "")
