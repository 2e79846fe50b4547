"""The lines of an export. docs/data.md describes them.

Each line's `crc` covers its content and continues that of the line before. So a changed, missing,
repeated or moved line is found where it is, whatever became of the spacing and the line ends.
"""

import codecs
import json
import zlib
from collections.abc import Iterator
from functools import partial
from typing import Annotated, BinaryIO, Literal

from pydantic import Base64Bytes, Field, TypeAdapter, ValidationError
from pydantic_core import from_json, to_json

from talkway.base.errors import first_fault
from talkway.conversation.draft import Fragment
from talkway_protocol.base import Id, JsonObject, WireModel

FORMAT = 1
_GZIP_MAGIC = b"\x1f\x8b"
_LONGEST_LINE = 512 * 1024 * 1024
"""Redis takes no larger value."""


class BadExport(Exception):
    """The message is one line, and says where the fault is."""

    def __init__(self, line: int, fault: str) -> None:
        super().__init__(f"line {line}: {fault}")


class Start(WireModel):
    type: Literal["talkway-export"] = "talkway-export"
    format: int = FORMAT


class OpenDraft(WireModel):
    next_chunk: int = Field(ge=1)
    fragments: list[Fragment]


class Conversation(WireModel):
    """Its blobs, commands and records follow, in this order."""

    type: Literal["conversation"] = "conversation"
    tenant: str
    id: Id
    seq: int = Field(ge=0)
    """Of its last record. 0 if it has only files."""
    tag: str = Field(pattern="^[A-Za-z0-9]*$")
    draft: OpenDraft | None = None


class Blob(WireModel):
    type: Literal["blob"] = "blob"
    name: str
    base64: Base64Bytes


class Command(WireModel):
    """What answers a resend."""

    type: Literal["command"] = "command"
    id: Id
    seq: int = Field(ge=1)
    is_record: bool
    fingerprint: str
    ack: JsonObject | None = None


class RecordLine(WireModel):
    type: Literal["record"] = "record"
    record: JsonObject


class Value(WireModel):
    """Such as a note of the memory."""

    type: Literal["value"] = "value"
    tenant: str
    table: str
    name: str
    text: str


class Tombstone(WireModel):
    type: Literal["deleted"] = "deleted"
    tenant: str
    id: Id


class End(WireModel):
    type: Literal["end"] = "end"


Line = Start | Conversation | Blob | Command | RecordLine | Value | Tombstone | End
_LINE: TypeAdapter[Line] = TypeAdapter(Annotated[Line, Field(discriminator="type")])


class Writer:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._crc = 0

    def write(self, line: Line) -> None:
        fields = line.to_wire()
        self._crc = _crc_of(fields, self._crc)
        self._file.write(to_json(fields | {"crc": self._crc}) + b"\n")


def read(file: BinaryIO) -> Iterator[tuple[int, Line]]:
    """The lines between the first and the last, with their numbers. Raises `BadExport`."""
    number, crc, previous = 0, 0, None
    for number, text in enumerate(iter(partial(file.readline, _LONGEST_LINE), b""), 1):
        if not (text := text.removeprefix(codecs.BOM_UTF8).strip()):
            continue
        try:
            fields = _fields_of(text, previous)
            crc = _checked(fields, crc)
            previous = _LINE.validate_python(fields, extra="forbid")
        except ValidationError as error:
            raise BadExport(number, first_fault(error, skip=1)) from None
        except ValueError as error:
            raise BadExport(number, str(error)) from None
        if not isinstance(previous, Start | End):
            yield number, previous
    if not isinstance(previous, End):
        raise BadExport(number + 1, f"the file is {'cut off' if previous else 'empty'}")


def _fields_of(text: bytes, previous: Line | None) -> JsonObject:
    if isinstance(previous, End):
        raise ValueError("the export has ended: import one file at a time")
    if text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise ValueError("it is saved as UTF-16, and must be UTF-8")
    if text.startswith(_GZIP_MAGIC):
        raise ValueError("it is compressed: gunzip it first")
    try:
        fields = from_json(text, allow_inf_nan=False)
    except ValueError as error:
        raise ValueError(f"not valid JSON: {str(error).replace('line 1 ', '')}") from None
    if not isinstance(fields, dict):
        raise ValueError("not a JSON object")
    if previous is None and fields.get("type") != Start().type:
        raise ValueError("this isn't the first line of a Talkway export")
    if previous is None and fields.get("format") != FORMAT:
        raise ValueError(f"this Talkway reads format {FORMAT} only")
    return fields


def _checked(fields: JsonObject, before: int) -> int:
    stated = fields.pop("crc", None)
    if stated != (crc := _crc_of(fields, before)):
        raise ValueError("wrong checksum: this line was changed or moved, or one before it is gone")
    return crc


def _crc_of(fields: JsonObject, before: int) -> int:
    return zlib.crc32(json.dumps(fields, sort_keys=True).encode(), before)
