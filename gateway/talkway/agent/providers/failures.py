"""Turns the many ways in which providers say no into a `ProviderError`.

Their words only save requests. A refusal that none of these patterns knows is narrowed down by
trial, in `agent/bisection.py`.
"""

import json
import re

from talkway.agent.providers.interface import Blame, ProviderError
from talkway.base.unicode import mend

MAX_DETAIL_CHARS = 2000


def words(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_TOO_MANY_TOKENS = words(
    r"context[ _](length|window|size|limit)",  # OpenAI, vLLM, Mistral, Together, llama.cpp
    r"(prompt|input|conversation) (is |was )?too long",  # Anthropic, Bedrock, Ollama
    r"(maximum( allowed)?|range of) (prompt|input) length",  # xAI, OpenRouter, Alibaba
    r"reduce the length of",  # Groq, Cerebras
    r"`inputs` tokens",  # Together, TGI
    r"too many (input )?tokens|(prompt|input) token count|model token limit",  # Gemini, Kimi
    r"exceeds the maximum number of tokens|string_above_max_length",
)
# OpenAI's 429 and Groq's 413, for a request that no wait would make room for.
_OVER_A_MINUTES_TOKENS = words(r"request too large for .{0,200}tokens per min")
_TOO_MANY_BYTES = words(
    r"(request|entity|payload|body)[ _](is )?too[ _]large|payload size exceeds",
    r"at most \d+ image|too many images|too much media",  # vLLM, Groq, Anthropic
)
# llama.cpp and Ollama answer 500 when a chat template, a decoder or a JSON mode refuses the input.
_NO_OUTAGE = words(
    r"template|jinja|alternate|image|audio", r"response_format( type|.{0,40}support)"
)
_BAD_REQUEST = words(r"invalid_(request|prompt|argument|image)|BadRequest|content_(filter|policy)")
_PASSING = words(r"overloaded|rate[ _]limit|server[ _]error|api_error|unavailable")
_OUT_OF_QUOTA = "insufficient_quota"
_BAD_CALL = "tool_use_failed"
_NOT_ABOUT_CONTENT = (401, 402, 407, 408, 409, 429)

_ADVICE = {
    words(r"HTTP 40[13]"): "Check the API key.",
    words(r"HTTP 402", _OUT_OF_QUOTA): "Check the account's balance.",
    words(r"HTTP (30\d|40[45])"): "Check the base URL, the API and the model's name.",
    words(r"tools with reasoning_effort"): 'Set api = "responses".',
    words(r"temperature"): "Change or remove the setting temperature.",
    words(r"effort|thinking"): "Change or remove the setting reasoning_effort.",
    words(r"max_\w*tokens"): "Change or remove the setting max_output_tokens.",
    words(r"tool|function"): "Check the tools' schemas, and that the model can call tools.",
    words(r"model"): "Check the model's name.",
}


class PassingError(ProviderError):
    """The same request may succeed later."""

    retry_after_s: float = 0


class BadCall(PassingError):
    """The provider threw away a call that the model had garbled. Another try may be right."""

    def __init__(self, detail: str) -> None:
        message = "The model's answer is broken: it has a malformed tool call."
        super().__init__("provider_stream_broken", message, detail)


def broken(why: str, detail: str | None = None) -> ProviderError:
    return ProviderError("provider_stream_broken", f"The model's answer is broken: {why}.", detail)


def filtered(reason: str | None = None) -> ProviderError:
    message = "The model provider's content filter ended the answer."
    return ProviderError("provider_refused", message, reason and _detail(reason), "content")


def hosted_unsupported(detail: str | None = None) -> ProviderError:
    return ProviderError("hosted_unsupported", "This route has no hosted compaction.", detail)


def from_response(
    status: int, body: str, retry_after_s: float = 0, should_retry: str = ""
) -> ProviderError:
    """The meaning of any reply but a 200. `should_retry` is the provider's own advice, if any."""
    detail = _detail(body)
    if known := _by_its_words(status, detail):
        return known
    may_pass = _may_pass(status, detail) and not (status == 500 and _NO_OUTAGE.search(detail))
    if should_retry != "true" and not may_pass:
        return _refusal(status, detail)
    kind = ProviderError if should_retry == "false" else PassingError
    message = f"The model provider is unavailable (HTTP {status})."
    error = kind("provider_unavailable", message, detail, "unclear" if status == 500 else None)
    if isinstance(error, PassingError):
        error.retry_after_s = retry_after_s
    return error


def from_event(event: object) -> ProviderError:
    """The meaning of an error that came after a 200."""
    try:
        detail = _detail(json.dumps(event, ensure_ascii=False))
    except RecursionError:
        detail = ""
    status = _status_in(event)
    if known := _by_its_words(status, detail):
        return known
    message = "The model provider failed in mid-answer."
    if _may_pass(status, detail) if status else _PASSING.search(detail):
        return PassingError("provider_stream_broken", message, detail)
    is_refusal = _is_about_content(status) if status else _BAD_REQUEST.search(detail)
    return ProviderError(
        "provider_stream_broken", message, detail, "content" if is_refusal else None
    )


def may_quote(error: ProviderError, body: object) -> bool:
    """Whether the words that made it "too long" stand in the request too."""
    sign = _TOO_MANY_TOKENS.search(error.detail or "") if error.blame == "tokens" else None
    return sign is not None and sign[0] in json.dumps(body)


def _by_its_words(status: int | None, detail: str) -> ProviderError | None:
    if _OVER_A_MINUTES_TOKENS.search(detail):
        return _too_long(detail, "tokens")
    if status in _NOT_ABOUT_CONTENT:
        return None
    if _BAD_CALL in detail:
        return BadCall(detail)
    if _TOO_MANY_TOKENS.search(detail):
        return _too_long(detail, "tokens")
    return _too_long(detail, "bytes") if status == 413 or _TOO_MANY_BYTES.search(detail) else None


def _too_long(detail: str, blame: Blame) -> ProviderError:
    return ProviderError("context_too_long", "The input is too long for the model.", detail, blame)


def _refusal(status: int, detail: str) -> ProviderError:
    evidence = f"HTTP {status} {detail}"
    advice = next((text for sign, text in _ADVICE.items() if sign.search(evidence)), "")
    message = f"The model provider refused the request (HTTP {status}). {advice}".strip()
    blame: Blame | None = "content" if _is_about_content(status) else None
    return ProviderError("provider_refused", message, detail, blame)


def _may_pass(status: int, detail: str) -> bool:
    is_passing = status in (408, 409, 429) or (status >= 500 and status != 501)
    return is_passing and _OUT_OF_QUOTA not in detail


def _is_about_content(status: int) -> bool:
    """A 403 may be a firewall's or a moderator's, and a 404 may say that no route takes images."""
    return status >= 400 and status not in _NOT_ABOUT_CONTENT


def _status_in(event: object) -> int | None:
    """The HTTP status that the error would have had, had it come before the stream began."""
    while isinstance(event, dict):
        for key in ("code", "status_code", "status", "http_status_code"):
            if isinstance(code := event.get(key), int | str) and re.fullmatch(
                r"[45]\d\d", f"{code}"
            ):
                return int(code)
        event = event.get("error")
    return None


def _detail(text: str) -> str:
    return mend(text[:MAX_DETAIL_CHARS])
