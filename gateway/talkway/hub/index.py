"""A log's index of ids, which answers resends and causes for the conversation's whole life."""

import hashlib
import json
from base64 import urlsafe_b64encode
from typing import NamedTuple

import orjson

from talkway.conversation.actor import Actor
from talkway_protocol.base import JsonObject
from talkway_protocol.commands import Configure, WritingCommand


class Indexed(NamedTuple):
    seq: int
    is_record: bool = True
    """False for the id of a worker's command, whose record has a minted one."""
    fingerprint: str | None = None
    """Only a command has one. It is empty once the record has been redacted."""
    ack: JsonObject | None = None
    """The fields of the command's `ack` beside `seq`."""

    def to_bytes(self) -> bytes:
        return orjson.dumps(self.seq if self.fingerprint is None else tuple(self))

    @classmethod
    def from_bytes(cls, data: bytes) -> "Indexed":
        value = orjson.loads(data)
        return cls(value) if isinstance(value, int) else cls(*value)


def fingerprint(actor: Actor, command: WritingCommand) -> str:
    """Equal for the same actor and content, in any key order and under any later release."""
    # Defaults are left out, so that a field added later doesn't change an old command's print.
    content = command.model_dump(mode="json", exclude_defaults=True)
    if isinstance(command, Configure):  # To give a setting its default is a change too.
        content["settings"] = command.to_wire()["settings"]
    text = json.dumps([actor.id, command.type, content], sort_keys=True)
    return urlsafe_b64encode(hashlib.sha256(text.encode()).digest()[:15]).decode()
