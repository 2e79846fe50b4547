import pytest

from harness.model import (
    Call,
    Eof,
    Length,
    NoUsage,
    Raw,
    ReportUsage,
    Say,
    StreamError,
    Think,
    events_of,
    model_config,
    play,
    read_events,
)
from talkway.agent.providers import ProviderError, dialect
from talkway_protocol.base import Usage
from tests.providers.scenes import said

CHAT, RESPONSES, ANTHROPIC = map(model_config, ("chat-completions", "responses", "anthropic"))


def arguments(finished):
    return [call.arguments_json for call in finished.calls]


def test_reasoning_text_and_parallel_calls_arrive_exactly(config):
    exact = '{ "amount": 10.10, "id": 123456789012345678901234567890 }'
    tokens, finished = play(config, Think("a b"), Say("c d"), Call("pay", exact), Call("ping", ""))
    assert (said(tokens, "reasoning"), said(tokens)) == ("a b", "c d")
    assert [(call.name, call.external_id) for call in finished.calls] == [
        ("pay", "call_0"),
        ("ping", "call_1"),
    ]
    assert (arguments(finished), finished.truncated) == ([exact, "{}"], False)


def test_prompt_tokens_include_cached_ones(config):
    _, finished = play(config, Say("Hi"), ReportUsage(100, 7, cached=90))
    assert finished.usage == Usage(prompt_tokens=100, completion_tokens=7, cached_tokens=90)


@pytest.mark.parametrize("step", [NoUsage(), ReportUsage(-5, 10**30), ReportUsage(0.5, True)])
def test_missing_or_absurd_usage_is_unknown(config, step):
    assert play(config, Say("Hi"), step)[1].usage is None


def test_an_answer_cut_by_length_has_no_calls(config):
    _, finished = play(config, Call("pay", {"amount": 1}), Call("pay", '{"amount": 1'), Length())
    assert (finished.truncated, list(finished.calls)) == (True, [])


@pytest.mark.parametrize("end", [Eof(), StreamError(), Raw(b"data: {")])
@pytest.mark.parametrize("begun", [Say("Hi"), Call("pay", '{"amount": 1'), Call("pay", "{}")])
def test_a_stream_that_breaks_off_is_no_success(config, begun, end):
    with pytest.raises(ProviderError) as raised:
        play(config, begun, end)
    assert raised.value.code == "provider_stream_broken"


def test_no_prefix_of_a_stream_gives_other_calls_than_the_whole(config):
    events = list(events_of(config, Say("Hi"), Call("pay", {"n": 10}), Call("pay", {"n": 999})))
    outcomes = set()
    for end in range(len(events) + 1):
        try:
            outcomes.add(tuple(arguments(read_events(config, events[:end])[1])))
        except ProviderError as error:
            outcomes.add(error.code)
    assert outcomes == {"provider_stream_broken", ('{"n": 10}', '{"n": 999}')}


def test_bad_arguments_in_a_finished_answer_are_not_repaired(config):
    assert arguments(play(config, Call("pay", "{amount: 1"))[1]) == ["{amount: 1"]


@pytest.mark.parametrize(
    "calls",
    [
        [Call("pay", '{"a": 1}{"b": 2}')],
        [Call("")],
        [Call("x" * 300)],
        [Call("f") for _ in range(129)],
    ],
)
def test_calls_that_cannot_be_stored_as_they_are_fail_the_answer(config, calls):
    with pytest.raises(ProviderError, match="call"):
        play(config, *calls)


def test_a_pair_split_over_deltas_is_rejoined_and_the_signature_kept(config):
    split = Call("say", ['{"text": "\ud83d', '\ude00"}'])
    _, finished = play(config, Think("\ud83d", "\ude00"), split)
    assert arguments(finished) == ['{"text": "😀"}']
    assert "signature" in str(finished.provider_state) or "encrypted" in str(
        finished.provider_state
    )


def test_lone_surrogates_and_nul_are_replaced_in_calls_and_state(config):
    _, finished = play(config, Think("Hm."), Say("\0\ud800"), Call("f\0", '{"a": "\udc00\0"}'))
    assert (finished.calls[0].name, arguments(finished)) == ("f\ufffd", ['{"a": "\ufffd\ufffd"}'])
    assert "\\ud" not in repr(finished.provider_state)
    assert "\\x00" not in repr(finished.provider_state)


@pytest.mark.parametrize("config", [RESPONSES, ANTHROPIC])
def test_signed_text_that_cannot_be_stored_unchanged_is_not_kept(config):
    assert play(config, Think("\0\ud800"), Say("Hi"))[1].provider_state is None


def test_what_is_kept_of_an_answer_is_bounded(config, monkeypatch):
    monkeypatch.setattr(dialect, "MAX_KEPT_CHARS", 10_000)
    with pytest.raises(ProviderError, match="too large"):
        play(config, Call("pay", ["x" * 100] * 101))


@pytest.mark.parametrize(
    ("config", "event"),
    [
        (CHAT, {"choices": [{"finish_reason": "content_filter"}]}),
        (ANTHROPIC, {"type": "message_delta", "delta": {"stop_reason": "refusal"}}),
        (
            RESPONSES,
            {
                "type": "response.incomplete",
                "response": {"incomplete_details": {"reason": "content_filter"}},
            },
        ),
    ],
)
def test_a_filtered_answer_is_a_refusal(config, event):
    with pytest.raises(ProviderError, match="content filter"):
        play(config, Say("Hi"), Raw(event))


def test_an_answer_that_failed_its_schema_gives_no_calls():
    event = {"type": "message_delta", "delta": {"stop_reason": "schema_enforcement_failed"}}
    with pytest.raises(ProviderError, match="schema"):
        play(ANTHROPIC, Call("pay"), Raw(event))


def test_chat_done_inside_arguments_is_no_success():
    with pytest.raises(ProviderError, match="ended early"):
        play(CHAT, Call("pay", '{"amount": 1'), Raw(b"data: [DONE]"))


@pytest.mark.parametrize(
    ("step", "truncated"),
    [(Say("Hi"), True), (Call("pay", '{"amount": 1'), True), (Call("pay", {"amount": 1}), False)],
)
def test_a_response_completed_at_the_limit_was_cut_off_unless_its_call_is_whole(step, truncated):
    _, finished = play(RESPONSES, step, ReportUsage(5, RESPONSES.max_output_tokens))
    assert (finished.truncated, len(finished.calls)) == (truncated, 0 if truncated else 1)


def test_a_response_completed_with_a_call_still_open_is_broken():
    with pytest.raises(ProviderError, match="inside a tool call"):
        play(RESPONSES, Call("pay", "{"), Raw({"type": "response.completed", "response": {}}))


def test_a_response_that_comes_only_in_its_last_event_is_read():
    last = list(events_of(RESPONSES, Say("Hi there"), Call("ping")))[-1]
    tokens, finished = read_events(RESPONSES, [last])
    assert (said(tokens), arguments(finished)) == ("Hi there", ["{}"])


def test_anthropic_blocks_that_share_an_index_are_not_merged():
    block = {"type": "tool_use", "id": "b", "name": "pay"}
    start = Raw({"type": "content_block_start", "index": 0, "content_block": block})
    with pytest.raises(ProviderError, match="told apart"):
        play(ANTHROPIC, Call("pay", '{"a":'), start)
