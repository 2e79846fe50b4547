"""What was sent and not yet answered, kept in order so that it can be sent again.

Resending is safe: the gateway knows a command by its id and a chunk by its number.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Collection
from dataclasses import dataclass

from talkway_client.backoff import Backoff
from talkway_client.wire import AckT, decode_ack, encode, refusal
from talkway_protocol.base import JsonObject
from talkway_protocol.commands import BaseCommand, ConversationCommand, WriteDraft
from talkway_protocol.errors import TalkwayError
from talkway_protocol.frames import Ack, Error, Welcome

OnReply = Callable[[Ack | TalkwayError], None]


@dataclass(slots=True, eq=False)
class Outgoing:
    key: str
    lane: str
    """Its conversation or channel. Order matters within a lane, and lanes don't wait on others."""
    frame: bytes
    on_reply: OnReply | None
    """None for a chunk, which gets no reply."""
    retry_on: Collection[str] = ()
    traced_frame: bytes | None = None
    """With its `traceparent`. The next socket may lead to an older gateway, which refuses that."""
    sent: bool = False
    backoff: Backoff | None = None


class Outbox:
    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self._pending: dict[str, Outgoing] = {}
        self._unsent: deque[Outgoing] = deque()
        self._in_flight: set[str] = set()
        self._paused: set[str] = set()
        self._wake = asyncio.Event()
        self._limits: JsonObject = {}
        self._traces = False
        self._closed: TalkwayError | None = None

    async def request(
        self, command: BaseCommand, ack: type[AckT], retry_on: Collection[str] = ("unavailable",)
    ) -> AckT:
        """Sends a command until it is answered, or its caller stops waiting."""
        reply: asyncio.Future[Ack | TalkwayError] = asyncio.get_running_loop().create_future()
        outgoing = self.post(command, reply.set_result, retry_on)
        try:
            await asyncio.wait([reply], timeout=self.timeout)
        finally:
            self.withdraw(outgoing)
        if not reply.done():
            message = f"no answer in {self.timeout:g} s; to be sure, send it again with the same id"
            raise TalkwayError("unavailable", message, id=command.id)
        if isinstance(outcome := reply.result(), TalkwayError):
            raise outcome
        return decode_ack(ack, outcome)

    def post(
        self, command: BaseCommand, on_reply: OnReply, retry_on: Collection[str] = ("unavailable",)
    ) -> Outgoing:
        """`on_reply` is called before the frames that follow the reply are read."""
        if command.id in self._pending:
            raise TalkwayError("id_conflict", f"command {command.id} is still waiting for a reply")
        traced = None
        if isinstance(command, ConversationCommand) and command.traceparent:
            traced, command = encode(command), command.model_copy(update={"traceparent": None})
        frame = encode(command)
        return self._add(Outgoing(command.id, _lane(command), frame, on_reply, retry_on, traced))

    def post_chunk(self, chunk: WriteDraft) -> Outgoing:
        """It stays until it is withdrawn, because nothing confirms a single chunk."""
        key = f"{chunk.claim}/{chunk.chunk}"
        return self._add(Outgoing(key, _lane(chunk), encode(chunk), None))

    def withdraw(self, outgoing: Outgoing) -> None:
        if self._pending.get(outgoing.key) is outgoing:
            del self._pending[outgoing.key]

    async def next_frame(self) -> bytes:
        while (outgoing := self._next_due()) is None:
            self._wake.clear()
            await self._wake.wait()
        outgoing.sent = True
        if outgoing.on_reply:
            self._in_flight.add(outgoing.key)
        return (outgoing.traced_frame if self._traces else None) or outgoing.frame

    def settle(self, reply: Ack | Error) -> None:
        self._in_flight.discard(reply.id or "")
        self._wake.set()
        outgoing = self._pending.get(reply.id or "")
        if outgoing is None or outgoing.on_reply is None:
            return
        if isinstance(reply, Error) and reply.code in outgoing.retry_on:
            self.retry(outgoing)
        else:
            self.withdraw(outgoing)
            outgoing.on_reply(refusal(reply) if isinstance(reply, Error) else reply)

    def retry(self, first: Outgoing, *rest: Outgoing) -> None:
        """Sends these again after a pause. What is newer in their lane waits behind them."""
        for outgoing in (first, *rest):
            outgoing.sent = False
        if first.lane not in self._paused:
            self._paused.add(first.lane)
            first.backoff = first.backoff or Backoff()
            delay = first.backoff.next_delay()
            asyncio.get_running_loop().call_later(delay, self._unpause, first.lane)

    def rewind(self, welcome: Welcome) -> None:
        """Starts over on a new socket."""
        self._limits, self._traces = welcome.limits, bool(welcome.traces)
        self._in_flight.clear()
        for outgoing in self._pending.values():
            outgoing.sent = False
        self._requeue()

    def close(self, error: TalkwayError) -> None:
        self._closed = error
        pending, self._pending = self._pending, {}
        for outgoing in pending.values():
            if outgoing.on_reply:
                outgoing.on_reply(error)

    def _add(self, outgoing: Outgoing) -> Outgoing:
        if self._closed:
            raise self._closed
        size, limit = len(outgoing.traced_frame or outgoing.frame), self._limits.get("frameBytes")
        if limit and size > limit:
            # The gateway would close the socket, and again after each reconnect.
            raise TalkwayError("too_large", f"the command has {size} bytes; the limit is {limit}")
        self._pending[outgoing.key] = outgoing
        self._unsent.append(outgoing)
        self._wake.set()
        return outgoing

    def _next_due(self) -> Outgoing | None:
        while self._unsent and len(self._in_flight) < self._limits.get("unansweredCommands", 256):
            outgoing = self._unsent.popleft()
            if self._pending.get(outgoing.key) is outgoing and outgoing.lane not in self._paused:
                return outgoing
        return None

    def _unpause(self, lane: str) -> None:
        self._paused.discard(lane)
        self._requeue()

    def _requeue(self) -> None:
        self._unsent = deque(item for item in self._pending.values() if not item.sent)
        self._wake.set()


def _lane(command: BaseCommand | WriteDraft) -> str:
    if isinstance(command, ConversationCommand | WriteDraft):
        return f"{command.conversation} of {command.tenant}"
    return getattr(command, "channel", "")
