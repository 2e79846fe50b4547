"""The AI SDK's own `Chat`, on each of its two transports, while an operator watches natively."""

import json

import pytest

from harness.model import DEFAULT_ANSWER, Call, Hold, HttpError, Length, Say, Think, said_to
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

both_transports = pytest.mark.parametrize("transport", ["ws", "http"])


def texts(state):
    return [
        "".join(part["text"] for part in message["parts"] if part["type"] == "text")
        for message in state["messages"]
    ]


def tools(state):
    parts = [part for message in state["messages"] for part in message["parts"]]
    return [part for part in parts if part["type"].startswith("tool-")]


def answered_with(text):
    return lambda state: state["status"] == "ready" and texts(state)[-1].endswith(text)


async def history(node, sub="ada", role="user", **query):
    return await node.get("/v1/ai-sdk/chat/c/messages", sub, role, **query)


async def assert_history_is_as_streamed(node, chat):
    served = (await history(node))["messages"]
    state = await chat.call("validate", served)
    assert state["error"] is None

    def answers(messages):
        return [(m["id"], m["parts"]) for m in messages if m["role"] == "assistant"]

    assert answers(served) == answers(state["messages"])


@both_transports
async def test_an_answer_streams_under_its_runs_id(node, model, stock, transport):
    model.reply(Think("Private."), Say('A "quoted"\n\u2028 '), hold := Hold(), Say("end 🙂"))
    olga, chat = await node.join("olga", "operator"), await stock.chat(node, transport)
    sending = chat.begin("sendMessage", {"text": "Status?"}, {"body": {"context": {"page": "/x"}}})
    midway = await chat.until(lambda state: texts(state) == ["Status?", 'A "quoted"\n\u2028 '])
    assert midway["status"] == "streaming"
    hold.release()

    state = await sending
    question, answer = state["messages"]
    assert texts(state)[1] == text_of(await olga.record("assistant-message"))
    assert (await olga.record("user-message", id=question["id"]))["context"] == {"page": "/x"}
    assert answer["id"] == (await olga.record("run-started"))["id"]
    assert state["finishes"] == ["stop"]
    assert "Private" not in json.dumps([state, await history(node)])
    await assert_history_is_as_streamed(node, chat)


async def test_an_operator_gets_reasoning_and_private_calls(node, model, stock):
    model.reply(Think("Hm."), Say("On it."), ROLLBACK)
    chat = await stock.chat(node, "ws", "olga", "operator")
    state = await chat.call("sendMessage", {"text": "Go"})
    kinds = [part["type"] for part in state["messages"][1]["parts"]]
    assert kinds == ["step-start", "reasoning", "text", "tool-rollback", "step-start", "text"]
    [call] = tools(state)
    assert (call["input"], call["output"]) == ({"service": "secret-api"}, {"version": 41})


@both_transports
async def test_stop_only_detaches_and_a_reload_resumes(node, model, stock, transport):
    model.reply(Say("First. "), ROLLBACK)
    model.reply(Say("Half "), hold := Hold(), Say("and whole."))
    chat = await stock.chat(node, transport)
    chat.begin("sendMessage", {"text": "Go"})
    await chat.until(lambda state: texts(state)[1:] == ["First. Half "])
    await chat.call("stop")

    reloaded = await stock.chat(node, transport, messages=(await history(node))["messages"])
    resuming = reloaded.begin("resumeStream")
    await reloaded.until(lambda state: texts(state) == ["Go", "First. Half "])
    hold.release()
    assert texts(await resuming) == ["Go", "First. Half and whole."]
    assert texts(await chat.call("state")) == ["Go", "First. Half "]
    await assert_history_is_as_streamed(node, reloaded)

    idle = await reloaded.call("resumeStream")
    assert (idle["status"], len(idle["finishes"])) == ("ready", 1)


async def test_a_cancel_names_the_answers_id_and_keeps_its_text(node, model, stock):
    model.reply(Say("So far "), hold := Hold())
    chat = await stock.chat(node, "http")
    sending = chat.begin("sendMessage", {"text": "Go"})
    state = await chat.until(lambda state: texts(state)[1:] == ["So far "])
    cancel = {"type": "cancel", "id": "x", "conversation": "c", "run": state["messages"][1]["id"]}
    async with node.http("ada") as http:
        (await http.post("/v1/commands", json=cancel)).raise_for_status()
    await hold.closed.wait()
    assert (await sending)["finishes"] == ["interrupted"]
    await assert_history_is_as_streamed(node, chat)


@both_transports
@pytest.mark.parametrize("approved", [True, False])
async def test_the_user_decides_a_call(start, model, stock, rollbacks, transport, approved):
    model.reply(Say("May I? "), ROLLBACK)
    model.reply(Say("Settled."))
    node = await start(BY_THE_USER)
    olga, chat = await node.join("olga", "operator"), await stock.chat(node, transport)
    [call] = tools(await chat.call("sendMessage", {"text": "Roll back"}))
    assert (call["state"], call["input"]) == ("approval-requested", {"service": "secret-api"})
    assert rollbacks == []
    await assert_history_is_as_streamed(node, chat)

    decision = {"id": call["approval"]["id"], "approved": approved, "reason": "Because."}
    await chat.call("addToolApprovalResponse", decision)
    state = await chat.until(answered_with("Settled."))
    assert texts(state) == ["Roll back", "May I? Settled."]
    assert tools(state)[0]["state"] == ("output-available" if approved else "output-denied")
    assert rollbacks == ["secret-api"] * approved
    resume = await olga.record("resume")
    assert (resume["author"]["id"], resume["reason"]) == ("ada", "Because.")
    await assert_history_is_as_streamed(node, chat)


async def test_an_operators_approval_keeps_the_stream_open_and_private(start, model, stock):
    model.reply(ROLLBACK)
    node = await start(BY_AN_OPERATOR)
    olga, chat = await node.join("olga", "operator"), await stock.chat(node, "ws")
    sending = chat.begin("sendMessage", {"text": "Roll back"})
    wait = await olga.record("wait")
    pending = {"type": "data-talkway-wait", "id": wait["id"], "data": {"decision": None}}
    await chat.until(lambda state: pending in state["messages"][-1]["parts"])
    await olga.ok("resume", wait=wait["id"], decision="approve", reason="secret reason")

    state = await sending
    assert texts(state)[1] == DEFAULT_ANSWER
    assert [(call["input"], call["output"]) for call in tools(state)] == [({}, {})]
    assert "secret" not in json.dumps([state, await history(node)])
    assert state["toolCalls"] == []
    await assert_history_is_as_streamed(node, chat)


async def test_a_decision_that_comes_second_shows_the_first(start, model, stock, rollbacks):
    model.reply(ROLLBACK)
    node = await start({"approval": {"roles": ["user", "operator"]}})
    olga, chat = await node.join("olga", "operator"), await stock.chat(node, "ws")
    [call] = tools(await chat.call("sendMessage", {"text": "Roll back"}))
    await olga.ok("resume", wait=call["approval"]["id"], decision="deny")
    await olga.record("run-ended")
    await chat.call("addToolApprovalResponse", {"id": call["approval"]["id"], "approved": True})
    state = await chat.until(answered_with(DEFAULT_ANSWER))
    assert (tools(state)[0]["state"], rollbacks) == ("output-denied", [])
    await assert_history_is_as_streamed(node, chat)


async def test_a_vote_waits_for_the_quorum(start, model, stock, rollbacks):
    model.reply(ROLLBACK)
    node = await start({"approval": {"roles": ["user", "operator"], "quorum": 2}})
    olga, chat = await node.join("olga", "operator"), await stock.chat(node, "http")
    [call] = tools(await chat.call("sendMessage", {"text": "Roll back"}))
    await chat.call("addToolApprovalResponse", {"id": call["approval"]["id"], "approved": True})
    await olga.ok("resume", wait=(await olga.record("vote"))["wait"], decision="approve")
    state = await chat.until(answered_with(DEFAULT_ANSWER))
    assert (state["finishes"], rollbacks) == (["tool-calls", "stop"], ["secret-api"])


async def test_the_page_answers_once_an_operator_has_decided_the_same_step(start, model, stock):
    model.reply(Call("locate"), ROLLBACK)
    node = await start(BY_AN_OPERATOR)
    olga, chat = await node.join("olga", "operator"), await stock.chat(node, "http")
    chat.begin("sendMessage", {"text": "Both"})
    [call] = (await chat.until(lambda state: state["toolCalls"]))["toolCalls"]
    await chat.call("addToolOutput", {"toolCallId": call["toolCallId"], "output": "Oslo"})
    await olga.ok("resume", wait=(await olga.record("wait", nth=2))["id"], decision="deny")
    state = await chat.until(answered_with(DEFAULT_ANSWER))
    assert [part["state"] for part in tools(state)] == ["output-available", "output-error"]
    await assert_history_is_as_streamed(node, chat)


async def test_a_non_blocking_approval_is_decided_later(start, model, stock, rollbacks):
    model.reply(ROLLBACK)
    for words in ("Pending. ", "Meanwhile.", "Done now."):
        model.reply(Say(words))
    node = await start({"approval": {"roles": ["user"], "blocking": False}})
    chat = await stock.chat(node, "ws")
    await chat.call("sendMessage", {"text": "Roll back"})
    [call] = tools(await chat.call("sendMessage", {"text": "And?"}))
    await chat.call("addToolApprovalResponse", {"id": call["approval"]["id"], "approved": True})
    state = await chat.call("sendMessage")
    assert texts(state) == ["Roll back", "Pending. Done now.", "And?", "Meanwhile."]
    assert (tools(state)[0]["state"], rollbacks) == ("output-available", ["secret-api"])


@pytest.mark.parametrize(
    ("outcome", "status"),
    [
        ({"output": {"city": "Oslo"}}, "ok"),
        ({"state": "output-error", "errorText": "Oslo"}, "error"),
    ],
)
async def test_the_page_runs_a_client_tool_once(node, model, stock, outcome, status):
    model.reply(Call("locate", {"exact": True}), ROLLBACK)
    olga, chat = await node.join("olga", "operator"), await stock.chat(node, "ws")
    [call] = (await chat.call("sendMessage", {"text": "Where?"}))["toolCalls"]
    assert (call["toolName"], call["input"]) == ("locate", {"exact": True})
    await chat.call("addToolOutput", {"tool": "locate", "toolCallId": call["toolCallId"]} | outcome)

    state = await chat.until(answered_with(DEFAULT_ANSWER))
    assert (await olga.record("tool-result", call=call["toolCallId"]))["status"] == status
    assert "Oslo" in " ".join(said_to(model))
    assert (len(state["toolCalls"]), state["finishes"]) == (1, ["tool-calls", "stop"])
    await assert_history_is_as_streamed(node, chat)


async def test_an_own_agent_asks_a_question_and_rewrites_its_draft(node, stock):
    worker, chat = await own_agent(node), await stock.chat(node, "http")
    sending = chat.begin("sendMessage", {"text": "Book"})
    claim = await claimed(worker)
    await write(worker, claim, 0, "A first try")
    await chat.until(lambda state: texts(state)[1:] == ["A first try"])
    source = {"type": "source", "url": "https://example.com/a", "title": "A"}
    data = {"type": "data", "name": "seats", "data": None}
    content = [{"type": "text", "text": "Better. "}, source, data]
    await worker.ok("finish-message", **claim, content=content)
    question = {"prompt": "How many?", "schema": {"type": "integer"}}
    await worker.ok("open-wait", **claim, reason="input", roles=["user"], **question)

    [asked] = (await sending)["toolCalls"]
    assert (asked["toolName"], asked["input"]) == ("talkway-question", question)
    await chat.call("addToolOutput", {"toolCallId": asked["toolCallId"], "output": 3})
    assert (await worker.record("resume"))["value"] == 3
    await write(worker, claim, 1, "Three")
    await chat.until(lambda state: texts(state)[1] == "Better. Three")
    await worker.ok("finish-message", **claim, content="Three it is.")
    await worker.ok("end-run", **claim, outcome="completed")
    state = await chat.until(answered_with("Better. Three it is."))
    assert {"source-url", "data-seats"} < {part["type"] for part in state["messages"][1]["parts"]}
    await assert_history_is_as_streamed(node, chat)


@both_transports
async def test_a_mark_parts_an_interrupted_answer_from_its_retry(node, stock, transport):
    worker, chat = await own_agent(node), await stock.chat(node, transport)
    sending = chat.begin("sendMessage", {"text": "Which day?"})
    claim = await claimed(worker)
    await write(worker, claim, 0, "It is Sun")
    await chat.until(lambda state: texts(state)[1:] == ["It is Sun"])
    await interrupt_and_retry(worker, claim)

    parts = (await sending)["messages"][1]["parts"]
    assert [part.get("text", part["type"]) for part in parts] == [
        *("step-start", "It is Sun", "data-talkway-interrupted"),
        *("step-start", "It is Monday."),
    ]
    await assert_history_is_as_streamed(node, chat)


@both_transports
async def test_attachments_are_stored_once_and_reach_the_model(node, model, stock, transport):
    image = {"mediaType": "image/png", "url": f"data:image/png;base64,{encoded(PNG)}"}
    notes = {"mediaType": "text/plain", "url": "data:text/plain,disk%20full"}
    files = [
        {"type": "file", "filename": "a.png"} | image,
        {"type": "file", "filename": "n"} | notes,
    ]
    olga, chat = await node.join("olga", "operator"), await stock.chat(node, transport)
    await chat.call("sendMessage", {"text": "Look", "files": files})
    assert "disk full" in said_to(model)[-1]
    assert encoded(PNG) in json.dumps(model.requests[-1])

    served = (await history(node))["messages"]
    inline, linked, _ = served[0]["parts"]
    assert inline == files[0]
    async with node.http("ada") as http:
        assert (await http.get(linked["url"])).content == b"disk full"
    reloaded = await stock.chat(node, transport, messages=served)
    assert (await reloaded.call("regenerate"))["error"] is None
    await olga.record("run-ended", nth=2)
    assert len(olga.records("user-message")) == 1


@both_transports
async def test_edits_and_regenerations_replace_what_followed(node, model, stock, transport):
    for number in range(7):
        model.reply(Say(f"A{number}"))
    chat = await stock.chat(node, transport)
    first = (await chat.call("sendMessage", {"text": "One"}))["messages"][0]["id"]
    await chat.call("sendMessage", {"text": "Two"})

    async def assert_everyone_has(state, *expected):
        assert texts(state) == texts(await history(node)) == list(expected)
        assert said_to(model) == list(expected[:-1])

    await assert_everyone_has(await chat.call("regenerate"), "One", "A0", "Two", "A2")
    for text, answer in [("Uno", "A3"), ("Eins", "A4")]:
        state = await chat.call("sendMessage", {"text": text, "messageId": first})
        await assert_everyone_has(state, text, answer)

    reloaded = await stock.chat(node, transport, messages=(await history(node))["messages"])
    older = (await reloaded.call("sendMessage", {"text": "Zwei"}))["messages"][1]["id"]
    await assert_everyone_has(await reloaded.call("regenerate", {"messageId": older}), "Eins", "A6")


async def test_a_failed_run_is_an_error_and_regenerate_retries_it(node, model, stock):
    model.reply(HttpError(401, body={"error": {"message": "secret key sk-1"}}))
    model.reply(Say("Cut"), Length())
    chat = await stock.chat(node, "ws")
    state = await chat.call("sendMessage", {"text": "Go"})
    served = await history(node)
    error = served["messages"][1]["metadata"]["error"]
    assert (state["status"], state["error"]) == ("error", "{code}: {message}".format(**error))
    assert "sk-1" not in json.dumps([state, served])
    state = await chat.call("regenerate")
    assert (texts(state), state["finishes"][-1]) == (["Go", "Cut"], "length")


async def test_a_message_sent_during_another_run_gets_its_own_answer(node, model, stock):
    model.reply(Say("For the tab. "), hold := Hold(), Say("Still."))
    model.reply(Say("For the chat."))
    tab, chat = await node.join("ada"), await stock.chat(node, "ws")
    await tab.ok("send-message", content="First")
    sending = chat.begin("sendMessage", {"text": "Second"})
    await tab.record("user-message", nth=2)
    hold.release()
    assert texts(await sending) == ["Second", "For the chat."]


async def test_a_person_answers_through_the_history(node, stock):
    chat = await stock.chat(node, "http")
    await chat.call("sendMessage", {"text": "Hi"})
    olga = await node.join("olga", "operator", name="Olga")
    await olga.ok("hand-over", to="human")
    state = await chat.call("sendMessage", {"text": "Help"})
    assert (state["status"], texts(state)[-1]) == ("ready", "Help")
    await olga.ok("add-note", content="A note")
    await olga.ok("reply", content="I'm here.")
    await olga.ok("redact", record=state["messages"][0]["id"])

    served = await history(node)
    assert texts(served) == ["", DEFAULT_ANSWER, "Help", "I'm here."]
    assert served["messages"][-1]["metadata"]["author"]["name"] == "Olga"
    await chat.call("validate", served["messages"])


async def test_history_comes_in_pages_that_honour_later_edits(start, model, stock):
    node = await start(limits={"frame_bytes": 8192, "record_bytes": 2048, "open_wait_bytes": 2048})
    ada = await node.join("ada")
    for number in range(16):
        await ada.ask(f"Q{number}", id=f"q{number}")
    await ada.ask("Instead", supersedes="q11")
    pages = [await history(node)]
    while "before" in pages[0]:
        pages.insert(0, await history(node, before=pages[0]["before"]))
    assert len(pages) > 2
    questions = [*(f"Q{number}" for number in range(11)), "Instead"]
    expected = [text for question in questions for text in (question, DEFAULT_ANSWER)]
    assert [text for page in pages for text in texts(page)] == expected


async def test_pages_keep_what_a_regeneration_left_and_drop_a_chain_of_edits(start, model, stock):
    node = await start(limits={"frame_bytes": 4096, "record_bytes": 2048, "open_wait_bytes": 2048})
    ada, edited = await node.join("ada"), None
    for number in range(8):
        ended = await ada.ask(f"Q{number}", id=f"q{number}", supersedes=edited)
        edited = f"q{number}"
    appended = [f"A{number}" for number in range(24)]
    for number, text in enumerate(appended):
        await ada.ok("append-message", content=text)
        if number % 12 == 11:
            run = (await ada.ok("regenerate", run=ended["run"]))["run"]
            ended = await ada.record("run-ended", run=run)
    pages = [await history(node)]
    while "before" in pages[0]:
        pages.insert(0, await history(node, before=pages[0]["before"]))
    assert len(pages) > 1
    assert [text for page in pages for text in texts(page)] == ["Q7", *appended, DEFAULT_ANSWER]


@both_transports
async def test_a_refusal_reaches_the_chat_as_its_error(node, stock, transport):
    await (await node.join("ada")).ask("Mine")
    for chat, code in [
        (await stock.chat(node, transport, "bob"), "forbidden"),
        (await stock.chat(node, transport, "ada", "viewer"), "forbidden"),
        (await stock.chat(node, transport, token="not a token"), "unauthorized"),
        (await stock.chat(node, transport, id="no spaces"), "invalid"),
    ]:
        state = await chat.call("sendMessage", {"text": "Let me in"})
        assert (state["status"], state["error"].partition(":")[0]) == ("error", code)
    assert [r["kind"] for r in await node.records()].count("user-message") == 1


@both_transports
async def test_a_lookup_streams_as_a_private_call(start, model, stock, transport):
    node = await start(context={"recall_tool": True})
    chat = await stock.chat(node, transport)
    model.reply(Say("Noted."), ROLLBACK)
    await chat.call("sendMessage", {"text": "Go"})
    model.reply(Call("search_history", {"query": "version"}))
    state = await chat.call("sendMessage", {"text": "Which is it now?"})
    assert '"version\\":41' in said_to(model)[-1].replace(" ", "")
    assert (texts(state)[-1], tools(state)[-1]["type"]) == (DEFAULT_ANSWER, "tool-search_history")
    assert "version" not in json.dumps([state, await history(node)])
    await assert_history_is_as_streamed(node, chat)
