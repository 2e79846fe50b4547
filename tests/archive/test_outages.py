"""Losing the archive for a while, and losing Redis whole."""

import asyncio
import re
import subprocess
import sys

import asyncpg
import pytest

from harness.archives import everything_in, until_archived
from harness.gateway import environment_of
from harness.model import Call
from harness.postgres import PostgresServer
from harness.proxy import Proxy
from harness.waiting import eventually
from talkway.hub.commits import sweeper
from talkway_store.sql import postgres
from tests.data import sample


@pytest.fixture
def talkway(tables, tmp_path):
    """Runs a command with this test's settings."""

    def run(*arguments, **more):
        command, environment = [sys.executable, "-m", "talkway"], environment_of(tables(**more))
        return subprocess.run(
            [*command, *arguments], cwd=tmp_path, env=environment, text=True, capture_output=True
        )

    return lambda *arguments, **more: asyncio.to_thread(run, *arguments, **more)


async def lag_of(node):
    async with node.http("anyone") as http:
        return float(
            re.search(r"\ntalkway_archive_lag_seconds (.*)", (await http.get("/metrics")).text)[1]
        )


@pytest.mark.parametrize("fault", ["killed", "silent"])
async def test_live_conversations_go_on_without_the_archive(start, fault, monkeypatch):
    with PostgresServer() as server:
        async with Proxy(server.port) as proxy:
            url = server.url.replace(str(server.port), str(proxy.port))
            hasty = await start(archive={"url": url, "idle_s": 0.05})
            await (await hasty.join("ada", conversation="old")).ask("Last year")
            await until_archived(hasty, "old")
            await hasty.gateway.tasks.stop()
            node = await start(archive={"url": url})
            ada, app = await node.join("ada"), await node.connect("backend", "app")
            await ada.ok("append-message", id="card", content="My card is 4111")
            await eventually(lambda: has(server.url, "card is"))

            monkeypatch.setattr(postgres, "TIMEOUT_S", 0.3)
            server.kill() if fault == "killed" else proxy.stall()
            assert (await ada.ask("Hello"))["outcome"] == "completed"
            await app.ok("redact", record="card")
            late = await start(archive={"url": url})
            assert (await (await late.join("bob", conversation="new")).ask("Hi"))["run"]
            assert await app.refused("subscribe", channel="conversations/old") == "unavailable"
            async with node.http("ada") as http:
                for reply in (
                    await http.post("/v1/conversations/c/files", content=b"text"),
                    await http.get("/v1/search?q=year"),
                ):
                    assert (reply.status_code, reply.json()["code"]) == (503, "unavailable")
                listed = (await http.get("/v1/conversations")).json()["conversations"]
                assert [each["id"] for each in listed] == ["c", "old"]
                assert (await http.get("/readyz")).is_success
            await eventually(lambda: lags(node, lambda seconds: seconds > 0.5))

            monkeypatch.setattr(postgres, "TIMEOUT_S", 4)
            server.start() if fault == "killed" else proxy.restore()
            await eventually(lambda: lags(node, lambda seconds: seconds == 0))
            assert not await has(server.url, "card is")
            await eventually(lambda: not late.gateway.store._archive.is_down)
            assert len(await late.records("old")) > 3


async def test_what_needs_the_archive_waits_and_holds_up_nothing_else(
    start, model, shared_postgres, monkeypatch
):
    async def dump() -> str:
        """Dumps."""
        return "word " * 100_000

    monkeypatch.setattr(sweeper, "_AT_ONCE", 1)
    tools = [{"name": "pay", "approval": {"expires_in_s": 2}}]
    async with Proxy(shared_postgres.port) as proxy:
        url = (await shared_postgres.new_schema()).replace(
            f":{shared_postgres.port}", f":{proxy.port}"
        )
        node = await start([sample.pay, dump], archive={"url": url, "idle_s": 0.05}, tools=tools)
        old, filed, large, live = [
            await node.join("ada", conversation=name) for name in ("old", "filed", "large", "live")
        ]
        model.reply(Call("pay", {"euros": 1}))
        await old.ok("send-message", content="Pay me")
        await old.record("run-released")
        await until_archived(node, "old")
        node.gateway.store._follower._idle_ms = 3_600_000
        async with node.http("ada") as http:
            path, headers = "/v1/conversations/filed/files", {"Content-Type": "text/plain"}
            file = (await http.post(path, content=b"The invoice", headers=headers)).json()
        await filed.ok("append-message", content=[file])

        proxy.cut()
        await filed.ok("send-message", content="What does it say?")
        model.reply(Call("dump", {}))
        await large.ok("send-message", content="Dump it")
        await large.record("tool-started")
        model.reply(Call("pay", {"euros": 2}))
        assert (await live.ask("Pay me too"))["outcome"] == "completed"
        assert [peer.records("run-ended") for peer in (old, filed, large)] == [[], [], []]

        proxy.restore()
        for peer in (old, filed, large):
            assert (await peer.record("run-ended"))["outcome"] == "completed"
        assert [each["status"] for each in large.records("tool-result")] == ["ok"]
        assert any("The invoice" in prompt.text for prompt in model.prompts)
        assert len(filed.records("run-claimed")) == 1


async def test_the_lag_shows_while_a_copy_is_stuck(start, shared_postgres):
    url = await shared_postgres.new_schema()
    node, blocker = await start(archive={"url": url}), await asyncpg.connect(url)
    await blocker.execute("BEGIN; LOCK talkway_logs IN SHARE MODE")
    await (await node.join("ada")).ask("Hello")
    await eventually(lambda: lags(node, lambda seconds: seconds > 0.5))
    await blocker.close()
    await eventually(lambda: lags(node, lambda seconds: seconds == 0))


async def has(url, text):
    return text in await everything_in(url)


async def lags(node, condition):
    return condition(await lag_of(node))


async def test_redis_is_lost_and_restored(start, model, talkway, archive, own_redis, monkeypatch):
    tables = {"store": own_redis.url, "archive": archive, **sample.TABLES}
    node = await start([sample.pay], **tables)
    built = await sample.build(node, model)
    await until_archived(node)
    await until_archived(node, tenant=sample.TENANT)
    has_stopped = asyncio.Event()

    async def never():
        has_stopped.set()
        await asyncio.Event().wait()

    monkeypatch.setattr(node.gateway.store, "catch_up", never)
    await has_stopped.wait()
    ahead = await node.join("ada")
    await ahead.ok("append-message", content="This is in the lag")
    await ahead.record("user-message", answer=False, nth=2)
    cursor = ahead.cursor
    own_redis.command("FLUSHALL")

    refused = await talkway("serve", "--port", "0", **tables)
    assert (refused.returncode, "run `talkway restore`" in refused.stderr) == (1, True)
    assert (await talkway("restore", **tables)).stdout == "Restored 2 conversations.\n"
    assert "isn't empty" in (await talkway("restore", **tables)).stderr
    restored = await start([sample.pay], **tables)
    assert (await restored.join("ada", after=cursor)).of_type("reset")
    await ahead.until(lambda: len(ahead.of_type("reset")) == 2)
    await sample.check(restored, model, built)


async def test_an_export_has_both_tiers_and_an_import_fills_them(
    start, model, talkway, archive, new_archive, own_redis
):
    source = {"store": own_redis.url, "archive": archive, **sample.TABLES}
    node = await start([sample.pay], **source)
    built = await sample.build(node, model)
    await until_archived(node)
    exported = await talkway("export", "all.jsonl", **source)
    assert exported.stderr == "Exported 3 conversations.\n"

    another = archive | {"url": await new_archive()}
    tables = source | {"archive": another, "redis": {"prefix": "moved"}}
    assert (await talkway("import", "all.jsonl", **tables)).returncode == 0
    assert own_redis.command("KEYS", "moved:*/entries") + own_redis.command("KEYS", "*/blobs") == []
    await sample.check(await start([sample.pay], **tables), model, built)


@pytest.mark.parametrize(
    ("command", "more", "advice"),
    [
        ("restore", {}, "set archive.url"),
        ("serve", {"store": "sqlite:///a.db", "archive": {"url": "sqlite:///b.db"}}, "under Redis"),
        ("serve", {"archive": {"idle_s": 5}}, "archive.url: is required"),
    ],
)
async def test_a_mistake_in_the_settings_is_one_line(talkway, command, more, advice):
    [line] = (await talkway(command, **more)).stderr.splitlines()
    assert advice in line
