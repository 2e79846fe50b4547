import json
from datetime import UTC, datetime

import pytest

from talkway.agent.providers import failures, retries
from talkway.agent.providers.failures import PassingError


@pytest.mark.parametrize(
    "error",
    [
        {"code": "context_length_exceeded", "message": "Please reduce the length."},
        {"message": "Your input exceeds the context window of this model."},
        {"message": "This model's maximum context length is 8192 tokens."},
        {"type": "invalid_request_error", "message": "prompt is too long: 9 tokens > 8 maximum"},
        {"message": "input length and `max_tokens` exceed context limit: 7 + 2 > 8"},
        {"type": "request_too_large"},
        {"message": "This model's maximum prompt length is 131072 but the request has 537812."},
        {"message": "Please reduce the length of the messages or completion."},
        {"message": "prompt too long; exceeded max context length by 12 tokens"},
        {"message": "The input (9 tokens) is longer than the model's context length (8 tokens)."},
        {"message": "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 8193"},
        {"message": "the input is too long for this model"},
        {"code": 400, "type": "exceed_context_size_error", "n_ctx": 4096},
    ],
)
def test_each_way_of_saying_too_long_is_known_before_and_after_a_200(error):
    assert failures.from_response(400, json.dumps({"error": error})).code == "context_too_long"
    assert failures.from_event(error).code == "context_too_long"


@pytest.mark.parametrize(
    ("status", "body", "code", "passes"),
    [
        (413, "<html>", "context_too_long", False),
        (429, "request_too_large for this minute", "provider_unavailable", True),
        (429, "insufficient_quota", "provider_refused", False),
        (408, "", "provider_unavailable", True),
        (503, "", "provider_unavailable", True),
        (501, "", "provider_refused", False),
        (307, "", "provider_refused", False),
        (400, "overloaded", "provider_refused", False),
    ],
)
def test_only_what_may_pass_is_retried(status, body, code, passes):
    error = failures.from_response(status, body)
    assert (error.code, isinstance(error, PassingError)) == (code, passes)


def test_the_providers_words_are_clean_short_and_kept_out_of_the_message():
    error = failures.from_event({"message": "private \ud800" + "x" * 10_000})
    assert "private \ufffd" in error.detail
    assert len(error.detail) == failures.MAX_DETAIL_CHARS
    assert "private" not in error.message


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        ("7", 7),
        ("Thu, 01 Jan 2026 00:00:30 GMT", 30),
        ("Thu, 01 Jan 2026 00:00:30 -0000", 30),
        ("Wed, 31 Dec 2025 00:00:00 GMT", 0),
        ("-1", 0),
        ("nan", 0),
        ("soon", 0),
        ("", 0),
    ],
)
def test_retry_after_is_seconds_or_a_date(header, seconds):
    assert retries.retry_after_s(header, datetime(2026, 1, 1, tzinfo=UTC)) == seconds


def test_waits_grow_to_a_cap_and_are_spread_out():
    first, later, last = ({retries.delay_s(n, 0) for _ in range(20)} for n in (0, 3, 19))
    assert len(first) == 20
    assert max(first) < min(later)
    assert max(last) <= retries.MAX_BACKOFF_S
