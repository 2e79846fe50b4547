"""Changes some of a call's arguments, and keeps every digit of the others."""

import json
from decimal import Decimal
from typing import Any

from pydantic_core import to_jsonable_python

from talkway_protocol.base import JsonObject


def with_changes(arguments_json: str, changes: JsonObject) -> str:
    return _exact_json(json.loads(arguments_json, parse_float=Decimal) | changes)


def _exact_json(value: Any) -> str:
    match value:
        case Decimal():
            return str(value)
        case dict():
            fields = (f"{json.dumps(str(key))}:{_exact_json(each)}" for key, each in value.items())
            return "{" + ",".join(fields) + "}"
        case list() | tuple():
            return "[" + ",".join(map(_exact_json, value)) + "]"
        case _:
            return json.dumps(value, default=to_jsonable_python)
