"""A `traceparent` on its way: in by each door, through the log, and out to workers and tools."""

import asyncio
import io
import json
import sys
from datetime import timedelta

import httpx
import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

from harness import node as node_js
from harness.gateway import NodeProcess, running, settings_for, token
from harness.model import Call, Hold, Say
from harness.tools import endpoint
from talkway.data import importing, lines
from talkway.data.exporting import export
from talkway_client import Call as WorkersCall
from talkway_client import Client
from talkway_protocol.current_span import current_traceparent
from talkway_protocol.traces import Trace
from tests.adapters import raw
from tests.context.talking import delete
from tests.tools import raw_mcp
from tests.tracing.receiver import CALLER, OTHER_TRACE, OTHER_TRACEPARENT, TRACE, TRACEPARENT
from tests.upgrades.test_rolling_deploy import released  # noqa: F401

INVALID = [
    "",
    "nonsense",
    TRACEPARENT.upper(),
    TRACEPARENT + "\n",
    TRACEPARENT + "-more",
    TRACEPARENT[:-1],
    "ff" + TRACEPARENT[2:],
    "01" + TRACEPARENT[2:] + "x",
    TRACEPARENT.replace(TRACE, "0" * 32),
    TRACEPARENT.replace(CALLER, "0" * 16),
]


def test_a_traceparent_is_read_as_w3c_says():
    assert [text for text in INVALID if Trace.parse(text)] == []
    assert Trace.parse(f"01-{TRACE}-{CALLER}-03-more").traceparent == TRACEPARENT
    assert not Trace.parse(f"00-{TRACE}-{CALLER}-02").sampled


async def test_an_invalid_one_starts_a_new_trace(node, otlp):
    await (await node.join("ada")).ask("Hello", traceparent=TRACEPARENT + "\r\nX-More: 1")
    run = await otlp.run()
    assert (run.trace == TRACE, run.parent) == (False, "")


async def test_a_resend_with_another_or_none_is_the_same_command(start, otlp):
    one, two = await (await start()).join("ada"), await (await start()).join("ada")
    message = {"id": "m1", "content": "Hello"}
    ack = await one.ok("send-message", **message, traceparent=TRACEPARENT)
    assert await two.ok("send-message", **message, traceparent=OTHER_TRACEPARENT) == ack
    assert await two.ok("send-message", **message) == ack
    assert (await otlp.run()).trace == TRACE


@pytest.mark.parametrize(
    ("header", "body"),
    [(TRACEPARENT, None), (OTHER_TRACEPARENT, TRACEPARENT), (TRACEPARENT, "nonsense")],
    ids=["header", "the body first", "unless it is invalid"],
)
async def test_over_http(node, otlp, header, body):
    command = {"type": "send-message", "id": "m", "conversation": "c", "content": "Hello"}
    async with node.http("ada") as http:
        command, headers = command | {"traceparent": body}, {"traceparent": header}
        (await http.post("/v1/commands", json=command, headers=headers)).raise_for_status()
    run = await otlp.run()
    assert (run.trace, run.parent) == (TRACE, CALLER)


@pytest.mark.parametrize("door", raw.ENDPOINTS)
async def test_through_an_adapter(node, otlp, door):
    headers = {"Authorization": f"Bearer {token('ada')}", "Traceparent": TRACEPARENT}
    body, url = raw.request(door, raw.message(door, "Hello")), f"{node.url}/v1/{door}"
    if door == "ai-sdk/ws":
        async with raw.dial(url) as socket:
            frame = {"type": "send", "requestId": "r", "trigger": "submit-message"}
            await socket.send(json.dumps(body | frame | {"headers": headers}))
            assert json.loads(await socket.recv())["type"] == "start"
    else:
        async with httpx.AsyncClient(verify=False) as http:
            assert TRACE not in (await http.post(url, json=body, headers=headers)).text
    run = await otlp.run()
    assert (run.trace, run.parent) == (TRACE, CALLER)


async def test_the_python_client_sends_the_current_span_or_the_given_one(node, otlp):
    async with Client(node.url, token("ada")) as client:
        chat = await client.join("c")
        with TracerProvider().get_tracer("shop").start_as_current_span("checkout"):
            await chat.answer(await chat.send("One"))
            await chat.answer(await chat.send("Two", traceparent=TRACEPARENT))
            checkout = Trace.parse(current_traceparent())
    places = [(run.trace, run.parent) for run in (await otlp.run(1), await otlp.run(2))]
    assert places == [(checkout.id, checkout.span), (TRACE, CALLER)]


async def from_javascript(url):
    script = """
        import { Talkway } from "./lib/index.js";
        const [url, token, given, fallback] = process.argv.slice(1);
        const client = new Talkway({ url, token, traceparent: () => fallback });
        await client.conversation("js1").send("One", { traceparent: given });
        await client.conversation("js2").send("Two");
        client.close();
    """
    values = (url, token("ada"), TRACEPARENT, OTHER_TRACEPARENT)
    await node_js.run("node", "--input-type=module", "-e", script, *values)


async def test_the_javascript_client_sends_the_given_one_or_that_of_its_option(node, otlp):
    await from_javascript(node.url)
    runs = await otlp.run(1), await otlp.run(2)
    traces = {run["gen_ai.conversation.id"]: run.trace for run in runs}
    assert traces == {"js1": TRACE, "js2": OTHER_TRACE}


async def test_each_kind_of_tool_is_told_its_span(start, model, otlp):
    def in_a_thread():
        """Says its span."""
        return current_traceparent()

    async def in_a_task():
        """Says its span."""
        return current_traceparent()

    names = ("in_a_thread", "in_a_task", "over_http", "say")
    model.reply(*map(Call, names))
    server = {"name": "raw", "command": [sys.executable, raw_mcp.__file__]}
    async with endpoint(lambda request: request.headers["traceparent"]) as http:
        tools = [{"name": "over_http", "url": http.url}]
        node = await start([in_a_thread, in_a_task], tools=tools, mcp_servers=[server])
        olga = await node.join("olga", "operator")
        await olga.ask("Go", traceparent=TRACEPARENT)
    results = {record["call"]: record["resultJson"] for record in olga.records("tool-result")}
    for name in names:
        span = await otlp.span(f"execute_tool {name}")
        assert span.trace == TRACE
        assert span.traceparent in results[span["gen_ai.tool.call.id"]]


async def test_your_own_agents_spans_join_the_run_after_a_handover(start, model, otlp):
    tracer, own = TracerProvider().get_tracer("agent"), {}

    def note_span(name):
        with tracer.start_as_current_span(name):
            own[name] = f"{trace.get_current_span().parent.span_id:016x}"

    def refund(call: WorkersCall):
        note_span("in the tool")
        own["call"] = call.traceparent

    async def turn(run):
        note_span("in the turn")
        own["run"] = run.traceparent
        await run.write("Done.") if "call" in own else run.call("refund")

    model.reply(Call("hand_over", {"to": "own", "reason": "A refund."}))
    node = await start(agent={"hands_to": ["own"]}, agents={"own": {"external": True}})
    async with Client(node.url, token("worker", "agent")) as client:
        worker = client.worker("own", turn, tools=[refund])
        serving = asyncio.create_task(worker.serve())
        await (await node.join("ada")).ask("Refund me", traceparent=TRACEPARENT)
        worker.stop()
        await serving

    run, ran = await otlp.run(), await otlp.span("execute_tool refund")
    assert own == {
        "in the turn": run.id,
        "run": run.traceparent,
        "in the tool": ran.id,
        "call": ran.traceparent,
    }
    assert [(span.name, span["gen_ai.agent.name"]) for span in otlp.under(run)] == [
        ("chat mock", "default"),
        ("execute_tool hand_over", "default"),
        ("chat", "own"),
        ("execute_tool refund", "own"),
        ("chat", "own"),
    ]
    assert (run.trace, otlp.under(run)[-1].start) == (TRACE, ran.end)


@pytest.mark.parametrize("blocking", [True, False], ids=["blocking", "non-blocking"])
async def test_a_wait_of_days_outlives_its_node_and_its_store(
    tmp_path, model, otlp, monkeypatch, blocking
):
    model.reply(Call("refund"))
    async with endpoint() as refund:
        tools = [{"name": "refund", "url": refund.url, "approval": {"blocking": blocking}}]
        async with running(settings_for(tmp_path, model, tools=tools)) as node:
            ada = await node.join("ada")
            await ada.ok("send-message", content="Refund me", traceparent=TRACEPARENT)
            await ada.record("run-released" if blocking else "run-ended")
            await export(node.gateway.store, exported := io.BytesIO())
        (elsewhere := tmp_path / "elsewhere").mkdir()
        async with running(settings_for(elsewhere, model, tools=tools)) as node:
            store, now = node.gateway.store, node.gateway.store.now
            exported.seek(0)
            await importing.load(store, node.gateway.hub.rules, lines.read(exported))
            monkeypatch.setattr(store, "now", lambda: now() + 3 * 86_400_000)
            olga = await node.join("olga", "operator")
            wait = (await olga.record("wait"))["id"]
            await olga.ok("resume", wait=wait, decision="approve", traceparent=OTHER_TRACEPARENT)
            last = await otlp.run(1 if blocking else 2)

    [first, *_], [waited] = otlp.named(last.name), otlp.named("wait approval")
    [ran] = otlp.named("execute_tool refund")
    assert {span.trace for span in otlp.spans} == {TRACE}
    assert (first.parent, waited.parent, ran.parent) == (CALLER, first.id, last.id)
    assert last.parent == (CALLER if blocking else waited.id)
    assert waited.end - waited.start >= timedelta(days=3)
    assert waited.links == [(OTHER_TRACE, CALLER)]
    assert refund.requests[0].headers["traceparent"] == ran.traceparent


async def test_another_node_ends_the_spans_of_a_killed_one(spawn, start, model, otlp):
    model.reply(Say("Half "), Hold())
    doomed = await spawn(runs={"lease_s": 1})
    await (await doomed.connect("ada")).ok("send-message", content="Go", traceparent=TRACEPARENT)
    ada = await (await start(runs={"lease_s": 1})).join("ada")
    await ada.until(lambda: ada.streamed)
    doomed.kill()

    run = await otlp.run()
    assert (run.trace, run.parent, run["talkway.run.attempts"]) == (TRACE, CALLER, 2)
    assert [span["error.type"] for span in otlp.under(run)] == ["interrupted", None]
    assert [each["traceparent"] for each in model.headers] == [
        s.traceparent for s in otlp.under(run)
    ]


async def test_a_customer_sees_no_trace_id(start, model, otlp):
    model.reply(Call("delete", {"name": "x"}))
    node = await start([delete])
    ada, olga = await node.join("ada"), await node.join("olga", "operator")
    shop = await node.connect("shop", "app")
    await ada.ok("append-message", content="Hello")
    sent = await shop.ok("post-notice", content="Late", answer=True, traceparent=TRACEPARENT)
    decision = {"wait": (await olga.record("wait"))["id"], "decision": "approve"}
    await olga.ok("resume", **decision, traceparent=TRACEPARENT)
    await olga.record("run-ended")
    await olga.ok("send-message", content="More", traceparent=TRACEPARENT)
    again = (await olga.record("run-ended", nth=2))["run"]
    await olga.ok("regenerate", run=again, traceparent=TRACEPARENT)
    await olga.ok("configure", settings={"contextStrategy": "CONTEXT_STRATEGY_COMPACTION"})
    await olga.ok("compact", traceparent=TRACEPARENT)
    await ada.record("compaction-started")
    kinds = {record["kind"] for record in await node.records() if "trace" in record}
    assert kinds == {"notice", "resume", "user-message", "run-started", "compaction-started"}
    assert (await otlp.run())["talkway.run.id"] == sent["run"]

    await ada.ok("history")
    assert await ada.refused("resume", **decision) == "wait_closed"
    seen = [ada.frames, (await node.join("ada")).frames]
    for path in ("", "/c", "/c/records", "/c/transcript"):
        seen.append(await node.get(f"/v1/conversations{path}", "ada", "user"))
    seen.append(await node.get("/v1/ai-sdk/chat/c/messages", "ada", "user"))
    assert TRACE not in json.dumps(seen)


async def test_the_last_release_shares_a_traced_run_and_clients_spare_it(
    released,  # noqa: F811
    start,
    tables,
    tmp_path,
    model,
    otlp,
):
    async with endpoint() as refund:
        tools = [{"name": "refund", "url": refund.url, "approval": {}}]
        with NodeProcess(tmp_path, tables(tools=tools), environment=released) as old:
            await old.start()
            ada, olga = (
                await (await start(tools=tools)).join("ada"),
                await old.join("o", "operator"),
            )
            model.reply(Call("refund"))
            model.reply(hold := Hold())
            message = {"id": "m1", "content": "Refund me"}
            ack = await ada.ok("send-message", **message, traceparent=TRACEPARENT)
            assert await (await old.join("ada")).ok("send-message", **message) == ack
            await olga.record("run-released")
            await olga.ok("resume", wait=olga.records("wait")[0]["id"], decision="approve")
            await hold.reached.wait()
            await ada.ok("cancel", run=ack["run"])
            run = await otlp.run()
            assert (run.trace, len(otlp.under(run)), len(refund.requests)) == (TRACE, 2, 1)

            async with Client(old.url, token("ada")) as client:
                assert (await client.conversation("py").send("Hi", traceparent=TRACEPARENT)).run
            await from_javascript(old.url)
            assert '"level": "error"' not in old.log.read_text()
