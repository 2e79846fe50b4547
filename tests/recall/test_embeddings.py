"""`[embeddings]`, through a gateway. "rollout" shares no word with what it finds."""

import asyncio
import json

import pytest
from starlette.responses import JSONResponse
from structlog.testing import capture_logs

from harness.archives import archives, query
from harness.embeddings import KEY, MockEmbeddings, error
from harness.model import Call, Hold, Say, Think
from harness.waiting import eventually
from talkway import Settings
from talkway.agent.inputs import embedder, semantic
from talkway.agent.inputs.embedder import Embedder
from talkway.checks import run_checks
from talkway.config.settings import NO_EMBEDDINGS
from talkway.data import upkeep
from talkway_store import Key, Scope
from talkway_store.sql import index
from talkway_store.sql.sqlite import run
from tests.recall.chatting import FACT, append, block_in, both, chatter, on_sqlite, recalled, upload

KEPT = "The deploy needs a ticket."
on_postgres = pytest.mark.parametrize("indexed", ["postgres"], indirect=True)


@pytest.fixture
async def server(monkeypatch):
    monkeypatch.setattr(upkeep, "PAUSE_S", 0.01)
    monkeypatch.setattr(embedder, "RETRY_S", 0.01)
    async with MockEmbeddings() as server:
        yield server
    assert server.rejections == []


def rows(node, condition):
    settings = node.gateway.settings
    url = settings.archive.url if settings.archive else settings.store
    return query(url, f"SELECT seq FROM talkway_passages WHERE {condition}")


async def embedded(node, model="mock/250"):
    async def is_done():
        return not await rows(node, f"model <> '{model}'")

    await upkeep.finish(node.gateway.store)
    await eventually(is_done)


async def with_fact(node, *more):
    ada = await node.join("ada")
    await ada.ok("append-message", id="fact", content=FACT)
    await append(ada, [*more, *(f"Small talk, number {number}." for number in range(70))])
    return ada


async def test_a_passage_is_found_by_its_meaning(indexed, server, model):
    node = await indexed(embeddings=server.table)
    ada = await with_fact(node, "My car is blue.")
    await embedded(node)
    for text in await both(ada, model, "rollout"):
        assert FACT in text
    assert "My car" in await recalled(ada, model, "automobile")


@on_postgres
async def test_what_was_stored_before_is_embedded_once_by_several_nodes(indexed, server, model):
    plain = await indexed()
    ada = await with_fact(plain)
    await upkeep.finish(plain.gateway.store)
    assert await recalled(ada, model, "rollout") == ""

    server.holds[FACT] = hold = Hold()
    await indexed(embeddings=server.table)
    await hold.reached.wait()
    other = await indexed(embeddings=server.table)
    await ada.ok("append-message", content=KEPT)
    await upkeep.finish(other.gateway.store)
    await eventually(lambda: KEPT in server.embedded)
    hold.event.set()
    await embedded(other)
    stored = [text for text in server.embedded if "connection test" not in text]
    assert len(stored) == len(set(stored)) == 74
    assert FACT in await recalled(await other.join("ada"), model, "rollout")


async def test_only_what_a_model_may_get_is_sent(indexed, server, model):
    node = await indexed({"recall_tokens": 0}, embeddings=server.table)
    ada, olga = await node.join("ada"), await node.join("olga", "operator")
    model.reply(Think(FACT), Say(KEPT))
    await ada.ask("Hello.", context={"hint": FACT})
    await olga.ok("add-note", content=FACT)
    await olga.ok("update-conversation", title=FACT)
    await ada.ok("append-message", content=[await upload(node, FACT)])
    exclusion = {"selectiveExclusionConfig": {"excludeFiles": True}}
    await (await node.join("shop", "app")).ok("configure", settings=exclusion)
    await ada.ask(FACT, id="m")
    await ada.ask("Never mind.", supersedes="m")
    await embedded(node)
    assert {"Hello.", KEPT, "Never mind."} <= set(server.embedded)
    assert "Thursday" not in json.dumps(server.asked)


@pytest.mark.parametrize("change", ["edit", "exclude", "redact"])
async def test_a_vector_brings_back_nothing_that_must_stay_out(indexed, server, model, change):
    node = await indexed(embeddings=server.table)
    ada, app = await node.join("ada"), await node.join("shop", "app")
    await ada.ok("append-message", content=KEPT)
    await ada.ask([await upload(node, FACT)], id="m")
    await chatter(ada)
    await embedded(node)
    assert FACT in await recalled(ada, model, "rollout")
    if change == "edit":
        await ada.ask("Never mind.", supersedes="m")
    elif change == "exclude":
        await app.ok("configure", settings={"selectiveExclusionConfig": {"excludeFiles": True}})
    else:
        await app.ok("redact", record="m")
    await chatter(ada)
    for text in await both(ada, model, "rollout"):
        assert (KEPT in text, "Thursday" in text) == (True, False)


@on_sqlite
async def test_a_message_that_waits_for_a_later_run_stays_out(indexed, server, model):
    node = await indexed(embeddings=server.table)
    ada, bob = await node.join("ada"), await node.join("bob", conversations=["c"])
    await append(ada, [KEPT, "One.", "Two.", "Three."])
    hold = Hold()
    model.reply(hold, Call("search_history", {"query": "rollout"}))
    await ada.ok("send-message", content="Look.")
    await hold.reached.wait()
    await bob.ok("send-message", content=FACT)
    await embedded(node)
    hold.event.set()
    await ada.record("run-ended")
    assert KEPT in model.prompts[1].messages[-1].text
    assert "Thursday" not in model.prompts[1].text


@pytest.mark.parametrize("erasure", ["redact", "delete"])
@pytest.mark.parametrize("races", [False, True])
async def test_a_vector_goes_with_its_passage(indexed, server, erasure, races):
    node = await indexed(embeddings=server.table)
    app = await node.join("shop", "app")
    server.holds[FACT] = hold = Hold()
    await app.ok("append-message", id="m", content=FACT)
    await upkeep.finish(node.gateway.store)
    await hold.reached.wait()
    if not races:
        hold.event.set()
        await eventually(lambda: rows(node, "vector IS NOT NULL"))
    if erasure == "redact":
        await app.ok("redact", record="m")
    else:
        async with node.http("shop", "app") as http:
            (await http.delete("/v1/conversations/c")).raise_for_status()
    hold.event.set()
    await append(await node.join("ada", conversation="other"), [KEPT])
    await embedded(node)
    assert len(await rows(node, "vector IS NOT NULL")) == 1


async def test_a_late_vector_misses_the_passage_that_took_its_place(indexed):
    """As after a failover's cut, when the log grows again."""
    node = await indexed()
    store, scope = node.gateway.store, Scope(Key("", "c"), 8, 100)
    await append(await node.join("ada"), [FACT])
    await upkeep.finish(store)
    [late] = await store.take_unembedded("m", 10, 60_000)
    assert await store.take_unembedded("m", 10, 60_000) == []

    def cut_and_grow(dialect):
        yield from index.remove([(late.log, late.seq, late.seq)])
        yield from index.add(dialect, [(late.log, index._Passage(1, late.seq, 0, 8, "a", 1, ""))])

    if node.gateway.settings.archive:
        await store._archive.write(cut_and_grow("postgres"))
    else:
        await store._database.write(lambda db: run(db, cut_and_grow("sqlite")))
    await store.put_vectors("m", {late: b"old"})
    assert await store.vectors(scope, "m", 10) == {}
    [current] = await store.take_unembedded("m", 10, 90_000)
    await store.put_vectors("m", {current: b"new"})
    assert list((await store.vectors(scope, "m", 10)).values()) == [b"new"]


@pytest.mark.parametrize("other", ["a", "z"])
async def test_another_model_gets_none_of_the_vectors_and_all_of_the_passages(indexed, other):
    node = await indexed()
    store, scope = node.gateway.store, Scope(Key("", "c"), 8, 100)
    await append(await node.join("ada"), [FACT, KEPT])
    await upkeep.finish(store)
    await store.put_vectors("m", dict.fromkeys(await store.take_unembedded("m", 10, 0), b"v"))
    assert [posting.size for posting in await store.vectors(scope, "m", 1)] == [len(KEPT)]
    assert await store.take_unembedded("m", 10, 0) == []
    assert await store.vectors(scope, other, 10) == {}
    assert len(await store.take_unembedded(other, 10, 0)) == 2


@on_sqlite
async def test_new_dimensions_have_all_embedded_again(indexed, server, model):
    node = await indexed(embeddings=server.table)
    ada = await with_fact(node)
    await embedded(node)
    server.dimensions = 320
    assert await recalled(ada, model, "rollout") == ""
    await embedded(node, "mock/320")
    assert FACT in await recalled(ada, model, "rollout")


@on_sqlite
@pytest.mark.parametrize(
    "refusal",
    [error(400, "No."), error(500, "NaN"), JSONResponse({"data": [{"embedding": [None]}]})],
)
async def test_a_refused_text_costs_only_its_own_vector(indexed, server, model, refusal):
    server.most_texts, server.most_characters = 10, 300
    server.objection = lambda texts: refusal if "Poison." in texts else None
    node = await indexed(embeddings=server.table)
    ada = await with_fact(node, "Poison.", "My car is blue. " * 50)
    await embedded(node)
    assert await rows(node, "model IS NOT NULL AND vector IS NULL") == [(3,)]
    assert "Poison." in await recalled(ada, model, "Poison.")
    assert FACT in await recalled(ada, model, "rollout")


@on_sqlite
@pytest.mark.parametrize("status", [404, 429, 500])
async def test_an_outage_loses_no_passage_and_logs_no_key(indexed, server, monkeypatch, status):
    monkeypatch.setattr(embedder, "HOLD_MS", 1)
    node = await indexed(embeddings=server.table)
    await eventually(lambda: server.embedded)
    server.objection = lambda _: error(status, f"{KEY} {FACT}")
    with capture_logs() as logs:
        await with_fact(node)
        await upkeep.finish(node.gateway.store)
        await eventually(lambda: len(server.asked) > 20)
    assert [entry["event"] for entry in logs].count("embeddings_unavailable") == 1
    assert not any(secret in repr(logs) for secret in (KEY, FACT))
    server.objection = lambda _: None
    await embedded(node)
    assert len(await rows(node, "vector IS NOT NULL")) == 71


@on_sqlite
@pytest.mark.parametrize("trouble", ["down", "slow"])
async def test_the_words_rank_alone_in_an_outage_and_only_one_turn_asks(
    indexed, server, model, monkeypatch, trouble
):
    monkeypatch.setattr(Embedder, "run", lambda _: asyncio.sleep(0))
    if trouble == "down":
        server.objection = lambda _: error(503, "Loading model")
    else:
        server.holds["deploy"] = Hold()
    node = await indexed(embeddings=server.table | {"timeout_s": 0.05})
    ada = await with_fact(node)
    assert FACT in await recalled(ada, model, "deploy")
    assert FACT in await recalled(ada, model, "backups")
    assert ["backups"] not in server.asked
    assert b"embeddings_failed_total 1.0" in node.gateway.metrics.exposition(node.gateway.load())
    monkeypatch.setattr(semantic, "REST_S", 0)

    async def asks_again():
        await recalled(ada, model, "night")
        return ["night"] in server.asked

    await eventually(asks_again)


@on_sqlite
async def test_the_steps_of_a_run_share_one_vector_and_one_block(indexed, server, model):
    node = await indexed({"max_messages": 20}, embeddings=server.table)
    ada = await with_fact(node)
    hold = Hold()
    model.reply(hold, Call("order"))
    await ada.ok("send-message", content="rollout night")
    await hold.reached.wait()
    assert server.embedded.count("rollout night") == 1
    await embedded(node)  # These vectors would change the block.
    asked = len(server.asked)
    hold.event.set()
    await ada.record("run-ended")
    first, second = map(block_in, model.prompts)
    assert (FACT in first, second, len(server.asked)) == (True, first, asked)
    assert await recalled(ada, model, "rollout night") != first


async def test_without_an_index_it_says_so_and_asks_nothing(start, server):
    with capture_logs() as logs:
        node = await start(embeddings=server.table)
    await (await node.join("ada")).ask(FACT)
    assert NO_EMBEDDINGS in [entry.get("advice") for entry in logs]
    assert server.asked == []


async def test_check_tries_it(request, tables, server):
    async def findings(key, **more):
        settings = tables(embeddings=server.table | {"api_key": key}, **more)
        found = run_checks(Settings.model_validate(settings), 30)
        return {each.subject: f"{each.status} {each.words}" async for each in found}

    found = await findings(f"{KEY}\n")
    assert found["embeddings"] == "ok mock gives vectors of 250 dimensions."
    assert NO_EMBEDDINGS in found["store"]
    found = await findings("sk-wrong", archive={"url": await archives(request, "sqlite")()})
    assert found["embeddings"].startswith("FAIL")
    assert "Check the API key." in found["embeddings"]
    assert "sk-wrong" not in found["embeddings"]
    assert NO_EMBEDDINGS not in found["store"]
