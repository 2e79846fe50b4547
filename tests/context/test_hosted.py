"""Hosted compaction and chaining, against the mock's Responses route."""

import json

import pytest

from harness.model import SUMMARY, Call, HttpError, NoUsage, Say
from tests.context.talking import THRESHOLD, compacting, fill, lookup, overflow, summaries

HOSTED = {"api": "responses", "hosted_compaction": True, "max_retries": 0}


@pytest.fixture
def filled(start):
    async def filled(method, model=HOSTED, **context):
        node = await start([lookup], model=model, context=compacting(method=method, **context))
        olga = await node.join("olga", "operator")
        await fill(olga)
        olga.node = node
        return olga

    return filled


def item_types(request):
    return [item["type"] for item in request["input"]]


async def test_the_endpoints_output_is_the_next_window(filled, model):
    olga = await filled("hosted-endpoint")
    await olga.ask(overflow())
    compact, answer = model.requests[-2:]
    assert "old2." in json.dumps(compact)
    assert "new." not in json.dumps(compact)
    assert item_types(answer)[0] == "compaction"
    assert "old2." not in json.dumps(answer)
    assert answer["store"] is False

    done = await olga.record("compaction-completed", method="hosted-endpoint")
    assert "summary" not in done
    assert answer["input"][0]["encrypted_content"] not in json.dumps(olga.frames)

    await fill(olga, "later")
    assert (
        item_types([each for each in model.requests if "stream" not in each][1])[0] == "compaction"
    )
    assert not summaries(model)


async def test_a_failing_endpoint_refuses_the_message(filled, model):
    olga = await filled("hosted-endpoint")
    model.reply_to_compact(HttpError(500))
    assert await olga.refused("send-message", content=overflow()) == "compaction_failed"


@pytest.mark.parametrize("drops", [False, True])
async def test_inline_items_go_on_and_older_ones_only_if_asked(filled, model, drops):
    olga = await filled("hosted-inline", drop_before_compaction=drops)
    model.reply(Call("lookup"))
    assert (await olga.ask(overflow()))["outcome"] == "completed"
    await olga.record("compaction-completed", method="hosted-inline")
    await olga.ask("Next.")

    request = model.requests[-1]
    assert request["context_management"] == [{"type": "compaction", "compact_threshold": THRESHOLD}]
    assert item_types(request).count("compaction") == 1
    assert ("old0." in json.dumps(request)) != drops
    assert "found" in model.prompts[-1].text
    assert not summaries(model)


async def test_inline_compaction_outlasts_a_history_larger_than_the_window(filled, model):
    model.context_window = 3000
    limits = {"context_window": 3000, "max_output_tokens": 100}
    olga = await filled("hosted-inline", HOSTED | limits)
    for number in range(10):
        model.reply(Say("Fine."), *[NoUsage()] * (number > 5))
        assert (await olga.ask(overflow(number)))["outcome"] == "completed"
    assert not any(
        omission["reason"] == "window"
        for call in olga.records("model-call")
        for omission in call["omitted"]
    )


async def test_a_route_that_ignores_the_request_gets_a_summary_before_overflow(filled, model):
    model.context_window = 3000
    limits = {"context_window": 3000, "max_output_tokens": 100}
    ignoring = {"extra_body": {"context_management": []}}
    olga = await filled("hosted-inline", HOSTED | limits | ignoring)
    for number in range(3):
        assert (await olga.ask(overflow(number)))["outcome"] == "completed"
    assert SUMMARY["state"][0] in model.prompts[-1].text


@pytest.mark.parametrize("method", ["hosted-inline", "hosted-endpoint"])
@pytest.mark.parametrize("obstacle", ["refused", "not-declared", "no-opaque-state"])
async def test_a_summary_stands_in_where_hosting_is_not_possible(filled, model, method, obstacle):
    model.hosted = obstacle != "refused"
    route = HOSTED | {"hosted_compaction": obstacle != "not-declared"}
    olga = await filled(method, route, store_opaque=obstacle != "no-opaque-state")
    assert (await olga.ask(overflow()))["outcome"] == "completed"
    assert (await olga.record("compaction-completed"))["method"] == "summary"
    assert SUMMARY["state"][0] in model.prompts[-1].text


@pytest.mark.parametrize("change", [{"name": "another"}, {"api": "anthropic"}])
async def test_what_another_model_compacted_is_compacted_again(filled, start, model, change):
    olga = await filled("hosted-endpoint")
    await olga.ask(overflow())
    node = await start(model=HOSTED | change, context=compacting(method="hosted-endpoint"))
    olga = await node.join("olga", "operator")
    before = len(model.requests)
    assert (await olga.ask("And now?"))["outcome"] == "completed"
    assert ["old0." in json.dumps(request) for request in model.requests[before:]] == [True, False]


async def test_a_chain_sends_only_what_is_new_and_is_rebuilt_when_lost(start, model):
    node = await start(model={"api": "responses", "chain_responses": True})
    ada = await node.join("ada")
    await ada.ask("First")
    await ada.ask("Second")
    assert model.requests[-1]["previous_response_id"]
    assert len(model.requests[-1]["input"]) == 1

    model.stored.clear()
    assert (await ada.ask("Third"))["outcome"] == "completed"
    assert "previous_response_id" not in model.requests[-1]
    assert model.prompts[-1].messages[0].text == "First"
    await ada.ask("Fourth")
    assert len(model.requests[-1]["input"]) == 1


async def test_an_item_of_another_agents_model_turns_nothing_off(start, model):
    agents = {"models": {"small": {"name": "cheap"}}, "agents": {"billing": {"model": "small"}}}
    node = await start(
        [lookup], model=HOSTED, context=compacting(method="hosted-endpoint"), **agents
    )
    olga = await node.join("olga", "operator")
    await fill(olga)
    await olga.ask(overflow())
    await olga.ok("hand-over", to="agent", agent="billing")
    assert (await olga.ask("And now?"))["outcome"] == "completed"
    assert [each["method"] for each in olga.records("compaction-completed")] == [
        "hosted-endpoint"
    ] * 2
