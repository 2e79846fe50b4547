"""Learns from a refusal how to put the same input so that this server takes it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from talkway.agent.providers.failures import words
from talkway.agent.providers.interface import Feature, ModelRequest, ProviderError
from talkway.config.model import ModelConfig
from talkway_protocol.model_input import AssistantTurn

_UNKNOWN = r"unsupported|not (supported|permitted|allowed)|unknown|unrecognized|extra.?forbidden"


def _unknown(field: str) -> re.Pattern[str]:
    return re.compile(rf"^(?=.*({field}))(?=.*({_UNKNOWN}))", re.IGNORECASE | re.DOTALL)


_SIGNS: Mapping[Feature, re.Pattern[str]] = {
    "max_tokens": words(r"(use|with|to) \W*max_completion_tokens", _unknown("max_tokens").pattern),
    "max_completion_tokens": _unknown("max_completion_tokens"),
    "stream_options": words("stream_options"),
    "prompt_cache_breakpoint": words("prompt_cache_breakpoint"),
    "reasoning_with_tools": words("tools with reasoning", r"reasoning_effort to \W*none"),
    "reasoning_summary": words(r"reasoning.summar"),
    "calls_without_reasoning": words(
        r"reasoning_content.{0,40}(missing|passed back)", r"missing \W*reasoning_content"
    ),
    "returned_reasoning": _unknown(r"reasoning_(content|details)|\Wreasoning['\"\\]|extra_content"),
    "system_role": words(
        r"system role", r"support \W*system", r"(developer|system) instruction.{0,9} not"
    ),
    "long_call_ids": words(r"tool.call.id.{0,120}length"),
    "repeated_roles": words("alternate", "unexpected role"),
}
_SIGNS_OF_SETTINGS: Mapping[Feature, re.Pattern[str]] = {
    "temperature": words("temperature"),
    "reasoning_effort": words("effort", "reasoning", "thinking"),
}
"""A summariser inherits these, so it may go without. For answers they are the user's choice."""
_NAMES_THE_LIMIT = words(r"max\w*[ _]?tokens", r"(completion|output)\b", "tokens per minute")
_FORMATS: tuple[Feature, ...] = ("json_schema", "json_object")


def alternatives(
    config: ModelConfig, request: ModelRequest, error: ProviderError
) -> Iterator[ModelRequest]:
    """The likeliest first. One that doesn't change the body is the caller's to pass over."""
    detail = error.detail or ""
    if "previous_response" in detail or error.blame == "content":
        yield _unchained(request)
    if error.blame == "content":
        signs = {**_SIGNS, **(_SIGNS_OF_SETTINGS if request.response_schema else {})}
        yield from (_without(request, name) for name, sign in signs.items() if sign.search(detail))
    # Where the input is most of what doesn't fit, it is the input that should give way.
    is_long = error.blame != "content" and request.input_tokens > 2 * request.output_limit(config)
    if error.blame and not is_long and _NAMES_THE_LIMIT.search(detail):
        yield _with_less_output(config, request, error)
    if error.blame in ("content", "unclear"):
        # Chat templates and JSON modes refuse in too many ways to list.
        yield _without(request, "repeated_roles")
        yield from (_without(request, name) for name in _FORMATS if error.blame == "content")


def _without(request: ModelRequest, feature: Feature) -> ModelRequest:
    quirks = replace(request.quirks, refused=request.quirks.refused | {feature})
    return replace(request, quirks=quirks)


def _with_less_output(
    config: ModelConfig, request: ModelRequest, error: ProviderError
) -> ModelRequest:
    """Takes the provider's own figure, unless that is the whole window's."""
    least, sent = config.least_output_tokens, request.output_limit(config)
    figures = re.findall(r"\b\d{4,6}\b", (error.detail or "").replace(",", ""))
    lower = [figure for figure in map(int, figures) if least <= figure < sent]
    limit = max(lower) if lower and error.blame == "content" else max(least, sent // 4)
    return replace(request, quirks=replace(request.quirks, output_tokens=limit))


def _unchained(request: ModelRequest) -> ModelRequest:
    messages = list(request.input.messages)
    for position, turn in enumerate(messages):
        if isinstance(turn, AssistantTurn) and turn.provider_state:
            state = {key: value for key, value in turn.provider_state.items() if key != "chain"}
            messages[position] = turn.model_copy(update={"provider_state": state})
    return replace(request, input=request.input.model_copy(update={"messages": messages}))
