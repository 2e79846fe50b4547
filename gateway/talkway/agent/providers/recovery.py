"""Learns from a refusal how to put the same input so that this server takes it."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from talkway.agent.providers.failures import words
from talkway.agent.providers.interface import Blame, Feature, ModelRequest, ProviderError, Quirks
from talkway.config.model import ModelConfig
from talkway_protocol.model_input import AssistantTurn

_UNKNOWN = r"unsupported|not (supported|permitted|allowed)|unknown|unrecognized|extra.?forbidden"


def _unknown(field: str) -> re.Pattern[str]:
    return re.compile(rf"^(?=.*({field}))(?=.*({_UNKNOWN}))", re.IGNORECASE | re.DOTALL)


_FORMATS: tuple[Feature, ...] = ("json_schema", "json_object")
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
    **dict.fromkeys(
        _FORMATS,
        words(r"(response|text).format", r"json.(schema|object|mode)", "structured.output"),
    ),
}
_SIGNS_OF_SETTINGS: Mapping[Feature, re.Pattern[str]] = {
    "temperature": words("temperature"),
    "reasoning_effort": words("effort", "reasoning", "thinking"),
}
"""A summariser inherits these, so it may go without. For answers they are the user's choice."""
_MAY_MEAN_THE_LIMIT = words(r"max\w*[ _]?tokens", r"(completion|output)\b", "tokens per min")
_NAMES_THE_LIMIT = words(
    r"max\w*[ _]?(tokens|output|completion)", r"(completion|output)[ _](token|limit|length)"
)
_RAN_OUT = words("reached")
"""As in OpenAI's 400 for a limit that was too low."""
_WINDOW = re.compile(r"(?:context length is|Limit|<=|>) (\d{4,8})\b")
_AFFORDS = words("can only afford")
"""OpenRouter's 402, where the balance would pay for a shorter answer."""


def alternatives(
    config: ModelConfig, request: ModelRequest, error: ProviderError
) -> Iterator[ModelRequest]:
    """The likeliest first. One that doesn't change the body is the caller's to pass over.

    A quirk outlasts the request, for every conversation. A guess may pass by chance, so it holds
    for this request alone. Only roles that alternate are kept on a guess, as they lose nothing.
    """
    # From there on, Groq quotes the model.
    detail = (error.detail or "").partition("failed_generation")[0]
    signs = {**_SIGNS, **(_SIGNS_OF_SETTINGS if request.response_schema else {})}
    named = [name for name, sign in signs.items() if sign.search(detail)]
    request = _without_false_lessons(config, request, named, _is_a_cap(error.blame, detail))
    if "previous_response" in detail or error.blame == "content":
        yield _unchained(request)
    if error.blame == "content":
        yield from (_without(request, name) for name in named)
    if (error.blame or _AFFORDS.search(detail)) and _MAY_MEAN_THE_LIMIT.search(detail):
        yield from _with_less_output(config, request, error.blame, detail)
    if error.blame in ("content", "unclear"):
        # Chat templates and JSON modes refuse in too many ways to list.
        yield _without(request, "repeated_roles")
    # One 500 is an outage. It takes one that outlasts the retries to suspect the format.
    if error.blame == "content" or (error.blame == "unclear" and config.max_retries):
        yield from (replace(request, omitted=request.omitted | {name}) for name in _FORMATS)


def _is_a_cap(blame: Blame | None, detail: str) -> bool:
    """Whether the error says that the output limit is too high for any input."""
    is_named = _NAMES_THE_LIMIT.search(detail) and not _RAN_OUT.search(detail)
    return bool(is_named) and blame not in ("tokens", "bytes", "unclear")


def _without_false_lessons(
    config: ModelConfig, request: ModelRequest, named: Collection[Feature], names_a_cap: bool
) -> ModelRequest:
    """An error that names a feature which the request already lacks is only quoting the input.

    So the feature stays out of this request, but isn't remembered as a quirk of the server.
    """
    still_refused = request.quirks.refused.intersection(named)
    quirks = replace(request.quirks, refused=request.quirks.refused - still_refused)
    if names_a_cap and quirks.output_tokens:
        request = replace(request, output_tokens=request.output_limit(config))
        quirks = replace(quirks, output_tokens=None)
    return replace(request, quirks=quirks, omitted=request.omitted | still_refused)


def _without(request: ModelRequest, feature: Feature) -> ModelRequest:
    return _knowing(request, Quirks(refused=frozenset({feature})))


def _knowing(request: ModelRequest, quirks: Quirks) -> ModelRequest:
    return replace(request, quirks=request.quirks | quirks)


def _with_less_output(
    config: ModelConfig, request: ModelRequest, blame: Blame | None, detail: str
) -> Iterator[ModelRequest]:
    """Only what holds for any input becomes a quirk. One conversation must not limit the others."""
    least, sent = config.least_output_tokens, request.output_limit(config)
    detail, quarter = detail.replace(",", ""), max(least, sent // 4)
    if blame in ("tokens", "bytes"):
        if window := _WINDOW.search(detail):
            yield _knowing(request, Quirks(window=int(window[1])))
        if request.input_tokens <= least:
            yield _knowing(request, Quirks(output_tokens=quarter))
        elif request.input_tokens <= 2 * sent:  # Or else it is the input that should give way.
            yield replace(request, output_tokens=quarter)
    else:
        figures = map(int, re.findall(r"\b\d{4,6}\b", detail))
        # The figures may be a user's, quoted. From the second try on, each at least halves.
        most = sent // 2 if request.output_tokens else sent - 1
        limit = max((figure for figure in figures if least <= figure <= most), default=quarter)
        if _is_a_cap(blame, detail):
            yield _knowing(request, Quirks(output_tokens=limit))
        else:
            yield replace(request, output_tokens=limit)


def _unchained(request: ModelRequest) -> ModelRequest:
    messages = list(request.input.messages)
    for position, turn in enumerate(messages):
        if isinstance(turn, AssistantTurn) and turn.provider_state:
            state = {key: value for key, value in turn.provider_state.items() if key != "chain"}
            messages[position] = turn.model_copy(update={"provider_state": state})
    return replace(request, input=request.input.model_copy(update={"messages": messages}))
