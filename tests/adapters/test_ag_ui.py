"""AG-UI's own `HttpAgent`, which checks the order of events, while an operator watches natively."""

import json
import secrets

import pytest

from harness.model import DEFAULT_ANSWER, Call, Hold, HttpError, Say, Think, said_to
from harness.peer import text_of
from tests.adapters.scenes import (
    BY_AN_OPERATOR,
    BY_THE_USER,
    PNG,
    ROLLBACK,
    claimed,
    encoded,
    interrupt_and_retry,
    own_agent,
    write,
)
from tests.adapters.stock import Thrown


def lines(state):
    return [(message["role"], message.get("content")) for message in state["messages"]]


def outcome(state):
    return state["events"][-1]["outcome"]


def custom(state, name):
    return [event["value"] for event in state["events"] if event.get("name") == name]


async def add(agent, content, role="user", **fields):
    message = {"id": secrets.token_hex(4), "role": role, "content": content} | fields
    await agent.call("addMessage", message)


async def ask(agent, content, **parameters):
    await add(agent, content)
    return await agent.call("runAgent", parameters)


def resolving(interrupt, payload):
    return {"resume": [{"interruptId": interrupt["id"], "status": "resolved", "payload": payload}]}


async def test_an_answer_streams_with_its_tool_calls(start, model, stock):
    model.reply(Think("Private."), Say("Rolling "), hold := Hold(), Say("back."), ROLLBACK)
    node = await start({"visible": True})
    olga, agent = await node.join("olga", "operator"), await stock.agent(node)
    await add(agent, "Go")
    context = [{"description": "page", "value": "/x"}]
    running = agent.begin("runAgent", {"runId": "r1", "context": context})
    await agent.until(lambda state: ("assistant", "Rolling ") in lines(state))
    hold.release()

    state = await running
    assert lines(state) == [
        ("user", "Go"),
        ("assistant", "Rolling back."),
        ("tool", '{"version":41}'),
        ("assistant", DEFAULT_ANSWER),
    ]
    [call] = state["messages"][1]["toolCalls"]
    assert json.loads(call["function"]["arguments"]) == {"service": "secret-api"}
    assert state["events"][-1] == {
        "type": "RUN_FINISHED",
        "threadId": "c",
        "runId": "r1",
        "outcome": {"type": "success"},
    }
    assert custom(state, "talkway.run") == [{"run": (await olga.record("run-ended"))["run"]}]
    assert olga.records("user-message")[0]["context"] == {"page": "/x"}

    caught_up = await (await stock.agent(node)).call("runAgent")
    assert caught_up["messages"][1:] == state["messages"][1:]
    assert "Private" not in json.dumps([state, caught_up])


async def test_an_operator_gets_reasoning(node, model, stock):
    model.reply(Think("Hm."), Say("So."))
    state = await ask(await stock.agent(node, "olga", "operator"), "Go")
    assert lines(state) == [("user", "Go"), ("reasoning", "Hm."), ("assistant", "So.")]


@pytest.mark.parametrize(
    ("entry", "decision"),
    [
        ({"status": "resolved", "payload": {"approved": True}}, "approve"),
        ({"status": "resolved", "payload": False}, "deny"),
        ({"status": "cancelled"}, "deny"),
    ],
)
async def test_an_approval_is_an_interrupt(start, model, stock, rollbacks, entry, decision):
    model.reply(Say("May I?"), ROLLBACK)
    node = await start({"approval": {"roles": ["user"], "expires_in_s": 600}})
    olga, agent = await node.join("olga", "operator"), await stock.agent(node)
    [interrupt] = (await ask(agent, "Roll back"))["interrupts"]
    wait = await olga.record("wait")
    assert (interrupt["id"], interrupt["toolCallId"]) == (wait["id"], wait["call"])
    assert (interrupt["expiresAt"], rollbacks) == (wait["expiresAt"], [])

    state = await agent.call("runAgent", {"resume": [{"interruptId": wait["id"]} | entry]})
    assert [role for role, _ in lines(state)] == ["user", "assistant", "tool", "assistant"]
    assert (lines(state)[1][1], state["interrupts"]) == ("May I?", [])
    assert (await olga.record("resume"))["decision"] == decision
    assert rollbacks == ["secret-api"] * (decision == "approve")


async def test_an_interrupt_outlives_a_reload_and_ends_once(start, model, stock, rollbacks):
    model.reply(ROLLBACK)
    node = await start(BY_THE_USER)
    agent, reloaded = await stock.agent(node), await stock.agent(node)
    [interrupt] = (await ask(agent, "Roll back"))["interrupts"]
    assert (await reloaded.call("runAgent"))["interrupts"] == [interrupt]

    with pytest.raises(Thrown, match=r"HTTP 400.*approved: is required"):
        await reloaded.call("runAgent", resolving(interrupt, {}))
    edited = {"approved": True, "editedArgs": {"service": "another"}}
    with pytest.raises(Thrown, match=r"HTTP 400.*can't change what runs"):
        await reloaded.call("runAgent", resolving(interrupt, edited))
    first = await reloaded.call("runAgent", resolving(interrupt, True))
    second = await agent.call("runAgent", resolving(interrupt, False))
    assert lines(first) == lines(second)
    assert (lines(first)[-1], rollbacks) == (("assistant", DEFAULT_ANSWER), ["secret-api"])


async def test_one_input_cancels_an_interrupt_and_says_something_new(start, model, stock):
    model.reply(ROLLBACK)
    model.reply(Say("Left it."))
    model.reply(Say("It is noon."))
    agent = await stock.agent(await start(BY_THE_USER))
    [interrupt] = (await ask(agent, "Roll back"))["interrupts"]
    cancelling = [{"interruptId": interrupt["id"], "status": "cancelled"}]
    state = await ask(agent, "The time?", resume=cancelling)
    assert [text for _, text in lines(state)[-3:]] == ["Left it.", "The time?", "It is noon."]


async def test_a_non_blocking_approval_is_no_interrupt(start, model, stock, rollbacks):
    model.reply(ROLLBACK)
    agent = await stock.agent(await start({"approval": {"roles": ["user"], "blocking": False}}))
    [wait] = custom(await ask(agent, "Roll back"), "talkway.wait")
    assert outcome(await ask(agent, "Meanwhile")) == {"type": "success"}
    state = await agent.call("runAgent", resolving(wait, True))
    roles = ["user", "assistant", "tool", "assistant", "user", "assistant", "assistant"]
    assert ([role for role, _ in lines(state)], rollbacks) == (roles, ["secret-api"])


async def test_an_operators_approval_keeps_the_run_open_and_private(start, model, stock):
    model.reply(ROLLBACK)
    node = await start(BY_AN_OPERATOR)
    olga, agent = await node.join("olga", "operator"), await stock.agent(node)
    await add(agent, "Roll back")
    running = agent.begin("runAgent")
    [wait] = custom(await agent.until(lambda state: custom(state, "talkway.wait")), "talkway.wait")
    await olga.ok("resume", wait=wait["id"], decision="approve", reason="secret reason")
    state = await running
    assert lines(state)[2:] == [("tool", '{"status":"ok"}'), ("assistant", DEFAULT_ANSWER)]
    assert "secret" not in json.dumps([state, await agent.call("runAgent")])


async def test_an_own_agents_question_is_an_interrupt_with_its_schema(node, stock):
    worker, agent = await own_agent(node), await stock.agent(node)
    await add(agent, "Book")
    running = agent.begin("runAgent")
    claim, schema = await claimed(worker), {"type": "integer"}
    await worker.ok(
        "open-wait", **claim, reason="input", roles=["user"], prompt="How many?", schema=schema
    )
    [interrupt] = (await running)["interrupts"]
    assert (interrupt["message"], interrupt["responseSchema"]) == ("How many?", schema)

    with pytest.raises(Thrown, match="HTTP 400"):
        await agent.call("runAgent", resolving(interrupt, "three"))
    running = agent.begin("runAgent", resolving(interrupt, 3))
    assert (await worker.record("resume"))["value"] == 3
    await worker.ok("finish-message", **claim, content="Booked.")
    await worker.ok("end-run", **claim, outcome="completed")
    assert lines(await running) == [("user", "Book"), ("assistant", "Booked.")]


async def test_the_front_end_answers_a_client_tool_with_a_tool_message(node, model, stock):
    model.reply(Call("locate"))
    olga, agent = await node.join("olga", "operator"), await stock.agent(node)
    [call] = outcome(await ask(agent, "Where?"))["pendingToolCallIds"]
    await add(agent, '{"city": "Oslo"}', "tool", toolCallId=call)
    state = await agent.call("runAgent")
    assert [role for role, _ in lines(state)] == ["user", "assistant", "tool", "assistant"]
    assert (await olga.record("resume"))["value"] == {"city": "Oslo"}


async def test_abort_detaches_and_the_next_run_catches_up(node, model, stock):
    model.reply(Say("Half "), hold := Hold(), Say("and whole."))
    agent = await stock.agent(node)
    await add(agent, "Go")
    running = agent.begin("runAgent")
    await agent.until(lambda state: ("assistant", "Half ") in lines(state))
    await agent.call("abortRun")
    await running
    running = agent.begin("runAgent")
    await agent.until(lambda state: any("messages" in event for event in state["events"]))
    hold.release()
    assert lines(await running) == [("user", "Go"), ("assistant", "Half and whole.")]
    assert len(model.prompts) == 1


async def test_catching_up_puts_a_persons_reply_in_its_place(node, stock):
    olga, agent = await node.join("olga", "operator"), await stock.agent(node)
    await ask(agent, "Hi")
    await olga.ok("hand-over", to="human")
    await olga.ok("reply", content="I'm here.")
    assert outcome(await ask(agent, "Help")) == {"type": "success"}
    contents = [content for _, content in lines(await agent.call("runAgent"))]
    assert contents == ["Hi", DEFAULT_ANSWER, "I'm here.", "Help"]


async def test_an_edit_keeps_its_id_and_regenerating_is_explicit(node, model, stock):
    for number in range(3):
        model.reply(Say(f"A{number}"))
    agent = await stock.agent(node)
    question = (await ask(agent, "One"))["messages"][0] | {"content": "Uno"}
    again = {"runId": "r", "forwardedProps": {"regenerate": True}}
    for parameters, answer in [({}, "A1"), ({}, "A1"), (again, "A2"), (again, "A2")]:
        await agent.call("setMessages", [question])
        state = await agent.call("runAgent", parameters)
        assert lines(state) == [("user", "Uno"), ("assistant", answer)]
        assert said_to(model) == ["Uno"]


async def test_an_attachment_is_stored_once(node, model, stock):
    source = {"type": "data", "value": encoded(PNG), "mimeType": "image/png"}
    image = {"type": "image", "source": source, "metadata": {"filename": "a.png"}}
    agent = await stock.agent(node)
    await ask(agent, [{"type": "text", "text": "Look"}, image])
    assert encoded(PNG) in json.dumps(model.requests[-1])
    linked, _ = (await agent.call("runAgent"))["messages"]
    await agent.call("setMessages", [linked])
    await agent.call("runAgent")
    [stored] = [record for record in await node.records() if record["kind"] == "user-message"]
    assert (text_of(stored), stored["content"][1]["name"]) == ("Look", "a.png")


async def test_a_cancelled_and_a_failed_run_say_so(node, model, stock):
    model.reply(Say("So far "), Hold())
    model.reply(HttpError(401))
    olga, agent = await node.join("olga", "operator"), await stock.agent(node)
    await add(agent, "Go")
    running = agent.begin("runAgent")
    state = await agent.until(lambda state: ("assistant", "So far ") in lines(state))
    await olga.ok("cancel", **custom(state, "talkway.run")[0])
    assert outcome(await running) == {"type": "cancelled"}

    last = (await ask(agent, "Again"))["events"][-1]
    failure = (await olga.record("run-ended", outcome="failed"))["error"]
    assert (last["type"], last["code"]) == ("RUN_ERROR", failure["code"])


@pytest.mark.parametrize("last", ["text", "reasoning"])
async def test_an_interrupted_answer_is_marked_and_its_retry_is_not(node, stock, last):
    worker, agent = await own_agent(node), await stock.agent(node, "olga", "operator")
    await add(agent, "Which day?")
    running = agent.begin("runAgent")
    claim = await claimed(worker)
    await write(worker, claim, 0, "It is Sun")
    await write(worker, claim, 1, "…", partType=last)
    await agent.until(lambda state: "…" in str(state["messages"]))
    await interrupt_and_retry(worker, claim)

    reloaded = await stock.agent(node, "olga", "operator")
    for state in (await running, await reloaded.call("runAgent")):
        first, retry = (each for each in state["messages"] if each["role"] == "assistant")
        assert (first["content"][:9], first["metadata"]) == ("It is Sun", {"status": "interrupted"})
        assert (retry["content"], retry.get("metadata")) == ("It is Monday.", None)
