"""Steering and withdrawing, with the stock clients of both protocols."""

import pytest

from harness.model import DEFAULT_ANSWER, Hold, Say, said_to
from tests.adapters import raw
from tests.adapters.scenes import BY_THE_USER, ROLLBACK, claimed, own_agent, write
from tests.adapters.test_ag_ui import add, ask, custom, lines, outcome, resolving
from tests.adapters.test_ai_sdk import (
    assert_history_is_as_streamed,
    both_transports,
    history,
    texts,
    tools,
)

STEER = {"body": {"whenBusy": "steer"}}
STEERED = ["Go", "On production. ", "No, staging", "On staging."]


def going_wrong(model, *then):
    """The first generation calls a tool, once the returned hold is released."""
    model.reply(Say("On prod"), hold := Hold(), Say("uction. "), ROLLBACK)
    model.reply(*then or [Say("On staging.")])
    return hold


async def begun(chat):
    first = chat.begin("sendMessage", {"text": "Go"})
    await chat.until(lambda state: texts(state) == ["Go", "On prod"])
    return first


async def steered(chat, olga, hold, *options):
    first = await begun(chat)
    second = chat.begin("sendMessage", {"text": "No, staging"}, *options)
    await olga.record("user-message", steers=True)
    hold.release()
    await first
    return second


def dialogue(state):
    return [text for role, text in lines(state) if role != "tool"]


@both_transports
@pytest.mark.parametrize("by_setting", [True, False])
async def test_a_chat_steers_its_own_answer(start, model, stock, rollbacks, transport, by_setting):
    hold, node = going_wrong(model), await start({"visible": True})
    if by_setting:
        shop = await node.connect("shop", "app")
        await shop.ok("create-conversation", owner="ada")
        await shop.ok("configure", settings={"whenBusy": "steer"})
    olga, chat = await node.join("olga", "operator"), await stock.chat(node, transport)

    state = await (await steered(chat, olga, hold, {} if by_setting else STEER))

    assert (texts(state), state["finishes"]) == (STEERED, ["stop", "stop"])
    [call] = tools(state)
    assert (call["state"], rollbacks) == ("output-error", [])
    assert "sent a new message" in call["errorText"]
    assert len(olga.records("run-started")) == 1
    await assert_history_is_as_streamed(node, chat)

    reloaded = await stock.chat(node, transport, messages=(await history(node))["messages"])
    state = await reloaded.call("sendMessage", {"text": "Thanks"})
    assert texts(state) == [*STEERED, "Thanks", DEFAULT_ANSWER]
    assert texts(await history(node)) == texts(state)


@both_transports
async def test_the_next_run_answers_a_message_that_came_too_late(node, stock, transport):
    worker, chat = await own_agent(node), await stock.chat(node, transport)
    first = chat.begin("sendMessage", {"text": "Go"})
    claim = await claimed(worker)
    await chat.until(lambda state: len(state["messages"]) == 2)
    second = chat.begin("sendMessage", {"text": "And then?"}, STEER)
    await worker.record("user-message", steers=True)
    await worker.ok("finish-message", **claim, content="First.")
    await worker.ok("end-run", **claim, outcome="completed")
    await first
    await answer_next_run(worker, "Second.")
    assert texts(await second) == ["Go", "First.", "And then?", "Second."]
    await assert_history_is_as_streamed(node, chat)


async def answer_next_run(worker, text):
    run = await worker.record("run-started", nth=2)
    claim = {"claim": (await worker.ok("claim-run", run=run["id"]))["claim"]}
    await worker.ok("finish-message", **claim, content=text)
    await worker.ok("end-run", **claim, outcome="completed")


async def test_a_request_follows_a_message_that_its_run_gives_back(node, stock):
    worker, ada = await own_agent(node), await node.join("ada")
    await ada.ok("send-message", content="Go")
    claim, chat = await claimed(worker), await stock.chat(node, "http")
    sending = chat.begin("sendMessage", {"text": "And then?"}, STEER)
    await worker.record("user-message", steers=True)
    await worker.ok("model-input", **claim)
    await worker.ok("end-run", **claim, outcome="completed")
    await answer_next_run(worker, "Second.")
    assert texts(await sending) == ["And then?", "Second."]


async def test_a_draft_that_is_open_across_a_steer_shows_once(node, stock):
    worker, chat = await own_agent(node), await stock.chat(node, "http")
    first = chat.begin("sendMessage", {"text": "Go"})
    await write(worker, claim := await claimed(worker), 0, "On prod")
    await chat.until(lambda state: texts(state) == ["Go", "On prod"])
    second = chat.begin("sendMessage", {"text": "Hurry"}, STEER)
    await worker.record("user-message", steers=True)
    await worker.ok("model-input", **claim)
    await worker.ok("finish-message", **claim, content="On production.")
    await worker.ok("end-run", **claim, outcome="completed")
    await first
    assert (
        texts(await second) == texts(await history(node)) == ["Go", "", "Hurry", "On production."]
    )


@both_transports
async def test_a_stream_goes_on_past_a_message_from_elsewhere(start, model, stock, transport):
    hold, node = going_wrong(model), await start()
    ada, chat = await node.join("ada"), await stock.chat(node, transport)
    first = await begun(chat)
    resumed = await stock.chat(node, transport, messages=(await history(node))["messages"])
    resuming = resumed.begin("resumeStream")
    await resumed.until(lambda state: texts(state) == ["Go", "On prod"])
    await ada.ok("send-message", id="m2", content="No, staging", whenBusy="steer")
    hold.release()

    state = await first
    assert texts(state) == ["Go", "On production. On staging."]
    said = [{"type": "text", "text": "No, staging"}]
    assert {"type": "steering-message", "id": "m2", "parts": said} in state["messages"][1]["parts"]
    assert texts(await resuming) == ["Go", "On production. ", "On staging."]
    await assert_history_is_as_streamed(node, resumed)
    assert texts(await chat.call("sendMessage", {"text": "Thanks"}))[-1] == DEFAULT_ANSWER
    assert texts(await history(node)) == [*STEERED, "Thanks", DEFAULT_ANSWER]


@both_transports
async def test_a_reload_resumes_after_a_steer(start, model, stock, transport):
    hold = going_wrong(model, Say("On sta"), later := Hold(), Say("ging."))
    node = await start()
    olga, chat = await node.join("olga", "operator"), await stock.chat(node, transport)
    await steered(chat, olga, hold, STEER)
    await chat.until(lambda state: texts(state)[-1] == "On sta")

    reloaded = await stock.chat(node, transport, messages=(await history(node))["messages"])
    resuming = reloaded.begin("resumeStream")
    await reloaded.until(lambda state: texts(state)[-1] == "On sta")
    later.release()
    assert texts(await resuming) == STEERED
    await assert_history_is_as_streamed(node, reloaded)


@pytest.mark.parametrize("change", ["regenerate", "regenerate by id", "edit", "edit the first"])
async def test_a_steered_answer_can_be_replaced(start, model, stock, change):
    hold, node = going_wrong(model), await start()
    olga, chat = await node.join("olga", "operator"), await stock.chat(node, "http")
    ids = [each["id"] for each in (await (await steered(chat, olga, hold, STEER)))["messages"]]
    call, kept = {
        "regenerate": (["regenerate"], STEERED[:3]),
        "regenerate by id": (["regenerate", {"messageId": ids[3]}], STEERED[:3]),
        "edit": (["sendMessage", {"text": "Test", "messageId": ids[2]}], [*STEERED[:2], "Test"]),
        "edit the first": (["sendMessage", {"text": "Stay", "messageId": ids[0]}], ["Stay"]),
    }[change]
    state = await chat.call(*call)
    assert texts(state) == texts(await history(node)) == [*kept, DEFAULT_ANSWER]
    assert said_to(model)[-1].endswith(kept[-1])


@both_transports
async def test_an_approval_outlasts_a_steer(start, model, stock, rollbacks, transport):
    model.reply(Say("May I? "), ROLLBACK)
    model.reply(Say("Done, and no news."))
    chat = await stock.chat(await start(BY_THE_USER), transport)
    [call] = tools(await chat.call("sendMessage", {"text": "Go"}))
    state = await chat.call("sendMessage", {"text": "Any news?"}, STEER)
    assert (texts(state), tools(state)) == (["Go", "May I? ", "Any news?"], [call])

    await chat.call("addToolApprovalResponse", {"id": call["approval"]["id"], "approved": True})
    state = await chat.call("sendMessage")

    assert texts(state) == ["Go", "May I? Done, and no news.", "Any news?"]
    assert (tools(state)[0]["state"], rollbacks) == ("output-available", ["secret-api"])
    assert said_to(model)[-1].endswith("Any news?")


@both_transports
@pytest.mark.parametrize("is_edited", [True, False])
async def test_a_request_ends_with_its_waiting_message(node, model, stock, transport, is_edited):
    model.reply(Say("On prod"), hold := Hold(), Say("uction."))
    ada, chat = await node.join("ada"), await stock.chat(node, transport)
    first = await begun(chat)
    second = chat.begin("sendMessage", {"text": "Oops"})
    waiting = (await ada.record("user-message", nth=2))["id"]
    if is_edited:
        await ada.ok("send-message", content="Better", supersedes=waiting)
    else:
        await ada.ok("withdraw-message", message=waiting)

    state = await second
    assert (state["finishes"], state["error"]) == (["interrupted"], None)
    hold.release()
    assert texts(await first) == ["Go", "On production.", "Oops"]
    await ada.record("run-ended", nth=1 + is_edited)
    assert texts(await history(node))[2:] == ["Better", DEFAULT_ANSWER] * is_edited


async def test_a_chat_sends_its_queued_message_now(start, model, stock):
    hold, node = going_wrong(model), await start()
    olga, chat = await node.join("olga", "operator"), await stock.chat(node, "http")
    await begun(chat)
    queued = chat.begin("sendMessage", {"text": "No, staging"})
    waiting = (await olga.record("user-message", nth=2))["id"]
    hurried = chat.begin("sendMessage", {"text": "No, staging", "messageId": waiting}, STEER)
    await queued
    hold.release()
    assert texts(await hurried) == texts(await history(node)) == STEERED


async def test_an_older_page_lacks_a_message_that_was_withdrawn_since(node):
    worker, ada = await own_agent(node), await node.join("ada")
    await ada.ok("send-message", content="Go")
    await claimed(worker)
    await ada.ok("send-message", id="m2", content="Oops")
    ack = await ada.ok("withdraw-message", message="m2")
    assert texts(await history(node, before=ack["seq"])) == ["Go", ""]


@pytest.mark.parametrize("endpoint", raw.ENDPOINTS)
@pytest.mark.parametrize(("choice", "code"), [("reject", "busy"), ("shout", "invalid")])
async def test_a_request_chooses_what_happens_when_busy(node, model, endpoint, choice, code):
    model.reply(Hold())
    await (await node.join("ada")).ok("send-message", content="Go")
    chosen = {"whenBusy": choice}
    place = {"ag-ui": {"forwardedProps": chosen}, "ai-sdk/ws": {"body": chosen}}
    body = raw.request(endpoint, raw.message(endpoint, "Now"), **place.get(endpoint, chosen))
    with pytest.raises(raw.Refused, match=f"^{code}: "):
        await raw.events_of(node.url, endpoint, body)


async def running(agent):
    await add(agent, "Go")
    first = agent.begin("runAgent")
    await agent.until(lambda state: dialogue(state) == ["Go", "On prod"])
    return first


@pytest.mark.parametrize("aborts", [True, False])
async def test_an_agent_steers_its_own_answer(start, model, stock, rollbacks, aborts):
    hold, node = going_wrong(model), await start()
    olga, agent = await node.join("olga", "operator"), await stock.agent(node)
    first = await running(agent)
    if aborts:
        await agent.call("abortRun")
    await add(agent, "No, staging", id="m2")
    second = agent.begin("runAgent", {"forwardedProps": {"whenBusy": "steer"}})
    await olga.record("user-message", steers=True)
    hold.release()
    await first

    state = await second
    assert (dialogue(state), rollbacks) == (STEERED, [])
    assert ("tool", '{"status":"cancelled"}') in lines(state)
    assert [each["messageIds"] for each in custom(state, "talkway.steered")] == [["m2"]]
    assert raw.text_in(state["events"]).count("On staging.") == 1
    assert lines(await agent.call("runAgent")) == lines(state)
    assert len(olga.records("user-message")) == 2

    await agent.call("setMessages", state["messages"][:-1])
    state = await agent.call("runAgent", {"forwardedProps": {"regenerate": True}})
    assert dialogue(state) == ["Go", "No, staging", DEFAULT_ANSWER]


async def test_an_agent_whose_message_waits_has_all_of_the_answer_before(node, model, stock):
    model.reply(Say("On prod"), hold := Hold(), Say("uction."))
    olga, agent = await node.join("olga", "operator"), await stock.agent(node)
    first = await running(agent)
    await add(agent, "And then?")
    second = agent.begin("runAgent")
    await olga.record("user-message", nth=2)
    hold.release()
    await first
    assert dialogue(await second) == ["Go", "On production.", "And then?", DEFAULT_ANSWER]


async def test_an_agent_is_shown_a_message_from_elsewhere_at_its_place(start, model, stock):
    hold, node = going_wrong(model), await start()
    ada, agent = await node.join("ada"), await stock.agent(node)
    first = await running(agent)
    await ada.ok("send-message", content="No, staging", whenBusy="steer")
    hold.release()
    assert dialogue(await first) == STEERED


async def test_an_agent_approves_and_steers_in_one_input(start, model, stock, rollbacks):
    model.reply(Say("May I? "), ROLLBACK)
    agent = await stock.agent(await start(BY_THE_USER))
    [interrupt] = (await ask(agent, "Go"))["interrupts"]
    props = {"whenBusy": "steer"}
    state = await ask(agent, "Then tell me", forwardedProps=props, **resolving(interrupt, True))
    assert dialogue(state) == ["Go", "May I? ", "Then tell me", DEFAULT_ANSWER]
    assert (rollbacks, len(model.prompts)) == (["secret-api"], 2)


async def test_an_agents_run_is_cancelled_with_its_waiting_message(node, model, stock):
    model.reply(Hold())
    ada, agent = await node.join("ada"), await stock.agent(node)
    await ada.ok("send-message", content="Go")
    await add(agent, "Oops", id="m2")
    waiting = agent.begin("runAgent")
    await ada.record("user-message", id="m2")
    await ada.ok("withdraw-message", message="m2")
    assert outcome(await waiting) == {"type": "cancelled"}
