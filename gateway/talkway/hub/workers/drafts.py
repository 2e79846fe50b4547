"""Takes a worker's chunks to the store, and from there to the subscribers."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable
from itertools import takewhile
from typing import Literal, NamedTuple, cast

import orjson

from talkway.conversation.draft import Fragment, TextMender, within
from talkway.conversation.rules import RECORD_OVERHEAD
from talkway.hub.live.conversation import LiveConversation
from talkway.hub.workers.tick import Tick
from talkway_protocol.content import DraftPartType
from talkway_protocol.errors import TalkwayError
from talkway_store import DraftOutcome, DraftWrite, Piece

_MOST_PENDING = 100_000
_RETRY_S = 0.05


class Chunk(NamedTuple):
    number: int
    part_type: DraftPartType
    text: str


Barrier = asyncio.Future[None]
"""A command's place among the chunks: done once those before it are stored."""
Ending = Literal["complete", "truncated", "interrupted"]


def fragments_of(chunks: Iterable[Chunk]) -> list[Fragment]:
    fragments: list[Fragment] = []
    for _, part_type, text in chunks:
        if fragments and fragments[-1][0] == part_type:
            fragments[-1] = (part_type, fragments[-1][1] + text)
        elif text:
            fragments.append((part_type, text))
    return fragments


class DraftWriter:
    """One claim's chunks, in order, with at most one write on its way."""

    def __init__(
        self,
        live: LiveConversation,
        claim: str,
        tick: Tick,
        record_bytes: int,
        on_error: Callable[[TalkwayError], None],
    ) -> None:
        self.gap: TalkwayError | None = None
        """Set while a chunk is missing, so that a cut text isn't finished as a whole one."""
        self._live = live
        self._claim = claim
        self._tick = tick
        self._draft_bytes = record_bytes - RECORD_OVERHEAD
        self._on_error = on_error
        self._mender = TextMender()
        self._pending: deque[Chunk | Barrier] = deque()
        self._pending_characters = 0
        self._next_chunk = 0
        self._busy = True

    @property
    def has_chunks(self) -> bool:
        return any(isinstance(item, Chunk) for item in self._pending)

    def start(self) -> None:
        """Until its claim is verified, it only collects."""
        self._busy = False
        self._advance(0)

    def expects(self, number: int) -> bool:
        return number == self._next_chunk and not self._is_full()

    def write(self, number: int, part_type: DraftPartType, text: str) -> None:
        if number < self._next_chunk:
            return
        # With nothing pending, the store judges: another node may have taken the chunks between.
        if number > self._next_chunk and self.has_chunks:
            raise self._missing(self._next_chunk)
        if self._is_full():
            self._missing(number)
            raise TalkwayError("rate_limited", "Too many chunks are waiting for the store.")
        self.gap, self._next_chunk = None, number + 1
        self._pending.append(Chunk(number, part_type, self._mender.mend(text)))
        self._pending_characters += len(text)
        if not self._busy:
            # An answer's first text doesn't wait for the tick.
            self._tick.plan(self, None if self._live.draft.parts else 0)

    def barrier(self, status: Ending = "interrupted") -> Barrier:
        """Later chunks stay behind it until `lift`, since they belong to the next message.

        `status` is that of the message before it.
        """
        barrier: Barrier = asyncio.Future()
        self._pending.append(barrier)
        self._advance(0)
        return barrier

    def lift(self, barrier: Barrier) -> None:
        if barrier in self._pending:
            self._pending.remove(barrier)
            self._advance(0)

    def abort(self) -> None:
        for item in self._pending:
            if not isinstance(item, Chunk) and not item.done():
                item.set_result(None)
        self._pending.clear()

    def take(self) -> DraftWrite | None:
        if self._busy or not self._pending or not isinstance(first := self._pending[0], Chunk):
            return None
        if len(self._pending) == 1:  # As on most ticks.
            return self._write_of(first.number, 1, [first[1:]] if first.text else [])
        chunks = [*takewhile(lambda item: isinstance(item, Chunk), self._pending)]
        return self._write_of(first.number, len(chunks), fragments_of(cast(list[Chunk], chunks)))

    def settle(self, write: DraftWrite, outcome: DraftOutcome | None) -> None:
        """`outcome` is None if the store didn't answer. Writing the chunks again is safe."""
        self._busy = False
        if outcome is None:
            self._advance(_RETRY_S)
            return
        fence, stored = outcome.mark
        self._live.note_written(write, outcome)
        if fence != self._claim or stored == write.piece.first_chunk:
            self._advance(_RETRY_S)  # Until the sync ends the claim, or a reservation is over.
        elif stored < write.piece.first_chunk:
            self._pending = deque(item for item in self._pending if not isinstance(item, Chunk))
            self._pending_characters, self._next_chunk = 0, stored
            self._on_error(self._missing(stored))
            self._advance(0)
        else:
            self._forget_before(stored)
            # A command that waits behind the rest shouldn't wait for the tick as well.
            self._advance(None if self._pending and isinstance(self._pending[-1], Chunk) else 0)

    def _write_of(self, first_chunk: int, chunks: int, fragments: list[Fragment]) -> DraftWrite:
        draft = self._live.draft
        kept = [] if draft.truncated else within(fragments, self._draft_bytes - draft.size)
        self._busy = True
        piece = Piece(first_chunk, first_chunk + chunks, orjson.dumps(kept))
        return DraftWrite(self._live.key, self._claim, piece, self._live.head)

    def _is_full(self) -> bool:
        most_characters = 8 * self._draft_bytes
        return len(self._pending) >= _MOST_PENDING or self._pending_characters > most_characters

    def _forget_before(self, number: int) -> None:
        self._next_chunk = max(self._next_chunk, number)
        pending = self._pending
        while pending and isinstance(chunk := pending[0], Chunk) and chunk.number < number:
            self._pending_characters -= len(chunk.text)
            pending.popleft()

    def _advance(self, delay_s: float | None) -> None:
        if self._busy or not self._pending:
            return
        first = self._pending[0]
        if isinstance(first, Chunk):
            self._tick.plan(self, delay_s)
        elif not first.done():
            first.set_result(None)

    def _missing(self, number: int) -> TalkwayError:
        message = f"Chunk {number} is missing. Send it and those after it again."
        self.gap = TalkwayError("missing_chunk", message, nextChunk=number)
        return self.gap
