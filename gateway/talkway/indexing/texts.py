"""What can be found of a record. It is masked first, so search needs no rule on who sees what."""

import re
from typing import NamedTuple, get_args

from talkway.context.results import result_text, spilled_to
from talkway_protocol import records as r
from talkway_protocol.content import FilePart, TextPart
from talkway_protocol.privacy import Audience
from talkway_protocol.visibility import seen_by

Titled = r.ConversationCreated | r.ConversationUpdated | r.ConversationTitled
_Message = r.Posted | r.Note | r.AssistantMessage
_Found = _Message | Titled | r.ToolCall | r.Correction | r.ToolResult
_Replacing = r.RunStarted | r.MessageWithdrawn

KINDS = frozenset(model.model_fields["kind"].default for model in get_args(_Found | _Replacing))
"""Those that the index needs. Most records are of other kinds, and aren't parsed."""

_ESCAPE = re.compile(r'\\([\\"/bfnrt])')


class Searchable(NamedTuple):
    text: str = ""
    files: tuple[str, ...] = ()
    """The ids of those whose text counts as the record's."""


def searchable(audience: Audience, record: r.Record) -> Searchable:
    seen = None if record.redacted else seen_by(audience, record)
    if isinstance(seen, _Message):
        files = [part for part in seen.content if isinstance(part, FilePart)]
        texts = [part.text for part in seen.content if isinstance(part, TextPart)]
        return Searchable(
            "\n".join(texts + [file.name for file in files]),
            tuple(dict.fromkeys(file.file_id for file in files if file.type == "file")),
        )
    if isinstance(seen, Titled):
        return Searchable(seen.title or "")
    if isinstance(seen, r.ToolCall):
        return Searchable(f"{seen.name} {_readable(seen.arguments_json)}")
    if isinstance(seen, r.Correction):
        return Searchable(_readable(seen.arguments_json))
    if isinstance(seen, r.ToolResult):
        file_id = spilled_to(seen)
        return Searchable("", (file_id,)) if file_id else Searchable(_readable(seen.result_json))
    return Searchable()


def owner_text(owner: str, name: str | None) -> str:
    return f"{name} ({owner})" if name else owner


def without_escapes(text: str) -> str:
    r"""If it is JSON, `\n` must not become a part of the word after it."""
    if not text.lstrip().startswith(("{", "[")):
        return text
    return _ESCAPE.sub(lambda escape: " " if escape[1].isalpha() else escape[1], text)


def _readable(json_text: str | None) -> str:
    return without_escapes(result_text(json_text or ""))
