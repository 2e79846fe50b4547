"""`search_history`, and what becomes of both kinds of recall with no index."""

import asyncio
import json

import pytest
from structlog.testing import capture_logs

from harness.model import Call
from harness.postgres import PostgresServer
from talkway import Settings
from talkway.agent.inputs import matching
from talkway.agent.tools import tool
from talkway.checks import run_checks
from talkway.data import upkeep
from tests.context.history import words
from tests.recall.chatting import (
    FACT,
    SMALL_WINDOW,
    append,
    both,
    chatter,
    looked_up,
    on_sqlite,
    recalled,
    texts_in,
)


async def test_it_gives_the_matches_in_order_with_author_and_date(indexed, settle, model):
    node = await indexed({"recall_tokens": 0})
    ada = await node.join("ada", name="Ada")
    await ada.ok("append-message", id="m", content=FACT)
    await chatter(ada)
    await ada.ok("append-message", content="Deploy, deploy: the deployment moved.")
    await settle(node)
    result = await looked_up(ada, model, "deployment")
    first = json.loads(result)["recalled"][0]
    assert (first["author"], first["text"]) == ('user "Ada"', FACT)
    assert first["date"].endswith(ada.records(id="m")[0]["at"][:10])
    assert "Deploy, deploy: the deployment moved." in texts_in(result)[1:]
    assert "number 15" not in result

    await settle(node)
    assert texts_in(await looked_up(ada, model, "Thursday")).count(FACT) == 1
    assert texts_in(await looked_up(ada, model, "zebra ?!")) == []


@on_sqlite
async def test_bad_and_many_calls_get_errors_and_results_fit_their_records(indexed, model):
    node = await indexed({"recall_tokens": 32_000}, limits={"record_bytes": 16_000})
    ada, olga = await node.join("ada"), await node.join("olga", "operator")
    await append(ada, ['deploy "\\\u0001' * 3] * 200)
    queries = [{"query": f"deploy {words(number * 500)}"} for number in range(5)]
    bad = [{}, {"query": " "}, {"query": 7}]
    model.reply(*(Call("search_history", each) for each in [*bad, *queries]))
    assert (await ada.ask("Look."))["outcome"] == "completed"
    await olga.record("run-ended")
    statuses = [result["status"] for result in olga.records("tool-result")]
    assert statuses == ["error"] * 3 + ["ok"] * 4 + ["error"]
    assert all(texts_in(each["resultJson"]) for each in olga.records("tool-result", status="ok"))


@on_sqlite
async def test_the_same_query_counts_each_time(indexed, model):
    olga = await (await indexed()).join("olga", "operator")
    model.reply(*[Call("search_history", {"query": "deploy"})] * 6)
    await olga.ask("Look.")
    assert [result["status"] for result in olga.records("tool-result")] == ["ok"] * 4 + [
        "error"
    ] * 2


@on_sqlite
async def test_a_model_that_gets_no_results_isnt_offered_it(indexed, model):
    ada = await (await indexed({"exclude_tool_results": True})).join("ada")
    await ada.ask("Hello.")
    assert "search_history" not in [each["name"] for each in model.prompts[-1].tools]


async def test_a_tool_of_that_name_in_the_settings_comes_first(start, model, tmp_path):
    @tool()
    async def search_history(query: str):
        """Searches the shop's orders."""
        return "Ours."

    node = await start([search_history], context=SMALL_WINDOW, store=f"sqlite:///{tmp_path}/t.db")
    assert await looked_up(await node.join("ada"), model, "kettle") == "Ours."
    assert [each["description"] for each in model.prompts[-1].tools] == [search_history.__doc__]


async def test_with_no_index_it_says_so_at_the_start_and_answers(start, tables, model, capsys):
    node = await start(context=SMALL_WINDOW)
    ada = await node.join("ada")
    await ada.ok("append-message", content=FACT)
    await chatter(ada, 6)
    assert await recalled(ada, model) == ""
    assert model.prompts[-1].tools == []
    settings = Settings.model_validate(tables(context={"recall_tool": True}))
    store, *_ = [finding async for finding in run_checks(settings, 30)]
    assert (store.status, "set archive.url" in store.words) == ("warn", True)
    with capture_logs() as events:
        async with type(node.gateway)(settings).running():
            assert "recall_off" in [event["event"] for event in events]


async def test_an_index_that_is_down_costs_the_recall_and_not_the_turn(start, model):
    with PostgresServer("fsync=off") as server:
        node = await start(context=SMALL_WINDOW, archive={"url": await server.new_schema()})
        ada = await node.join("ada")
        await ada.ok("append-message", content=FACT)
        await chatter(ada, 6)
        await upkeep.finish(node.gateway.store)
        server.kill()
        block, result = await both(ada, model, "deploy")
        assert block == ""
        assert "can't be searched right now" in result
        server.start()
        while FACT not in await recalled(ada, model, "Thursday"):
            await asyncio.sleep(0)


@on_sqlite
@pytest.mark.parametrize("fault", ["silent", "far behind"])
async def test_nor_does_one_that_is_silent_or_far_behind(indexed, model, monkeypatch, fault):
    node = await indexed()
    ada = await node.join("ada")
    await ada.ask(FACT)
    await chatter(ada, 60)
    await ada.ask("Hello.")
    with monkeypatch.context() as patch:
        if fault == "silent":
            patch.setattr(matching, "_PATIENCE_S", 0.01)
            patch.setattr(node.gateway.store, "postings", lambda *_: asyncio.Future())
        else:
            patch.setattr(matching, "_MOST_UNINDEXED_RECORDS", 10)
        assert await recalled(ada, model) == ""
    assert FACT in await recalled(ada, model)
    async with node.http("shop", "app") as http:
        assert "talkway_recalls_failed_total 1.0" in (await http.get("/metrics")).text
