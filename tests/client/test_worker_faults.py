"""Workers that lose their link, die or misbehave."""

import asyncio
import itertools
import json

import pytest
from websockets.asyncio.client import connect

from harness.waiting import eventually
from tests.client.stage import of_kind, said

pytestmark = pytest.mark.settings(model=None)


@pytest.mark.parametrize("fault", ["stall", "stall_replies"])
async def test_a_reconnect_in_mid_answer_loses_and_repeats_nothing(stage, fault):
    proxy = await stage.proxy()

    async def through_a_cut(work):
        getattr(proxy, fault)()
        working = asyncio.create_task(work)
        await eventually(proxy.holds_bytes)
        proxy.drop()
        proxy.restore()
        await working

    async def turn(run):
        for message in "ab":
            await run.write(f"{message}1 ")
            await through_a_cut(run.write(f"{message}2 "))
            await run.write(f"{message}3")
            await through_a_cut(run.finish())

    await stage.serve(turn, via=proxy)
    chat = await stage.join("ada")
    streamed = [text async for text in chat.stream(await chat.send("Go"))]
    assert "".join(streamed) == "a1 a2 a3\n\nb1 b2 b3"
    assert said(chat) == ["Go", "a1 a2 a3", "b1 b2 b3"]
    assert len(of_kind(chat, "run-claimed")) == 1


@pytest.mark.settings(model=None, runs={"lease_s": 1})
async def test_a_slow_tool_keeps_its_claim_through_a_reconnect(stage):
    proxy = await stage.proxy()

    async def slow():
        proxy.drop()
        await asyncio.sleep(2)

    async def turn(run):
        if (await run.model_input()).messages[-1].role == "user":
            run.call("slow")

    await stage.serve(turn, via=proxy, tools=[slow])
    chat = await stage.join("ada")
    await chat.answer(await chat.send("Go"))
    assert [result.status for result in of_kind(chat, "tool-result")] == ["ok"]
    assert len(of_kind(chat, "run-claimed")) == 1


@pytest.mark.settings(model=None, runs={"lease_s": 1})
@pytest.mark.parametrize("fault", ["cut off", "cancelled"])
async def test_another_worker_finishes_the_run_of_one_that_is_gone(stage, fault):
    stopped = asyncio.Event()

    async def turn(run):
        await run.write(f"Attempt {run.attempt}")
        if run.attempt == 1:
            try:
                await asyncio.Event().wait()
            finally:
                stopped.set()

    proxy = await stage.proxy()
    _, serving = await stage.serve(turn, via=proxy)
    chat = await stage.join("ada")
    sent = await chat.send("Go")
    await chat.until(lambda: chat.drafts)
    proxy.cut() if fault == "cut off" else serving.cancel()
    await stage.serve(turn)

    answer = await chat.answer(sent)
    assert [message.status for message in answer.messages] == ["interrupted", "complete"]
    assert answer.text == "Attempt 2"
    proxy.restore()
    await stopped.wait()


@pytest.mark.settings(model=None, nodes=2)
async def test_offers_cross_nodes_and_each_run_is_answered_once(stage):
    turns = []

    async def turn(run):
        turns.append(run.conversation_id)
        await run.write(await run.text())

    ada = await stage.connect("ada", node=0)
    chats = [await ada.join(f"c{number}") for number in range(6)]
    before_any_worker = await chats[0].send("c0")
    await stage.serve(turn, node=1)
    assert (await chats[0].answer(before_any_worker)).text == "c0"
    assert (await chats[1].answer(await chats[1].send("c1"))).text == "c1"

    await stage.serve(turn, node=0)
    sends = await asyncio.gather(*(chat.send(chat.id) for chat in chats[2:]))
    for chat, sent in zip(chats[2:], sends, strict=True):
        assert (await chat.answer(sent)).text == chat.id
    assert sorted(turns) == [chat.id for chat in chats]


WRITES = [
    {"type": "write-draft", "chunk": 0, "text": "Forged"},
    {"type": "finish-message", "content": "Forged"},
    {"type": "model-input"},
    {"type": "start-tool", "call": "call"},
    {"type": "report-result", "call": "call", "status": "error", "resultJson": "1"},
    {"type": "open-wait", "reason": "input", "prompt": "Forged?", "roles": ["user"]},
    {"type": "hand-over", "to": "human"},
    {"type": "release-run"},
    {"type": "end-run", "outcome": "failed"},
]


async def test_writes_without_the_claim_in_force_are_refused_and_change_nothing(stage):
    ids = (f"command-{number}" for number in itertools.count())

    async def reply_to(command):
        numbered = {} if command["type"] == "write-draft" else {"id": next(ids)}
        await socket.send(json.dumps(command | numbered))
        while (frame := json.loads(await socket.recv()))["type"] not in ("ack", "error"):
            pass
        return frame

    async def claim(chat, run):
        return (await reply_to({"type": "claim-run", "conversation": chat.id, "run": run}))["claim"]

    async def hold(run):
        await asyncio.Event().wait()

    ada = await stage.connect("ada")
    chat, other = await ada.join("c"), await ada.join("other")
    async with connect(stage.url.replace("http", "ws") + "/v1/ws") as socket:
        token = stage.token("bad", "agent")
        await socket.send(json.dumps({"type": "hello", "protocol": 1, "token": token}))
        elsewhere = await claim(other, (await other.send("Go")).run)
        cancelled = await chat.send("Go")
        lost = await claim(chat, cancelled.run)
        await chat.cancel(cancelled.run)
        await stage.serve(hold)
        await chat.send("Again")
        await eventually(lambda: chat.state.run.status == "running")
        before = chat.records, other.records

        anothers = of_kind(chat, "run-claimed")[-1].id
        for write, bad in itertools.product(WRITES, [None, "made-up", lost, elsewhere, anothers]):
            reply = await reply_to(write | {"conversation": "c"} | ({"claim": bad} if bad else {}))
            expected = ["claim_lost"] if bad else ["claim_lost", "invalid"]
            assert reply.get("code") in expected, (write, bad, reply)

    for name, records in zip(("c", "other"), before, strict=True):
        afresh = await (await stage.connect("ada")).join(name)
        assert (afresh.records, afresh.drafts) == (records, [])
