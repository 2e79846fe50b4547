"""Checks arguments and answers against JSON Schemas."""

import json
from typing import Any

import orjson
from jsonschema import Draft202012Validator
from jsonschema.exceptions import SchemaError, best_match
from jsonschema.protocols import Validator
from jsonschema.validators import validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable

from talkway_protocol.base import JsonObject

_LONGEST_COMPLAINT = 500


def parse_arguments(text: str) -> JsonObject:
    """Raises `ValueError` unless `text` is a JSON object that every parser reads alike."""
    if not isinstance(orjson.loads(text), dict):
        raise ValueError("not a JSON object")
    try:
        # orjson is the strict one, but only json keeps large integers and shows repeated keys.
        arguments: JsonObject = json.loads(text, object_pairs_hook=_without_repeats)
    except RecursionError:
        raise ValueError("nested too deeply") from None
    return arguments


def _without_repeats(pairs: list[tuple[str, Any]]) -> JsonObject:
    # With a key twice, an approver could be shown one value and the tool take the other.
    if len(values := dict(pairs)) < len(pairs):
        raise ValueError("a key appears twice")
    return values


def violation(schema: JsonObject, value: Any) -> str | None:
    """What is wrong with `value`, if anything. Raises `ValueError` if the schema can't tell."""
    # The empty registry keeps a `$ref` from being fetched.
    validator = _dialect(schema)(schema, registry=Registry())
    try:
        error = best_match(validator.iter_errors(value))
    except (Unresolvable, RecursionError):
        raise ValueError("the schema has a $ref that leads nowhere") from None
    return f"{error.json_path}: {error.message}"[:_LONGEST_COMPLAINT] if error else None


def schema_fault(schema: JsonObject) -> str | None:
    try:
        _dialect(schema).check_schema(schema)
    except SchemaError as error:
        return error.message[:_LONGEST_COMPLAINT]
    return None


def _dialect(schema: JsonObject) -> type[Validator]:
    named = schema if isinstance(schema.get("$schema"), str) else {}
    return validator_for(named, default=Draft202012Validator)
