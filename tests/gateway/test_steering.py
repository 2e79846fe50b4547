"""A message joins the active run, and no call starts that was made without it."""

import asyncio
import io
import re
import secrets

import pytest

from harness.deploying import CORRECTION, Deployer, steer_half_way
from harness.model import APIS, Call, Hold, ReportUsage, Say, Think, said_to
from harness.peer import text_of
from harness.waiting import eventually
from talkway.data import importing, lines
from talkway.data.exporting import export
from talkway_protocol.settings import ContextStrategy


async def rollback(service: str):
    return f"{service} is back."


class Slow:
    """A tool that runs until it is released."""

    def __init__(self):
        self.released = asyncio.Event()

        async def slow():
            await self.released.wait()
            return "Slowly done."

        self.tool = slow


def steer(peer, text, **fields):
    return peer.ok("send-message", content=text, whenBusy="steer", **fields)


async def transcript(node):
    """What was said, and the name of each call."""
    entries = (await node.get("/v1/conversations/c/transcript"))["entries"]
    said = (entry for entry in entries if "content" in entry["record"])
    return [text_of(each["record"]) or each["children"][0]["record"]["name"] for each in said]


@pytest.mark.parametrize("api", APIS)
async def test_after_the_correction_none_of_35_calls_starts_on_production(start, model, api):
    node = await start([rollback], model={"api": api})
    await steer_half_way(await node.join("olga", "operator"), Deployer(model))
    steps = ["rollback"] * 18
    assert await transcript(node) == [
        "Roll all services back",
        *steps,
        CORRECTION,
        *steps,
        "All done.",
    ]
    assert "new message" in next(text for text in said_to(model) if "cancelled" in text)


@pytest.mark.parametrize(
    ("api", "name"),
    [*((api, "mock") for api in APIS), *((APIS[0], n) for n in ("mistral", "gemma"))],
)
async def test_a_running_tool_finishes_and_the_next_generation_has_both(start, model, api, name):
    model.reply(Think("Hm."), Call("slow"))
    model.reply(Think("So."), Call("rollback", {"service": "api"}))
    slow = Slow()
    one, two = [await start([slow.tool, rollback], model={"api": api, "name": name}) for _ in "12"]
    ada, tab = await one.join("ada"), await two.join("ada")
    await ada.ok("send-message", content="Go")
    await tab.record("tool-started")
    ack = await steer(tab, "Hurry", id="s")
    assert await steer(ada, "Hurry", id="s") == ack
    slow.released.set()
    assert (await ada.record("run-ended"))["outcome"] == "completed"
    assert [each["status"] for each in ada.records("tool-result")] == ["ok", "ok"]
    seen = [(m.role, m.text) for m in model.prompts[1].messages if m.role != "assistant"]
    assert seen[-2:] == [("tool", "Slowly done."), ("user", "Hurry")]
    assert len(ada.records("run-started")) == 1


async def test_an_approval_stays_open_and_its_approver_is_shown_the_message(start, model):
    model.reply(Call("rollback", {"service": "api"}))
    tools = [{"name": "rollback", "approval": True}]
    node = await start([rollback], tools=tools, context={"when_busy": "Steer"})
    ada, olga = await node.join("ada"), await node.join("olga", "operator")
    await ada.ok("send-message", content="Go")
    await ada.record("run-released")
    await ada.ok("send-message", id="s", content="Any news? " * 100)
    await ada.ok("send-message", id="secret", content="My PIN is 1234")
    await olga.ok("redact", record="secret")

    [overview] = (await node.get("/v1/inbox"))["conversations"]
    state = await node.get("/v1/conversations/c")
    assert overview["steering"] == state["steering"]
    assert [each["text"] for each in state["steering"]] == ["Any news? " * 50, ""]
    await olga.ok("resume", wait=overview["waits"][0]["id"], decision="approve")
    await ada.record("run-ended")
    assert said_to(model)[-2:] == ["api is back.", "Any news? " * 100]
    assert (await node.get("/v1/conversations/c"))["steering"] == []


async def test_it_passes_another_persons_message_which_waits_for_its_own_run(start, model):
    slow = Slow()
    for step in (Call("slow"), Say("For Ada."), Say("For Olga.")):
        model.reply(step)
    node = await start([slow.tool])
    ada, olga = await node.join("ada"), await node.join("olga", "operator")
    await ada.ok("send-message", content="Go")
    await ada.record("tool-started")
    assert "steers" not in await steer(olga, "Refund her")
    await steer(ada, "Hurry")
    slow.released.set()
    await ada.record("run-ended", nth=2)
    assert "Refund her" not in [message.text for message in model.prompts[1].messages]
    assert await transcript(node) == ["Go", "slow", "Hurry", "For Ada.", "Refund her", "For Olga."]
    assert [run["principal"]["id"] for run in ada.records("run-started")] == ["ada", "olga"]


@pytest.mark.parametrize("ending", ["answer", "cancel", "max_steps"])
async def test_one_that_comes_too_late_gets_the_next_run(start, model, ending):
    last = Call("rollback", {"service": "api"}) if ending == "max_steps" else Say("done.")
    model.reply(Say("Nearly "), hold := Hold(), last)
    node = await start([rollback], runs={"max_steps": 1})
    ada = await node.join("ada")
    first = await ada.ok("send-message", content="Go")
    await hold.reached.wait()
    await steer(ada, "One more thing", id="late")
    if ending == "cancel":
        await ada.ok("cancel", run=first["run"])
    hold.release()
    assert (await ada.record("run-ended", nth=2))["outcome"] == "completed"
    assert (ada.records("run-steered"), ada.records("run-started")[1]["causes"]) == ([], ["late"])
    assert said_to(model)[-1] == "One more thing"


async def steered_run(start, model, context=None, later_context=None):
    slow = Slow()
    model.reply(Call("slow"))
    model.reply(Say("Done."))
    node = await start([slow.tool])
    ada = await node.join("ada")
    await ada.ok("send-message", content="Go", context=context)
    await ada.record("tool-started")
    await steer(ada, "Hurry", id="s", context=later_context)
    slow.released.set()
    return node, ada, (await ada.record("run-ended"))["run"]


@pytest.mark.parametrize(("later", "shown"), [(None, "ORD-1"), ({"order": "ORD-2"}, "ORD-2")])
async def test_the_run_keeps_its_client_context_unless_it_brings_another(
    start, model, later, shown
):
    await steered_run(start, model, {"order": "ORD-1"}, later)
    assert re.findall(r"ORD-\d", str(said_to(model))) == [shown]


async def test_a_regeneration_answers_the_steering_message_too(start, model):
    node, ada, run = await steered_run(start, model)
    model.reply(Say("Again."))
    await ada.ok("regenerate", run=run)
    await ada.record("run-ended", nth=2)
    assert (said_to(model)[-2:], await transcript(node)) == (
        ["Go", "Hurry"],
        ["Go", "Hurry", "Again."],
    )


async def test_an_edit_of_it_keeps_the_steps_before_it(start, model):
    node, ada, _ = await steered_run(start, model)
    model.reply(Say("Slowly, then."))
    await ada.ask("No hurry", supersedes="s")
    assert await transcript(node) == ["Go", "slow", "No hurry", "Slowly, then."]
    assert said_to(model)[-2:] == ["Slowly done.", "No hurry"]


@pytest.mark.parametrize("strategy", [ContextStrategy.WINDOWING, ContextStrategy.COMPACTION])
async def test_it_stays_in_the_input_while_the_steps_around_it_leave(start, model, strategy):
    slow = Slow()
    model.reply(Call("slow"))
    for number in range(12):
        model.reply(Call("rollback", {"service": f"{number} " * 600}))
    node = await start([slow.tool, rollback])
    olga = await node.join("olga", "operator")
    small = {"windowingConfig": {"maxMessages": 4}, "compactionConfig": {"thresholdTokens": 3000}}
    await olga.ok("configure", settings={"contextStrategy": strategy, **small})
    await olga.ok("send-message", content="Go")
    await olga.record("tool-started")
    await steer(olga, CORRECTION)
    slow.released.set()
    assert (await olga.record("run-ended"))["outcome"] == "completed"
    inputs = [[m.text for m in p.messages] for p in model.prompts if p.tools]
    assert [texts.count(CORRECTION) for texts in inputs] == [0] + [1] * 13
    assert "Slowly done." not in inputs[-1]


async def test_it_is_taken_by_the_agent_that_the_run_is_handed_to(start, model):
    model.reply(hold := Hold(), Call("hand_over", {"to": "billing", "reason": "Money."}))
    model.reply(Call("hand_over", {"to": "billing", "reason": "Still money."}))
    node = await start(
        agent={"hands_to": ["billing"]}, agents={"billing": {"instructions": "Bill."}}
    )
    olga = await node.join("olga", "operator")
    await olga.ok("send-message", content="Refund me")
    await hold.reached.wait()
    await steer(olga, "In euros")
    hold.release()
    await olga.record("run-ended")
    assert [each["reason"] for each in olga.records("handover")] == ["Still money."]
    assert ("Bill." in model.prompts[-1].system, said_to(model).count("In euros")) == (True, 1)


async def test_it_outlives_the_node_that_stored_it(spawn, model):
    model.reply(hold := Hold())
    one = await spawn(runs={"lease_s": 1})
    ada = await one.join("ada")
    await ada.ok("send-message", content="Go")
    await hold.reached.wait()
    await steer(ada, "Hurry", id="s")
    one.kill()
    ada = await (await spawn(runs={"lease_s": 1})).join("ada")
    await ada.record("run-ended")
    assert (ada.records("run-steered")[0]["causes"], said_to(model)) == (["s"], ["Go", "Hurry"])
    assert len(ada.records("run-started")) == 1


async def test_a_waiting_message_is_edited_in_its_place_or_withdrawn(node, model):
    model.reply(hold := Hold(), Say("First."))
    model.reply(Say("Second."))
    ada = await node.join("ada")
    await ada.ok("send-message", content="Go")
    for text in ("A", "B", "C"):
        await ada.ok("send-message", id=text, content=text, context={"about": text})
    await ada.ok("send-message", id="A2", content="A, rather", supersedes="A")
    ack = await ada.ok("withdraw-message", id="w", message="B")
    assert await ada.ok("withdraw-message", id="w", message="B") == ack
    assert (await node.get("/v1/conversations/c"))["editable"]["waiting"] == ["A2", "C"]
    assert [r["context"] for r in await node.records() if r["id"] == "A2"] == [{"about": "A"}]
    hold.release()
    await ada.record("run-ended", nth=2)
    assert [end["outcome"] for end in ada.records("run-ended")] == ["completed"] * 2
    assert await transcript(node) == ["Go", "First.", "A, rather", "C", "Second."]
    assert [text for text in said_to(model)[2:] if "about" not in text] == ["A, rather", "C"]


async def test_what_is_past_the_runs_room_waits_and_an_edit_frees_its_own(start, model):
    model.reply(hold := Hold())
    node = await start(limits={"waiting_messages": 3})
    ada = await node.join("ada")
    await ada.ok("send-message", id="go", content="Go")
    await hold.reached.wait()
    acks = [
        await steer(ada, "x", id=id, causes=[last])
        for last, id in (("go", "a"), ("a", "b"), ("b", "c"))
    ]
    acks.append(await steer(ada, "y", supersedes="b"))
    assert ["steers" in ack for ack in acks] == [True, True, False, True]


async def test_a_correction_gets_past_a_full_queue_up_to_twice_its_limit(start):
    node = await start(agent={"external": True}, limits={"waiting_messages": 4})
    ada = await node.join("ada")
    run = (await ada.ok("send-message", content="Go"))["run"]
    for _ in range(4):
        await ada.ok("send-message", content="log " * 30_000)  # Each needs a run of its own.
    for _ in range(3):
        assert (await steer(ada, CORRECTION))["steers"] == run
    assert await ada.refused("send-message", content="No", whenBusy="steer") == "busy"

    await ada.ok("cancel", run=run)
    for id in "ab":
        assert "steers" in await steer(ada, CORRECTION, id=id)
    assert await ada.refused("send-message", content="No", whenBusy="steer") == "busy"
    assert "steers" in await steer(ada, "Or rather this", supersedes="b")


async def test_a_run_answers_no_more_messages_than_the_limit(start):
    node = await start(agent={"external": True}, limits={"waiting_messages": 2})
    ada = await node.join("ada")
    run = (await ada.ok("send-message", content="Go"))["run"]
    for id in "ab":
        await ada.ok("send-message", id=id, content="Later")
    await steer(ada, CORRECTION)
    await ada.ok("cancel", run=run)
    assert (await ada.record("run-started", nth=2))["causes"] == ["a", "b"]


@pytest.mark.parametrize(
    ("asker", "appender", "is_shown"),
    [
        (("shop", "app"), ("ada", "user"), False),
        (("olga", "operator"), ("ada", "user"), False),
        (("ada", "user"), ("olga", "operator"), False),
        (("ada", "user"), ("ada", "user"), True),
        (("ada", "user"), ("shop", "app"), True),
    ],
)
async def test_what_another_appends_behind_a_request_waits_for_a_later_run(
    start, model, asker, appender, is_shown
):
    model.reply(hold := Hold(), Say("Hello."))
    node = await start()
    ada = await node.join("ada")
    await ada.ok("send-message", content="Hi")
    await hold.reached.wait()
    asking, appending = await node.connect(*asker), await node.connect(*appender)
    if asker[1] == "app":
        await asking.ok("post-notice", content="Packed.", answer=True)
    else:
        await asking.ok("send-message", content="Check the order")
    await appending.ok("append-message", content="Refund it", context={"order": "A-9"})
    hold.release()
    await ada.record("run-ended", nth=2)
    assert [words in str(said_to(model)) for words in ("Refund it", "A-9")] == [is_shown] * 2
    await ada.ask("Well?")
    assert "Refund it" in said_to(model)


async def test_a_short_correction_gets_past_a_long_request_and_a_spent_budget(start, model):
    model.reply(Call("rollback", {"service": "api"}), ReportUsage(5000, 1))
    node = await start(
        [rollback],
        tools=[{"name": "rollback", "approval": True}],
        model={"context_window": 8000, "max_output_tokens": 100},
        budgets=[{"per": "user", "tokens": 5000, "every": "day"}],
    )
    ada = await node.join("ada")
    await ada.ok("send-message", content="log " * 4200)
    await ada.record("run-released")
    for text, when_busy in (("Later", "queue"), ("log " * 300, "steer")):
        refusal = await ada.refused("send-message", content=text, whenBusy=when_busy)
        assert refusal == "budget_exceeded"
    assert "steers" in await steer(ada, CORRECTION)


async def test_a_run_is_exported_with_its_steering_and_goes_on_after_an_import(start, model):
    model.reply(Call("rollback", {"service": "api"}))
    tools = [{"name": "rollback", "approval": True}]
    old, new = [
        await start([rollback], tools=tools, redis={"prefix": secrets.token_hex(4)}) for _ in "12"
    ]
    ada = await old.join("ada")
    await ada.ok("send-message", content="Go")
    await ada.record("run-released")
    await steer(ada, "Hury", id="typo")
    await ada.ok("send-message", content="Hurry", supersedes="typo")
    await (await old.connect("shop", "app")).ok("post-notice", content="Packed.")
    await export(old.gateway.store, file := io.BytesIO())
    await importing.load(
        new.gateway.store, new.gateway.hub.rules, lines.read(io.BytesIO(file.getvalue()))
    )

    assert await new.get("/v1/conversations/c") == await old.get("/v1/conversations/c")
    olga, ada = await new.join("olga", "operator"), await new.join("ada")
    assert await ada.refused("withdraw-message", message="typo") == "superseded"
    await olga.ok("resume", wait=olga.records("wait")[0]["id"], decision="approve")
    await olga.record("run-ended")
    assert said_to(model)[-2:] == ["api is back.", "Hurry"]


async def test_each_of_many_messages_from_two_nodes_is_taken_exactly_once(start, model):
    steps = iter(range(1000))
    model.respond(lambda prompt: Call("rollback", {"service": "x"}) if next(steps) % 3 else None)
    peers = [await (await start([rollback])).join("ada") for _ in "12"]

    async def send(peer, first):
        for number in range(first, first + 20):
            await steer(peer, f"Number {number}", id=f"m{number}")
            await eventually(lambda: len(model.prompts) > number - first)  # noqa: B023

    await asyncio.gather(send(peers[0], 0), send(peers[1], 20))
    ada = peers[0]

    def taken():
        return [
            id
            for r in ada.records("run-started") + ada.records("run-steered")
            for id in r["causes"]
        ]

    await ada.until(lambda: len(taken()) >= 40 and ada.records()[-1]["kind"] == "run-ended")
    assert sorted(taken()) == sorted(f"m{number}" for number in range(40))
