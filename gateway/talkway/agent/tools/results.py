"""Turns whatever a tool gives into JSON that can be stored and that a model can read."""

import dataclasses
import json
import math
import sys
from collections.abc import Mapping
from decimal import Decimal

import orjson
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from talkway.agent.tools.interface import ToolOutcome
from talkway.base.unicode import mend

MAX_RESULT_BYTES = 20 * 1024 * 1024
_MAX_ERROR_CHARACTERS = 32_000


def failure(message: str) -> ToolOutcome:
    if len(message) > _MAX_ERROR_CHARACTERS:
        message = message[:_MAX_ERROR_CHARACTERS] + "…"
    return ToolOutcome("error", as_json({"error": message}))


def too_large() -> ToolOutcome:
    return failure(f"The tool ran, but its result is over {MAX_RESULT_BYTES >> 20} MiB.")


def from_value(value: object) -> ToolOutcome:
    try:
        return _success(as_json(value))
    except (RecursionError, ValueError):
        return failure("The tool ran, but its result can't be written as JSON.")


def from_text(text: str) -> ToolOutcome:
    """Strict JSON stays as it was written, digit for digit. Other text becomes a JSON string."""
    try:
        orjson.loads(text)
    except orjson.JSONDecodeError:
        return from_value(text)
    # Between escaped backslashes, a backslash can only start an escape.
    pieces = (piece.replace(r"\u0000", r"\ufffd") for piece in text.strip().split(r"\\"))
    return _success(r"\\".join(pieces))


def readable(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeError:
        return f"[{len(data)} bytes of binary data]"


def _success(result_json: str) -> ToolOutcome:
    if len(result_json.encode()) > MAX_RESULT_BYTES:
        return too_large()
    return ToolOutcome("ok", result_json)


def as_json(value: object) -> str:
    return json.dumps(_plain(value), ensure_ascii=False, separators=(",", ":"))


def _plain(value: object) -> object:
    match value:
        case str():
            return mend(value)
        case float() if not math.isfinite(value):
            return json.dumps(value)
        case int() if abs(value) > sys.float_info.max:
            return str(Decimal(value))  # As a number, most parsers would refuse it.
        case None | int() | float():
            return value
        case bytes() | bytearray() | memoryview():
            return _plain(readable(bytes(value)))
        case Mapping():
            return {str(_plain(key)): _plain(item) for key, item in value.items()}
        case list() | tuple() | set() | frozenset():
            return [_plain(item) for item in value]
        case BaseModel():
            return _plain(value.model_dump())
        case _ if dataclasses.is_dataclass(value) and not isinstance(value, type):
            return _plain(dataclasses.asdict(value))
    return _plain(to_jsonable_python(value, fallback=str))
