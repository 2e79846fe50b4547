"""Who may do what, and who sees what, on every path."""

import json

import pytest

from harness.gateway import token
from harness.model import Call, Say, Think
from talkway import tool

PRIVATE = "PRIVATE"

COMMANDS = {
    "send-message": ({"content": "x"}, "user operator app"),
    "append-message": ({"content": "x"}, "user operator app"),
    "withdraw-message": ({"message": "m"}, "user operator app"),
    "post-notice": ({"content": "x"}, "agent app"),
    "cancel": ({"run": "r"}, "user operator app"),
    "regenerate": ({"run": "r"}, "user operator app"),
    "resume": ({"wait": "w", "decision": "approve"}, "user operator app"),
    "give-feedback": ({"record": "r", "rating": "up"}, "user operator app"),
    "update-conversation": ({"title": "x"}, "user operator app"),
    "history": ({}, "viewer user operator agent app"),
    "add-note": ({"content": "x"}, "operator app"),
    "reply": ({"content": "x"}, "operator app"),
    "hand-over": ({"to": "agent"}, "operator agent app"),
    "compact": ({}, "operator app"),
    "redact": ({"record": "r"}, "operator app"),
    "configure": ({"settings": {"whenBusy": "queue"}}, "operator app"),
    "create-conversation": ({}, "app"),
    "set-instructions": ({"text": "x"}, "app"),
    "claim-run": ({"run": "r"}, "agent"),
    "model-input": ({"claim": "k"}, "agent"),
    "finish-message": ({"claim": "k"}, "agent"),
    "start-tool": ({"claim": "k", "call": "t"}, "agent"),
    "report-result": ({"claim": "k", "call": "t", "status": "ok", "resultJson": "1"}, "agent"),
    "report-progress": ({"claim": "k", "call": "t", "text": "x"}, "agent"),
    "open-wait": ({"claim": "k", "reason": "input", "prompt": "?", "roles": ["user"]}, "agent"),
    "release-run": ({"claim": "k"}, "agent"),
    "end-run": ({"claim": "k", "outcome": "completed"}, "agent"),
}


@pytest.mark.parametrize("role", ["viewer", "user", "operator", "agent", "app"])
async def test_each_role_has_its_own_commands(node, role):
    peer = await node.connect("someone", role)
    replies = {kind: await peer.call(kind, **fields) for kind, (fields, _) in COMMANDS.items()}
    allowed = {kind for kind, reply in replies.items() if reply.get("code") != "forbidden"}
    assert allowed == {kind for kind, (_, roles) in COMMANDS.items() if role in roles.split()}
    assert (await peer.call("subscribe", channel="inbox"))["type"] == (
        "ack" if role in ("operator", "app") else "error"
    )


async def test_a_user_reaches_their_own_conversations_or_those_that_the_token_lists(node):
    await (await node.connect("ada")).ok("append-message", content="Mine")
    for claims, reaches in [({}, False), ({"conversations": ["c*"]}, True)]:
        bob = await node.connect("bob", **claims)
        replies = [
            await bob.call("subscribe", channel="conversations/c"),
            await bob.call("subscribe", channel="conversations/c/presence"),
            await bob.call("history"),
            await bob.call("append-message", content="Ours"),
        ]
        assert {reply.get("code") for reply in replies} == {None if reaches else "forbidden"}
        async with node.http("bob", **claims) as http:
            for path in ("", "/records", "/transcript"):
                response = await http.get(f"/v1/conversations/c{path}")
                assert response.status_code == (200 if reaches else 403)
            assert len((await http.get("/v1/conversations")).json()["conversations"]) == reaches
    limited = await node.connect("olga", "operator", conversations=["d"])
    assert await limited.refused("history") == "forbidden"


async def test_tenants_share_nothing(node):
    ours, theirs = await node.join("ada", tenant="a"), await node.join("bob", tenant="a:c}{*")
    await ours.ok("append-message", id="m", content="Ours")
    await theirs.ok("append-message", id="m", content="Theirs")
    assert ("Theirs" in json.dumps(ours.frames), "Ours" in json.dumps(theirs.frames)) == (
        False,
    ) * 2
    assert (await node.get("/v1/conversations"))["conversations"] == []


async def test_an_early_subscriber_is_dropped_if_another_creates_the_conversation(start):
    early, ada = await (await start()).join("eve"), await (await start()).connect("ada")
    await ada.ok("append-message", content="Mine")
    assert (await early.frame("unsubscribed"))["reason"] == "forbidden"
    assert early.records() == []


async def test_where_users_create_nothing_the_app_does(start):
    node = await start(auth={"users_create": False})
    ada, shop = await node.join("ada"), await node.connect("shop", "app")
    assert await ada.refused("append-message", content="x") == "forbidden"
    await shop.ok("create-conversation", owner="ada", title="Order 7")
    assert await shop.refused("create-conversation") == "exists"
    await ada.ok("append-message", content="x")
    assert ada.records()[0]["title"] == "Order 7"


async def test_a_refresh_changes_what_a_socket_gets_at_once(node):
    await (await node.connect("ada")).ok("append-message", content="Hello")
    olga = await node.join("olga", "operator")
    await olga.ok("add-note", content=PRIVATE)
    start = len(olga.frames)
    await olga.ok("refresh", token=token("olga", "viewer", conversations=["c"]))
    await olga.frame("synced", start=start)
    assert olga.of_type("reset")[-1]["reason"] == "rights-changed"
    assert PRIVATE not in json.dumps(olga.frames[start:])
    await olga.ok("refresh", token=token("olga", "viewer"))
    await olga.frame("unsubscribed")


async def test_users_get_nothing_private_on_any_path(start, model):
    @tool(approval=True)
    async def refund(card: str) -> str:
        """Refunds."""
        return PRIVATE

    model.reply(Think(PRIVATE), Say("Asking."), Call("refund", {"card": PRIVATE}))
    node = await start([refund], auth={"tool_claims": ["plan"]})
    shop, olga = await node.connect("shop", "app"), await node.join("olga", "operator")
    ada, worker = await node.join("ada", plan=PRIVATE), await node.join("bot", "agent")
    await shop.ok("create-conversation", owner="ada", metadata={"crm": PRIVATE})
    await shop.ok("set-instructions", text=PRIVATE)
    await olga.ok("add-note", content=f"A {PRIVATE} note")
    await ada.ok("send-message", content="Refund me", context={"page": PRIVATE})
    wait = (await ada.record("wait"))["id"]

    async def read_everything(sub, role):
        seen = [await node.get("/v1/conversations", sub, role)]
        for path in ("", "/records", "/transcript"):
            seen.append(await node.get(f"/v1/conversations/c{path}", sub, role))
        return [*seen, (await node.join(sub, role)).frames]

    seen = await read_everything("ada", "user")
    assert await ada.refused("resume", wait=wait, decision="approve") == "forbidden"
    await olga.ok("resume", wait=wait, decision="approve", reason=PRIVATE)
    await ada.record("run-ended")
    assert await ada.refused("resume", wait=wait, decision="deny") == "wait_closed"
    await ada.ok("history")
    seen += [*await read_everything("ada", "viewer"), ada.frames]

    assert PRIVATE not in json.dumps(seen)
    assert {"tool-call", "wait", "resume", "tool-result"} <= {r["kind"] for r in ada.records()}
    await worker.record("run-ended")
    assert json.dumps(worker.records()).count(PRIVATE) >= 8
    assert not worker.records("note")
