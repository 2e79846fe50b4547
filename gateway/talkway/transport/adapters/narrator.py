"""What both protocols share in telling of a run: drafts become blocks of text."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from typing import Any

import orjson
from pydantic_core import to_json

from talkway_protocol import records as r
from talkway_protocol.base import Failure, JsonObject
from talkway_protocol.content import DraftPartType, Part, ReasoningPart, TextPart
from talkway_protocol.errors import TalkwayError

Emit = Callable[[bytes], None]
"""Takes one event, as JSON."""

_Block = tuple[DraftPartType, str]


class Narrator(ABC):
    asks_last = False
    """Whether the client's questions wait until nobody else has one to answer."""

    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self._message: str | None = None
        self._blocks: list[tuple[DraftPartType, list[str]]] = []
        self._open_type: DraftPartType | None = None
        self._open_texts: list[str] = []
        self._delta_prefix = b""
        self._in_progress: set[str] = set()

    def write(self, message: str, part_type: DraftPartType, text: str) -> None:
        """The path of every token."""
        if part_type != self._open_type or message != self._message:
            self._open_text(message, part_type)
        self._open_texts.append(text)
        self._emit(b"%b%b}" % (self._delta_prefix, orjson.dumps(text)))

    def write_parts(self, message: str, content: Iterable[Part]) -> None:
        for block in _blocks_of(content):
            self.write(message, *block)

    def close_text(self) -> None:
        if self._open_type:
            assert self._message
            self._text_ended(self._message, len(self._blocks) - 1, self._open_type)
            self._open_type = None

    def message_finished(self, record: r.AssistantMessage) -> None:
        """An agent may store more than it has streamed, or something else altogether."""
        self._turn_to(record.id)
        final = _blocks_of(record.content)
        rest = _rest_of(final, [(kind, "".join(texts)) for kind, texts in self._blocks])
        if rest is None:
            self.close_text()
            rest = final if self._retract() else []
        for block in rest:
            self.write(record.id, *block)
        self.close_text()
        self._message_ended(record)
        self._blocks = []

    def drop_draft(self) -> None:
        """Of a message that isn't finished, and will be told again from its start."""
        self.close_text()
        if self._blocks:
            self._retract()
        self._message, self._blocks = None, []

    def progress(self, call: str, text: str) -> None:
        self._in_progress.add(call)
        self._show_progress(call, text)

    def clear_progress(self, call: str | None = None) -> None:
        """Of one call or of all, so that a client needs no rule for when it ends."""
        for each in sorted(self._in_progress & {call} if call else self._in_progress):
            self._in_progress.remove(each)
            self._show_progress(each, "")

    async def catch_up(self, seq: int) -> None:  # noqa: B027
        """Gives the client the history up to that record, if the protocol can."""

    def fail_run(self, failure: Failure) -> None:
        # A redaction leaves no message.
        self.fail(TalkwayError(failure.code, failure.message or "The run failed."))

    def _say(self, kind: str, /, **fields: Any) -> None:
        given = {name: value for name, value in fields.items() if value is not None}
        self._send({"type": kind, **given})

    def _send(self, event: JsonObject) -> None:
        self._emit(orjson.dumps(event))

    def _turn_to(self, message: str) -> None:
        if message != self._message:
            self.close_text()
            self._message, self._blocks = message, []
            self._message_started()

    def _open_text(self, message: str, part_type: DraftPartType) -> None:
        self._turn_to(message)
        self.close_text()
        delta = self._text_started(message, len(self._blocks), part_type)
        self._delta_prefix = orjson.dumps(delta)[:-1] + b',"delta":'
        self._open_type, self._open_texts = part_type, []
        self._blocks.append((part_type, self._open_texts))

    def _message_started(self) -> None:  # noqa: B027
        pass

    def _retract(self) -> bool:
        """Takes the message's text back, if the protocol can."""
        return False

    @abstractmethod
    def _text_started(self, message: str, block: int, part_type: DraftPartType) -> dict[str, str]:
        """Returns the event for the block's tokens, without its `delta`."""

    @abstractmethod
    def _text_ended(self, message: str, block: int, part_type: DraftPartType) -> None: ...

    @abstractmethod
    def _message_ended(self, record: r.AssistantMessage) -> None: ...

    @abstractmethod
    def _show_progress(self, call: str, text: str) -> None: ...

    @abstractmethod
    def run_started(self, run: str) -> None: ...

    @abstractmethod
    def run_steered(self, steered: r.RunSteered, news: Sequence[r.UserMessage]) -> None:
        """`news` are those of its messages that were written elsewhere since the request."""

    @abstractmethod
    def notice_posted(self, notice: r.Notice) -> None: ...

    @abstractmethod
    def tool_called(self, call: r.ToolCall) -> None: ...

    @abstractmethod
    def tool_answered(self, result: r.ToolResult) -> None:
        """Of any call, also one that the client doesn't have."""

    @abstractmethod
    def wait_opened(self, wait: r.Wait, call: r.ToolCall | None, *, asked: bool) -> None:
        """`call` is given while it is open. `asked` says that the wait is for this client."""

    @abstractmethod
    def wait_ended(self, resume: r.Resume) -> None:
        """Of any wait, also one that the client doesn't have."""

    @abstractmethod
    def pause(self, questions: Sequence[r.Wait]) -> None:
        """Ends the stream, so that the client can answer."""

    @abstractmethod
    def finish(self, ended: r.RunEnded | None) -> None:
        """Ends the stream. Without `ended`, there was no run to follow."""

    @abstractmethod
    def finish_cancelled(self) -> None:
        """Ends a stream whose run was cancelled, or whose message was withdrawn."""

    @abstractmethod
    def fail(self, error: TalkwayError) -> None:
        """Ends the stream before its run."""


def exact(value: Any) -> orjson.Fragment:
    """Any stored JSON as an event's field, also a null or an integer too large for orjson."""
    return orjson.Fragment(to_json(value))


def _blocks_of(content: Iterable[Part]) -> list[_Block]:
    written = (part for part in content if isinstance(part, TextPart | ReasoningPart) and part.text)
    by_type = groupby(written, lambda part: part.type)
    return [(kind, "".join(part.text for part in parts)) for kind, parts in by_type]


def _rest_of(final: list[_Block], told: list[_Block]) -> list[_Block] | None:
    """None if `final` doesn't begin with `told`."""
    if not told:
        return final
    *whole, (kind, begun) = told
    if len(final) < len(told) or final[: len(whole)] != whole:
        return None
    (final_kind, text), *later = final[len(whole) :]
    if final_kind != kind or not text.startswith(begun):
        return None
    return [(kind, text[len(begun) :]), *later] if text != begun else later
