"""A conversation that has left Redis, as its people and its operator find it."""

import asyncio
import json
import re
from pathlib import Path

import pytest

from harness.archives import everything_in, query, until_archived
from harness.inbox import until_counted
from harness.model import Call
from harness.waiting import eventually
from talkway.data.erasing import Retention
from tests.data import sample
from tests.data.conftest import unswept  # noqa: F401
from tests.data.stores import OwnRedis, OwnSqlite

MANUAL = Path(__file__).parents[2] / "docs" / "archive.md"
APPROVED = [{"name": "pay", "approval": {"quorum": 2, "editable": ["euros"]}}]


async def test_nobody_can_tell(start, model, archive, own_redis):
    node = await start([sample.pay], store=own_redis.url, archive=archive, **sample.TABLES)
    built = await sample.build(node, model)
    await until_archived(node)
    await eventually(lambda: not own_redis.command("KEYS", "*/c/entries"))  # Of both tenants.
    assert b"PNG" not in b"".join(f.read_bytes() for f in own_redis.directory.rglob("*.aof"))

    other = await start([sample.pay], store=own_redis.url, archive=archive, **sample.TABLES)
    olga = await other.connect("olga", "operator", conversations=["c*"])
    await olga.subscribe("inbox")
    await until_counted(olga, 1)
    await sample.check(other, model, built)


@pytest.mark.usefixtures("unswept")
@pytest.mark.parametrize("stored", [sample.STORED, sample.PAIRED], ids=lambda path: path.name)
async def test_stored_data_goes_on_under_an_archive(start, model, own_redis, tmp_path, stored):
    OwnRedis(own_redis).load(stored / "redis.jsonl")
    archive = OwnSqlite(tmp_path)
    if stored == sample.PAIRED:
        archive.load(stored / "archive.sqlite3")
    tables = {"store": own_redis.url, "archive": {"url": archive.url, "idle_s": 0.05}}
    tables |= sample.TABLES | {"redis": {"prefix": "talkway", "shards": 2}}
    node = await start([sample.pay], **tables)
    await until_archived(node)
    await eventually(lambda: not own_redis.command("KEYS", "*/blobs"))
    assert (await node.get("/v1/search", q="漢字"))["results"]
    await sample.check(node, model, json.loads((stored / "redis.expected.json").read_text()))


async def test_an_approval_expires_in_the_archive(start, model, archive):
    tools = [{"name": "pay", "approval": {"expires_in_s": 2}}]
    node = await start([sample.pay], archive=archive, tools=tools)
    ada = await node.join("ada")
    model.reply(Call("pay", {"euros": 1}))
    await ada.ok("send-message", content="Pay me")
    await until_archived(node)
    assert (await ada.record("resume"))["decision"] == "expired"
    assert (await ada.record("run-ended"))["outcome"] == "completed"


async def test_a_turn_on_a_long_log_leaves_its_history_in_the_archive(
    start, model, archive, own_redis
):
    node = await start(store=own_redis.url, archive=archive)
    ada = await node.join("ada")
    first = await ada.ok("append-message", id="first", content="My card is 4111")
    cursor = ada.cursor
    for start_at in range(0, 600, 20):
        numbers = range(start_at, start_at + 20)
        await asyncio.gather(*(ada.ok("append-message", content=f"Word {n}") for n in numbers))
    await until_archived(node)

    patient = archive | {"idle_s": 3600}
    await node.gateway.tasks.stop()
    other = await start(store=own_redis.url, archive=patient)
    again = await other.join("ada", after=cursor)
    assert (again.of_type("reset"), len(again.records())) == ([], 600)
    assert await again.ok("append-message", id="first", content="My card is 4111") == first
    assert (await again.ask("Hello", causes=["first"]))["outcome"] == "completed"
    assert "Word 599" in model.prompts[-1].text
    await (await other.connect("backend", "app")).ok("redact", record="first")
    assert "card is" not in str(await other.records()) + await everything_in(archive["url"])
    [entries] = own_redis.command("KEYS", "*/c/entries")
    assert own_redis.command("LLEN", entries) < 10


@pytest.mark.parametrize("way", ["redact", "delete", "erase", "retention"])
async def test_each_way_to_erase_reaches_the_archive(start, archive, way):
    node = await start(archive=archive)
    ada = await node.join("ada")
    async with node.http("ada") as http:
        url, headers = "/v1/conversations/c/files", {"Content-Type": "text/plain"}
        file = (await http.post(url, content=b"secret in a file", headers=headers)).json()
    await ada.ok("append-message", id="m", content=[{"type": "text", "text": "secret"}, file])
    await until_archived(node)
    assert "secret in a file" in await everything_in(archive["url"])

    async with node.http("backend", "app") as http:
        if way == "redact":
            await (await node.connect("backend", "app")).ok("redact", record="m")
        elif way == "retention":
            await Retention(node.gateway.hub, node.gateway.store, 1e-7).sweep()
        else:
            await http.delete("/v1/owners/ada" if way == "erase" else "/v1/conversations/c")
        assert (await http.get(f"{url}/{file['fileId']}")).status_code in (404, 410)
    assert "secret" not in await everything_in(archive["url"])
    assert await query(archive["url"], "SELECT * FROM talkway_passages WHERE seq > 0") == []


async def test_the_views_tell_who_approved_what_and_count(start, model, archive):
    node = await start([sample.pay], archive=archive, tools=APPROVED)
    ada = await node.join("ada")
    olga, omar = [await node.join(sub, "operator", name=sub.title()) for sub in ("olga", "omar")]
    model.reply(Call("pay", '{"euros": 10.50}'))
    await ada.ok("send-message", content="Pay me")
    wait = (await ada.record("wait"))["id"]
    await olga.ok("resume", wait=wait, decision="approve")
    await omar.ok(
        "resume", wait=wait, decision="approve", argumentsJson='{"euros": 5}', reason="Less"
    )
    corrected = await omar.record("correction")
    await olga.ok("resume", wait=wait, decision="approve", argumentsJson=corrected["argumentsJson"])
    await ada.record("run-ended")
    answer = ada.records("assistant-message")[-1]["id"]
    for peer, rating in ((ada, "up"), (ada, "down"), (olga, "up")):
        await peer.ok("give-feedback", record=answer, rating=rating)
    await until_archived(node)

    async def view(text):
        return await query(archive["url"], f"SELECT {text}")

    columns = "wait, tool, arguments, decision, decided_by, decided_by_name, role, reason"
    assert await view(f"{columns} FROM talkway_approvals ORDER BY seq") == [
        (wait, "pay", '{"euros": 10.50}', "vote", "olga", "Olga", "operator", None),
        (wait, "pay", corrected["argumentsJson"], "vote", "omar", "Omar", "operator", "Less"),
        (wait, "pay", corrected["argumentsJson"], "approve", "olga", "Olga", "operator", None),
    ]
    assert await view("message, author, rating FROM talkway_feedback ORDER BY seq") == [
        (answer, "ada", "down"),
        (answer, "olga", "up"),
    ]
    assert await view("count(*) FROM talkway_records") == [(len(await node.records()),)]
    [day] = (await node.get("/v1/usage", "backend", "app"))["usage"]
    counts = [day[name] for name in ("agent", "model", "promptTokens", "completionTokens")]
    columns = "agent, model, prompt_tokens, completion_tokens"
    assert await view(f"{columns} FROM talkway_usage") == [tuple(counts)]
    [examples] = re.findall(r"```sql\n(.*?);\n```", MANUAL.read_text(), re.DOTALL)
    assert [len(await query(archive["url"], text)) for text in examples.split(";")] == [3, 1, 1]
