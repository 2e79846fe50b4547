"""Each limit at its default, just below and just above, on one process with capped memory."""

import asyncio
import contextlib
import json
import resource
import secrets
import time
from socket import SO_RCVBUF, SOL_SOCKET

import pytest
import websockets

from harness.gateway import NodeProcess, settings_for, token
from harness.waiting import eventually
from talkway.config.limits import KIB, MIB

MEMORY_CAP = 512 * MIB
RECORD = 256 * KIB

pytestmark = pytest.mark.timeout(90)


@pytest.fixture(scope="module")
def process(tmp_path_factory, shared_redis):
    folder = tmp_path_factory.mktemp("limits")
    tables = settings_for(
        folder,
        store=shared_redis.url,
        redis={"prefix": secrets.token_hex(4)},
        tools=[{"name": "pay", "approval": True}],
    )
    with NodeProcess(folder, tables | {"limits": {}}) as node:
        asyncio.run(node.start())
        if hasattr(resource, "prlimit"):
            resource.prlimit(node.process.pid, resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
        yield node
        assert (node.process.poll(), '"error"' in node.log.read_text()) == (None, False)


@pytest.fixture
async def capped(process):
    yield process
    process.drop_peers()
    process._peers.clear()


@pytest.fixture
async def app(capped):
    """A peer that no rate limits, in a conversation of its own."""
    return await capped.join("app", "app", secrets.token_hex(4))


@pytest.fixture
async def bot(capped, app):
    """An agent with a claim in that conversation."""
    bot = await capped.connect("bot", "agent")
    bot.conversation, run = app.conversation, (await app.ok("send-message", content="Go"))["run"]
    bot.claim = (await bot.ok("claim-run", run=run))["claim"]
    return bot


def size_of(value):
    return len(json.dumps(value, separators=(",", ":")))


def padded(size):
    return json.dumps({"type": "history", "id": "m", "conversation": "c"}).ljust(size)


async def test_a_frame_that_comes_in_whole_or_in_fragments(capped, app):
    await app.send(padded(MIB))
    assert (await app.reply("m"))["type"] == "ack"
    await app.send(padded(MIB + 1))
    assert await app.closed() == 1009
    endless = await capped.dial()
    with contextlib.suppress(websockets.WebSocketException):
        await endless.socket.send(" " * 64 * KIB for _ in range(16 * 1024))
    assert await endless.closed() == 1009


async def test_a_frame_that_goes_out(app):
    for _ in range(5):
        await app.ok("append-message", content="x" * (RECORD - KIB))
    page = await app.ok("history")
    assert (len(page["records"]), page["more"]) == (4, True)
    assert MIB - 8 * KIB < size_of(page) <= MIB


async def test_a_body_with_or_without_a_length(capped):
    async def chunks(size):
        data = padded(size).encode()
        for start in range(0, size, MIB):
            yield data[start : start + MIB]

    for role, limit in (("agent", 32 * MIB), ("user", MIB)):
        async with capped.http("poster", role) as http:
            for size, status in ((limit, 200), (limit + 1, 413)):
                for content in (padded(size), chunks(size)):
                    assert (await http.post("/v1/commands", content=content)).status_code == status


async def test_a_stock_clients_body_and_frame(capped):
    async with capped.http("ada") as http:
        for path in ("/v1/ai-sdk/chat", "/v1/ag-ui"):
            for size, status in ((32 * MIB, 400), (32 * MIB + 1, 413)):
                assert (await http.post(path, content="{}".ljust(size))).status_code == status
    url = capped.url.replace("http", "ws") + "/v1/ai-sdk/ws"
    for size in (32 * MIB, 32 * MIB + 1):
        request = {"type": "send", "requestId": "r", "id": "c", "messages": []}
        async with websockets.connect(url, proxy=None) as socket:
            with contextlib.suppress(websockets.ConnectionClosed):
                await socket.send(json.dumps(request).ljust(size))
                await socket.recv()
        assert (socket.close_code == 1009) == (size > 32 * MIB)


async def test_a_record(app):
    await app.ok("append-message", content="x")
    # The spelling of `at` differs by up to seven bytes.
    room = RECORD - size_of(await app.record("user-message")) + 1
    await app.ok("append-message", content="x" * (room - 7))
    assert await app.refused("append-message", content="x" * (room + 8)) == "too_large"


async def test_a_long_answer_is_truncated(app, bot):
    for size in (RECORD - KIB, RECORD):
        await bot.ok("finish-message", claim=bot.claim, content="x" * size)
    await app.record("assistant-message", nth=2)
    whole, cut = app.records("assistant-message")
    assert (whole["status"], cut["status"], size_of(cut)) == ("complete", "truncated", RECORD)


async def test_a_large_result_becomes_a_file(capped, app, bot):
    results = [json.dumps("x" * size) for size in (RECORD - KIB - 8, RECORD)]
    calls = [{"name": "read", "argumentsJson": "{}"}] * 2
    opened = (await bot.ok("finish-message", claim=bot.claim, calls=calls))["calls"]
    for call, result in zip(opened, results, strict=True):
        place = {"claim": bot.claim, "call": call["id"]}
        await bot.ok("start-tool", **place)
        await bot.ok("report-result", **place, status="ok", resultJson=result)
    file = json.loads((await app.record("tool-result", nth=2))["resultJson"])["fileId"]
    async with capped.http("app", "app") as http:
        spilled = await http.get(f"/v1/conversations/{app.conversation}/files/{file}")
    assert [app.records("tool-result")[0]["resultJson"], spilled.text] == results


async def test_a_file(capped):
    async with capped.http("ada") as http:
        upload = "/v1/conversations/files/files?name=a.txt"
        stored = await http.post(upload, content=b"x" * 20 * MIB)
        refused = await http.post(upload, content=b"x" * (20 * MIB + 1))
    assert (stored.json()["size"], refused.json()["code"]) == (20 * MIB, "too_large")


async def test_nesting_and_causes(app):
    def nested(depth):
        """The command and its `context` are two levels."""
        return {"content": "x", "context": {"a": json.loads("[" * (depth - 2) + "]" * (depth - 2))}}

    await app.ok("append-message", **nested(64))
    assert await app.refused("append-message", **nested(65)) == "invalid"
    assert (await app.ok("history"))["records"][-1]["context"] == nested(64)["context"]

    ids = [(await app.ok("append-message", content="x"))["id"] for _ in range(17)]
    await app.ok("append-message", content="x", causes=ids[:16])
    assert await app.refused("append-message", content="x", causes=ids) == "invalid"


async def test_the_values_in_a_command(app):
    await app.ok("append-message", content='",[{\\' * 30_000, context={"a": [0] * 10})
    await app.ok("append-message", content="x", context={"a": [0] * (65_536 - 6)})
    more = {"a": [0] * (65_536 - 5)}
    assert await app.refused("append-message", content="x", context=more) == "invalid"


async def test_json_that_is_small_on_the_wire_and_huge_in_memory(capped, app):
    for count in (65_000, 300_000):
        assert await app.refused("append-message", content="x", causes=[1] * count) == "invalid"
        assert await app.refused("append-message", content=[1] * count) == "invalid"
    async with capped.http("ada") as http:
        for item, count in (("[]", 11_000_000), ("1", 499_000)):
            messages = ",".join([item] * count)
            body = f'{{"id":"c","threadId":"c","runId":"r","messages":[{messages}]}}'
            for path in ("/v1/ai-sdk/chat", "/v1/ag-ui"):
                assert (await http.post(path, content=body)).status_code == 400


async def test_commands_a_second_over_all_of_a_persons_sockets(capped):
    tabs = [await capped.connect("hasty") for _ in range(2)]
    began, accepted = time.monotonic(), 0
    while (reply := await tabs[accepted % 2].call("unsubscribe", channel="x"))["type"] == "ack":
        accepted += 1
        assert accepted <= 200 + 50 * (time.monotonic() - began)
    assert (accepted >= 200, reply["code"], reply["retryable"]) == (True, "rate_limited", True)
    await (await capped.connect("calm")).ok("unsubscribe", channel="x")
    await tabs[0].insist("unsubscribe", channel="x")


async def test_subscriptions(app):
    for number in range(99):
        await app.ok("subscribe", channel=f"conversations/s{number}")
    assert await app.refused("subscribe", channel="inbox") == "rate_limited"
    await app.ok("unsubscribe", channel="conversations/s0")
    await app.ok("subscribe", channel="inbox")


async def test_unanswered_commands_and_how_long_they_are_held(capped, app):
    began = time.monotonic()
    lucky = await app.post("append-message", content="x", causes=["late"])
    held = [await app.post("append-message", content="x", causes=["never"]) for _ in range(255)]
    assert await app.refused("history") == "rate_limited"
    other = await capped.connect("app", "app")
    await other.ok("append-message", conversation=app.conversation, id="late", content="x")
    assert (await app.reply(lucky))["type"] == "ack"
    await app.reply(held[0])
    assert time.monotonic() - began > 4.99
    assert {(await app.reply(command))["code"] for command in held} == {"missing_cause"}


async def test_waiting_messages(app):
    for _ in range(1 + 100):
        await app.ok("send-message", content="x")
    assert await app.refused("send-message", content="x") == "busy"


async def statuses_of(bot, sizes):
    calls = [{"name": "pay", "argumentsJson": json.dumps({"x": "x" * size})} for size in sizes]
    ack = await bot.ok("finish-message", claim=bot.claim, calls=calls)
    return [call["status"] for call in ack["calls"]]


async def test_open_waits(app, bot):
    assert await statuses_of(bot, [1] * 65) == ["waiting"] * 64 + ["closed"]
    assert (await app.record("tool-result"))["status"] == "error"


async def test_the_bytes_of_open_waits(app, bot):
    assert await statuses_of(bot, [255 * KIB, 255 * KIB, 2 * KIB]) == ["waiting"] * 2 + ["closed"]
    assert (await app.record("tool-result"))["status"] == "error"


async def test_a_backlog(capped, app):
    async def falls_behind_by(records):
        slow = await capped.join("app", "app", app.conversation, app.cursor)
        slow.socket.transport.get_extra_info("socket").setsockopt(SOL_SOCKET, SO_RCVBUF, 64 * KIB)
        slow.socket.transport.pause_reading()
        for _ in range(records):
            await app.ok("append-message", content="x" * (RECORD - KIB))
        slow.socket.transport.resume_reading()
        return slow

    assert await (await falls_behind_by(16)).record("user-message", nth=16)
    # The system's own buffer for the socket takes up to 4 MiB more.
    assert await (await falls_behind_by(16 + 16 + 8)).closed() == 4008


async def test_the_time_to_hello(start):
    node = await start(limits={"hello_s": 2})
    punctual = await node.dial()
    await punctual.hello(token("ada"))
    began = time.monotonic()
    assert await (await node.dial()).closed() == 4400
    assert time.monotonic() - began > 1.99
    await punctual.ok("history")


async def test_a_stalled_replay(start):
    node = await start(limits={"stall_s": 2})
    writer = await node.join("app", "app")
    channel = {"channel": "conversations/c", "after": writer.cursor}
    await writer.ok("unsubscribe", channel=channel["channel"])
    for _ in range(48):
        await writer.ok("append-message", content="x" * (RECORD - KIB))
    stalled, paused = [await node.connect("app", "app") for _ in range(2)]
    began = time.monotonic()
    for peer in (stalled, paused):
        peer.socket.transport.pause_reading()
        await peer.post("subscribe", **channel)
    await asyncio.sleep(0.5)
    paused.socket.transport.resume_reading()
    await eventually(lambda: len(node.gateway.connections) == 2)
    assert time.monotonic() - began > 1.99
    await paused.frame("synced")
    stalled.socket.transport.resume_reading()
    assert await stalled.closed() in (4008, 1006)
