"""What tokens are booked as, and where a budget stops them."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from harness.model import (
    APIS,
    SUMMARY,
    Call,
    Hold,
    HttpError,
    Length,
    NoUsage,
    ReportUsage,
    Say,
)
from talkway.conversation.spending import reset_after
from talkway.data.usage import drop_past_periods
from tests.adapters import raw
from tests.context.talking import compacting, fill, overflow

COSTLY = (Say("Done."), ReportUsage(900, 100))


def budget(per="user", tokens=1000, every="month"):
    return [{"per": per, "tokens": tokens, "every": every}]


async def usage(node, **query):
    return (await node.get("/v1/usage", "shop", "app", **query))["usage"]


async def spent(node):
    rows = await usage(node)
    return sum(row["promptTokens"] for row in rows), sum(row["completionTokens"] for row in rows)


@pytest.mark.parametrize("api", APIS)
async def test_usage_is_by_day_agent_and_model_and_outlasts_its_conversation(start, model, api):
    model.respond(lambda prompt: [Say("Done."), ReportUsage(100, 7, cached=60)])
    tables = {"models": {"small": {"name": "cheap"}}, "agents": {"billing": {"model": "small"}}}
    node = await start(model={"api": api}, **tables)
    for name, claims in [("a", {}), ("b", {}), ("c", {"agent": "billing"}), ("d", {"tenant": "t"})]:
        ended = await (await node.join(name, conversation=name, **claims)).ask("Hello")
    async with node.http("shop", "app") as http:
        (await http.delete("/v1/conversations/a")).raise_for_status()
        assert (await http.get("/v1/usage?since=yesterday")).status_code == 400
    day = ended["at"][:10]
    assert [list(row.values()) for row in await usage(node, since=day, until=day)] == [
        [day, "billing", "cheap", 100, 7, 60],
        [day, "default", "mock", 200, 14, 120],
    ]
    assert await usage(node, until="2020-01-01") == await usage(node, since="2999-01-01") == []


@pytest.mark.parametrize(
    ("per", "refused"), [("conversation", "a"), ("user", "ab"), ("tenant", "abc")]
)
async def test_a_budget_holds_on_every_node_for_whom_it_is(start, model, per, refused):
    model.reply(*COSTLY)
    await (await (await start(budgets=budget(per))).join("ada", conversation="a")).ask("Hello")
    other, codes = await start(budgets=budget(per)), {}
    for name, sub, tenant in [
        ("a", "ada", ""),
        ("b", "ada", ""),
        ("c", "bob", ""),
        ("d", "ada", "t"),
    ]:
        peer = await other.join(sub, conversation=name, tenant=tenant)
        codes[name] = (await peer.call("send-message", content="More")).get("code")
    assert codes == {name: "budget_exceeded" if name in refused else None for name in "abcd"}


async def test_past_it_nothing_starts_a_run_but_a_person_still_talks(start, model):
    model.reply(*COSTLY)
    node = await start(budgets=budget(every="day") + budget())
    ada, olga = await node.join("ada"), await node.join("olga", "operator")
    ended = await ada.ask("Hello", id="first")
    await ada.ok("send-message", id="first", content="Hello")
    async with node.http("ada") as http:
        command = {"type": "send-message", "id": "x", "conversation": "c", "content": "More"}
        reply = await http.post("/v1/commands", json=command)
    resets_at = reset_after("month", datetime.fromisoformat(ended["at"]))
    assert (reply.status_code, reply.json()["retryable"]) == (429, False)
    assert datetime.fromisoformat(reply.json()["resetsAt"]) == resets_at
    assert await ada.refused("regenerate", run=ended["run"]) == "budget_exceeded"
    assert await ada.refused("send-message", content="x", supersedes="first") == "budget_exceeded"
    backend = await node.connect("shop", "app")
    assert await backend.refused("send-message", content="For Ada") == "budget_exceeded"
    for path in raw.ENDPOINTS:
        with pytest.raises(raw.Refused, match="budget_exceeded"):
            await raw.events_of(node.url, path, raw.request(path, raw.message(path, "More")))
    await olga.ok("hand-over", to="human")
    await ada.ok("send-message", content="A person, then")
    await olga.ok("hand-over", to="agent")
    assert (await ada.record("run-ended", nth=2))["error"]["code"] == "budget_exceeded"
    assert len(model.prompts) == 1


async def test_a_run_fails_at_its_next_step_after_its_tools(start, model):
    def lookup():
        return "found"

    model.reply(Call("lookup"), ReportUsage(900, 100))
    ada = await (await start([lookup], budgets=budget())).join("ada")
    error = (await ada.ask("Hello"))["error"]
    assert (error["code"], "resetsAt" in error) == ("budget_exceeded", True)
    assert (ada.records("tool-result")[0]["status"], len(model.prompts)) == ("ok", 1)


async def test_inputs_under_way_count_so_many_conversations_overshoot_little(start, model):
    hold = Hold()
    model.respond(lambda prompt: [hold, Say("Done.")])
    node, codes = await start(budgets=budget()), []
    for number in range(5):
        ada = await node.join("ada", "operator", conversation=f"c{number}")
        codes.append((await ada.call("send-message", content="word " * 500)).get("code"))
        if codes[-1] is None:
            await ada.record("model-call")
    assert codes == [None, None, *["budget_exceeded"] * 3]


async def test_what_is_not_reported_is_estimated_and_what_was_refused_is_free(start, model):
    model.reply(HttpError(401))
    model.reply(Say("x" * 400), NoUsage())
    model.reply(Say("y" * 800), Hold())
    model.reply(silent := Hold())
    node = await start()
    olga = await node.join("olga", "operator")
    await olga.ask("Hello")
    assert await usage(node) == []
    await olga.ask("word " * 100)
    run = (await olga.ok("send-message", content="Stopped in the middle"))["run"]
    await olga.until(lambda: "y" * 800 in olga.streamed)
    await olga.ok("cancel", run=run)
    run = (await olga.ok("send-message", content="Stopped before a word"))["run"]
    await silent.reached.wait()
    await olga.ok("cancel", run=run)
    inputs = sum(call["estimate"]["tokens"] for call in olga.records("model-call")[1:])
    assert await spent(node) == (inputs, 100 + 200)


async def test_an_answer_that_only_reasoned_or_was_refused_is_counted(start, model):
    model.reply(ReportUsage(10, 16_000), Length())
    model.reply(Say("forbidden" + " xxx" * 1000), NoUsage())
    node = await start(hooks=[{"on": "answer", "function": "harness.hooks:mask"}])
    ada = await node.join("ada")
    assert (await ada.ask("Hello"))["error"]["code"] == "output_limit_reached"
    assert await spent(node) == (10, 16_000)
    assert (await ada.ask("Again"))["error"]["code"] == "refused"
    assert (await spent(node))[1] == 16_000 + 1003


async def test_deleting_a_conversation_in_mid_answer_gives_nothing_back(start, model):
    model.reply(Say("y" * 4000), Hold())
    node = await start(budgets=budget(), auth={"users_delete": True})
    ada = await node.join("ada")
    await ada.ok("send-message", content="Hello")
    await ada.until(lambda: ada.streamed)
    async with node.http("ada") as http:
        (await http.delete("/v1/conversations/c")).raise_for_status()
    again = await node.join("ada", conversation="d")
    assert await again.refused("send-message", content="Hello") == "budget_exceeded"


async def test_a_summary_counts_under_its_own_model(start, model):
    context = {"strategy": "compaction", "keep_recent": 1}
    node = await start(context=context, summarizer={"name": "sums"}, budgets=budget(tokens=50_000))
    ada, olga = await node.join("ada"), await node.join("olga", "operator")
    for _ in range(3):
        await ada.ask("word " * 500)
    model.reply(Say(json.dumps(SUMMARY)), ReportUsage(60_000, 50), model="sums")
    await olga.ok("compact")
    await olga.record("compaction-completed")
    assert {row["model"]: row["promptTokens"] for row in await usage(node)}["sums"] == 60_000
    assert (await ada.ask("It was Olga who asked for it"))["outcome"] == "completed"
    assert await olga.refused("compact") == "budget_exceeded"


async def test_an_owner_past_their_budget_keeps_nobody_else_from_a_summary(start, model):
    node = await start(context=compacting(), budgets=budget(tokens=500_000))
    ada, bob = await node.join("ada"), await node.join("bob", conversations=["c"])
    await fill(ada)
    model.reply(Say("Done."), ReportUsage(100, 500_000))
    await (await node.join("ada", conversation="d")).ask("Hello")

    assert await ada.refused("send-message", content=overflow()) == "budget_exceeded"
    assert (await bob.ask(overflow()))["outcome"] == "completed"
    assert len(bob.records("compaction-completed")) == 1


@pytest.mark.parametrize("step", ["model-input", "finish-message"])
async def test_your_own_agent_is_stopped_whether_or_not_it_asks_for_an_input(start, step):
    node = await start(budgets=budget())
    ada, worker = await node.join("ada", agent="own"), await node.connect("worker", "agent")
    run = (await ada.ok("send-message", content="Hello"))["run"]
    await ada.ok("send-message", content="Queued in time")
    claim = (await worker.ok("claim-run", run=run))["claim"]
    report = {"usage": {"promptTokens": 10**30, "completionTokens": -5}, "model": "its-own"}
    for _ in range(2):
        await worker.ok("finish-message", id="once", claim=claim, content="Hi!!", **report)
    more = {"calls": [{"name": "x", "argumentsJson": "{}"}]} if step == "finish-message" else {}
    await worker.call(step, claim=claim, **more)
    second = await ada.record("run-started", nth=2)
    assert "principal" not in await worker.ok("claim-run", run=second["id"])
    await ada.record("run-ended", nth=2)
    assert [each["error"]["code"] for each in ada.records("run-ended")] == ["budget_exceeded"] * 2
    [row] = [row for row in await usage(node) if row["model"] == "its-own"]
    assert (row["agent"], row["promptTokens"], row["completionTokens"]) == ("own", 10**9, 1)


async def test_past_periods_are_dropped_and_the_usage_stays(start):
    node = await start(budgets=budget(every="day") + budget())
    await (await node.join("ada")).ask("Hello")
    store, now = node.gateway.store, datetime.now(UTC)
    await drop_past_periods(store, "", now)
    assert len(await store.totals("", "spent")) == 2
    await drop_past_periods(store, "", now + timedelta(days=33))
    assert {table.partition("/")[0] for table in await store.tables("")} == {"usage"}


@pytest.mark.parametrize(
    ("every", "now", "reset"),
    [
        ("day", "2028-02-28T23:59:59Z", "2028-02-29"),
        ("day", "2028-03-01T01:00:00+02:00", "2028-03-01"),
        ("month", "2028-01-31T00:00:00Z", "2028-02-01"),
        ("month", "2028-12-01T00:00:00Z", "2029-01-01"),
    ],
)
def test_a_period_ends_at_midnight_in_utc(every, now, reset):
    assert reset_after(every, datetime.fromisoformat(now)) == datetime.fromisoformat(f"{reset}T00Z")
