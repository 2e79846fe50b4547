"""What needs an operator, from every node."""

import asyncio

from harness.inbox import until_counted
from harness.model import Call
from talkway.hub import inbox_index
from talkway_store import Key

GATED = [{"name": "rollback", "approval": True}]


async def inbox_on(node, sub="olga", **claims):
    peer = await node.connect(sub, "operator", **claims)
    await peer.subscribe("inbox")
    return peer


def shown(peer):
    """The overviews that a console would hold now."""
    held = {}
    for frame in peer.frames:
        if frame["type"] == "reset":
            held.clear()
        elif frame["type"] == "inbox":
            held[frame["conversation"]] = frame.get("overview")
    return {name: overview for name, overview in held.items() if overview}


async def until_shown(peer, condition, conversation="c"):
    await peer.until(lambda: conversation in shown(peer) and condition(shown(peer)[conversation]))
    return shown(peer)[conversation]


async def test_a_wait_shows_on_every_node_until_someone_decides(start, model):
    model.reply(Call("rollback", {"service": "api"}))
    one, two = await start(tools=GATED), await start(tools=GATED)
    early = await inbox_on(two)
    await (await one.connect("ada")).ok("send-message", content="Roll back")
    item = await until_shown(early, lambda item: item["run"]["status"] == "waiting")
    assert (item["owner"], item["calls"][0]["argumentsJson"]) == ("ada", '{"service": "api"}')
    late = await inbox_on(one, "omar")
    assert shown(late) == shown(early)

    await early.ok("resume", wait=item["waits"][0]["id"], decision="deny")
    await until_shown(late, lambda item: not item["waits"] and not item.get("run"))
    decided = [each for f in late.of_type("inbox") for each in f["overview"]["decided"]]
    assert [(each["author"]["id"], each["decision"]) for each in decided] == [("olga", "deny")]


async def test_an_escalation_shows_until_a_person_replies_and_a_deletion_removes_it(start):
    one, two = await start(), await start()
    olga, app = await inbox_on(two), await one.connect("backend", "app")
    await app.ok("create-conversation", owner="ada", title="Outage")
    await app.ok("hand-over", to="human")
    assert (await until_shown(olga, lambda item: item["escalated"]))["title"] == "Outage"
    await olga.ok("reply", content="Olga here.")
    assert (await until_shown(olga, lambda item: not item["escalated"]))["preview"] == "Olga here."
    async with one.http("backend", "app") as http:
        (await http.delete("/v1/conversations/c")).raise_for_status()
    await olga.until(lambda: not shown(olga))


async def test_it_shows_only_what_the_token_reaches(start):
    one, two = await start(), await start()
    for role in ("user", "viewer", "agent"):
        outsider = await two.connect("someone", role)
        assert await outsider.refused("subscribe", channel="inbox") == "forbidden"
    early = await inbox_on(two, conversations=["eu-*"])
    abroad = await one.connect("ada", tenant="other")
    await abroad.ok("append-message", conversation="eu-2", content="Hello")
    ada = await one.connect("ada")
    for name in ("us-1", "eu-1"):
        await ada.ok("append-message", conversation=name, content="Hello")
    await early.frame("inbox", conversation="eu-1")
    late = await inbox_on(two, conversations=["eu-*"])
    assert list(shown(early)) == list(shown(late)) == ["eu-1"]

    await late.ok("refresh", token=two.token("olga", "operator", conversations=["us-*"]))
    await late.until(lambda: list(shown(late)) == ["us-1"])


async def test_an_old_wait_is_on_the_first_page_however_much_has_happened_since(start, model):
    model.reply(Call("rollback"))
    node = await start(tools=GATED)
    ada = await node.join("ada")
    await ada.ok("send-message", content="Roll back")
    await ada.record("run-released")
    await asyncio.gather(
        *(ada.ok("append-message", conversation=f"c{n}", content="Hello") for n in range(60))
    )
    olga = await inbox_on(node)
    assert (len(shown(olga)["c"]["waits"]), olga.of_type("reset")[0]["more"]) == (1, True)


async def test_it_is_drawn_again_after_the_node_was_deaf(start, own_redis):
    one, two = await start(store=own_redis.url), await start(store=own_redis.url)
    olga, ada = await inbox_on(two), await one.connect("ada")
    own_redis.command("CLIENT", "KILL", "TYPE", "pubsub")
    await ada.ok("append-message", content="Hello")
    await olga.frame("reset", reason="store-changed")
    await until_shown(olga, lambda item: item["preview"] == "Hello")


async def test_a_customer_who_writes_after_a_takeover_waits_until_answered_or_handed_back(start):
    one, two = await start(), await start()
    olga, ada = await inbox_on(two), await one.join("ada")
    await ada.ask("Hello")
    await olga.ok("hand-over", to="human")
    for ending in ({"kind": "reply", "content": "Yes?"}, {"kind": "hand-over", "to": "agent"}):
        first = await ada.record(
            "user-message", seq=(await ada.ok("send-message", content="Hi"))["seq"]
        )
        await ada.ok("send-message", content="Anyone?")
        await olga.ok("add-note", content="A note answers nobody.")
        item = await until_shown(olga, lambda item: item["preview"] == "Anyone?")
        assert (item["unansweredSince"], item["escalated"]) == (first["at"], False)
        await until_counted(olga, 1, mine=1)
        await until_counted(await inbox_on(one, "omar"), 1)
        await olga.ok(**ending)
        await until_counted(olga, 0)


async def test_an_assignee_has_taken_it_only_once_they_have_acted(node):
    app, olga = await node.connect("shop", "app"), await node.connect("olga", "operator")
    bob = await node.connect("bob", "operator", name="Bob")
    await app.ok("create-conversation", owner="ada")

    async def after(peer, kind, **fields):
        await peer.ok(kind, **fields)
        [row] = (await node.get("/v1/conversations"))["conversations"]
        return row["taken"], row.get("assigneeName")

    assert await after(app, "hand-over", to="human", assignee="bob") == (False, None)
    assert await after(olga, "reply", content="Bob will be with you.") == (False, None)
    assert await after(bob, "reply", content="Bob here.") == (True, "Bob")
    assert await after(bob, "hand-over", to="human", assignee="olga") == (False, None)
    assert await after(olga, "hand-over", to="human") == (True, None)
    assert await after(olga, "hand-over", to="agent") == (False, None)


async def test_the_count_is_right_again_after_changes_that_nobody_announced(start, monkeypatch):
    monkeypatch.setattr(inbox_index, "REREAD_S", 0.05)
    one, two = await start(), await start()
    olga, app = await inbox_on(two), await one.connect("shop", "app")
    for name in ("c", "gone"):
        await app.ok("create-conversation", conversation=name)
        await app.ok("hand-over", conversation=name, to="human")
    await until_counted(olga, 2)
    await one.gateway.store.delete(Key("", "gone"))
    await until_counted(olga, 1)
    assert list(shown(olga)) == ["c"]


async def test_an_edit_keeps_an_unanswered_messages_place(start):
    node = await start()
    olga, ada = await inbox_on(node), await node.connect("ada")
    await ada.ok("append-message", content="Hello")
    await olga.ok("hand-over", to="human", assignee="olga")
    await ada.ok("send-message", id="m", content="Hlep")
    before = await until_shown(olga, lambda item: item["preview"] == "Hlep")
    await ada.ok("send-message", supersedes="m", content="Help")
    after = await until_shown(olga, lambda item: item["preview"] == "Help")
    assert after["unansweredSince"] == before["unansweredSince"]
