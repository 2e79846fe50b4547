"""A conversation that this client has joined: its commands, and all that happens in it."""

import asyncio
from collections.abc import AsyncIterator

from talkway_client.conversation import Conversation, Stored, _id_of
from talkway_client.errors import RunFailed
from talkway_client.replica import Answer, Draft, Reading, Replica
from talkway_client.session import Session
from talkway_client.subscription import DEFAULT_WAIT_S, Subscription
from talkway_client.wire import AckT
from talkway_protocol.commands import ConversationCommand, ResumeWait
from talkway_protocol.errors import TalkwayError
from talkway_protocol.frames import (
    ConversationState,
    Delta,
    DraftFrame,
    Progress,
    RecordFrame,
    Reset,
    ServerFrame,
    Synced,
)
from talkway_protocol.records import Record, Wait, WaitReason
from talkway_protocol.transcript import Transcript

OWN_RECORD_S = 5.0
"""How long an acknowledged command waits for its record to arrive on the channel too."""


class LiveConversation(
    Conversation, Subscription[Reset | RecordFrame | DraftFrame | Delta | Progress | Synced]
):
    def __init__(self, session: Session, conversation: str) -> None:
        Conversation.__init__(self, session, conversation)
        Subscription.__init__(self, session, f"conversations/{conversation}")
        self._replica = Replica()
        self._paging = asyncio.Lock()

    @property
    def transcript(self) -> Transcript:
        """The records in reading order, with results under their calls."""
        return self._replica.transcript

    @property
    def records(self) -> list[Record]:
        """The records in commit order."""
        return self._replica.records()

    @property
    def drafts(self) -> list[Draft]:
        return list(self._replica.drafts.values())

    @property
    def progress(self) -> dict[str, str]:
        """How far each running call has said that it is, by the call's id."""
        return dict(self._replica.progress)

    @property
    def state(self) -> ConversationState:
        return self._replica.state

    @property
    def has_older(self) -> bool:
        return self._replica.more

    async def load_older(self, limit: int = 100) -> list[Record]:
        """Adds the next older page to `records` and `transcript`, and returns it."""
        async with self._paging:
            while self._replica.more:
                transcript = self._replica.transcript
                page, oldest_seq = await self._history(self._replica.oldest_seq, limit)
                # After a reset meanwhile, the page would not border on what is held.
                if self._replica.transcript is transcript:
                    self._replica.prepend(page.records, oldest_seq, page.more)
                    self._notify()
                    return self.records[: len(page.records)]
            return []

    async def taken(self, message: Stored | str, *, timeout: float | None = DEFAULT_WAIT_S) -> str:
        """Waits until a run has the message, and returns that run. Until then it is only stored."""
        async with asyncio.timeout(timeout):
            return await self._run_for(message)

    async def answer(self, to: Stored | str, *, timeout: float | None = DEFAULT_WAIT_S) -> Answer:
        """Waits for the end of the run that answers a message. Raises RunFailed if it failed.

        `to` is what `send` or `regenerate` returned, or the id of a message or a run.
        """
        async with asyncio.timeout(timeout):
            run = await self._run_for(to)
            answer = await self.until(lambda: self._replica.answer(run), timeout=None)
            # A reset may have left the run's first messages on an older page.
            while self.has_older and not self.transcript.get(run):
                await self.load_older()
                answer = self._replica.answer(run) or answer
            if self._replica.gave_back(run, _id_of(to)):
                return await self.answer(to, timeout=None)
        return _unless_failed(answer)

    async def stream(
        self, to: Stored | str, *, timeout: float | None = DEFAULT_WAIT_S
    ) -> AsyncIterator[str]:
        """The answer's text as it is written, each character once. `timeout` bounds a silence."""
        async with asyncio.timeout(timeout):
            run = await self._run_for(to)
        reading = Reading(self._replica, run)
        while True:
            news = await self.until(
                lambda: reading.take() or self._replica.answer(run), timeout=timeout
            )
            if isinstance(news, Answer):
                _unless_failed(news)
                break
            yield news
        if self._replica.gave_back(run, _id_of(to)):
            async for text in self.stream(to, timeout=timeout):
                yield text

    async def next_wait(
        self, reason: WaitReason | None = None, *, timeout: float | None = DEFAULT_WAIT_S
    ) -> Wait:
        """The oldest open wait, as soon as there is one."""
        return await self.until(
            lambda: next((w for w in self.state.waits if reason in (None, w.reason)), None),
            timeout=timeout,
        )

    async def _run_for(self, to: Stored | str) -> str:
        if isinstance(to, Stored) and to.run:
            return to.run
        record = _id_of(to)
        while self.has_older and not self.transcript.get(record):
            await self.load_older()
        return await self.until(lambda: self._replica.run_for(record), timeout=None)

    async def _request(self, command: ConversationCommand, ack: type[AckT]) -> AckT:
        """Returns once the outcome shows here too, so `next_wait` never repeats a decided wait."""
        try:
            reply = await super()._request(command, ack)
        except TalkwayError as error:
            await self._wait_for_record(error.details.get("resume", {}).get("seq"))
            if error.code == "arguments_changed" and isinstance(command, ResumeWait):
                await self._catch_up(lambda: self._replica.is_corrected(command.wait), OWN_RECORD_S)
            raise
        await self._wait_for_record(reply.seq)
        return reply

    async def _wait_for_record(self, seq: int | None) -> None:
        if seq:
            await self._catch_up(lambda: self._replica.newest_seq >= seq, OWN_RECORD_S)

    def _subscribed(self) -> None:
        self._replica.drafts.clear()
        self._replica.progress.clear()

    def _clear(self) -> None:
        self._replica.clear()

    def _apply(self, frame: ServerFrame) -> None:
        self._replica.apply(frame)


def _unless_failed(answer: Answer) -> Answer:
    if answer.outcome != "failed":
        return answer
    if answer.error:
        raise RunFailed(answer.error.code, answer.error.message, resets_at=answer.error.resets_at)
    raise RunFailed("failed", "the agent gave no reason")
