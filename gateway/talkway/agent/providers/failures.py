"""Turns the many ways in which providers say no into a `ProviderError`."""

import json
import re

from talkway.agent.providers.interface import ProviderError, ProviderErrorCode
from talkway.base.unicode import mend

MAX_DETAIL_CHARS = 2000

_TOO_LONG = re.compile(
    "|".join(
        [
            "context_length_exceeded",  # OpenAI
            "string_above_max_length",
            "exceeds the context window",
            "maximum context length",  # also vLLM, OpenRouter, Mistral
            "prompt is too long",  # Anthropic
            "exceed context limit",
            "request_too_large",
            "exceeds the maximum number of tokens",  # Gemini
            "exceed_context_size_error",  # llama.cpp
            "exceeds the available context size",
            "context size has been exceeded",
        ]
    ),
    re.IGNORECASE,
)
_PASSING = re.compile("overloaded|rate_limit|server_error|api_error|unavailable", re.IGNORECASE)
_HINTS = {
    401: " Check the API key.",
    403: " Check the API key.",
    404: " Check the base URL, the API and the model's name.",
}


class PassingError(ProviderError):
    """The same request may succeed later."""

    def __init__(
        self,
        code: ProviderErrorCode,
        message: str,
        detail: str | None = None,
        retry_after_s: float = 0,
    ) -> None:
        super().__init__(code, message, detail)
        self.retry_after_s = retry_after_s


class Refusal(ProviderError):
    """The provider won't take this request, however often it is sent."""

    def __init__(self, status: int, detail: str) -> None:
        message = f"The model provider refused the request (HTTP {status})."
        super().__init__("provider_refused", message + _HINTS.get(status, ""), detail)
        self.status = status


def is_about_content(error: ProviderError) -> bool:
    """Whether it is a refusal that another body might not get, unlike one of the key."""
    return isinstance(error, Refusal) and error.status in (400, 404, 405, 422, 501)


def broken(why: str, detail: str | None = None) -> ProviderError:
    return ProviderError("provider_stream_broken", f"The model's answer is broken: {why}.", detail)


def filtered() -> ProviderError:
    return ProviderError(
        "provider_refused", "The model provider's content filter ended the answer."
    )


def hosted_unsupported(detail: str | None = None) -> ProviderError:
    return ProviderError("hosted_unsupported", "This route has no hosted compaction.", detail)


def from_response(
    status: int, body: str, retry_after_s: float = 0, should_retry: str = ""
) -> ProviderError:
    """The meaning of any reply but a 200. `should_retry` is the provider's own advice, if any."""
    detail = _detail(body)
    if status == 413 or (status != 429 and _TOO_LONG.search(detail)):
        return _too_long(detail)
    may_pass = status in (408, 409, 429) or (status >= 500 and status != 501)
    if should_retry == "true" or (may_pass and "insufficient_quota" not in detail):
        message = f"The model provider is unavailable (HTTP {status})."
        if should_retry == "false":
            return ProviderError("provider_unavailable", message, detail)
        return PassingError("provider_unavailable", message, detail, retry_after_s)
    return Refusal(status, detail)


def from_event(error: object) -> ProviderError:
    """The meaning of an error that came after a 200."""
    try:
        detail = _detail(json.dumps(error, ensure_ascii=False))
    except RecursionError:
        detail = ""
    if _TOO_LONG.search(detail):
        return _too_long(detail)
    kind = PassingError if _PASSING.search(detail) else ProviderError
    return kind("provider_stream_broken", "The model provider failed in mid-answer.", detail)


def _too_long(detail: str) -> ProviderError:
    return ProviderError("context_too_long", "The input is too long for the model.", detail)


def _detail(text: str) -> str:
    return mend(text[:MAX_DETAIL_CHARS])
