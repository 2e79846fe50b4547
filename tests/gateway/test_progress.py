"""A running call says how far it is. That reaches its watchers, and nothing else."""

import asyncio
import threading

import pytest

from harness.hooks import all_stored
from harness.model import Call
from harness.waiting import eventually
from talkway import ToolContext
from tests.gateway.test_workers import call, take, worker_on
from tests.tools import reporting_server


def told(peer):
    return [frame["text"] for frame in peer.of_type("progress")]


@pytest.fixture
def job():
    """A plain function, which runs in a thread."""

    def copy(context: ToolContext):
        for number in range(1, 20_001):
            context.progress(f"Copied {number}")
        assert copy.released.wait(30)
        context.progress("Too late to matter")
        return "Done."

    copy.released = threading.Event()
    yield copy
    copy.released.set()


@pytest.mark.parametrize("visible", [True, False])
async def test_the_latest_reaches_whoever_may_see_the_result_on_any_node(
    start, model, job, visible
):
    model.reply(Call("copy"))
    one, two, three = [
        await start([job], tools=[{"name": "copy", "visible": visible}]) for _ in "123"
    ]
    ada, olga = await one.join("ada"), await two.join("olga", "operator")
    stranger = await one.join("olga", "operator", tenant="other")
    await ada.ok("send-message", content="Copy it")
    frame = await olga.frame("progress", text="Copied 20000")
    about = {"channel": "conversations/c", "call": olga.records("tool-call")[0]["id"]}
    assert frame == {"type": "progress", "text": "Copied 20000", **about}
    assert len(told(olga)) < 100

    late = [await node.join("omar", "operator") for node in (one, three)]
    late_user = await one.join("ada")
    for peer in late:
        await peer.frame("progress")
        assert told(peer) == ["Copied 20000"]
    job.released.set()
    for peer in (ada, late_user):
        await peer.record("run-ended")
        assert ("Copied 20000" in told(peer), bool(told(peer))) == (visible, visible)
    assert told(await three.join("omar", "operator")) == told(stranger) == []
    assert "Copied" not in await all_stored(one.gateway.settings) + str(model.requests)


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ({"say": "Reading"}, "Reading"),
        ({}, "1/4"),
        ({"at": [1234567, 5e9]}, "1234567/5000000000"),
        ({"at": [1 / 3, None]}, "0.33"),
    ],
)
async def test_an_mcp_servers_is_passed_on(start, model, tmp_path, arguments, text):
    model.reply(Call("search", arguments))
    node = await start(mcp_servers=[reporting_server.table(tmp_path / "go")])
    olga = await node.join("olga", "operator")
    await olga.ok("send-message", content="Search")
    assert (await olga.frame("progress"))["text"] == text
    (tmp_path / "go").touch()
    assert (await olga.record("tool-result"))["status"] == "ok"


async def test_a_worker_reports_only_on_its_own_running_call(start):
    one, two = await start(agent={"external": True}), await start(agent={"external": True})
    worker, olga = await worker_on(one), await one.join("olga", "operator")
    await olga.ok("send-message", content="Go")
    claim = (await take(worker))["claim"]
    [made] = (await worker.ok("finish-message", claim=claim, calls=[call("copy")]))["calls"]
    report = {"claim": claim, "call": made["id"], "text": "Half"}
    assert await worker.refused("report-progress", **report) == "not_started"
    await worker.ok("start-tool", claim=claim, call=made["id"])

    rival = await one.connect("rival", "agent")
    assert await rival.refused("report-progress", **report) == "claim_lost"
    assert await worker.refused("report-progress", **report | {"text": "x" * 1001}) == "invalid"
    async with two.http("worker", "agent") as http:
        command = {"type": "report-progress", "id": "p", "conversation": "c", **report}
        assert (await http.post("/v1/commands", json=command)).json() == {"type": "ack", "id": "p"}
    await olga.frame("progress", text="Half")
    await worker.ok("report-progress", **report | {"text": ""})
    await olga.frame("progress", text="")
    assert told(await one.join("omar", "operator")) == []

    await worker.ok("report-result", claim=claim, call=made["id"], status="ok", resultJson="1")
    assert await worker.refused("report-progress", **report) == "call_closed"


@pytest.mark.parametrize("ending", ["cancel", "delete"])
async def test_a_node_keeps_nothing_once_the_run_is_over(start, model, ending):
    async def wait(context: ToolContext):
        await context.progress("Waiting")
        await asyncio.Event().wait()

    model.reply(Call("wait"))
    nodes = [await start([wait]), await start([wait])]
    olga, omar = [await node.join("olga", "operator") for node in nodes]
    run = (await olga.ok("send-message", content="Go"))["run"]
    await omar.frame("progress")
    if ending == "cancel":
        await olga.ok("cancel", run=run)
    else:
        async with nodes[0].http("shop", "app") as http:
            (await http.delete("/v1/conversations/c")).raise_for_status()
    for node in nodes:
        node.drop_peers()
    await eventually(lambda: not any(node.gateway.hub.live_conversations for node in nodes))
