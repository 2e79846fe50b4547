"""The built-in agent's side of one claim: the worker commands, without a socket."""

import secrets
from itertools import count
from typing import Any

from talkway.hub.live import LiveConversation
from talkway.hub.outages import through_outages
from talkway.hub.session import Session
from talkway.hub.worker import ClaimedWrite
from talkway_protocol.base import JsonObject
from talkway_protocol.commands import GetModelInput
from talkway_protocol.content import DraftPartType


def command_id() -> str:
    return secrets.token_hex(8)


class Claimed:
    def __init__(self, session: Session, live: LiveConversation, claim: str) -> None:
        self.live = live
        self.id = claim
        self._session = session
        self._chunks = count()

    def write(self, part_type: DraftPartType, text: str) -> None:
        conversation = self.live.key.conversation
        self._session.worker.write_draft(conversation, self.id, next(self._chunks), part_type, text)

    async def send(self, kind: type[ClaimedWrite | GetModelInput], **fields: Any) -> JsonObject:
        """Returns the fields of the `ack`, or raises `TalkwayError`."""
        conversation = self.live.key.conversation
        command = kind(id=command_id(), conversation=conversation, claim=self.id, **fields)
        return await through_outages(lambda: self._session.call(command))
