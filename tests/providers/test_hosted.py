"""Hosted compaction and chaining on the Responses API."""

from contextlib import aclosing

import pytest

from harness.model import Call, Compact, HttpError, Say, Think, build_body, model_config
from talkway.agent.providers import ProviderError, create_provider
from talkway_protocol.model_input import OpaqueTurn
from tests.providers.scenes import ask, changed, played, request, turns_of, user

CONFIG = model_config("responses")


def kinds(body):
    return " ".join(item["type"] for item in body["input"])


async def compact(config):
    async with aclosing(create_provider(config)) as provider:
        return await provider.compact(request())


def test_nothing_is_stored_or_compacted_unless_asked():
    body = build_body(CONFIG, request())
    assert (body["store"], "context_management" in body) == (False, False)


def test_every_output_item_is_sent_on_unchanged():
    turns = played(CONFIG, Compact(), Think("Hm."), Say("Hi"), Call("rollback"))
    body = build_body(CONFIG, request(user(), *turns, compact_threshold=9000))
    assert kinds(body) == "message compaction reasoning message function_call function_call_output"
    assert body["input"][1:-1] == turns[0].provider_state["output"]
    assert body["input"][3]["phase"] == "commentary"


def test_reasoning_that_only_the_provider_could_hold_is_not_replayed():
    (turn,) = played(CONFIG, Think("Hm."), Say("Hi"))
    del turn.provider_state["output"][0]["encrypted_content"]
    assert kinds(build_body(CONFIG, request(user(), turn, user()))) == "message message message"


async def test_an_inline_compaction_can_replace_the_input_and_is_sent_once(model):
    config = model.config("responses")
    assert (await ask(config, request(compact_threshold=9000)))[1].compacted is None
    tokens, finished = await ask(config, request(user("word " * 200), compact_threshold=200))
    turns = [OpaqueTurn(provider_state=finished.compacted), *turns_of(tokens, finished), user()]
    await ask(config, request(*turns, compact_threshold=200))
    assert (kinds(model.requests[-1]), model.rejections) == ("compaction message message", [])


async def test_the_endpoint_gives_the_next_window_after_a_retry(model):
    config = model.config("responses")
    model.reply_to_compact(HttpError(503))
    finished = await compact(config)
    assert finished.usage.prompt_tokens == model.prompts[-1].tokens
    await ask(config, request(OpaqueTurn(provider_state=finished.compacted), user()))
    assert model.requests[-1]["input"][:-1] == finished.compacted["output"]
    assert model.rejections == []


async def test_a_route_without_compaction_says_so_however_it_is_asked(model):
    config = model.config("responses")
    opaque = OpaqueTurn(provider_state=(await compact(config)).compacted)
    model.reply_to_compact(HttpError(200, body={"output": []}))
    with pytest.raises(ProviderError, match="no hosted compaction"):
        await compact(config)
    model.hosted = False
    for attempt in (
        lambda: compact(config),
        lambda: compact(model.config("anthropic")),
        lambda: ask(config, request(compact_threshold=9000)),
        lambda: ask(config, request(opaque, user())),
    ):
        with pytest.raises(ProviderError) as raised:
            await attempt()
        assert raised.value.code == "hosted_unsupported"
    await ask(config, request(user(), *played(config, Compact(), Say("Hi")), user()))
    assert kinds(model.requests[-1]) == "message message message"


async def test_a_bad_key_is_not_taken_for_a_lack_of_support(model):
    model.reply(HttpError(401))
    with pytest.raises(ProviderError, match="API key"):
        await ask(model.config("responses"), request(compact_threshold=9000))


@pytest.fixture
async def chained(model):
    """A config that chains, and a conversation of two answers that waits for its third."""
    config = model.config("responses", chain_responses=True)
    model.reply(Think("Hm."), Call("rollback"))
    turns = [user("First")]
    for _ in range(2):
        turns += turns_of(*await ask(config, request(*turns)))
    return config, [*turns, user("Second")]


async def test_a_chain_sends_only_what_is_new(model, chained):
    config, turns = chained
    await ask(config, request(*turns))
    assert [kinds(body) for body in model.requests] == [
        "message",
        "function_call_output",
        "message",
    ]
    assert all(body["store"] and body["instructions"] for body in model.requests)
    whole = build_body(model.config("responses"), request(*turns))
    assert "previous_response_id" not in whole
    assert (model.prompts[-1].body["input"], model.rejections) == (whole["input"], [])


async def test_a_chain_is_left_where_the_provider_holds_something_else(chained):
    config, (first, call, result, answer, last) = chained

    def sent(*turns):
        body = build_body(config, request(*turns))
        return body.get("previous_response_id"), len(body["input"])

    first_id = call.provider_state["chain"]["id"]
    assert sent(answer, last) == (None, 2)
    assert sent(user("[erased]"), call, result, answer, last) == (None, 6)
    assert sent(first, call, changed(result, text="[excluded]"), answer, last) == (first_id, 3)
    assert sent(first, call, result, changed(answer, rebased=True), last) == (first_id, 3)


async def test_a_lost_chain_is_rebuilt_and_then_goes_on(model, chained):
    config, turns = chained
    model.stored.clear()
    turns += turns_of(*await ask(config, request(*turns)))
    await ask(config, request(*turns, user("Third")))
    sent = [("previous_response_id" in body, len(body["input"])) for body in model.requests[2:]]
    assert (sent, model.rejections) == ([(True, 1), (False, 6), (True, 1)], [])
