"""Your own agent, against a real gateway with no model."""

import asyncio
from decimal import Decimal

import pytest

from harness.waiting import eventually
from talkway_client import Call, Run, RunFailed, TalkwayError
from talkway_protocol.base import Usage
from tests.client.stage import of_kind, said

pytestmark = pytest.mark.settings(model=None)


def calling(*calls):
    """A turn that makes these calls, and then tells their results."""

    async def turn(run):
        results = [each.text for each in (await run.model_input()).messages if each.role == "tool"]
        await run.write(" | ".join(results) or "On it.")
        for call in () if results else calls:
            run.call(*call)

    return turn


async def test_a_turn_streams_and_stores_its_message(stage):
    go_on = asyncio.Event()

    async def turn(run):
        await run.think("Hm.")
        await run.write(f"{run.principal.id} said {await run.text()} \ud83d")
        await go_on.wait()
        await run.write("\ude00")
        await run.finish(usage=Usage(prompt_tokens=7), metadata={"trace": 1})

    await stage.serve(turn)
    chat = await stage.join("ada")
    sent = await chat.send("hi")
    await chat.until(lambda: chat.drafts)
    go_on.set()
    (message,) = (await chat.answer(sent)).messages
    assert (said(chat)[-1], message.usage.prompt_tokens) == ("ada said hi 😀", 7)


@pytest.mark.parametrize("decision", ["approve", "deny"])
async def test_a_gated_tool_runs_only_after_its_approval(stage, decision):
    ran = []

    def rollback(service: str, share: Decimal, run: Run, call: Call):
        ran.append((service, share, run.principal.id, call.id))
        return "done"

    arguments = '{"service": "api", "share": 0.1, "run": "forged"}'
    await stage.serve(calling(("rollback", arguments)), tools=[rollback])
    chat, console = await stage.join("ada"), await stage.join("olga", "operator")
    sent = await chat.send("Go")
    wait = await console.next_wait("approval")
    await console.until(lambda: console.state.run.status == "waiting")
    assert ran == []

    await getattr(console, decision)(wait, reason="It is Friday.")
    text = (await chat.answer(sent)).text
    assert text == "".join([piece async for piece in chat.stream(sent)])
    if decision == "approve":
        assert (ran, "done" in text) == ([("api", Decimal("0.1"), "ada", wait.call)], True)
    else:
        assert (ran, "It is Friday." in text) == ([], True)


async def test_whatever_a_tool_does_ends_as_a_result(stage):
    met = asyncio.Barrier(2)

    async def meet():
        await met.wait()

    async def hang():
        await asyncio.Event().wait()

    async def fail():
        raise OSError("disk full")

    async def odd():
        return [b"\xff", float("nan")]

    async def huge():
        return "x" * 2**21

    tools = [meet, hang, fail, odd, huge]
    calls = [("meet",), *((tool.__name__,) for tool in tools), ("fail", {"x": 1}), ("nothing",)]
    await stage.serve(calling(*calls), tools=tools, tool_timeout=1)
    console = await stage.join("olga", "operator")
    await console.answer(await console.send("Go"))
    results = [each for each in console.transcript.records() if each.kind == "tool-result"]
    expected = [
        ("ok", "null"),
        ("ok", "null"),
        ("error", "no result in 1 s"),
        ("error", "disk full"),
        ("ok", '["_w==","NaN"]'),
        ("error", "could not be stored"),
        ("error", "Unexpected keyword argument"),
        ("error", "no tool named nothing"),
    ]
    for result, (status, words) in zip(results, expected, strict=True):
        assert result.status == status
        assert words in result.result_json


async def test_a_framework_that_runs_its_own_tools_is_gated_too(stage):
    ran = []

    def rollback(service):
        ran.append(service)
        return f"{service} is back"

    async def turn(run):
        if run.checkpoint is None:
            run.checkpoint = ["api", "db"]
            for service in run.checkpoint:
                run.call("rollback", {"service": service}, external_id=service)
            await run.finish()
            await run.execute("api", rollback)
        else:
            for call in [*run.checkpoint, "api"]:
                await run.write(await run.execute(call, rollback))

    await stage.serve(turn)
    console = await stage.join("olga", "operator")
    sent = await console.send("Go")
    await console.until(lambda: console.state.run.status == "waiting")
    assert ran == []
    await console.approve(await console.next_wait())
    await console.deny(await console.next_wait(), reason="Not the db.")
    text = (await console.answer(sent)).text
    assert (ran, text.count("api is back"), text.count("Not the db.")) == (["api"], 2, 1)


async def test_a_non_blocking_approval_is_carried_out_by_a_later_run(stage):
    refunds = []

    def refund():
        refunds.append("paid")

    await stage.serve(calling(("refund",)), tools=[refund])
    console = await stage.join("olga", "operator")
    await console.answer(await console.send("Go"))
    assert refunds == []
    await console.answer(await console.approve(await console.next_wait()))
    assert refunds == ["paid"]


async def test_questions_are_checked_against_their_schema_and_each_answer_is_told_once(stage):
    told = []

    async def turn(run):
        told.append([(each.external_id, each.value) for each in run.decisions])
        if len(told) < 3:
            await run.write("I need a number.")
            await run.ask("How many?", schema={"type": "integer"}, external_id=f"q{len(told)}")

    await stage.serve(turn)
    chat = await stage.join("ada")
    sent = await chat.send("Scale up")
    wait = await chat.next_wait("input")
    assert (wait.prompt, said(chat)[-1]) == ("How many?", "I need a number.")
    with pytest.raises(TalkwayError, match="invalid") as refused:
        await chat.respond(wait, "three")
    assert refused.value.details["problems"] == [{"path": [], "keyword": "type"}]
    await chat.respond(wait, 3)
    await chat.respond(await chat.next_wait(), 0)
    await chat.answer(sent)
    assert told == [[], [("q1", 3)], [("q2", 0)]]


async def test_an_escalation_reaches_the_inbox_and_no_run_starts_until_it_is_handed_back(stage):
    async def turn(run):
        await run.write(f"You said {await run.text()}.")
        if await run.text() == "help":
            await run.escalate()

    await stage.serve(turn)
    chat, olga = await stage.join("ada"), await stage.connect("olga", "operator")
    inbox = await olga.inbox()
    await chat.answer(await chat.send("help"))
    assert chat.state.handler == "human"
    assert (await inbox.until(lambda: inbox.needing_attention))[0].escalated

    later = await chat.send("thanks")
    assert later.run is None
    await olga.conversation("c").hand_back()
    assert (await chat.answer(later)).text == "You said thanks."


@pytest.mark.parametrize(
    ("error", "code", "message"),
    [
        (KeyError("sk-secret"), "agent_error", "The agent failed."),
        (RunFailed("no_credit", "Top up first."), "no_credit", "Top up first."),
    ],
)
async def test_an_exception_fails_the_run_and_the_next_is_answered(stage, error, code, message):
    async def turn(run):
        await run.write("Well")
        if await run.text() == "fail":
            raise error

    await stage.serve(turn)
    chat = await stage.join("ada")
    with pytest.raises(RunFailed) as caught:
        await chat.answer(await chat.send("fail"))
    assert (caught.value.code, caught.value.message) == (code, message)
    assert said(chat) == ["fail", "Well"]
    assert "sk-secret" not in repr(chat.records)
    assert (await chat.answer(await chat.send("again"))).outcome == "completed"


async def test_a_cancel_stops_the_turn(stage):
    stopped = asyncio.Event()

    async def turn(run):
        await run.write("Half")
        try:
            await asyncio.Event().wait()
        finally:
            stopped.set()

    await stage.serve(turn)
    chat = await stage.join("ada")
    sent = await chat.send("Go")
    await chat.until(lambda: chat.drafts)
    await chat.cancel(sent.run)
    await stopped.wait()
    assert (await chat.answer(sent)).text == "Half"


async def test_a_model_input_larger_than_a_frame_arrives_whole(stage):
    async def turn(run):
        await run.write(str(len((await run.model_input()).to_json()) // 2**20))

    await stage.serve(turn)
    chat = await stage.join("ada")
    # Each of these takes six bytes as JSON, and one of a token's four.
    for _ in range(6):
        await chat.append("a" + "\x01" * 35_000)
    assert (await chat.answer(await chat.send("Go"))).text == "1"


async def test_a_busy_worker_takes_runs_in_turn_and_a_stopped_one_finishes_those_in_hand(stage):
    working, go_on = [], asyncio.Semaphore(0)

    async def turn(run):
        working.append(run.conversation_id)
        await go_on.acquire()

    worker, serving = await stage.serve(turn, concurrency=2)
    ada = await stage.connect("ada")
    chats = [await ada.join(name) for name in "abcd"]
    for chat in chats:
        await chat.send("Go")
    await eventually(lambda: len(working) == 2)
    go_on.release()
    await eventually(lambda: len(working) == 3)

    worker.stop()
    go_on.release()
    go_on.release()
    await serving
    await eventually(lambda: sum(len(of_kind(chat, "run-ended")) for chat in chats) == 3)
    assert len(working) == 3


@pytest.mark.settings(model=None, tools=[{"name": "locate", "client": True}])
async def test_a_client_tool_answers_a_workers_call(stage):
    await stage.serve(calling(("locate",)), tools=[])
    chat = await stage.join("ada")
    sent = await chat.send("Where am I?")
    await chat.respond(await chat.next_wait("client-tool"), "Oslo")
    assert "Oslo" in (await chat.answer(sent)).text


async def test_a_worker_keeps_room_for_a_newcomer_while_anothers_runs_queue(stage):
    working, go_on = [], asyncio.Event()

    async def turn(run):
        working.append(run.principal.id)
        await go_on.wait()

    await stage.serve(turn, concurrency=4)
    ada = await stage.connect("ada")
    for name in "uvwxyz":
        await (await ada.join(name)).send("Go")
    await (await stage.join("bob")).send("Go")
    await eventually(lambda: len(working) == 4)
    assert sorted(working) == ["ada", "ada", "ada", "bob"]
    go_on.set()
    await eventually(lambda: len(working) == 7)
