"""Recall from data that was stored, indexed or exported earlier."""

import contextlib
import io
import json
import sqlite3

import pytest

from harness.archives import query
from harness.model import Call
from talkway.data import importing, lines, upkeep
from talkway.data.erasing import Retention
from talkway.data.exporting import export
from talkway_store.archive import reindexing
from talkway_store.sql import index
from talkway_store.sql.steps import script
from tests.data import sample
from tests.data.stores import OwnRedis, OwnSqlite
from tests.recall.chatting import FACT, both, chatter, looked_up, on_sqlite


async def nothing(*_):
    pass


@pytest.mark.parametrize("stored", ["no index", "an index for search alone", "an older archive"])
async def test_what_an_earlier_version_stored_is_indexed_again(
    start, model, own_redis, tmp_path, monkeypatch, stored
):
    monkeypatch.setattr(Retention, "run", nothing)
    monkeypatch.setattr(upkeep, "keep_up", nothing)
    monkeypatch.setattr(reindexing, "TAIL_ENTRIES", 7)
    file = OwnSqlite(tmp_path)
    if stored == "an older archive":
        OwnRedis(own_redis).load(sample.PAIRED / "redis.jsonl")
        file.load(sample.PAIRED / "archive.sqlite3")
        tables = {"store": own_redis.url, "archive": {"url": file.url}}
    else:
        file.load(sample.STORED / file.fixture)
        tables = {"store": file.url}
    if stored == "an index for search alone":
        with contextlib.closing(sqlite3.connect(file.path)) as db:
            db.executescript(index.schema("sqlite").text)
            db.executescript(script("talkway_store.sqlite", "unindexed.sql").text)
    tables |= sample.TABLES | {"redis": {"prefix": "talkway", "shards": 2}}
    tables["context"] = tables["context"] | {"recall_tool": True}
    node = await start([sample.pay], **tables)
    await upkeep.finish(node.gateway.store)
    assert len((await node.get("/v1/search", q="漢字"))["results"]) == 1

    omar = await node.join("omar", "operator")
    model.reply(Call("search_history", {"query": "漢字 card"}))
    await omar.ok("resume", wait=(await omar.record("wait"))["id"], decision="approve")
    await omar.until(lambda: len(model.prompts) == 2)
    found = json.loads(model.prompts[-1].messages[-1].text)["recalled"]
    assert found[0]["text"] == sample.AWKWARD
    assert "is 4111" not in str(found)


@pytest.mark.parametrize("indexed", ["postgres"], indirect=True)
async def test_indexing_again_never_brings_back_what_is_erased_meanwhile(indexed, monkeypatch):
    node = await indexed()
    store, url = node.gateway.store, node.gateway.settings.archive.url
    olga = await node.join("olga", "operator")
    await olga.ok("append-message", id="m", content=FACT)
    await upkeep.finish(store)
    await query(url, "UPDATE talkway_logs SET stale_seq = seq")
    stale = await store._archive.read(reindexing.next_stale())
    description = await store._follower._indexer.describe(stale.entries[1].payload, None, None)
    rows = await index.rows_for(stale.key, 2, description)
    assert rows

    await olga.ok("redact", record="m")
    await store._archive.write(reindexing.store("postgres", stale, rows))
    assert await query(url, "SELECT seq FROM talkway_passages WHERE seq > 0") == []


@on_sqlite
async def test_an_import_recalls_and_erases_as_its_original_would(indexed, model, tmp_path):
    node = await indexed()
    ada = await node.join("ada")
    await ada.ok("append-message", id="m", content=FACT)
    await ada.ask("We deploy on Sunday.", id="wrong")
    await ada.ask("Never mind.", supersedes="wrong")
    await chatter(ada, 60)
    assert FACT in await looked_up(ada, model, "deploy talk")
    await export(node.gateway.store, file := io.BytesIO())

    other = await indexed(store=f"sqlite:///{tmp_path}/other.db")
    store, rules = other.gateway.store, other.gateway.hub.rules
    await importing.load(store, rules, lines.read(io.BytesIO(file.getvalue())))
    await upkeep.finish(store)
    for text in await both(await other.join("ada"), model, "deploy"):
        assert (FACT in text, "Sunday" in text) == (True, False)
    await (await other.join("olga", "operator")).ok("redact", record="m")
    assert "Thursday" not in json.dumps(await other.records())
