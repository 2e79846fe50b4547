"""A draft under an `answer` hook: chunks wait in memory until a sentence is whole and has passed.

Text is cut only between chunks, so they keep the worker's numbers, and a worker that reconnects
resends what was held as it resends anything else that wasn't stored.
"""

from collections import deque
from collections.abc import Awaitable, Callable
from itertools import takewhile
from typing import NamedTuple, cast

from talkway.base.tasks import Tasks
from talkway.conversation.draft import Fragment
from talkway.hub.live.conversation import LiveConversation
from talkway.hub.workers.drafts import Barrier, Chunk, DraftWriter, Ending, fragments_of
from talkway.hub.workers.tick import Tick
from talkway_protocol.content import DraftPartType
from talkway_protocol.errors import TalkwayError
from talkway_protocol.sentences import LOOK_BACK, ends_sentence, is_end_between
from talkway_store import DraftWrite

Screen = Callable[[str], Awaitable[str | None]]
"""Returns the text to store, or None once it has refused it and failed the run."""


_UNFINISHED = (
    "Under an answer hook, a posted chunk must end with a sentence and a space. "
    "Send this one again with the rest, or give finish-message the content."
)


class _Passed(NamedTuple):
    first_chunk: int
    chunks: int
    fragments: list[Fragment]


class ScreenedWriter(DraftWriter):
    """One check is under way at a time. The next takes all that has become whole meanwhile."""

    def __init__(
        self,
        live: LiveConversation,
        claim: str,
        tick: Tick,
        record_bytes: int,
        on_error: Callable[[TalkwayError], None],
        tasks: Tasks,
        screen: Screen,
    ) -> None:
        super().__init__(live, claim, tick, record_bytes, on_error)
        self._tasks = tasks
        self._screen = screen
        self._whole_before = 0
        """The chunks below this number end in a whole sentence."""
        self._open_end = ""
        """The last characters of the text after those."""
        self._passed: _Passed | None = None
        self._checked_before = 0
        """Where this writer's last check ended. Any stored chunk from here on is another's."""
        self._may_differ = False

    @property
    def unstored_texts(self) -> list[str]:
        stored = self._live.mark.next_chunk
        return [c.text for c in self._pending if isinstance(c, Chunk) and c.number >= stored]

    def start(self) -> None:
        self.begin_message()
        super().start()

    def begin_message(self) -> None:
        self._checked_before = self._live.mark.next_chunk
        self._may_differ = self._live.draft.is_begun

    async def is_as_written(self, status: Ending) -> bool:
        """Whether the message is known to be stored whole, with no change by a hook."""
        if status != "complete":
            return False  # It may have lost an unfinished sentence.
        await self._live.sync()
        return not self._may_differ and self._live.mark.next_chunk <= self._checked_before

    def write(self, number: int, part_type: DraftPartType, text: str) -> None:
        if self.gap and number > max(self._next_chunk, self._live.mark.next_chunk):
            raise self._missing(self._next_chunk)  # It may be half a sentence, which would pass.
        is_new = number >= self._next_chunk
        super().write(number, part_type, text)
        if not is_new:
            return
        if part_type == "text":
            if is_end_between(self._open_end, text):
                self._whole_before = number
            ending = self._open_end + text
            self._open_end = "" if ends_sentence(ending) else ending[-LOOK_BACK:]
        if not self._open_end:
            self._whole_before = number + 1
        self._advance(0)

    def barrier(self, status: Ending = "interrupted") -> Barrier:
        """Half a card number would pass a hook, so a cut sentence is never offered to one."""
        if status == "interrupted" or self.gap:
            self._drop_unfinished()
        else:
            if status == "truncated":
                self._blank_unfinished()
            self._whole_before, self._open_end = self._next_chunk, ""
        return super().barrier()

    def take(self) -> DraftWrite | None:
        passed = self._usable()
        return self._write_of(*passed) if passed and not self._busy else None

    def _usable(self) -> _Passed | None:
        first, passed = self._pending[0] if self._pending else None, self._passed
        is_next = passed and isinstance(first, Chunk) and first.number == passed.first_chunk
        return passed if is_next else None

    def _advance(self, delay_s: float | None) -> None:
        if self._busy:
            return
        if self._live.mark.fence == self._claim:
            self._forget_before(self._live.mark.next_chunk)  # Resent, and checked before.
        first = self._pending[0] if self._pending else None
        if not isinstance(first, Chunk) or self._usable():
            super()._advance(delay_s)
        elif first.number < self._whole_before:
            self._busy = True
            self._tasks.spawn(self._check())

    def _missing(self, number: int) -> TalkwayError:
        if not self.has_chunks:
            self._whole_before, self._open_end, self._passed = number, "", None
        return super()._missing(number)

    async def _check(self) -> None:
        def is_whole(item: Chunk | Barrier) -> bool:
            return isinstance(item, Chunk) and item.number < self._whole_before

        if not (chunks := cast(list[Chunk], [*takewhile(is_whole, self._pending)])):
            return  # The claim has ended.
        fragments = fragments_of(chunks)
        text = "".join(words for part_type, words in fragments if part_type == "text")
        kept = await self._screen(text) if text.strip() else text
        if kept is None:
            return  # It stays busy, so nothing later is stored.
        self._may_differ |= kept != text or chunks[0].number > self._checked_before
        self._checked_before = chunks[-1].number + 1
        if kept != text:
            fragments = [each for each in fragments if each[0] != "text"]
            fragments += [("text", _spaced_like(text, kept))] if kept else []
        self._passed, self._busy = _Passed(chunks[0].number, len(chunks), fragments), False
        self._advance(0)

    def _blank_unfinished(self) -> None:
        """Its chunks keep their numbers, as the claim goes on."""
        items, self._pending = self._pending, deque()
        for item in items:
            match item:
                case Chunk(number, "text", text) if number >= self._whole_before:
                    self._pending_characters -= len(text)
                    self._pending.append(Chunk(number, "text", ""))
                case _:
                    self._pending.append(item)

    def _drop_unfinished(self) -> None:
        dropped = [
            c for c in self._pending if isinstance(c, Chunk) and c.number >= self._whole_before
        ]
        if dropped:
            self._pending = deque(
                item
                for item in self._pending
                if not isinstance(item, Chunk) or item.number < self._whole_before
            )
            self._pending_characters -= sum(len(chunk.text) for chunk in dropped)
            self._next_chunk, self._open_end = dropped[0].number, ""
            if self.gap:
                self._missing(self._next_chunk)
            else:
                self.gap = TalkwayError("invalid", _UNFINISHED, nextChunk=self._next_chunk)


def _spaced_like(original: str, replacement: str) -> str:
    """A hook that answers with a bare sentence must not glue it to the next."""
    before, after = original[: -len(original.lstrip())], original[len(original.rstrip()) :]
    start = "" if replacement[:1].isspace() else before
    return start + replacement + ("" if replacement[-1:].isspace() else after)
