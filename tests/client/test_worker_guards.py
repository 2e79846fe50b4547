"""Workers under hooks and budgets."""

import asyncio

import pytest

from talkway_client import RunFailed, TalkwayError
from talkway_protocol.base import Usage
from tests.client.stage import of_kind, said

pytestmark = pytest.mark.usefixtures("quiet")


def check(message):
    if "secret" in message["text"]:
        return {"refuse": "Not that."}
    return {"text": message["text"].replace("darn", "****")}


def hooked(on):
    return pytest.mark.settings(model=None, hooks=[{"on": on, "function": f"{__name__}:check"}])


async def idle(worker, serving):
    """Returns once the worker has done all that it will do about its runs."""
    worker.stop()
    await serving


@hooked("user-message")
async def test_a_refused_message_raises_with_the_hooks_words(stage):
    chat = await stage.join("ada")
    await chat.append("Oh darn")
    with pytest.raises(TalkwayError) as refused:
        await chat.send("My secret")
    assert (refused.value.code, refused.value.message) == ("refused", "Not that.")
    assert said(chat) == ["Oh ****"]


@hooked("answer")
@pytest.mark.parametrize("writes", [["Oh darn. It is"], ["Oh da", "rn.", " It is"]])
async def test_a_sentence_is_shown_once_it_is_whole_wherever_the_writes_end(stage, writes):
    go_on = asyncio.Event()

    async def turn(run):
        for text in writes:
            await run.write(text)
        await go_on.wait()
        await run.write(" late")

    await stage.serve(turn)
    chat = await stage.join("ada")
    sent = await chat.send("Go")
    await chat.until(lambda: chat.drafts and chat.drafts[0].text.strip() == "Oh ****.")
    go_on.set()
    assert (await chat.answer(sent)).text == "Oh ****. It is late"


@hooked("answer")
@pytest.mark.parametrize("where", ["sentence", "rest", "content"])
async def test_a_refused_answer_ends_quietly(stage, where):
    async def turn(run):
        if where == "content":
            await run.finish("A secret")
        await run.write("A secret")
        if where == "sentence":
            await run.write(". And")
            await asyncio.Event().wait()

    working = await stage.serve(turn)
    chat = await stage.join("ada")
    with pytest.raises(RunFailed) as failed:
        await chat.answer(await chat.send("Go"))
    await idle(*working)
    assert (failed.value.code, failed.value.message) == ("refused", "Not that.")
    assert "secret" not in repr(chat.records)


@pytest.mark.settings(model=None, budgets=[{"per": "user", "tokens": 100, "every": "month"}])
@pytest.mark.parametrize("tool", ["look", "rollback"], ids=["same claim", "next claim"])
async def test_a_run_past_its_budget_ends_quietly(stage, tool):
    def look():
        pass

    def rollback():
        pass

    async def turn(run):
        await run.model_input()
        run.call(tool)
        await run.finish(usage=Usage(prompt_tokens=500))

    working = await stage.serve(turn, tools=[look, rollback])
    chat, console = await stage.join("ada"), await stage.join("olga", "operator")
    sent = await chat.send("Go")
    if tool == "rollback":
        await console.approve(await console.next_wait())
    with pytest.raises(RunFailed, match="budget_exceeded") as failed:
        await chat.answer(sent)
    await idle(*working)
    assert failed.value.resets_at.day == 1


@pytest.mark.settings(model=None)
async def test_the_log_and_the_usage_name_the_workers_model(stage):
    async def turn(run):
        await run.model_input(model="large")
        await run.finish("One", usage=Usage(prompt_tokens=5, completion_tokens=1))
        await run.model_input()
        await run.finish("Two", usage=Usage(prompt_tokens=7, completion_tokens=1), model="fallback")

    await stage.serve(turn)
    shop = await stage.connect("shop", "app")
    console = await stage.join("olga", "operator")
    await console.answer(await console.send("Go"))
    assert [each.model for each in of_kind(console, "model-call")] == ["large", "large"]
    used = {each.model: each.prompt_tokens for each in await shop.usage()}
    assert used == {"large": 5, "fallback": 7}
