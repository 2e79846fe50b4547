"""The built-in agent's side of one claim: the worker commands, without a socket."""

import asyncio
from functools import partial
from itertools import count
from typing import Any, TypeVar

from talkway.base.ids import random_id
from talkway.base.tasks import through_outages
from talkway.hub import ClaimedWrite, LiveConversation, Session
from talkway_protocol.acks import ClaimAck
from talkway_protocol.commands import FinishMessage, GetModelInput
from talkway_protocol.content import DraftPartType
from talkway_protocol.reporting import Progress
from talkway_protocol.sentences import split_at_last_end

_C = TypeVar("_C", bound=ClaimedWrite | GetModelInput)


class Claimed:
    def __init__(self, session: Session, live: LiveConversation, granted: ClaimAck) -> None:
        self.live = live
        self.id = granted.claim
        self.pacing = session.worker.tick.pacing
        self._by_sentence = granted.by_sentence
        self._session = session
        self._chunks = count()
        self._write_draft = partial(session.worker.write_draft, live.key.conversation, self.id)

    def write(self, part_type: DraftPartType, text: str) -> None:
        for chunk in split_at_last_end(text) if self._by_sentence else (text,):
            self._write_draft(next(self._chunks), part_type, chunk)

    def progress_of(self, call: str) -> Progress:
        def show() -> None:
            self._session.worker.show_progress(self.live, self.id, call, progress.take())

        loop = asyncio.get_running_loop()
        progress = Progress(lambda: loop.call_soon_threadsafe(show))
        return progress

    async def send(self, kind: type[ClaimedWrite | GetModelInput], **fields: Any) -> None:
        """Raises `TalkwayError` if it is refused."""
        await self._call(self._command(kind, fields))

    async def finish(self, *, ends_run: bool, **fields: Any) -> None:
        """Sends `finish-message`. With `ends_run`, an answer that leaves nothing open ends it."""
        command = self._command(FinishMessage, fields)
        command._ends_run = ends_run
        await self._call(command)

    def _command(self, kind: type[_C], fields: dict[str, Any]) -> _C:
        return kind(
            id=random_id(), conversation=self.live.key.conversation, claim=self.id, **fields
        )

    async def _call(self, command: ClaimedWrite | GetModelInput) -> None:
        await through_outages(lambda: self._session.call(command))
