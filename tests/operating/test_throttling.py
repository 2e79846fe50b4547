"""A client that has used its share of the node's time waits, and nobody else does."""

import asyncio
import json
import time

import pytest

from harness.waiting import eventually
from talkway.config.limits import MIB, Limits
from talkway.conversation.actor import Actor
from talkway.conversation.decide import decide
from talkway.hub import Throttle
from talkway.hub.commits import batch
from talkway.hub.commits.batch import fingerprint_in_steps, fingerprint_of
from talkway.transport.decoding import decode_command, decode_long_command
from talkway_protocol.errors import TalkwayError
from tests.adapters.raw import events_of, message, request
from tests.files.uploading import FILES, upload
from tests.operating.steps import finished

PATHS = [
    "/v1/conversations",
    "/v1/conversations/{0}",
    "/v1/conversations/{0}/records",
    "/v1/conversations/{0}/transcript",
    "/v1/ai-sdk/chat/{0}/messages",
]


async def requests_of(node, sub):
    """One of each kind, in a conversation that has the person's name."""
    peer, other = [await node.join(sub, conversation=sub) for _ in range(2)]
    await peer.ask("Hi")

    async def over_http(path, **body):
        async with node.http(sub) as http:
            (await http.request("POST" if body else "GET", path, **body)).raise_for_status()

    def streaming(endpoint):
        body = request(endpoint, message(endpoint, "Hi", id=endpoint), id=sub, threadId=sub)
        return events_of(node.url, endpoint, body, node.token(sub))

    history = {"type": "history", "id": "h", "conversation": sub}
    return [
        *(over_http(path.format(sub)) for path in PATHS),
        over_http("/web/markdown", json={"texts": ["*a*"]}),
        over_http("/v1/commands", json=history),
        *map(streaming, ["ai-sdk/ws", "ai-sdk/chat", "ag-ui"]),
        peer.ok("history"),
        other.join(sub),
    ]


async def test_each_kind_of_request_waits_for_its_own_senders_budget(node):
    owing, others = await requests_of(node, "ada"), await requests_of(node, "bob")
    throttle = node.gateway.hub.throttle(Actor(id="ada", role="user"))
    async with throttle._turns:  # As while she pays a debt off.
        waiting = list(map(asyncio.create_task, owing))
        await asyncio.gather(*others)
        assert [task for task in waiting if task.done()] == []
    await asyncio.gather(*waiting)


async def test_commands_that_were_costly_to_decide_hold_their_senders_next_ones_up(
    start, monkeypatch
):
    node = await start(limits={"cpu_share": 0.001})
    ada, olga = await node.join("ada"), await node.join("olga", "operator")

    def costly_decide(state, command, facts):
        until = time.thread_time() + (0.26 if command.id == "costly" else 0)
        while time.thread_time() < until:
            pass
        return decide(state, command, facts)

    monkeypatch.setattr(batch, "decide", costly_decide)
    for name in ("costly", "next"):
        await ada.post("append-message", id=name, content="x")
    await ada.reply("costly")
    await olga.ok("append-message", id="other", content="x")
    assert [record["id"] for record in await node.records()][1:] == ["costly", "other"]


async def test_a_service_has_a_budget_for_each_conversation_and_a_person_has_one(node):
    def throttles(role, tenant=""):
        return {node.gateway.hub.throttle(Actor(id="x", role=role, tenant=tenant), c) for c in "ab"}

    assert (len(throttles("app")), len(throttles("user") | throttles("user", "other"))) == (2, 2)


async def test_work_is_charged_and_waits_only_past_the_burst():
    throttle = Throttle(Limits(cpu_share=0.001))
    await throttle.gather(range(1000))
    assert (throttle.is_idle, throttle.wait_s) == (False, 0)
    throttle.charge(0.25)
    assert throttle.wait_s > 0
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(throttle.turn(), 0.01)


async def test_long_work_lets_others_have_their_turns():
    work = asyncio.create_task(Throttle(Limits(cpu_share=1)).gather(range(1_000_000)))
    for _ in range(3):
        await asyncio.sleep(0)
    assert not work.done()
    assert await work == list(range(1_000_000))


async def test_a_few_jobs_run_at_once_and_their_queue_has_an_end():
    throttle, go_on, running = Throttle(Limits(unanswered_commands=6)), asyncio.Event(), []

    async def job():
        async with throttle.job():
            running.append(None)
            await go_on.wait()

    jobs = [asyncio.create_task(job()) for _ in range(7)]
    with pytest.raises(TalkwayError, match="6 requests are unanswered"):
        await jobs.pop()
    assert len(running) == 4
    go_on.set()
    await asyncio.gather(*jobs)
    assert len(running) == 6


@pytest.mark.parametrize("path", [FILES, "/v1/ai-sdk/chat", "/v1/ag-ui", "/web/markdown"])
async def test_slow_bodies_hold_up_none_of_their_senders_other_requests(node, path):
    throttle, go_on = node.gateway.hub.throttle(Actor(id="ada", role="user")), asyncio.Event()

    async def body():
        yield b"{"
        await go_on.wait()
        yield b"}"

    async with node.http("ada") as http:
        slow = [asyncio.create_task(http.post(path, content=body())) for _ in range(6)]
        await eventually(lambda: len(throttle.transfers) == 6)
        await asyncio.gather(upload(node, b"Words"), *await requests_of(node, "ada"))
        assert not any(task.done() for task in slow)
        go_on.set()
        await asyncio.gather(*slow)


async def test_an_unread_download_counts_until_its_client_leaves(node):
    path = f"{FILES}/{(await upload(node, bytes(16 * MIB)))['fileId']}"
    transfers = node.gateway.hub.throttle(Actor(id="ada", role="user")).transfers
    async with node.http("ada") as http, http.stream("GET", path):
        assert len((await http.get(path)).content) == 16 * MIB
        await eventually(lambda: list(transfers._sizes.values()) == [16 * MIB])
    await eventually(lambda: not transfers)


async def test_past_their_memory_large_transfers_go_on_one_at_a_time():
    transfers = Throttle(Limits(body_bytes=MIB, file_bytes=MIB, unanswered_commands=8)).transfers
    go_on, admitted = asyncio.Event(), []

    async def transfer(size):
        async with transfers.open() as reserve:
            await reserve(size)
            admitted.append(size)
            await go_on.wait()

    tasks = [asyncio.create_task(transfer(size)) for size in [*[MIB] * 7, 100, 100]]
    with pytest.raises(TalkwayError, match="8 requests are unanswered"):
        await tasks.pop()
    assert admitted == [*[MIB] * 5, 100]
    go_on.set()
    await asyncio.gather(*tasks)
    assert (len(admitted), len(transfers)) == (8, 0)


async def test_a_page_of_many_small_values_is_cut_short_and_goes_on(node):
    app = await node.connect("app", "app")
    for _ in range(3):
        await app.ok("append-message", content="x", context={"a": [0] * 60_000})
    newest = await node.get("/v1/conversations/c/records")
    rest = await node.get("/v1/conversations/c/records", before=newest["records"][0]["seq"])
    assert [(len(page["records"]), page["more"]) for page in (newest, rest)] == [
        (2, True),
        (2, False),
    ]


async def test_a_list_is_read_in_parts_and_loses_no_row(node):
    app = await node.connect("app", "app")
    for number in range(60):
        await app.ok("create-conversation", conversation=f"c{number}")
    first = await node.get("/v1/conversations", limit=52)
    rest = await node.get("/v1/conversations", before=first["next"])
    ids = {row["id"] for page in (first, rest) for row in page["conversations"]}
    assert (len(first["conversations"]), len(ids), "next" in rest) == (52, 60, False)


def reporting(result):
    place = {"id": "m", "conversation": "c", "claim": "k", "call": "t"}
    return json.dumps(
        {"type": "report-result", **place, "status": "ok", "resultJson": result}
    ).encode()


def test_a_long_result_is_decoded_and_known_again_like_any_other():
    actor, data = (
        Actor(id='"resultJson": "', role="agent"),
        reporting(json.dumps('"é😀\n' * MIB, ensure_ascii=False)),
    )
    command = finished(decode_long_command(data, 64))
    assert command == decode_command(data, 64)
    assert finished(fingerprint_in_steps(actor, command)) == fingerprint_of(actor, command)


@pytest.mark.parametrize("data", [reporting("\0"), reporting("\ud800"), reporting(5), b"[]", b"{"])
def test_a_long_command_is_as_strict_as_any_other(data):
    with pytest.raises(TalkwayError) as refusal:
        finished(decode_long_command(data, 64))
    assert refusal.value.code == "invalid"
