"""A message that is being written."""

from dataclasses import dataclass, field
from typing import Literal

import orjson

from talkway.base.unicode import mend
from talkway_protocol.content import DraftPartType, Part, ReasoningPart, TextPart

Fragment = tuple[DraftPartType | Literal["cut"], str]
"""Some text of a draft. `cut` has none, and says that the rest didn't fit in a record."""

_PART_BYTES = len('{"type":"reasoning","text":""},')


@dataclass(slots=True)
class Draft:
    """Text of one type joins the newest part; another type starts the next."""

    parts: list[tuple[DraftPartType, list[str]]] = field(default_factory=list)
    size: int = 0
    """The bytes that its content takes in a record."""
    text_parts: int = 0
    truncated: bool = False
    is_begun: bool = False
    """Chunks of it are stored, even if a hook has left no text in them."""

    def add(self, fragment: Fragment) -> None:
        part_type, text = fragment
        if part_type == "cut":
            self.truncated = True
            return
        self.size += _escaped_size(text)
        if self.parts and self.parts[-1][0] == part_type:
            self.parts[-1][1].append(text)
        else:
            self.parts.append((part_type, [text]))
            self.size += _PART_BYTES
            self.text_parts += part_type == "text"

    def content(self) -> list[Part]:
        return [
            (TextPart if part_type == "text" else ReasoningPart)(text="".join(texts))
            for part_type, texts in self.parts
        ]


def within(fragments: list[Fragment], room: int) -> list[Fragment]:
    """As much of `fragments` as takes `room` bytes in a record, and a cut if that isn't all."""
    for index, (part_type, text) in enumerate(fragments):
        room -= _PART_BYTES
        size = _escaped_size(text)
        if size > room:
            while text and size > room:
                text = text[: max(0, len(text) * room // size)]
                size = _escaped_size(text)
            return [*fragments[:index], *([(part_type, text)] if text else []), ("cut", "")]
        room -= size
    return fragments


def _escaped_size(text: str) -> int:
    return len(orjson.dumps(text)) - 2


class TextMender:
    """Mends streamed text. It holds back half a surrogate pair, which may yet be completed."""

    __slots__ = ("_half",)

    def __init__(self) -> None:
        self._half = ""

    def mend(self, text: str) -> str:
        if text.isascii() and not self._half and "\0" not in text:
            return text
        text, self._half = self._half + text, ""
        if "\ud800" <= text[-1:] <= "\udbff":
            text, self._half = text[:-1], text[-1]
        return mend(text)
