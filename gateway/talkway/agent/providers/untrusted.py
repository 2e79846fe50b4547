"""Reads a provider's JSON without trusting its shape, and keeps bad values out of the log."""

import json
import math
from typing import Any, TypeVar

from talkway.agent.providers.failures import broken
from talkway.base.unicode import mend
from talkway_protocol.base import JsonObject, Usage

MAX_STATE_DEPTH = 32
MAX_TOKEN_COUNT = 10**9

T = TypeVar("T")


def parse(data: str | bytes) -> JsonObject:
    # Not orjson, which refuses the half of a surrogate pair that a delta may end in.
    try:
        value = json.loads(data)
    except (ValueError, RecursionError):
        raise broken("it is not JSON") from None
    if not isinstance(value, dict):
        raise broken("it is not a JSON object")
    return value


def optional(source: JsonObject, key: str, kind: type[T]) -> T | None:
    value = source.get(key)
    if value is None or isinstance(value, kind):
        return value
    raise broken(f"its `{key}` has the wrong type")


def string(source: JsonObject, key: str) -> str:
    return optional(source, key, str) or ""


def child(source: JsonObject, key: str) -> JsonObject:
    return optional(source, key, dict) or {}


def children(source: JsonObject, key: str) -> list[JsonObject]:
    values = optional(source, key, list) or []
    if not all(isinstance(value, dict) for value in values):
        raise broken(f"its `{key}` has the wrong type")
    return values


def token_count(usage: JsonObject, key: str) -> int:
    """Zero, which means unknown, for all but a plausible figure."""
    value = usage.get(key)
    return value if type(value) is int and 0 <= value <= MAX_TOKEN_COUNT else 0


def usage_of(prompt_tokens: int, completion_tokens: int, cached_tokens: int) -> Usage | None:
    if not prompt_tokens and not completion_tokens:
        return None
    return Usage(
        prompt_tokens=prompt_tokens,
        completion_tokens=completion_tokens,
        cached_tokens=cached_tokens or None,
    )


def usage_in(usage: JsonObject, prompt_key: str, completion_key: str) -> Usage | None:
    """xAI and Gemini count reasoning only in the total."""
    prompt, completion = token_count(usage, prompt_key), token_count(usage, completion_key)
    rest = token_count(usage, "total_tokens") - prompt if prompt and completion_key in usage else 0
    details = usage.get(f"{prompt_key}_details")
    cached = token_count(details, "cached_tokens") if isinstance(details, dict) else 0
    # DeepSeek has its own name for it.
    return usage_of(
        prompt, max(completion, rest), cached or token_count(usage, "prompt_cache_hit_tokens")
    )


def is_storable(value: Any, depth: int = MAX_STATE_DEPTH) -> bool:
    """Whether a JSON value would come back from the log exactly as it is."""
    match value:
        case str():
            return mend(value) == value
        case float():
            return math.isfinite(value)
        case int():
            return abs(value) < 2**63
        case dict():
            return is_storable([*value, *value.values()], depth)
        case list():
            return depth > 0 and all(is_storable(item, depth - 1) for item in value)
    return True
