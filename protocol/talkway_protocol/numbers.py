"""Reads a call's arguments for a Python function."""

import json

from talkway_protocol.base import JsonObject


class _Number(float):
    """Keeps its digits, so that a `Decimal` parameter gets exactly what was approved."""

    def __init__(self, digits: str) -> None:
        self._digits = digits

    def __str__(self) -> str:
        return self._digits


def with_digits(arguments_json: str) -> JsonObject:
    arguments: JsonObject = json.loads(arguments_json, parse_float=_Number)
    return arguments
