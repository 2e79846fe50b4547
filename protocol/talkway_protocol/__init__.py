"""Talkway's wire, as frozen Pydantic models, and the transcript projection. It does no I/O.

The models of the modules below are public as far as `json_schema()` has them.
"""

from talkway_protocol import (
    acks,
    commands,
    content,
    context,
    frames,
    model_input,
    records,
    settings,
)
from talkway_protocol.base import PROTOCOL_VERSION
from talkway_protocol.content import text_of
from talkway_protocol.errors import CloseCode, TalkwayError
from talkway_protocol.records import Record
from talkway_protocol.schema import json_schema
from talkway_protocol.transcript import Entry, Transcript

__all__ = [
    "PROTOCOL_VERSION",
    "CloseCode",
    "Entry",
    "Record",
    "TalkwayError",
    "Transcript",
    "acks",
    "commands",
    "content",
    "context",
    "frames",
    "json_schema",
    "model_input",
    "records",
    "settings",
    "text_of",
]
