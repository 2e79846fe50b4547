"""Gateways as processes that are killed, paused and restarted."""

import asyncio

import pytest

from harness.model import Call, Hold, Say
from harness.peer import text_of
from harness.tools import endpoint

QUICK = {"lease_s": 1}


@pytest.fixture
async def tool():
    async with endpoint() as tool:
        yield tool


async def test_another_node_finishes_the_answer_of_a_killed_one(spawn, start, model):
    model.reply(Say("Half an "), Hold())
    model.reply(Say("The whole answer."))
    doomed = await spawn(runs=QUICK)
    await (await doomed.connect("ada")).ok("send-message", content="Go")
    ada = await (await start(runs=QUICK)).join("ada")
    await ada.until(lambda: ada.streamed == "Half an ")
    doomed.kill()

    assert (await ada.record("run-ended"))["outcome"] == "completed"
    assert [(m["status"], text_of(m)) for m in ada.records("assistant-message")] == [
        ("interrupted", "Half an "),
        ("complete", "The whole answer."),
    ]
    assert [claim["attempt"] for claim in ada.records("run-claimed")] == [1, 2]
    assert [message.text for message in model.prompts[1].messages] == ["Go"]


async def test_a_tool_that_outlasts_its_lease_runs_once(start, model):
    runs = []

    async def slow() -> str:
        """Takes three lease periods."""
        runs.append(1)
        await asyncio.sleep(3 * QUICK["lease_s"])
        return "done"

    model.reply(Call("slow"))
    await start([slow], runs=QUICK)
    ada = await (await start([slow], runs=QUICK)).join("ada")
    await ada.ask("Go")
    assert (runs, [result["status"] for result in ada.records("tool-result")]) == ([1], ["ok"])


async def test_a_node_paused_past_its_lease_writes_nothing_more(spawn, start, model, tool):
    settings = {"runs": QUICK, "tools": [{"name": "charge", "url": tool.hold().url}]}
    model.reply(Call("charge"))
    paused = await spawn(**settings)
    witness = await paused.join("ada")
    await witness.ok("send-message", content="Go")
    await tool.received()
    paused.pause()
    other = await start(**settings)
    ada = await other.join("ada")
    await ada.record("run-ended")
    tool.released.set()
    paused.unpause()

    await witness.record("run-ended")
    await witness.ask("Still there?")
    results = [r["status"] for r in await other.records() if r["kind"] == "tool-result"]
    assert (results, len(tool.requests)) == (["unknown"], 1)


async def test_an_approval_outlives_every_process(spawn, model, tool, own_redis):
    gated = {"name": "pay", "url": tool.url, "approval": {"expires_in_s": 3600}}
    model.reply(Call("pay", '{"euros": 10.50}'))
    node = await spawn(store=own_redis.url, tools=[gated])
    olga = await node.join("olga", "operator")
    await olga.ok("send-message", content="Pay")
    await olga.record("run-released")
    node.kill()
    own_redis.kill()
    own_redis.start()
    await node.start()

    again = await node.join("olga", "operator")
    assert again.records() == olga.records()
    [wait] = again.of_type("synced")[0]["state"]["waits"]
    assert wait == olga.records("wait")[0]
    await again.ok("resume", wait=wait["id"], decision="approve")
    await again.record("run-ended")
    assert [request.body for request in tool.requests] == [b'{"euros": 10.50}']
    assert len(model.requests) == 2


async def test_an_answer_goes_on_through_a_restart_of_redis(start, model, own_redis):
    model.reply(Say("Before "), hold := Hold(), Say("and after."))
    ada = await (await start(store=own_redis.url)).join("ada")
    await ada.ok("send-message", content="Go")
    await ada.frame("delta")
    own_redis.kill()
    refusal = await ada.call("append-message", id="m", content="Meanwhile")
    assert (refusal["code"], refusal["retryable"]) == ("unavailable", True)
    hold.release()
    own_redis.start()

    assert (await ada.record("run-ended"))["outcome"] == "completed"
    assert ada.streamed == "Before and after."
    await ada.ok("append-message", id="m", content="Meanwhile")
