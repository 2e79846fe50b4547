"""What SIGTERM does to a node's sockets, runs, tools and compactions."""

import asyncio
import contextlib
import json
import time

import httpx

from harness.gateway import running, token
from harness.model import SUMMARY, Call, Hold, Pause, Say
from harness.peer import text_of
from harness.tools import endpoint
from harness.waiting import eventually, free_port
from talkway_client import Client

PATIENT = {"drain_s": 60}


async def begin_drain(node):
    drain = asyncio.create_task(node.gateway.drain())
    await eventually(lambda: node.gateway.draining)
    return drain


async def test_an_answer_finishes_on_a_node_that_is_no_longer_ready(start, model):
    model.reply(Say("Half "), hold := Hold(), Say("and whole."))
    leaving = await start(server=PATIENT)
    ada = await leaving.join("ada")
    await ada.ok("send-message", content="Go")
    await ada.frame("delta")
    drain = await begin_drain(leaving)

    assert await ada.closed() == 1012
    async with httpx.AsyncClient(base_url=leaving.url) as http:
        assert [(await http.get(p)).status_code for p in ("/healthz", "/readyz")] == [200, 503]
    back = await (await start()).join("ada", after=ada.cursor)
    assert not drain.done()
    hold.release()
    await drain
    assert (await back.record("run-ended"))["outcome"] == "completed"
    assert (back.streamed, len(model.requests)) == ("Half and whole.", 1)


async def test_sockets_are_not_closed_all_at_once(start):
    node = await start(server={"drain_s": 4})
    peers = [await node.connect("ada") for _ in range(20)]
    began = time.monotonic()
    await node.gateway.drain()
    assert time.monotonic() - began > 0.3
    assert {await peer.closed() for peer in peers} == {1012}


async def test_a_running_tool_finishes_and_another_node_goes_on(start, model):
    async with endpoint() as tool:
        tools = [{"name": "charge", "url": tool.hold().url}]
        model.reply(Call("charge"))
        leaving = await start(server=PATIENT, tools=tools)
        await (await leaving.connect("ada")).ok("send-message", content="Go")
        await tool.received()
        drain = await begin_drain(leaving)
        tool.released.set()
        await drain
        assert len(model.requests) == 1

        ada = await (await start(tools=tools)).join("ada")
        assert (await ada.record("run-ended"))["outcome"] == "completed"
    assert ([r["status"] for r in ada.records("tool-result")], len(tool.requests)) == (["ok"], 1)


async def test_an_answer_that_outlasts_the_drain_passes_on_without_a_lapse(start, model):
    model.reply(Say("Half "), Hold())
    model.reply(Say("Whole."))
    leaving = await start()
    first = await leaving.join("ada")
    await first.ok("send-message", content="Go")
    await first.frame("delta")
    await leaving.gateway.drain()

    ada = await (await start()).join("ada")
    assert (await ada.record("run-ended"))["outcome"] == "completed"
    assert [text_of(m) for m in ada.records("assistant-message")] == ["Half ", "Whole."]
    assert [claim["attempt"] for claim in ada.records("run-claimed")] == [1, 1]


async def test_a_pending_compaction_is_finished_first(tables, start, model):
    model.reply(hold := Hold(), Say(json.dumps(SUMMARY), ""), json=True)
    context = {"strategy": "compaction", "keep_recent": 1}
    async with running(tables(server=PATIENT, context=context)) as leaving:
        olga = await leaving.connect("olga", "operator")
        for _ in range(4):
            await olga.ok("append-message", content="Some words. " * 500)
        await olga.ok("compact")
        await hold.reached.wait()
        asyncio.get_running_loop().call_later(0.3, hold.release)
    assert (await (await start()).records())[-1]["kind"] == "compaction-completed"


async def test_a_rolling_restart_under_load_fails_no_run(tables, model):
    charged = []

    async def charge(order: str) -> str:
        """Must not run twice."""
        charged.append(order)
        await asyncio.sleep(0.1)
        return "done"

    def answer(prompt):
        last = prompt.messages[-1]
        step = Say("Charged.") if last.role == "tool" else Call("charge", {"order": last.text})
        return [Say("Well. "), Pause(0.1), step]

    model.respond(answer)
    ports, nodes, orders = [free_port(), free_port()], {}, []
    restarted = asyncio.Event()

    async def restart(port):
        await nodes.setdefault(port, contextlib.AsyncExitStack()).aclose()
        node = running(tables(server=PATIENT), tools=[charge], port=port)
        return await nodes[port].enter_async_context(node)

    async def talk(name, port):
        async with Client(f"http://127.0.0.1:{port}", token(name)) as client:
            live = await client.join(name)
            while not restarted.is_set():
                orders.append(f"{name}-{len(orders)}")
                await live.send(orders[-1])
                await eventually(lambda: live.state.run is None)

    async def more_charges():
        before = len(charged)
        await eventually(lambda: len(charged) >= before + 4)

    try:
        for port in ports:
            await restart(port)
        async with asyncio.TaskGroup() as clients:
            for number in range(8):
                clients.create_task(talk(f"user{number}", ports[number % 2]))
            for port in ports * 2:
                await more_charges()
                node = await restart(port)
            restarted.set()
        records = [r for number in range(8) for r in await node.records(f"user{number}")]
    finally:
        for stack in nodes.values():
            await stack.aclose()

    def each(kind, field):
        return [record[field] for record in records if record["kind"] == kind]

    assert sorted(charged) == sorted(orders)
    assert each("run-ended", "outcome") == ["completed"] * len(orders)
    assert set(each("assistant-message", "status")) == {"complete"}
    assert set(each("run-released", "reason")) == {"released"}


async def test_nothing_that_stalls_can_block_the_exit(spawn, start, model):
    hang = {"name": "hang", "function": "tests.operating.tools:hang"}
    node = await spawn(tools=[hang], limits={"stall_s": 600, "backlog_bytes": 2**26})
    stalled, ada = await node.join("ada"), await node.join("ada")
    model.reply(Call("hang"))
    await ada.ok("send-message", content="Go")
    await ada.record("tool-started")
    stalled.socket.transport.pause_reading()
    for _ in range(60):
        await ada.ok("append-message", content="x" * 200_000)
    head = "POST /v1/commands HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n"
    writers = []
    for half_sent in ("", head, f"{head}Authorization: Bearer {token('ada')}\r\n\r\n{{"):
        writers.append((await asyncio.open_connection("127.0.0.1", node.port))[1])
        writers[-1].write(half_sent.encode())
    await ada.ok("history", limit=1)

    assert (await node.stop(), await ada.closed()) == (0, 1012)
    for writer in writers:
        writer.close()
    after = await (await start(model=None)).join("ada")
    assert [record["status"] for record in after.records("tool-result")] == ["unknown"]
    assert '"error"' not in node.log.read_text()
