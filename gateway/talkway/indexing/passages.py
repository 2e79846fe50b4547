"""What a model may get back of a record, in passages that are short enough to quote.

A change here leaves stored indexes out of step, so it needs a migration that builds them again.
"""

from collections.abc import AsyncIterator, Awaitable, Callable
from enum import IntFlag
from typing import NamedTuple

import regex

from talkway.conversation.lookups import is_lookup
from talkway.indexing.texts import searchable, without_escapes
from talkway_protocol import records as r
from talkway_protocol.content import FilePart, TextPart
from talkway_protocol.settings import ConversationSettings

FileText = Callable[[str], Awaitable[str]]

_LONGEST_WHOLE = 1000
_PASSAGE, _LEEWAY = 600, 150
"""A longer text is cut about every so many characters."""
_BREAKS = [regex.compile(each) for each in (r"\n", r"[.!?]\s|[。।]", r"[\s,]")]
_PARTS_OF_A_TEXT = 100_000
_MOST_TEXTS = 10_000
"""With these two, the number of a part fits in 31 bits."""


class Origin(IntFlag):
    """Each can be excluded. Indexes have stored these bits, beside those of the audiences."""

    MESSAGE = 8
    FILE = 16
    RESULT = 32


EVERY_ORIGIN = Origin.MESSAGE | Origin.FILE | Origin.RESULT


def origins_under(settings: ConversationSettings) -> Origin:
    origins, exclusion = EVERY_ORIGIN, settings.selective_exclusion_config
    if exclusion.exclude_files:
        origins &= ~Origin.FILE
    if exclusion.exclude_tool_results:
        origins &= ~Origin.RESULT
    return origins


class Text(NamedTuple):
    origin: Origin
    words: str = ""
    file_id: str | None = None
    """If that file has the words."""
    name: str | None = None
    """Of an attachment."""

    @property
    def heading(self) -> str:
        """Stands before an attachment's words, so that its name finds its start."""
        return f"{self.name}\n" if self.name else ""

    async def read(self, file_text: FileText) -> str:
        if self.file_id is None:
            return self.words
        text = await file_text(self.file_id)
        return without_escapes(text) if self.origin is Origin.RESULT else self.heading + text


def texts_for_model(record: r.Record) -> list[Text]:
    """Leaves out notes, reasoning, interrupted answers and the results of `search_history`."""
    if record.redacted:
        return []
    if isinstance(record, r.ToolResult):
        is_stock_phrase = record.author.role == "system" and record.status not in ("ok", "denied")
        if is_stock_phrase or is_lookup(record):
            return []
        words, files = searchable("agent", record)
        return [Text(Origin.RESULT, words, *files)]
    if not isinstance(record, r.Posted | r.AssistantMessage):
        return []
    if isinstance(record, r.AssistantMessage) and record.status == "interrupted":
        return []
    said = "\n".join(part.text for part in record.content if isinstance(part, TextPart))
    attached = (part for part in record.content if isinstance(part, FilePart))
    names = {part.file_id: part.name for part in attached if part.type == "file"}
    texts = [Text(Origin.FILE, "", file_id, name) for file_id, name in names.items()]
    return [Text(Origin.MESSAGE, said), *texts][:_MOST_TEXTS]


async def passages_of(
    record: r.Record, file_text: FileText, origins: Origin = EVERY_ORIGIN
) -> AsyncIterator[tuple[int, Origin, str]]:
    """Each with its number, which `text_of_part` and `passage` take."""
    for index, text in enumerate(texts_for_model(record)):
        words = await text.read(file_text) if text.origin in origins else ""
        count = 1 if len(words) <= _LONGEST_WHOLE else len(words) // _PASSAGE + 1
        for number in range(min(count, _PARTS_OF_A_TEXT)):
            if (found := passage(words, number)).strip():
                yield index * _PARTS_OF_A_TEXT + number, text.origin, found


def text_of_part(record: r.Record, part: int) -> Text | None:
    texts, index = texts_for_model(record), part // _PARTS_OF_A_TEXT
    return texts[index] if index < len(texts) else None


def passage(words: str, part: int) -> str:
    """Cuts near fixed offsets, so that it needn't read the text before the passage."""
    number = part % _PARTS_OF_A_TEXT
    if len(words) <= _LONGEST_WHOLE:
        return "" if number else words
    return words[number and _cut(words, number * _PASSAGE) : _cut(words, (number + 1) * _PASSAGE)]


def _cut(words: str, at: int) -> int:
    if at + _LEEWAY >= len(words):
        return len(words)
    breaks = (pattern.search(words, at, at + _LEEWAY) for pattern in _BREAKS)
    return next((found.end() for found in breaks if found), at)
