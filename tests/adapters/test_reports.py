"""Progress, sources and notices, with the stock clients of both protocols."""

import pytest

from harness.model import DEFAULT_ANSWER, Hold, Say, said_to
from tests.adapters.scenes import MANUAL, ROLLBACK, claimed, own_agent, slow_rollback
from tests.adapters.test_ag_ui import add, ask, custom, lines
from tests.adapters.test_ai_sdk import (
    assert_history_is_as_streamed,
    both_transports,
    history,
    texts,
    tools,
)


def progress(state):
    return [each["data"] for each in state["data"] if each["type"] == "data-talkway-progress"]


def roles(state):
    return [message["role"] for message in state["messages"]]


@both_transports
async def test_a_chat_hears_progress_and_gets_the_sources(start, model, stock, transport):
    model.reply(ROLLBACK)
    rollback, done = slow_rollback()
    node = await start({"visible": True}, functions=[rollback])
    chat = await stock.chat(node, transport)
    sending = chat.begin("sendMessage", {"text": "Go"})
    await chat.until(progress)
    reloaded = await stock.chat(node, transport, messages=(await history(node))["messages"])
    resuming = reloaded.begin("resumeStream")
    await reloaded.until(progress)
    done.set()

    for state in (await sending, await resuming):
        call = {"toolCallId": tools(state)[0]["toolCallId"]}
        assert progress(state) == [call | {"text": "2 of 3 hosts"}, call | {"text": ""}]
        link, other = state["messages"][1]["parts"][-2:]
        assert (link["type"], link["url"], link["title"]) == ("source-url", MANUAL, "Manual")
        assert (other["type"], other["title"]) == ("source-document", "javascript:alert(1)")
    await assert_history_is_as_streamed(node, chat)


async def test_an_agent_hears_progress_and_gets_the_sources(start, model, stock):
    model.reply(ROLLBACK)
    rollback, done = slow_rollback()
    node = await start({"visible": True}, functions=[rollback])
    agent, late = await stock.agent(node), await stock.agent(node)
    await add(agent, "Go")
    runs = []
    for each in (agent, late):
        runs.append(each.begin("runAgent"))
        await each.until(lambda state: custom(state, "talkway.progress"))
    done.set()

    for state in [await run for run in runs]:
        assert [each["text"] for each in custom(state, "talkway.progress")] == ["2 of 3 hosts", ""]
        assert roles(state) == ["user", "assistant", "tool", "assistant"]
    sources = state["messages"][-1]["metadata"]["sources"]
    assert sources[0] == {"type": "source", "url": MANUAL, "title": "Manual"}
    snapshot = await (await stock.agent(node)).call("runAgent")
    assert snapshot["messages"][-1] == state["messages"][-1]


async def test_only_staff_hear_the_progress_of_a_hidden_call(start, model, stock):
    model.reply(ROLLBACK)
    rollback, done = slow_rollback()
    node = await start(functions=[rollback])
    chat, agent = await stock.chat(node, "http"), await stock.agent(node)
    sending = chat.begin("sendMessage", {"text": "Go"})
    await chat.until(tools)
    running = agent.begin("runAgent")
    await agent.until(lambda state: custom(state, "talkway.run"))
    olga = await stock.chat(node, "http", "olga", "operator")
    olga.begin("resumeStream")
    await olga.until(progress)
    done.set()
    assert progress(await sending) == custom(await running, "talkway.progress") == []


async def test_progress_ends_with_its_claim(start, stock):
    node = await start({"visible": True, "idempotent": True})
    worker, chat = await own_agent(node), await stock.chat(node, "http")
    chat.begin("sendMessage", {"text": "Go"})
    claim, calls = await claimed(worker), [{"name": "rollback", "argumentsJson": '{"service":"a"}'}]
    await worker.ok("finish-message", **claim, content="On it.", calls=calls)
    call = (await worker.record("tool-call"))["id"]
    await worker.ok("start-tool", **claim, call=call)
    await worker.ok("report-progress", **claim, call=call, text="Half")
    await chat.until(progress)
    await worker.ok("release-run", **claim)
    state = await chat.until(lambda state: len(progress(state)) == 2)
    assert (progress(state)[1]["text"], tools(state)[0]["state"]) == ("", "input-available")


@both_transports
async def test_a_chat_has_a_notice_as_a_system_message(node, model, stock, transport):
    model.reply(Say("Soon"), hold := Hold())
    shop, chat = await node.connect("shop", "app"), await stock.chat(node, transport)
    sending = chat.begin("sendMessage", {"text": "When?"})
    await chat.until(lambda state: texts(state) == ["When?", "Soon"])
    await shop.ok("post-notice", content="It has left.")
    hold.release()
    [heard] = (await sending)["data"]

    served = (await history(node))["messages"]
    assert (heard["type"], heard["data"]) == ("data-talkway-notice", served[-1])
    assert served[-1]["metadata"] == {"author": {"id": "shop", "role": "app"}, "notice": True}
    reloaded = await stock.chat(node, transport, messages=served)
    await reloaded.call("validate", served)
    state = await reloaded.call("sendMessage", {"text": "Good"})
    assert roles(state) == roles(await history(node))
    assert roles(state) == ["user", "assistant", "system", "user", "assistant"]
    assert sum("It has left." in text for text in said_to(model)) == 1


@pytest.mark.parametrize("is_first", [True, False])
async def test_a_chat_follows_and_regenerates_a_notices_run(node, model, stock, is_first):
    shop = await node.join("shop", "app")
    await shop.ok("create-conversation", owner="ada")
    if not is_first:
        await (await node.join("ada")).ok("append-message", content="Tell me")
    model.reply(Say("Good "), hold := Hold(), Say("news."))
    await shop.ok("post-notice", content="It has left.", answer=True)
    served = (await history(node))["messages"]
    chat = await stock.chat(node, "http", "olga", "operator", messages=served)
    resuming = chat.begin("resumeStream")
    await chat.until(lambda state: texts(state)[-1] == "Good ")
    hold.release()
    assert texts(await resuming)[-2:] == ["It has left.", "Good news."]

    state = await chat.call("regenerate")
    assert texts(state) == texts(await history(node))
    assert texts(state)[-2:] == ["It has left.", DEFAULT_ANSWER]


async def test_an_agent_has_a_notice_as_an_activity(node, model, stock):
    model.reply(Say("Soon"), hold := Hold())
    model.reply(Say("Good "), later := Hold(), Say("news."))
    shop, agent = await node.join("shop", "app"), await stock.agent(node)
    await add(agent, "When?")
    running = agent.begin("runAgent")
    await agent.until(lambda state: ("assistant", "Soon") in lines(state))
    await shop.ok("post-notice", content="It has left.", answer=True)
    hold.release()
    notice = ("activity", {"author": {"id": "shop", "role": "app"}, "content": "It has left."})
    shown = [("user", "When?"), ("assistant", "Soon"), notice]
    assert lines(await running) == shown

    following = agent.begin("runAgent")
    await agent.until(lambda state: ("assistant", "Good ") in lines(state))
    later.release()
    shown.append(("assistant", "Good news."))
    assert lines(await following) == shown
    shown += [("user", "Thanks"), ("assistant", DEFAULT_ANSWER)]
    assert lines(await ask(agent, "Thanks")) == lines(await agent.call("runAgent")) == shown
    assert len(shop.records("notice")) == 1
