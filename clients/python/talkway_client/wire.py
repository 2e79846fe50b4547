"""Commands to bytes, and bytes to frames. Strict in what it sends, lenient in what it reads."""

import json
import logging
import uuid
from typing import Any, TypeVar, get_args

from pydantic import TypeAdapter, ValidationError

from talkway_protocol.acks import HistoryAck
from talkway_protocol.base import JsonObject
from talkway_protocol.commands import BaseCommand, WriteDraft
from talkway_protocol.errors import TalkwayError
from talkway_protocol.frames import Ack, Error, ResetReason, ServerFrame
from talkway_protocol.records import RECORD

log = logging.getLogger("talkway_client")

AckT = TypeVar("AckT", bound=Ack)
CommandT = TypeVar("CommandT", bound=BaseCommand)
T = TypeVar("T")

_FRAME: TypeAdapter[ServerFrame] = TypeAdapter(ServerFrame)
_RESET_REASONS = get_args(ResetReason)


def build(kind: type[CommandT], **fields: Any) -> CommandT:
    """A checked command, with a fresh id unless one is given. A field of None is left out."""
    given = {name: value for name, value in fields.items() if value is not None}
    try:
        return kind.model_validate({"id": uuid.uuid4().hex} | given, extra="forbid")
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"]))
        raise TalkwayError("invalid", f"{field}: {first['msg']}") from None


def encode(command: BaseCommand | WriteDraft) -> bytes:
    if isinstance(command, WriteDraft):
        # Only an escape can carry the half of a surrogate pair that a chunk may end in.
        fields = command.model_dump(exclude={"text"}, exclude_none=True)
        return json.dumps(fields | {"text": command.text}).encode()
    try:
        return json.dumps(command.to_wire(), ensure_ascii=False, allow_nan=False).encode()
    except ValueError as error:
        raise TalkwayError("invalid", f"the command cannot be sent as JSON: {error}") from None


def decode(message: str | bytes) -> ServerFrame | None:
    """The frame, or None if only a newer client would understand it."""
    frame = json.loads(message)
    if frame.get("type") == "reset" and frame.get("reason") not in _RESET_REASONS:
        # Whatever its reason, a reset must be obeyed.
        frame["reason"] = "unknown-cursor"
    return _known(_FRAME, frame)


def decode_ack(kind: type[AckT], ack: Ack) -> AckT:
    """`ack` as its command's own type."""
    return kind.model_validate(ack.to_wire())


def decode_history(ack: Ack) -> tuple[HistoryAck, int | None]:
    """Without the records of unknown kinds, and the oldest `seq`, which counts those too."""
    fields = ack.to_wire()
    known = [record for raw in fields["records"] if (record := _known(RECORD, raw))]
    oldest_seq = min((raw["seq"] for raw in fields["records"]), default=None)
    return HistoryAck.model_validate(fields | {"records": known}), oldest_seq


def refusal(error: Error) -> TalkwayError:
    declared = error.model_dump(mode="json", include={"problems", "resets_at"}, exclude_none=True)
    return TalkwayError(error.code, error.message, **(error.model_extra or {}), **declared)


def _known(adapter: TypeAdapter[T], raw: JsonObject) -> T | None:
    """Parses `raw` without the parts of unknown types, since the rest of a message still counts."""
    try:
        return adapter.validate_python(raw)
    except ValidationError as error:
        unknown = {
            id(problem["input"])
            for problem in error.errors()
            if problem["type"] == "union_tag_invalid" and "content" in problem["loc"]
        }
    if not unknown:
        log.debug("Ignored an unknown %s", raw.get("type", "record"))
        return None
    message = raw.get("record", raw)
    message["content"] = [part for part in message["content"] if id(part) not in unknown]
    return _known(adapter, raw)
