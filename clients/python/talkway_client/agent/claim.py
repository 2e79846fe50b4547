"""A worker's hold on one run: its commands and its chunks, through any reconnect."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from talkway_client.conversation import Conversation
from talkway_client.outbox import Outgoing
from talkway_client.wire import AckT, refusal
from talkway_protocol import commands
from talkway_protocol.acks import ClaimAck, FinishAck, ModelInputAck
from talkway_protocol.content import DraftPartType
from talkway_protocol.errors import TalkwayError
from talkway_protocol.frames import Ack, ClaimLost, Error, ServerFrame
from talkway_protocol.reporting import Progress
from talkway_protocol.sentences import split_at_last_end

CHUNK_CHARACTERS = 300
"""Even as escapes, they fit the smallest frame that a gateway may be set to."""
_PROGRESS_PAUSE_S = 0.1
_RETRIED = ("unavailable", "missing_chunk")


class Claim:
    def __init__(
        self, conversation: Conversation, run: str, granted: ClaimAck, on_lost: Callable[[], object]
    ) -> None:
        self.id = granted.claim
        self.handing_over = False
        """While it is set, losing the claim is the expected outcome, and `on_lost` isn't called."""
        self._conversation = conversation
        self._session = conversation._session
        self._run = run
        self._by_sentence = granted.by_sentence
        self._on_lost = on_lost
        self._next_chunk = granted.next_chunk or 0
        self._chunks: list[Outgoing] = []
        """Those of the open draft. Only the message that closes it confirms them."""
        self._progress: list[Progress] = []
        self._pick_up: Outgoing | None = None
        self._refused: TalkwayError | None = None
        self._session.receivers[self.id] = self

    @property
    def has_draft(self) -> bool:
        return bool(self._chunks)

    def write(self, part_type: DraftPartType, text: str) -> None:
        if self._refused:
            raise self._refused
        for piece in split_at_last_end(text) if self._by_sentence else [text]:
            for start in range(0, len(piece), CHUNK_CHARACTERS):
                self._post_chunk(part_type, piece[start : start + CHUNK_CHARACTERS])

    async def finish_message(self, **fields: Any) -> FinishAck:
        if self._refused:
            raise self._refused
        count = len(self._chunks)
        ack = await self.request(commands.FinishMessage, FinishAck, **fields)
        self._forget_chunks(count)
        return ack

    async def request(
        self, kind: type[commands.ConversationCommand], ack: type[AckT], /, **fields: Any
    ) -> AckT:
        return await self._session.outbox.request(self._build(kind, **fields), ack, _RETRIED)

    async def confirm(self) -> None:
        """Raises `claim_lost` if it has ended, even where that news is still on its way."""
        await self.request(commands.ClaimRun, ClaimAck, run=self._run)

    async def model_input(self, model: str | None, *, peek: bool | None) -> ModelInputAck:
        try:
            return await self.request(commands.GetModelInput, ModelInputAck, model=model, peek=peek)
        except TalkwayError as error:
            if error.code != "too_large":
                raise
            command = self._build(commands.GetModelInput, model=model, peek=peek)
            return await self._session.http.command(command, ModelInputAck)

    @contextlib.contextmanager
    def reporting(self, call: str) -> Iterator[Progress]:
        """Sends a running call's progress meanwhile. A refusal is no concern of its tool's."""
        loop, is_due = asyncio.get_running_loop(), asyncio.Event()
        progress = Progress(lambda: loop.call_soon_threadsafe(is_due.set))

        async def keep_sending() -> None:
            while await is_due.wait():
                is_due.clear()
                with contextlib.suppress(TalkwayError):
                    text = progress.take()
                    await self.request(commands.ReportProgress, Ack, call=call, text=text)
                await asyncio.sleep(_PROGRESS_PAUSE_S)

        sending = asyncio.create_task(keep_sending())
        self._progress.append(progress)
        try:
            yield progress
        finally:
            self._progress.remove(progress)
            sending.cancel()

    def close(self) -> None:
        self._session.receivers.pop(self.id, None)
        self._forget_chunks(len(self._chunks))
        if self._pick_up:
            self._session.outbox.withdraw(self._pick_up)

    def _build(
        self, kind: type[commands.ConversationCommand], **fields: Any
    ) -> commands.ConversationCommand:
        if not self._session.connection.is_past_first_release:
            # It would refuse these, and the run can go on without them.
            fields |= {"model": None, "peek": None, "input_seq": None, "sources": None}
            fields |= {"reason": None} if kind is commands.HandOver else {}
        return self._conversation._build(kind, claim=self.id, **fields)

    def _post_chunk(self, part_type: DraftPartType, text: str) -> None:
        chunk = commands.WriteDraft(
            conversation=self._conversation.id,
            tenant=self._conversation._tenant,
            claim=self.id,
            chunk=self._next_chunk,
            part_type=part_type,
            text=text,
        )
        self._chunks.append(self._session.outbox.post_chunk(chunk))
        self._next_chunk += 1

    def _forget_chunks(self, count: int) -> None:
        for chunk in self._chunks[:count]:
            self._session.outbox.withdraw(chunk)
        del self._chunks[:count]

    def _reconnected(self) -> None:
        # The new node renews the lease only once it hears of the claim, and a tool may be slow.
        if self._pick_up:
            self._session.outbox.withdraw(self._pick_up)
        command = self._build(commands.ClaimRun, run=self._run)
        self._pick_up = self._session.outbox.post(command, self._picked_up)
        for progress in self._progress:
            progress.repeat()  # Only the old node may have had it.

    def _picked_up(self, reply: Ack | TalkwayError) -> None:
        if isinstance(reply, TalkwayError):
            self._end(reply)

    def _receive(self, frame: ServerFrame) -> None:
        if isinstance(frame, ClaimLost) or (
            isinstance(frame, Error) and frame.code == "claim_lost"
        ):
            self._end(TalkwayError("claim_lost", "the run has ended, or is no longer yours"))
        elif isinstance(frame, Error) and not frame.retryable:
            self._refused = self._refused or refusal(frame)
        elif isinstance(frame, Error) and self._chunks:
            self._session.outbox.retry(*self._chunks)

    def _end(self, error: TalkwayError) -> None:
        self._refused = error
        self.close()
        if not self.handing_over:
            self._on_lost()
