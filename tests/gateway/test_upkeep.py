"""Looking after a conversation: its title, metadata and owner, feedback, redacting and deleting."""

import pytest
from structlog.testing import capture_logs

from harness.model import Call, Hold, HttpError, ReportUsage, Say
from harness.tools import endpoint
from harness.waiting import eventually

TITLING = {"agent": {"auto_title": True}, "summarizer": {"name": "titles", "max_retries": 0}}


async def title_of(node):
    [row] = (await node.get("/v1/conversations"))["conversations"]
    assert row.get("title") == (await node.get("/v1/conversations/c")).get("title")
    return row.get("title")


async def test_each_field_has_its_own_roles(node):
    ada, guest = await node.join("ada"), await node.connect("bob", conversations=["c"])
    olga, shop = await node.connect("olga", "operator"), await node.connect("shop", "app")
    assert await ada.refused("update-conversation", title="Too soon") == "not_found"
    await ada.ask("Hello")
    changes = [{"title": "Mine"}, {"metadata": {"plan": "gold"}}, {"owner": "ada"}]
    allowed = [
        [(await peer.call("update-conversation", **each))["type"] == "ack" for each in changes]
        for peer in (guest, ada, olga, shop)
    ]
    assert allowed == [[False] * 3, [True, False, False], [True, True, False], [True] * 3]
    assert await shop.refused("update-conversation") == "invalid"
    assert (await node.get("/v1/conversations/c"))["metadata"] == {"plan": "gold"}
    assert "gold" not in str([ada.frames, await node.get("/v1/conversations/c", "ada", "user")])


async def test_a_title_goes_with_its_own_record_also_for_a_node_that_reads_it_anew(start):
    node = await start()
    shop = await node.connect("shop", "app")
    await shop.ok("create-conversation", id="made", title="First")
    await shop.ok("update-conversation", id="renamed", title=" Second\n name ")
    await shop.ok("redact", record="made")
    assert await title_of(node) == "Second name"
    await shop.ok("redact", record="renamed")
    assert await title_of(await start()) is None


async def test_lists_access_and_erasure_follow_a_new_owner(start):
    one, two = await start(), await start()
    visitor, shop = await one.join("visitor", name="Guest"), await two.connect("shop", "app")
    await visitor.ask("Hello")
    await visitor.ok("subscribe", channel="conversations/c/presence")
    await shop.ok("update-conversation", owner="ada")
    await visitor.until(lambda: len(visitor.of_type("unsubscribed", reason="forbidden")) == 2)
    assert await visitor.refused("send-message", content="Still me") == "forbidden"
    await (await one.join("ada")).ask("Signed in")
    lists = [await one.get("/v1/conversations", sub, "user") for sub in ("visitor", "ada")]
    assert [len(each["conversations"]) for each in lists] == [0, 1]
    assert "Guest" not in str(lists)
    async with one.http("shop", "app") as http:
        erased = [(await http.delete(f"/v1/owners/{sub}")).json() for sub in ("visitor", "ada")]
    assert [each["conversations"] for each in erased] == [0, 1]


async def test_a_visitor_who_signs_in_is_still_the_one_who_asked(start, model):
    gate = {"roles": ["user"], "allow_self": False}
    tools = [{"name": "locate", "client": True}, {"name": "pay", "approval": gate}]
    model.reply(Call("locate"), Call("pay"))
    node = await start(tools=tools)
    visitor = await node.join("visitor")
    await visitor.ok("send-message", content="Hello")
    locate, pay = [(await visitor.record("wait", nth=n))["id"] for n in (1, 2)]
    await (await node.connect("shop", "app")).ok("update-conversation", owner="ada")
    ada = await node.join("ada")
    assert await ada.refused("resume", wait=pay, decision="approve") == "forbidden"
    await ada.ok("resume", wait=locate, decision="answer", value="Here")


async def test_a_model_titles_it_once_and_anew_after_a_redaction(start, model):
    model.reply(HttpError(503), model="titles")
    model.reply(
        Say('**Title: "A late parcel"**\nI hope that helps!'), ReportUsage(30), model="titles"
    )
    model.reply(Say("Greetings"), model="titles")
    node = await start(**TITLING)
    ada, olga = await node.join("ada"), await node.join("olga", "operator")
    with capture_logs() as logs:
        await ada.ask("Hello")
        await eventually(lambda: any(line["event"] == "title_failed" for line in logs))
    await ada.ask("My parcel is late", id="asked")
    await ada.record("conversation-titled")
    await ada.ask("Well?")
    assert await title_of(node) == "A late parcel"
    usage = (await node.get("/v1/usage", "shop", "app"))["usage"]
    assert {row["model"]: row["promptTokens"] for row in usage}["titles"] == 30
    await olga.ok("redact", record="asked")
    assert (await title_of(node), "parcel" in str(await node.records())) == (None, False)
    await ada.ask("Hello again")
    await ada.record("conversation-titled", nth=2)
    assert [each.model for each in model.prompts].count("titles") == 3


async def test_a_title_that_a_hook_could_not_check_is_asked_for_again(start, model):
    model.reply(Say("First"), model="titles")
    model.reply(Say("Second"), model="titles")
    async with endpoint(lambda it: [] if it.json()["text"] == "First" else {}) as hook:
        node = await start(hooks=[{"on": "answer", "url": hook.url}], **TITLING)
        ada = await node.join("ada")
        with capture_logs() as logs:
            await ada.ask("Hello")
            await eventually(lambda: any(line["event"] == "title_failed" for line in logs))
        await ada.ask("Well?")
        assert (await ada.record("conversation-titled"))["title"] == "Second"


async def test_a_persons_title_wins_over_one_that_is_on_its_way(start, model):
    model.reply(hold := Hold(), Say("A model's"), model="titles")
    node = await start(**TITLING)
    ada = await node.join("ada")
    await ada.ask("Hello")
    await hold.reached.wait()
    await ada.ok("update-conversation", title="Mine")
    hold.release()
    await ada.ask("And again")
    assert (await title_of(node), ada.records("conversation-titled")) == ("Mine", [])


async def test_feedback_reaches_no_model_no_agent_and_that_of_staff_no_user(node, model):
    ada, olga = await node.join("ada"), await node.join("olga", "operator")
    worker = await node.join("worker", "agent")
    await ada.ask("Hello", id="asked")
    await olga.ok("add-note", id="note", content="Hm")
    on = {"record": ada.records("assistant-message")[0]["id"]}
    await ada.ok("give-feedback", rating="down", comment="USELESS", **on)
    await olga.ok("give-feedback", rating="up", comment="RUDE customer", **on)
    codes = [
        await ada.refused("give-feedback", record=id, rating="up") for id in ("asked", "note", "x")
    ]
    assert codes == ["invalid", "not_found", "not_found"]
    await ada.ask("Hello, I said", supersedes="asked")
    await worker.record("run-ended", nth=2)
    assert [each.get("comment") for each in ada.records("feedback")] == ["USELESS", None]
    assert [each["rating"] for each in olga.records("feedback")] == ["down", "up"]
    assert (worker.records("feedback"), "USELESS" in str(model.requests)) == ([], False)


@pytest.mark.parametrize(
    ("allowed", "statuses"), [(False, [403] * 4), (True, [403, 403, 204, 204])]
)
async def test_users_delete_their_own_where_that_is_allowed(start, allowed, statuses):
    node, found = await start(auth={"users_delete": allowed}), []
    ada = await node.join("ada")
    await ada.ask("Hello")
    for sub, claims in [("bob", {}), ("bob", {"conversations": ["c"]}), ("ada", {}), ("ada", {})]:
        async with node.http(sub, **claims) as http:
            found.append((await http.delete("/v1/conversations/c")).status_code)
    assert (found, ada.frames[0]["mayDelete"]) == (statuses, allowed)


async def test_only_the_listed_roles_redact_and_each_erasure_is_logged_with_its_actor(start):
    node = await start(auth={"redact_roles": ["app"]})
    await (await node.join("ada")).ask("Hello", id="m")
    olga, shop = await node.connect("olga", "operator"), await node.connect("shop", "app")
    assert await olga.refused("redact", record="m") == "forbidden"
    assert [peer.frames[0]["mayRedact"] for peer in (olga, shop)] == [False, True]
    with capture_logs() as logs:
        for _ in range(2):
            await shop.ok("redact", id="once", record="m")
        async with node.http("boss", "app") as http:
            for _ in range(2):
                (await http.delete("/v1/conversations/c")).raise_for_status()
    lines = [(line["event"], line["conversation"], line["actor"]) for line in logs]
    assert lines == [("record_redacted", "c", "shop"), ("conversation_deleted", "c", "boss")]
