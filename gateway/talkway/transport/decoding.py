"""Turns a client's bytes into a command, or into an error that names the cause."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Annotated, Any, TypeVar, get_args

import orjson
from pydantic import Field, TypeAdapter, ValidationError
from pydantic_core import to_json

from talkway.base.digits import marked, unmarked
from talkway.base.errors import first_fault
from talkway.base.json_text import (
    JsonReader,
    Steps,
    TooManyValues,
    most_values_in,
    values_in,
    windows,
)
from talkway.base.unicode import mend
from talkway_protocol.base import ID_PATTERN
from talkway_protocol.commands import Command, Hello, ReportResult, ResumeWait, WriteDraft
from talkway_protocol.content import DraftPartType
from talkway_protocol.errors import TalkwayError

_T = TypeVar("_T")
_COMMAND: TypeAdapter[Command] = TypeAdapter(Annotated[Command, Field(discriminator="type")])
_HELLO: TypeAdapter[Hello] = TypeAdapter(Annotated[Hello, Field(discriminator="type")])
_DRAFT = TypeAdapter(WriteDraft)
_CHUNK_TYPES = (str, str, int, str, str)
_PART_TYPES = get_args(DraftPartType)
_ID = re.compile(ID_PATTERN)

_COMMAND_VALUES = 65_536
"""More than fit in a record of the default size, unless they are under four bytes each."""
_FLAT_VALUES = 1024


def decode_hello(data: bytes) -> Hello:
    _require_few_values(data, _FLAT_VALUES)
    return _validated(_HELLO, data, skip=1)


def decode_command(data: bytes, max_depth: int) -> Command:
    if draft := _as_draft(data):
        return draft
    parse_json(data, max_depth)
    command = _validated(_COMMAND, data, skip=1)
    if isinstance(command, ResumeWait) and command.value is not None:
        exact = unmarked(to_json(marked(data)["value"]).decode())
        if exact != to_json(command.value).decode():
            command._value_json = exact
    return command


def decode_long_command(data: bytes, max_depth: int) -> Steps[Command]:
    """For one that outgrows a frame. Its result, which is what does, passes the model by."""
    with refusing_bad_json(_COMMAND_VALUES):
        reader = JsonReader(data, _COMMAND_VALUES)
        fields = yield from reader.value()
        yield from reader.end()
        if isinstance(fields, dict) and isinstance(fields.get("resultJson"), str):
            result, fields["resultJson"] = fields["resultJson"], ""
        command = decode_command(json.dumps(fields).encode(), max_depth)
    if not isinstance(command, ReportResult):
        return command
    for piece in windows(result):
        if mend(piece) != piece:
            raise TalkwayError("invalid", "resultJson: it holds NUL or half a surrogate pair.")
        yield
    return command.model_copy(update={"result_json": result})


@contextmanager
def refusing_bad_json(most_values: int) -> Iterator[None]:
    """Words the errors of a `JsonReader`."""
    try:
        yield
    except ValueError as error:
        raise TalkwayError("invalid", f"Not valid JSON or Unicode: {error}") from None
    except RecursionError:
        raise TalkwayError("invalid", "The JSON nests too deep.") from None
    except TooManyValues:
        raise TalkwayError("invalid", f"This JSON may hold {most_values} values.") from None


def parse_json(data: bytes, max_depth: int) -> Any:
    """Refuses what could poison a log: NaN, half a surrogate pair, NUL, and deep nesting."""
    _require_few_values(data, _COMMAND_VALUES)
    try:
        value = orjson.loads(data)
    except orjson.JSONDecodeError as error:
        raise TalkwayError("invalid", f"Not valid JSON or Unicode: {error}") from None
    may_hold_nul = b"\\u0000" in data
    if may_hold_nul or data.count(b"{") + data.count(b"[") > max_depth:
        for depth, level in enumerate(_levels(value)):
            if depth >= max_depth and any(isinstance(item, dict | list) for item in level):
                raise TalkwayError("invalid", f"JSON may nest {max_depth} deep.")
            if may_hold_nul and any(isinstance(item, str) and "\0" in item for item in level):
                raise TalkwayError("invalid", "Text may not hold NUL (\\u0000).")
    return value


def _require_few_values(data: bytes, most: int) -> None:
    """Parsing costs by the value, and `[],` is one in three bytes. So they are counted first."""
    if not _has_few_values(data, most):
        raise TalkwayError("invalid", f"This JSON may hold {most} values.")


def require_small(value: object, most_bytes: int) -> None:
    """Refuses a value that no command could hold, before it is encoded or compared."""
    unseen, values_left, bytes_left = [value], _COMMAND_VALUES, most_bytes
    while unseen:
        item = unseen.pop()
        if isinstance(item, dict | list):
            if (values_left := values_left - len(item)) < 0:
                raise TalkwayError("invalid", f"This JSON may hold {_COMMAND_VALUES} values.")
            unseen += [*item, *item.values()] if isinstance(item, dict) else item
        elif isinstance(item, str | int):
            bytes_left -= len(item) if isinstance(item, str) else item.bit_length() // 4
            if bytes_left < 0:
                message = f"This would take too many bytes as a record. The limit is {most_bytes}."
                raise TalkwayError("too_large", message)


def refusal_of(data: bytes, error: TalkwayError) -> Steps[dict[str, Any]]:
    """The reply to bytes that are no command. It names the command where they allow that."""
    return refusal_for((yield from _loosely(data)), error)


def refusal_for(command: dict[str, Any], error: TalkwayError) -> dict[str, Any]:
    def readable(field: str) -> str | None:
        value = command.get(field)
        return value if isinstance(value, str) and _ID.fullmatch(value) else None

    if command.get("type") != "write-draft":
        return error.to_frame(readable("id"))
    return error.to_frame(None) | {field: readable(field) for field in ("conversation", "claim")}


def plain_chunk(data: bytes) -> tuple[str, str, int, DraftPartType, str, str | None] | None:
    """A `write-draft` in the usual shape, for a fifth of what its model would cost.

    Its ids and its number are unchecked: use it only if they are those that a claim expects.
    """
    try:
        fields = orjson.loads(data)
        part_type, tenant = fields.pop("partType", "text"), fields.pop("tenant", None)
        chunk = fields["conversation"], fields["claim"], fields["chunk"], part_type, fields["text"]
        is_plain = fields["type"] == "write-draft" and len(fields) == 5
    except (ValueError, LookupError, AttributeError, TypeError):
        return None
    is_typed = tuple(map(type, chunk)) == _CHUNK_TYPES and part_type in _PART_TYPES
    is_named = tenant is None or type(tenant) is str
    return (*chunk, tenant) if is_plain and is_typed and is_named else None


def _as_draft(data: bytes) -> WriteDraft | None:
    """A chunk is flat, and the hub mends its text, so it needs none of the other checks."""
    if b'"write-draft"' not in data or not _has_few_values(data, _FLAT_VALUES):
        return None
    try:
        draft = _DRAFT.validate_json(data, strict=True, extra="forbid", by_name=False)
    except ValidationError:
        # A provider may cut a surrogate pair in two, and only the lenient parser reads a half.
        try:
            fields = json.loads(data.decode())
            draft = _DRAFT.validate_python(fields, strict=True, extra="forbid", by_name=False)
        except (ValueError, RecursionError):
            return None
    return draft if "type" in draft.model_fields_set else None


def _validated(adapter: TypeAdapter[_T], data: bytes, *, skip: int) -> _T:
    try:
        return adapter.validate_json(data, strict=True, extra="forbid", by_name=False)
    except ValidationError as error:
        raise TalkwayError("invalid", first_fault(error, skip=skip)) from None


def _has_few_values(data: bytes, most: int) -> bool:
    return len(data) <= most or most_values_in(data) <= most or values_in(data) <= most


def _loosely(data: bytes) -> Steps[dict[str, Any]]:
    """An object's fields, with no more of their values than it takes to name a command."""
    fields, reader, name = {}, JsonReader(data, len(data), errors="replace"), None
    with suppress(ValueError, RecursionError):
        while (name := (yield from reader.name(is_first=name is None))) is not None:
            value = yield from reader.value(keep=False)
            if name in ("type", "id", "conversation", "claim"):
                fields[name] = value
        yield from reader.end()
        return fields
    return {}


def _levels(value: object) -> Iterator[list[object]]:
    """The keys and values at each depth."""
    level = [value]
    while level:
        yield level
        inner: list[object] = []
        for item in level:
            if isinstance(item, dict):
                inner += item.values()
            if isinstance(item, dict | list):
                inner += item
        level = inner
