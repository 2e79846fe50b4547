"""Servers that are compatible with an API, more or less."""

import json
from contextlib import aclosing

import pytest

from harness.model import (
    DEFAULT_ANSWER,
    Call,
    HttpError,
    Raw,
    Say,
    Think,
    build_body,
    model_config,
    play,
    read_events,
    refusal,
)
from talkway.agent.providers import ProviderError, create_provider, http
from talkway.config.model import ModelConfig
from talkway.context.labels import data_turn
from talkway_protocol.base import Usage
from talkway_protocol.content import TextPart
from talkway_protocol.model_input import AssistantTurn
from tests.providers.scenes import ask, played, request, said, turns_of, user

CHAT = model_config()
ANSWER = AssistantTurn(content=[TextPart(text="Hi")])
SCHEMA = {"response_schema": {"type": "object"}}
LOOP = [user(), *played(CHAT, Call("rollback"))]


def chunk(finish_reason=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": finish_reason}]}


def read(*chunks):
    return read_events(CHAT, [*map(json.dumps, chunks), "[DONE]"])


async def twice(model, config, asked):
    """How many refusals the first request and the second one cost."""
    costs = []
    async with aclosing(create_provider(config)) as provider:
        for _ in range(2):
            assert len([event async for event in provider.stream(asked)]) > 1
            costs.append(len(model.objections) - sum(costs))
    return costs


@pytest.mark.parametrize(
    ("name", "asked", "refusals"),
    [
        ("gpt-5.6-sol", request(), 2),
        ("gpt-4o", request(), 1),
        ("deepseek-chat", request(**SCHEMA), 2),
        ("deepseek-reasoner", request(*LOOP), 2),
        ("mistral-large", request(*LOOP, user()), 3),
        ("gemma", request(user(), user()), 2),
        ("gemma", request(ANSWER, ANSWER, *LOOP, user(), instructions=""), 1),
        ("vllm", request(), 1),
        ("low-tier", request(), 1),
        ("low-balance", request(), 1),
        ("groq", request(), 1),
        ("llama.cpp", request(**SCHEMA), 1),
        ("proxy/gpt-5.6", request(data_turn("client-context", "{}"), user()), 1),
        (
            "cerebras",
            request(user(), *played(model_config(name="cerebras"), Think("Hm."), Call("f"))),
            1,
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_servers_quirks_are_learned_once(model, name, asked, refusals):
    assert await twice(model, model.config(name=name), asked) == [refusals, 0]
    assert model.rejections == []
    assert "Hello" in model.prompts[-1].text


async def test_one_underestimated_input_does_not_limit_the_next_request(model):
    dense = request(user("1 " * 6000), input_tokens=1100)
    async with aclosing(
        create_provider(model.config(name="vllm", context_window=4096))
    ) as provider:
        for asked in (dense, request()):
            assert [event async for event in provider.stream(asked)]
    assert [prompt.output_limit for prompt in model.prompts] == [1024, 3072]


async def test_a_window_is_learned_from_an_underestimated_input_too(model):
    dense = request(user("1 " * 6000), input_tokens=1100)
    assert await twice(model, model.config(name="vllm"), dense) == [2, 1]


@pytest.mark.parametrize(
    ("why", "costs"),
    [
        ("Requested 32000 tokens exceeds the maximum output of 4096", [1, 0]),
        ("Limit reached: max_tokens must be at most 4096", [1, 1]),
        ("No more than 4096 for the output.", [1, 1]),
    ],
)
async def test_a_named_output_limit_is_used_in_full(model, why, costs):
    model.refuse(lambda prompt: prompt.output_limit > 4096 and refusal(why))
    assert await twice(model, model.config(), request()) == costs
    assert model.prompts[-1].output_limit == 4096


@pytest.mark.parametrize("name", ["structured output", "Structured Outputs", "JSON mode"])
async def test_a_json_schema_is_known_by_its_other_names(model, name):
    why = refusal(f"This model does not support {name}.")
    model.refuse(lambda prompt: "json_schema" in prompt.body["response_format"] and why)
    assert await twice(model, model.config(), request(**SCHEMA)) == [1, 0]


async def test_figures_that_a_refusal_quotes_are_not_tried_one_by_one(model):
    model.refuse(lambda prompt: len(prompt.messages) > 1 and refusal(f"No output: {prompt.text}"))
    figures = " ".join(map(str, range(5000, 5300)))
    assert await twice(model, model.config(), request(user(figures), user())) == [4, 0]


async def test_a_500_that_refuses_the_format_needs_no_retry(model):
    why = refusal("response_format json_schema is not supported", 500)
    model.refuse(lambda prompt: "json_schema" in prompt.body["response_format"] and why)
    assert await twice(model, model.config(max_retries=0), request(**SCHEMA)) == [1, 0]


@pytest.mark.parametrize(
    "why", [refusal("Output token limit reached"), refusal("Reset (model, max_tokens)", 500)]
)
async def test_a_passing_error_that_names_the_limit_does_not_lower_the_next(model, why):
    model.reply(why, model="mock")
    await twice(model, model.config(max_retries=0), request())
    assert model.requests[-1] == model.requests[0]


async def test_an_outage_that_lists_the_requests_fields_is_waited_out(model):
    model.reply(refusal("Upstream reset (model, messages, response_format)", 500), model="mock")
    await twice(model, model.config(max_retries=1), request(**SCHEMA))
    assert model.requests == [model.requests[0]] * 3


async def test_quirks_are_tried_again_in_time(model, monkeypatch):
    monkeypatch.setattr(http, "QUIRKS_COUNT_S", -1)
    assert await twice(model, model.config(name="gpt-4o"), request()) == [1, 1]


@pytest.mark.parametrize("api", ["chat-completions", "responses"])
@pytest.mark.parametrize(("status", "costs"), [(400, [3, 2]), (500, [4, 3])])
async def test_roles_and_json_modes_are_mended_whatever_the_words(model, api, status, costs):
    def rule(prompt):
        return (prompt.wants_json or len(prompt.messages) > 1) and HttpError(status, body="No.")

    model.refuse(rule)
    config = model.config(api, max_retries=1)
    assert await twice(model, config, request(user("A"), user("B"), **SCHEMA)) == costs
    assert model.prompts[-1].text == "A\n\nB"


@pytest.mark.parametrize("api", ["chat-completions", "responses"])
@pytest.mark.parametrize("refusals", [1, 2])
@pytest.mark.parametrize(
    "why",
    [
        "No.",
        "Generated JSON does not match the expected schema.",
        "Output blocked by content filtering policy",
        "The chat completion failed.",
        "Could not finish the message because max_tokens or model output limit was reached.",
        '{"code": "json_validate_failed", "failed_generation": "response_format, system role"}',
        '{"code": "json_validate_failed", "failed_generation": "Prices of output tokens in 2025"}',
    ],
)
async def test_chance_refusals_change_no_later_request(model, api, refusals, why):
    for _ in range(refusals):
        model.reply(refusal(why), model="mock")
    await twice(model, model.config(api), request(**SCHEMA))
    assert model.requests[-1] == model.requests[0]


@pytest.mark.parametrize(
    "text",
    [
        "Why are my output tokens capped at 1024?",
        "What is stream_options, and the system role?",
    ],
)
async def test_nothing_is_learned_from_words_that_a_refusal_quotes(model, text):
    model.refuse(lambda prompt: len(prompt.messages) > 1 and refusal(f"Bad order: {prompt.text}"))
    async with aclosing(create_provider(model.config())) as provider:
        for asked in (request(), request(user(text), user()), request()):
            assert [event async for event in provider.stream(asked)]
    assert model.requests[-1] == model.requests[0]


async def test_nothing_is_learned_from_a_request_that_never_passed(model):
    model.refuse(lambda prompt: "stream_options" in prompt.text and refusal(prompt.text))
    async with aclosing(create_provider(model.config())) as provider:
        with pytest.raises(ProviderError):
            await anext(provider.stream(request(user("stream_options"))))
        *_, finished = [event async for event in provider.stream(request())]
    assert finished.usage


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"name": "gpt-5.6", "reasoning_effort": "low"}, 'api = "responses"'),
        ({"name": "gpt-5.6", "api": "responses", "temperature": 0}, "temperature"),
        ({"name": "gpt-4o", "reasoning_effort": "low"}, "reasoning_effort"),
        ({"name": "gpt-4o", "max_output_tokens": 20_000}, "max_output_tokens"),
    ],
)
async def test_what_the_user_has_set_is_not_overruled(model, settings, advice):
    with pytest.raises(ProviderError, match=advice):
        await ask(model.config(**settings))


@pytest.mark.parametrize(
    "settings",
    [{"name": "gpt-4o", "reasoning_effort": "low"}, {"name": "gpt-5.6", "temperature": 0}],
)
async def test_a_summariser_goes_without_what_it_has_inherited(model, settings):
    asked = request(**SCHEMA)
    asked.input.tools.clear()
    assert "goal" in said((await ask(model.config(**settings), asked))[0])


@pytest.mark.parametrize(
    ("host", "settings", "api"),
    [
        ("api.openai.com", {}, "responses"),
        ("eu.api.openai.com", {"extra_body": {"top_p": 0.5}}, "responses"),
        ("api.openai.com", {"api": "Chat-Completions"}, "chat-completions"),
        ("api.openai.com", {"accepts_audio": True}, "chat-completions"),
        ("api.openai.com", {"extra_body": {"seed": 1}}, "chat-completions"),
        ("notapi.openai.com", {}, "chat-completions"),
    ],
)
def test_openais_host_gets_responses_unless_the_settings_need_chat(host, settings, api):
    assert ModelConfig(base_url=f"https://{host}/v1", name="m", **settings).api == api


@pytest.mark.parametrize(
    ("settings", "input_tokens", "limit"),
    [
        ({}, 100, 32_000),
        ({}, 100_000, 16_000),
        ({}, 126_000, 2000),
        ({"context_window": 8192}, 100, 7068),
        ({"context_window": 8192}, 7000, 1024),
        ({"max_output_tokens": 50}, 100, 50),
        ({"max_output_tokens": 64_000}, 60_000, 64_000),
    ],
)
def test_the_default_output_limit_is_what_the_window_leaves(api, settings, input_tokens, limit):
    body = build_body(model_config(api, **settings), request(input_tokens=input_tokens))
    assert body.get("max_tokens", body.get("max_output_tokens")) == limit


@pytest.mark.parametrize("api", ["chat-completions", "responses"])
def test_gpt_5_6_gets_a_cache_mark_ahead_of_client_context(api):
    def marks(name, *turns):
        body = build_body(model_config(api, name=name), request(user(), ANSWER, *turns, user()))
        first = next(m for m in body.get("input", body.get("messages")) if m["role"] == "user")
        return "prompt_cache_breakpoint" in json.dumps(first)

    context = data_turn("client-context", "{}")
    assert marks("gpt-5.6-sol", context)
    assert marks("gpt-6", context)
    assert not marks("gpt-5.5", context)
    assert not marks("gpt-5.6-sol")


def test_content_may_be_a_list_of_text_and_thinking():
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
    pieces = [thinking, {"type": "reference", "reference_ids": [1]}, {"type": "text", "text": "4"}]
    tokens, _ = read(chunk(content=pieces), chunk("stop", content=""))
    assert (said(tokens, "reasoning"), said(tokens)) == ("Hm.", "4")


@pytest.mark.parametrize(
    ("content", "reasoning", "text"),
    [
        ("\n<think>a < b</think>\n\nYes.", "a < b", "Yes."),
        ("<thought>Hm.</thought>Yes.", "Hm.", "Yes."),
        ("<think>Never ends </thi", "Never ends </thi", ""),
        ("Use <think>x</think> tags.", "", "Use <think>x</think> tags."),
        (" <thin", "", " <thin"),
        ("[1] A note", "", "[1] A note"),
    ],
)
@pytest.mark.parametrize("size", [1, 2, 5, 100])
def test_thinking_in_tags_is_reasoning_however_it_is_cut(content, reasoning, text, size):
    deltas = (chunk(content=content[n : n + size]) for n in range(0, len(content), size))
    tokens, _ = read(*deltas, chunk("stop"))
    assert (said(tokens, "reasoning"), said(tokens)) == (reasoning, text)


def test_reasoning_details_go_back_whole():
    text = {"type": "reasoning.text", "index": 0, "format": "anthropic-claude-v1"}
    sealed = {"type": "reasoning.encrypted", "index": 0, "data": "xyz"}
    pieces = [text | {"text": "One ", "signature": ""}, text | {"text": "two."}]
    pieces += [text | {"signature": "s"}, sealed, sealed | {"data": "abc"}]
    tokens, finished = read(
        *(chunk(reasoning=piece.get("text"), reasoning_details=[piece]) for piece in pieces),
        chunk("tool_calls", tool_calls=[{"id": "a", "function": {"name": "f", "arguments": {}}}]),
    )
    assert said(tokens, "reasoning") == "One two."
    sent = build_body(CHAT, request(user(), *turns_of(tokens, finished)))["messages"][2]
    assert sent["reasoning_details"] == [text | {"text": "One two.", "signature": "s"}, *pieces[3:]]


@pytest.mark.parametrize(
    ("reason", "code"),
    [
        ("content_filter: PROHIBITED_CONTENT", "provider_refused"),
        ("SAFETY", "provider_refused"),
        ("sensitive", "provider_refused"),
        ("function_call_filter: MALFORMED_FUNCTION_CALL", "provider_stream_broken"),
        ("network_error", "provider_stream_broken"),
    ],
)
def test_an_answer_that_ended_badly_is_no_success(reason, code):
    with pytest.raises(ProviderError) as raised:
        read(chunk(reason, content="Hi"))
    assert (raised.value.code, reason in raised.value.detail) == (code, True)


async def test_a_malformed_call_is_asked_for_again_unless_something_was_said(model):
    malformed = Raw(chunk("function_call_filter: MALFORMED_FUNCTION_CALL"))
    model.reply(Think("Hm."), malformed)
    model.reply(refusal("Failed to call a function.", code="tool_use_failed"))
    assert said((await ask(model.config()))[0]) == DEFAULT_ANSWER
    model.reply(Say("Hi"), malformed)
    with pytest.raises(ProviderError, match="malformed"):
        await ask(model.config())


@pytest.mark.parametrize(
    ("generation", "arguments"),
    [
        (
            '{"name": "pay", "arguments": {"amount": 19.90, "to": "é"}}',
            '{"amount": 19.90, "to": "é"}',
        ),
        ("<function=pay{oops", '"<function=pay{oops"'),
    ],
)
def test_a_call_that_groq_withholds_is_made_so_that_the_model_is_told(generation, arguments):
    error = {"code": "tool_use_failed", "failed_generation": generation, "status_code": 400}
    (call,) = read(chunk(content="Paying."), {"error": error})[1].calls
    assert (call.name, call.arguments_json) == ("pay", arguments)


@pytest.mark.parametrize(
    "event",
    [
        {"usage": {"prompt_tokens": 12, "completion_tokens": 1, "total_tokens": 303}},
        {"x_groq": {"usage": {"prompt_tokens": 12, "completion_tokens": 291}}},
        {"choices": [{"usage": {"prompt_tokens": 12, "completion_tokens": 291}}]},
    ],
)
def test_usage_is_found_and_includes_reasoning(event):
    usage = read(chunk("stop", content="Hi"), event)[1].usage
    assert usage == Usage(prompt_tokens=12, completion_tokens=291)


@pytest.mark.parametrize(
    ("error", "requests"),
    [({"code": 502}, 2), ({"code": "429"}, 2), ({"status_code": 503}, 2), ({"code": 400}, 1)],
)
async def test_an_error_event_with_a_status_counts_as_that_status(model, api, error, requests):
    model.respond(lambda _: Raw({"type": "error", "error": {"message": "Upstream."} | error}))
    with pytest.raises(ProviderError):
        await ask(model.config(api, max_retries=1))
    assert len(model.requests) == requests


def test_an_error_after_the_output_limit_is_only_that():
    error = {"error": {"code": 400, "message": "Token limit reached"}}
    assert read(chunk("length", content="Hi"), error)[1].truncated


def test_commentary_and_answer_are_two_paragraphs_and_go_back_as_they_came():
    config = model_config("responses")
    tokens, finished = play(config, Say("Looking."), Think("Hm."), Say("Found it."))
    assert said(tokens) == "Looking.\n\nFound it."
    items = build_body(config, request(user(), *turns_of(tokens, finished), user()))["input"]
    assert items[1:-1] == finished.provider_state["output"]


def test_an_anthropic_message_may_come_whole_but_not_twice():
    use = {"type": "tool_use", "id": "a", "name": "pay", "input": {"n": 1}}
    start = {"type": "message_start", "message": {"content": [use], "stop_reason": "tool_use"}}
    config, events = model_config("anthropic"), [json.dumps(start), '{"type": "message_stop"}']
    assert read_events(config, events)[1].calls[0].arguments_json == '{"n": 1}'
    with pytest.raises(ProviderError, match="second message"):
        read_events(config, [events[0], *events])
