"""Strategies, exclusion, client context and the estimate, through a gateway."""

import json

import pytest

from harness.gateway import running, settings_for
from harness.model import APIS, DEFAULT_ANSWER, Call, ReportUsage, Say, Think
from tests.context.history import COMPACTION, NONE, words
from tests.context.talking import delete, lookup, overflow, seqs

SMALL = {"context_window": 2000, "max_output_tokens": 100}


def omitted(call, reason):
    return seqs(next(each["ranges"] for each in call["omitted"] if each["reason"] == reason))


async def test_windowing_keeps_exactly_so_many_messages_and_says_what_left(start, model):
    olga = await (await start(context={"max_messages": 3})).join("olga", "operator")
    for text in ("About ORD-17.", "Two.", "Three."):
        await olga.ask(text)
    carried, *kept = (message.text for message in model.prompts[-1].messages)
    assert kept == ["Two.", DEFAULT_ANSWER, "Three."]
    assert "ORD-17" in carried
    first = olga.records("user-message")[0]
    assert first["seq"] in omitted(olga.records("model-call")[-1], "window")
    assert len(model.prompts) == 3


async def test_none_fails_clearly_once_the_conversation_does_not_fit(start, model):
    ada = await (await start(context={"strategy": "none"}, model=SMALL)).join("ada")
    ends = [await ada.ask(overflow()) for _ in range(4)]
    assert [end["outcome"] for end in ends] == ["completed"] * 3 + ["failed"]
    assert ends[-1]["error"]["code"] == "context_too_long"
    assert "sends whole" in ends[-1]["error"]["message"]


async def test_only_a_stored_strategy_is_locked(start):
    olga = await (await start()).join("olga", "operator")
    await olga.ask("Hello")
    await olga.ok("configure", settings={"contextStrategy": COMPACTION})
    await olga.ok("configure", settings={"compactionConfig": {"keepRecent": 1}})
    assert await olga.refused("configure", settings={"contextStrategy": NONE}) == "strategy_locked"


@pytest.mark.parametrize("strategy", ["windowing", "compaction"])
async def test_a_message_that_can_never_fit_fails_its_run_and_no_other(start, model, strategy):
    model.context_window = 2000
    ada = await (await start(context={"strategy": strategy}, model=SMALL)).join("ada")
    await ada.ask("Hello")
    assert (await ada.ask(words(5000)))["error"]["code"] == "context_too_long"
    assert (await ada.ask("Sorry"))["outcome"] == "completed"


@pytest.mark.parametrize("strategy", ["windowing", "compaction"])
async def test_too_long_shrinks_the_input_until_only_the_request_is_left(start, model, strategy):
    model.windows = {"mock": 2000}
    node = await start(context={"strategy": strategy}, summarizer={"name": "large"})
    olga = await node.join("olga", "operator")
    for number in range(4):
        assert (await olga.ask(overflow(number)))["outcome"] == "completed"
    assert len(model.rejections) == 1
    assert olga.records("model-call")[-1]["shrunkToTokens"] < 2000

    model.windows = {"mock": 10}
    assert (await olga.ask(overflow()))["error"]["code"] == "context_too_long"
    assert "lor" not in json.dumps(model.requests[-1]["messages"][:-1])
    model.rejections.clear()


async def test_a_result_that_is_too_large_is_clipped_with_a_mark(start, model):
    model.context_window = 2000
    olga = await (await start([lookup], model=SMALL)).join("olga", "operator")
    model.reply(Call("lookup", {"tokens": 9000}))
    assert (await olga.ask("Look"))["outcome"] == "completed"
    assert "clipped here" in model.prompts[-1].messages[-1].text
    assert words(9000) in (await olga.record("tool-result"))["resultJson"]
    assert olga.records("model-call")[-1]["trimmed"][0]["reason"] == "clipped"


async def test_a_special_token_is_plain_text(start, model):
    await (await (await start()).join("ada")).ask("<|endoftext|>")
    assert model.prompts[-1].text == "<|endoftext|>"


async def test_client_context_comes_from_the_latest_message_alone(start, model):
    ada = await (await start()).join("ada")
    await ada.ask("One", context={"page": "/cart"})
    assert "/cart" in model.prompts[-1].text
    assert "/cart" not in model.prompts[-1].system
    await ada.ok("append-message", content="Two", context={"page": "/help"})
    await ada.ask("Three")
    assert "page" not in model.prompts[-1].text


async def test_an_appended_messages_context_counts_while_it_is_the_latest(start, model):
    olga = await (await start()).join("olga", "operator")
    await olga.ok("hand-over", to="human")
    await olga.ok("send-message", content="One", context={"page": "/cart"})
    await olga.ok("append-message", content="Two", context={"page": "/help"})
    await olga.ok("hand-over", to="agent")
    await olga.record("run-ended")
    assert "/help" in model.prompts[-1].text
    assert "/cart" not in model.prompts[-1].text


@pytest.mark.parametrize("api", APIS)
async def test_a_signature_outlasts_a_restart_and_the_exclusion_of_reasoning(start, model, api):
    olga = await (await start([delete], model={"api": api})).join("olga", "operator")
    model.reply(Think("It is risky."), Call("delete", {"name": "tmp"}))
    await olga.ok("send-message", content="Delete tmp")
    wait = await olga.record("wait")
    await olga.record("run-released")

    olga = await (await start([delete], model={"api": api})).join("olga", "operator")
    await olga.ok("configure", settings={"selectiveExclusionConfig": {"excludeReasoning": True}})
    await olga.ok("resume", wait=wait["id"], decision="approve")
    assert (await olga.record("run-ended"))["outcome"] == "completed"
    assert model.prompts[-1].messages[-2].signatures
    await olga.ask("Thanks")
    assert "It is risky." not in json.dumps(model.requests[-1])


@pytest.mark.parametrize("except_current_run", [False, True])
async def test_excluding_results_keeps_the_calls(start, model, except_current_run):
    context = {"exclude_tool_results": True, "except_current_run": except_current_run}
    ada = await (await start([lookup], context=context)).join("ada")
    model.reply(Call("lookup"))
    await ada.ask("Look")
    assert ("found" in model.prompts[-1].text) == except_current_run
    await ada.ask("Again")
    assert "found" not in model.prompts[-1].text
    assert "lookup" in model.prompts[-1].text


async def test_reported_usage_counts_until_the_input_is_another(start, model):
    app = await (await start()).join("shop", "app")

    async def estimate(*steps):
        model.reply(Say("Fine."), *steps)
        await app.ask("Hello")
        return app.records("model-call")[-1]["estimate"]

    assert (await estimate(ReportUsage(5000)))["method"] == "bytes"
    corrected = await estimate(ReportUsage(0))
    assert corrected["method"] == "usage+bytes"
    assert 5000 < corrected["tokens"] < 5050
    await app.ok("set-instructions", text="Be kind.")
    assert (await estimate())["tokens"] < 100


async def test_a_users_own_agent_gets_its_input_without_a_model(tmp_path):
    async with running(settings_for(tmp_path, context={"max_messages": 1})) as node:
        ada, worker = await node.join("ada"), await node.join("worker", "agent")
        await ada.ok("append-message", content="Old.")
        run = (await ada.ok("send-message", content="New."))["run"]
        claim = (await worker.ok("claim-run", run=run))["claim"]
        shown = (await worker.ok("model-input", claim=claim))["input"]["messages"]
        assert shown == [{"role": "user", "content": [{"type": "text", "text": "New."}]}]
        assert (await worker.record("model-call"))["run"] == run
