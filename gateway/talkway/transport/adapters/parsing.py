"""Reads a stock client's request.

It is lenient about the history, which comes again with every request: one bad value in it would
end the chat for good. What is taken from it then passes the checks of a native command.
"""

import json
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from talkway.base.errors import first_fault
from talkway.transport.decoding import require_few_values
from talkway_protocol.base import JsonObject
from talkway_protocol.errors import TalkwayError

_MOST_VALUES = 500_000
"""In a request: tens of thousands of messages."""


class Foreign(BaseModel):
    """An object of another protocol. Only the fields that Talkway reads are declared."""

    model_config = ConfigDict(alias_generator=to_camel, strict=True, defer_build=True)


_F = TypeVar("_F", bound=Foreign)


def parse_object(data: bytes) -> JsonObject:
    require_few_values(data, _MOST_VALUES)
    try:
        value = json.loads(data.decode("utf-8-sig", "surrogatepass"))
    except ValueError as error:
        raise TalkwayError("invalid", f"Not valid JSON or Unicode: {error}") from None
    except RecursionError:
        raise TalkwayError("invalid", "The JSON nests too deep.") from None
    if not isinstance(value, dict):
        raise TalkwayError("invalid", "A request is a JSON object.")
    return value


def parse_json_or_text(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    try:
        require_few_values(value.encode(errors="replace"), _MOST_VALUES)
        return json.loads(value)
    except (ValueError, RecursionError, TalkwayError):
        return value


def read(kind: type[_F], value: Any, place: str = "") -> _F:
    try:
        return kind.model_validate(value)
    except ValidationError as error:
        fault = first_fault(error)
        raise TalkwayError("invalid", f"{place}: {fault}" if place else fault) from None
