"""Steering, progress, notices and sources, through the client and your own agent."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from talkway_client import Call, Run, TalkwayError
from talkway_protocol.content import text_of
from tests.client.stage import of_kind, said

pytestmark = pytest.mark.settings(model=None, tools=[{"name": "slow", "visible": True}])


class Agent:
    """Calls `slow` once, and then repeats what the user has said."""

    def __init__(self):
        self.released, self.seen = asyncio.Event(), []

    async def turn(self, run):
        messages = (await run.model_input()).messages
        self.seen.append((run.attempt, await run.text()))
        if any(each.role == "tool" for each in messages):
            await run.write(" ".join(text_of(m.content) for m in messages if m.role == "user"))
        else:
            run.call("slow")

    async def slow(self, run: Run):
        await run.progress("Half")
        run.cite("https://wiki.example", "Wiki")
        await self.released.wait()


async def test_a_sender_tells_stored_from_taken(stage, quiet):
    agent = Agent()
    await stage.serve(agent.turn, tools=[agent.slow])
    chat = await stage.join("ada")
    first = await chat.send("Go.")
    assert list((await chat.until(lambda: chat.progress)).values()) == ["Half"]
    stored = await chat.send("Hurry.", when_busy="steer")
    taken = asyncio.create_task(chat.taken(stored))
    await chat.history()
    assert (stored.steers, stored.run, taken.done()) == (first.run, None, False)

    agent.released.set()
    answer = await chat.answer(stored)
    assert (await taken, answer.run, answer.text) == (first.run, first.run, "Go. Hurry.")
    assert agent.seen == [(1, "Go."), (2, "Go.\n\nHurry.")]
    assert ([source.title for source in answer.sources], chat.progress) == (["Wiki"], {})


async def test_whoever_waits_for_an_answer_follows_an_edit_and_hears_of_a_withdrawal(stage):
    agent = Agent()
    await stage.serve(agent.turn, tools=[agent.slow])
    chat = await stage.join("ada")
    first = await chat.send("Go.")
    with pytest.raises(TalkwayError, match="too_late"):
        await chat.send("Stay.", supersedes=first.id, if_waiting=True)
    typo, unwanted = await chat.send("Tanks."), await chat.send("No.")
    await chat.send("Thanks.", supersedes=typo.id, if_waiting=True)
    await chat.withdraw(unwanted)
    agent.released.set()
    assert (await chat.answer(typo)).text == "Go. Thanks."
    with pytest.raises(TalkwayError, match="withdrawn"):
        await chat.answer(unwanted)


async def test_a_loop_that_never_reads_the_input_again_leaves_the_message_to_the_next_run(
    stage, quiet
):
    ran, steered = [], asyncio.Event()

    async def turn(run):
        if "Stop." in await run.text():
            await run.write("Stopped.")
            return
        await run.model_input()
        for step in range(35):
            if step == 1:
                await steered.wait()
            run.call("deploy", external_id=str(step))
            await run.finish()
            await run.execute(str(step), lambda step=step: ran.append(step))

    await stage.serve(turn)
    chat = await stage.join("ada")
    go = await chat.send("Go.")
    await chat.until(lambda: of_kind(chat, "tool-result"))
    stop = await chat.send("Stop.", when_busy="steer")
    steered.set()
    assert ((await chat.answer(stop)).text, ran, of_kind(chat, "run-steered")) == (
        "Stopped.",
        [0],
        [],
    )
    assert (await chat.answer(go)).outcome == "cancelled"


async def test_a_tools_own_threads_report_by_naming_its_call(stage, quiet):
    released, late = threading.Event(), []

    def upload(run: Run, call: Call):
        with ThreadPoolExecutor() as pool:
            pool.submit(run.progress, "Half", call=call).result()
            pool.submit(run.cite, "https://wiki.example", call=call.id).result()
            unnamed = pool.submit(run.progress, "Whose?").exception()
        late.append(lambda: run.progress("Late", call=call))
        released.wait()
        return str(unnamed)

    async def turn(run):
        if late:
            late[0]()
            await run.write((await run.model_input()).messages[-1].text)
        else:
            run.call("upload")

    await stage.serve(turn, tools=[upload])
    chat = await stage.join("olga", "operator")
    sent = await chat.send("Go.")
    try:
        await chat.until(lambda: list(chat.progress.values()) == ["Half"])
    finally:
        released.set()
    answer = await chat.answer(sent)
    assert "pass its Call as call=" in answer.text
    assert [source.url for source in answer.sources] == ["https://wiki.example"]


async def test_each_calls_progress_is_its_own_and_outlives_its_node(stage, spawn):
    released = asyncio.Event()

    async def copy(name: str, run: Run):
        await asyncio.to_thread(run.progress, name * 2000)
        await released.wait()

    async def turn(run):
        if (await run.model_input()).messages[-1].role == "user":
            run.call("copy", {"name": "a"})
            run.call("copy", {"name": "b"})

    first, second = [await spawn(agent={"external": True}) for _ in "12"]
    proxy = await stage.proxy()
    proxy.target_port = first.port
    await stage.serve(turn, tools=[copy], via=proxy)
    chat = await stage.join("olga", "operator", via=proxy)
    sent = await chat.send("Go.")
    await chat.until(lambda: len(chat.progress) == 2)
    proxy.target_port = second.port
    first.kill()
    late = await stage.join("omar", "operator", via=proxy)
    await late.until(lambda: len(late.progress) == 2)
    texts = [late.progress[call.id] for call in of_kind(late, "tool-call")]
    assert texts == ["a" * 1000, "b" * 1000]
    released.set()
    assert (await chat.answer(sent)).outcome == "completed"


async def test_a_job_posts_its_result_after_its_run_and_the_agent_answers_that(stage, quiet):
    runs = []

    async def turn(run):
        runs.append(run)
        notices = [text_of(notice.content) for notice in await run.notices()]
        await run.write(f"For {run.principal.id}: {await run.text()}{notices}")

    await stage.serve(turn)
    chat = await stage.join("ada")
    await chat.answer(await chat.send("Export it"))
    await chat.answer(await runs[0].post_notice("Exported.", answer=True))
    assert said(chat)[1:] == ["For ada: Export it[]", "Exported.", "For worker: ['Exported.']"]
    with pytest.raises(RuntimeError, match="running tool"):
        runs[0].progress("Late")


async def test_a_tool_that_reads_the_input_takes_nothing(stage, quiet):
    agent, read = Agent(), []

    async def slow(run: Run):
        await agent.released.wait()
        read.append(str(await run.model_input()))

    await stage.serve(agent.turn, tools=[slow])
    chat = await stage.join("ada")
    await chat.send("Go.")
    await chat.until(lambda: of_kind(chat, "tool-started"))
    stored = await chat.send("Hurry.", when_busy="steer")
    agent.released.set()
    assert ((await chat.answer(stored)).text, "Hurry" in read[0]) == ("Go. Hurry.", False)
    assert of_kind(chat, "tool-result")[0].seq < of_kind(chat, "run-steered")[0].seq


async def test_a_message_that_is_read_and_left_gets_its_answer_from_the_next_run(stage, quiet):
    began, steered = asyncio.Event(), asyncio.Event()

    async def turn(run):
        if await run.text() == "Go.":
            began.set()
            await steered.wait()
            await run.model_input()
        else:
            await run.write("Hurrying.")

    await stage.serve(turn)
    chat = await stage.join("ada")
    await chat.send("Go.")
    await began.wait()
    stored = await chat.send("Hurry.", when_busy="steer")
    steered.set()

    async def streamed():
        return "".join([text async for text in chat.stream(stored)])

    answer, text = await asyncio.gather(chat.answer(stored), streamed())
    assert (answer.text, text, len(of_kind(chat, "run-steered"))) == ("Hurrying.", "Hurrying.", 1)


@pytest.mark.settings(model=None, nodes=2)
async def test_a_turn_is_taken_again_if_a_late_request_took_a_message_behind_its_back(stage, quiet):
    read, taken = asyncio.Event(), asyncio.Event()

    async def turn(run):
        newest = (await run.model_input()).messages[-1]
        read.set()
        await taken.wait()
        if newest.role == "user":
            run.call("deploy", {"cluster": text_of(newest.content)})

    await stage.serve(turn)
    chat = await stage.join("olga", "operator")
    await chat.send("production")
    await read.wait()
    stored = await chat.send("staging", when_busy="steer")
    late = await stage.nodes[1].connect("worker", "agent")
    await late.ok("model-input", claim=of_kind(chat, "run-claimed")[0].id)
    taken.set()
    assert (await chat.answer(stored)).outcome == "completed"
    assert [call.arguments_json for call in of_kind(chat, "tool-call")] == ['{"cluster":"staging"}']
