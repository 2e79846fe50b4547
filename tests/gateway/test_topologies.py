"""Running gateways on a Redis that fails over, moves its slots or fills up."""

import asyncio
import itertools
import re
import secrets

import pytest
from redis.crc import key_slot

from harness.model import Call, Hold, Say
from harness.peer import text_of
from harness.redis_setups import ClusterSetup, SentinelSetup
from harness.tools import endpoint
from harness.waiting import eventually


@pytest.fixture
def sentinel(tmp_path):
    with SentinelSetup(tmp_path) as setup:
        yield setup


@pytest.fixture
def cluster(tmp_path):
    with ClusterSetup(tmp_path) as setup:
        yield setup


async def insist(peer, kind, **fields):
    """Resends with one id until the command is acknowledged, as a client does."""
    fields.setdefault("id", secrets.token_hex(6))

    async def attempt():
        reply = await peer.call(kind, **fields)
        assert reply.get("code") in (None, "unavailable"), reply
        return reply["type"] == "ack" and reply

    return await eventually(attempt)


def held_by(peer):
    """The records that a client holds: those since its last reset."""
    since = list(itertools.takewhile(lambda f: f["type"] != "reset", reversed(peer.frames)))
    return [frame["record"] for frame in reversed(since) if frame["type"] == "record"]


def texts(records, kind="user-message"):
    return [text_of(record) for record in records if record["kind"] == kind]


def waits_asked_of(server):
    counted = re.search(rb"cmdstat_wait:calls=(\d+)", server.command("INFO", "commandstats"))
    return int(counted[1]) if counted else 0


def has_all_of(replica, primary):
    def offset(server):
        return server.command("INFO", "replication").split(b"master_repl_offset:")[1].split()[0]

    wanted = int(offset(primary))
    return lambda: int(offset(replica)) >= wanted


async def test_a_failover_resets_who_saw_lost_writes_and_runs_no_tool_twice(sentinel, start, model):
    primary, replica = sentinel.primary, sentinel.replica
    model.respond(lambda prompt: Call("charge") if prompt.messages[-1].role == "user" else None)
    async with endpoint() as tool:
        tools = [{"name": "charge", "url": tool.url}]
        node = await start(store=sentinel.url, redis={"replicas": 1}, tools=tools)
        olga = await node.join("olga", "operator")
        await olga.ok("append-message", content="Kept")
        await olga.record("user-message")
        replicated_cursor = olga.cursor
        await eventually(has_all_of(replica, primary))

        # The replica is locked out, so the failover will lose all that follows.
        replica.command("CONFIG", "SET", "masterauth", "wrong")
        primary.command("CLIENT", "KILL", "TYPE", "replica")
        await olga.ok("send-message", id="m", content="Charge me")
        await olga.record("tool-started")
        await eventually(lambda: waits_asked_of(primary) >= 2)  # So the first has failed.
        assert tool.requests == []
        lost_cursor = olga.cursor
        primary.kill()

        await olga.frame("reset", reason="store-changed")
        await insist(olga, "append-message", content="After")
        behind = await node.join("olga", "operator", after=replicated_cursor)
        ahead = await node.join("olga", "operator", after=lost_cursor)
        assert (behind.of_type("reset"), texts(behind.records())) == ([], ["After"])
        assert ahead.of_type("reset")[0]["reason"] == "unknown-cursor"

        await asyncio.to_thread(primary.start)
        primary.command("REPLICAOF", "127.0.0.1", replica.port)
        await insist(olga, "send-message", id="m", content="Charge me")
        await asyncio.gather(
            olga.record("run-ended", outcome="completed"), ahead.record("run-ended")
        )
        assert len(tool.requests) == 1
        assert held_by(olga) == held_by(ahead) == await node.records()
        assert texts(held_by(olga)) == ["Kept", "After", "Charge me"]


async def test_a_slot_moves_under_load_and_nobody_misses_anything(cluster, start, model):
    model.reply(Say("Before "), hold := Hold(), Say("and after."))
    on_cluster = {"store": cluster.url, "redis": {"shards": 4}, "runs": {"lease_s": 60}}
    nodes = [await start(**on_cluster), await start(**on_cluster)]
    peers = [await node.join("olga", "operator") for node in nodes]
    await peers[0].ok("send-message", content="Go")
    await peers[1].frame("delta")
    [head] = [key for server in cluster.nodes for key in server.command("KEYS", "*/c/head")]
    slot, moved, written = key_slot(head), asyncio.Event(), []

    async def write(peer):
        for number in itertools.takewhile(lambda _: not moved.is_set(), itertools.count()):
            text = f"{peers.index(peer)}.{number}"
            written.append(((await insist(peer, "append-message", content=text))["seq"], text))

    async with asyncio.TaskGroup() as writers:
        for peer in peers:
            writers.create_task(write(peer))
        for _ in range(2):
            target = next(server for server in cluster.nodes if server is not cluster.owner(slot))
            await asyncio.to_thread(cluster.move_slot, slot, target)
            assert target.command("EXISTS", head) == 1
            enough = len(written) + 10
            await eventually(lambda enough=enough: len(written) >= enough)
        moved.set()
    hold.release()

    for peer in peers:
        await peer.record("run-ended", outcome="completed")
        assert texts(peer.records()) == ["Go", *(text for _, text in sorted(written))]
        assert texts(peer.records(), "assistant-message") == ["Before and after."]
        # A node whose pub/sub link was moving gets the last words with the record.
        assert peer.streamed.startswith("Before ")
        assert "Before and after.".startswith(peer.streamed)
        assert [reset["reason"] for reset in peer.of_type("reset")] == ["new"]
    assert peers[0].records() == peers[1].records()


async def test_a_full_redis_refuses_writes_serves_reads_and_loses_nothing(own_redis, start, model):
    model.reply(Say("Before "), hold := Hold(), Say("and after."))
    node = await start(store=own_redis.url)
    olga = await node.join("olga", "operator")
    await olga.ok("send-message", content="Go")
    await olga.frame("delta")
    used = own_redis.command("INFO", "memory").split(b"used_memory:")[1].split()[0]
    own_redis.command("CONFIG", "SET", "maxmemory", int(used) + 2_000_000)

    for number in range(100):
        filler = {"id": f"m{number}", "content": f"{number:<100000}"}
        if (reply := await olga.call("append-message", **filler))["type"] == "error":
            break
    assert (reply.get("code"), reply.get("retryable")) == ("unavailable", True)
    assert number > 0
    # Redis hovers at its limit as buffers come and go. Past it for good:
    own_redis.command("CONFIG", "SET", "maxmemory", 1)
    hold.release()
    reader = await node.join("olga", "operator", after=olga.of_type("synced")[0]["cursor"])
    assert [int(text) for text in texts(reader.records())[1:]] == list(range(number))
    assert reader.streamed == "Before "

    own_redis.command("CONFIG", "SET", "maxmemory", 0)
    await olga.ok("append-message", **filler)
    await reader.record("run-ended", outcome="completed")
    await reader.record("user-message", id=filler["id"])
    assert [int(text) for text in texts(reader.records())[1:]] == list(range(number + 1))
    assert texts(reader.records(), "assistant-message") == ["Before and after."]
