"""`supersedes` and `regenerate`, as clients and the model see them."""

import pytest

from harness.model import Call, Hold, HttpError, Say, said_to
from harness.peer import text_of


def reply_with(model, *texts):
    for text in texts:
        model.reply(Say(text))


async def transcript(node):
    entries = (await node.get("/v1/conversations/c/transcript"))["entries"]
    return [text_of(entry["record"]) for entry in entries if "content" in entry["record"]]


async def regenerate(peer, ended, **fields):
    ack = await peer.ok("regenerate", run=ended["run"], **fields)
    return await peer.record("run-ended", run=ack["run"])


async def test_an_edit_leaves_the_transcript_and_the_input_but_not_the_log(start, model):
    reply_with(model, "A1", "A2", "A3", "A4")
    one, two = await start(), await start()
    ada, tab = await one.join("ada"), await two.join("ada")
    for name in ("Q1", "Q2", "Q3"):
        await ada.ask(name, id=name)
    await (await two.join("olga", "operator")).ok("add-note", content="A note")
    await tab.ask("Instead", supersedes="Q2")

    assert said_to(model) == ["Q1", "A1", "Instead"]
    assert await transcript(one) == ["Q1", "A1", "A note", "Instead", "A4"]
    kept = [text_of(record) for record in await one.records() if "content" in record]
    assert {"Q2", "A2", "Q3", "A3"} < set(kept)
    for gone in ("Q2", "Q3"):
        assert await ada.refused("send-message", content="x", supersedes=gone) == "superseded"


async def test_an_edit_cancels_the_answer_and_drops_what_waited(node, model):
    model.reply(Say("Half "), hold := Hold())
    reply_with(model, "Right.")
    ada = await node.join("ada")
    first = await ada.ok("send-message", id="typo", content="Wrnog")
    await ada.frame("delta")
    await ada.ok("send-message", id="waiting", content="Also this")
    await ada.ask("Wrong", supersedes="typo")

    await hold.closed.wait()
    assert (await ada.record("run-ended", run=first["run"]))["outcome"] == "cancelled"
    assert (said_to(model), await transcript(node)) == (["Wrong"], ["Wrong", "Right."])
    assert (await node.get("/v1/conversations/c"))["run"] is None


async def test_regenerate_replaces_only_the_latest_answer_and_only_once(node, model):
    reply_with(model, "A1")
    model.reply(HttpError(401))
    reply_with(model, "A2", "A3")
    ada, olga = await node.join("ada"), await node.join("olga", "operator")
    older, failed = await ada.ask("Q1"), await ada.ask("Q2")
    assert failed["outcome"] == "failed"
    assert await ada.refused("regenerate", run=older["run"]) == "not_latest"

    second = await regenerate(ada, failed, id="again")
    assert await regenerate(ada, failed, id="again") == second
    bob = await node.join("bob", conversations=["c"])
    assert await bob.refused("regenerate", run=second["run"]) == "forbidden"
    third = await regenerate(olga, second)

    assert (await olga.record("run-started", id=third["run"]))["principal"]["id"] == "ada"
    assert (said_to(model), len(model.prompts)) == (["Q1", "A1", "Q2"], 4)
    assert await transcript(node) == ["Q1", "A1", "Q2", "A3"]


async def test_the_model_still_hears_of_a_tool_that_ran(start, model):
    def restart(service: str) -> str:
        """Restarts a service."""
        return "It is up again."

    model.reply(Call("restart", {"service": "billing"}))
    reply_with(model, "Replaced answer.")
    ada = await (await start([restart])).join("ada")
    await regenerate(ada, await ada.ask("Fix it", id="ask"))
    after_regenerating = " ".join(said_to(model))
    await ada.ask("Leave it", supersedes="ask")
    for shown in (after_regenerating, " ".join(said_to(model))):
        assert "billing" in shown
        assert "Replaced answer." not in shown


async def test_nothing_reaches_back_past_another_person_or_a_handover(node):
    ada, bob = await node.join("ada"), await node.join("bob", conversations=["c"])
    olga = await node.join("olga", "operator")
    ended = await ada.ask("Mine", id="mine")
    for peer, target in [(bob, "mine"), (olga, "mine"), (ada, ended["run"]), (ada, "nothing")]:
        assert await peer.refused("send-message", content="x", supersedes=target) == "invalid"

    await bob.ok("append-message", content="Me too")
    assert await ada.refused("send-message", content="x", supersedes="mine") == "too_late"
    assert await ada.refused("regenerate", run=ended["run"]) == "too_late"

    ended = await ada.ask("Later", id="later")
    await olga.ok("hand-over", to="human")
    await olga.ok("hand-over", to="agent")
    assert await ada.refused("send-message", content="x", supersedes="later") == "too_late"
    assert await ada.refused("regenerate", run=ended["run"]) == "too_late"


async def test_an_edit_cancels_an_open_approval_but_cannot_undo_a_decision(start, model):
    ran = []

    def refund(amount: int) -> None:
        """Pays back."""
        ran.append(amount)

    model.reply(Call("refund", {"amount": 500}))
    model.reply(Call("refund", {"amount": 50}))
    node = await start([refund], tools=[{"name": "refund", "approval": True}])
    ada, olga = await node.join("ada"), await node.join("olga", "operator")
    await ada.ok("send-message", id="first", content="Refund 500")
    stale = await olga.record("wait")
    run = (await ada.ok("send-message", id="second", content="50", supersedes="first"))["run"]
    assert await olga.refused("resume", wait=stale["id"], decision="approve") == "wait_closed"

    await olga.ok("resume", wait=(await olga.record("wait", nth=2))["id"], decision="approve")
    await ada.record("run-ended", run=run)
    assert await ada.refused("send-message", content="x", supersedes="second") == "too_late"
    assert await ada.refused("regenerate", run=run) == "too_late"
    assert ran == [50]


@pytest.mark.parametrize("how", ["edit", "regenerate"])
async def test_a_replaced_request_takes_its_non_blocking_approval_with_it(start, model, how):
    paid = []

    def refund(amount: int) -> None:
        """Pays back."""
        paid.append(amount)

    for amount in (500, 50):
        model.reply(Call("refund", {"amount": amount}))
        reply_with(model, "I have asked.")
    tools = [{"name": "refund", "approval": {"blocking": False}}]
    one, two = await start([refund], tools=tools), await start([refund], tools=tools)
    ada, olga = await one.join("ada"), await two.join("olga", "operator")
    ended = await ada.ask("Refund 500", id="first")
    await (ada.ask("Refund 50", supersedes="first") if how == "edit" else regenerate(ada, ended))

    stale, current = await olga.record("wait"), await olga.record("wait", nth=2)
    [listed] = (await two.get("/v1/conversations", attention=True))["conversations"]
    assert listed["waits"] == (await two.get("/v1/conversations/c"))["waits"] == [current]
    assert await olga.refused("resume", wait=stale["id"], decision="approve") == "wait_closed"
    other = {"wait": current["id"], "decision": "approve", "value": {"amount": 5}}
    assert await olga.refused("resume", **other) == "invalid"
    await olga.ok("resume", wait=current["id"], decision="approve")
    await ada.record("run-ended", nth=3)
    assert paid == [50]


async def test_regenerating_keeps_what_was_appended_since(node, model):
    reply_with(model, "Which order?", "Found it.", "Found it again.", "The other one.")
    ada = await node.join("ada")
    ended = await ada.ask("Where is it?")
    await ada.ok("append-message", id="number", content="My order is 4711")
    await regenerate(ada, await regenerate(ada, ended))

    assert said_to(model) == ["Where is it?", "My order is 4711"]
    assert await transcript(node) == ["Where is it?", "My order is 4711", "Found it again."]
    await ada.ask("My order is 4712", supersedes="number")
    assert await transcript(node) == ["Where is it?", "My order is 4712", "The other one."]


async def test_live_frames_keep_what_may_be_edited_current(start):
    one, two = await start(), await start()
    ada, olga = await one.join("ada"), await two.join("olga", "operator")

    async def editable():
        seq = (await two.records())[-1]["seq"]
        published = (await two.get("/v1/conversations/c"))["editable"]
        for peer in (ada, olga):
            await peer.until(lambda peer=peer: peer.records(seq=seq))
            assert [f["editable"] for f in peer.frames if "editable" in f][-1] == published
        return published

    run = (await ada.ask("Hello"))["run"]
    assert await editable() == {
        "author": "ada",
        "messages": [[2, 2]],
        "run": run,
        "principal": "ada",
    }
    await olga.ok("hand-over", to="human")
    assert await editable() == {"messages": []}


@pytest.mark.parametrize("how", ["edit", "regenerate"])
async def test_nothing_is_carried_of_what_was_replaced_after_it_left_the_window(start, model, how):
    def look() -> str:
        """Looks."""

    ada = await (await start([look], context={"max_messages": 3})).join("ada")
    await ada.ask("I am ORD-00001")
    for number in range(12):
        model.reply(Say(f"Trying ACC-9999{number}"), Call("look"))
    ended = await ada.ask("Pay", id="pay")
    assert "ACC-99990" in " ".join(said_to(model))

    await (ada.ask("Don't", supersedes="pay") if how == "edit" else regenerate(ada, ended))
    await ada.ask("Go on")
    for prompt in model.prompts[-2:]:
        shown = " ".join(message.text for message in prompt.messages)
        assert ("ACC-9999" in shown, "ORD-00001" in shown) == (False, True)
