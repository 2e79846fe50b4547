"""Coming back to an archived conversation: a first join, and a turn after a long history."""

import asyncio
import json
import random
import statistics
import time
from datetime import timedelta
from itertools import chain

from harness.gateway import NodeProcess
from harness.model import MockModel
from loadtests import rig
from loadtests.archive.corpus import Chat, Corpus
from loadtests.archive.servers import servers_for
from loadtests.archive.templates import Templates
from loadtests.sockets import Socket

_MOST_MS = 50
_MOST_RATIO = 2
_JOINS = 1000
_SHORT = 1000
_ROUNDS = 7
_FORGETTING_S = 4.5
"""After this a node holds nothing of an unused conversation."""


async def first_joins(node: NodeProcess, chats: list[Chat]) -> bool:
    chosen = random.Random(3).sample(chats, min(_JOINS, len(chats)))
    timings = [await join_ms(node, chat) for chat in chosen]
    p50, p99 = rig.percentile(timings, 50), rig.percentile(timings, 99)
    print(
        f"{len(chosen):,} first joins: p50 {p50:.1f} ms, p99 {p99:.1f} ms (target: {_MOST_MS} ms)"
    )
    return p99 <= _MOST_MS


async def join_ms(node: NodeProcess, chat: Chat) -> float:
    """From opening the socket to `synced`."""
    began = time.perf_counter()
    socket, cursor = await rig.join(node, chat.id)
    took_ms = (time.perf_counter() - began) * 1000
    socket.close()
    assert cursor.split(".")[1] == str(chat.records), (chat, cursor)
    return took_ms


async def ask(socket: Socket, conversation: str, question: str) -> None:
    """Returns when the run has ended."""
    rig.post(socket, "send-message", conversation=conversation, content=question)
    while "outcome" not in (frame := json.loads(await socket.receive())).get("record", {}):
        assert frame["type"] != "error", frame
    assert frame["record"]["outcome"] == "completed", frame


async def long_histories(templates: Templates, database: str, records: int) -> bool:
    corpus, template = Corpus(templates), templates.chat
    short, long = (-(-size // template.records_a_turn) for size in (_SHORT, records))
    long += (short - long) % template.period  # So that both windows are equally full.
    async with MockModel() as model:
        with servers_for(model, database) as servers:
            logs = (corpus.plain(turns, timedelta(hours=1)) for turns in (short, short, long))
            await servers.fill(chain.from_iterable(logs))
            warm_up, *chats = corpus.chats
            servers.tables["archive"]["idle_s"] = 1
            node = await servers.serve()
            timings = {chat: list[tuple[float, float]]() for chat in chats}
            for number in range(_ROUNDS):
                await asyncio.sleep(_FORGETTING_S)
                await servers.until_archived()
                assert len(servers.client.keys("*/stub")) == len(corpus.chats)
                await _join_and_ask(node, warm_up)
                for chat in chats[:: -1 if number % 2 else 1]:
                    timings[chat].append(await _join_and_ask(node, chat))
            windows = [await _window_records(node, chat) for chat in chats]
    totals = []
    for (chat, pairs), window in zip(timings.items(), windows, strict=True):
        joining_ms, turn_ms = map(statistics.median, zip(*pairs, strict=True))
        totals.append(statistics.median(map(sum, pairs)))
        print(
            f"{chat.records:>7,} archived records: join {joining_ms:.1f} ms, "
            f"turn {turn_ms:.1f} ms, with a window of {window} records"
        )
    print(f"Their ratio: {totals[1] / totals[0]:.2f} (target: {_MOST_RATIO})")
    return totals[1] / totals[0] <= _MOST_RATIO


async def _join_and_ask(node: NodeProcess, chat: Chat) -> tuple[float, float]:
    began = time.perf_counter()
    socket, _ = await rig.join(node, chat.id)
    joined = time.perf_counter()
    await ask(socket, chat.id, "And now?")
    socket.close()
    return (joined - began) * 1000, (time.perf_counter() - joined) * 1000


async def _window_records(node: NodeProcess, chat: Chat) -> int:
    """How far back the last turn says that it had to read."""
    page = await node.get(f"/v1/conversations/{chat.id}/records", limit=6)
    [call] = (record for record in page["records"] if record["kind"] == "model-call")
    return call["seq"] - call["readFromSeq"]
