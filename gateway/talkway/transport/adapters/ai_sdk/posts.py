"""What people and apps write, as UI messages."""

from talkway.transport.adapters.attachments import url_of
from talkway_protocol import records as r
from talkway_protocol.base import JsonObject
from talkway_protocol.content import FilePart, PersonPart

# Only `system` is neither party. No request's system message is read, so none can come back.
_ROLES = {"user-message": "user", "operator-message": "assistant", "notice": "system"}


def ui_message(conversation: str, record: r.Posted) -> JsonObject:
    metadata: JsonObject = {"author": record.author.to_wire()}
    if isinstance(record, r.UserMessage) and record.supersedes:
        metadata["edited"] = True
    if isinstance(record, r.Notice):
        metadata["notice"] = True
    if record.redacted:
        metadata["redacted"] = True
    # A user's message without any part isn't valid.
    parts = [_part(conversation, part) for part in record.content] or [{"type": "text", "text": ""}]
    return {"id": record.id, "role": _ROLES[record.kind], "metadata": metadata, "parts": parts}


def _part(conversation: str, part: PersonPart) -> JsonObject:
    if not isinstance(part, FilePart):
        return part.to_wire()
    url = url_of(conversation, part)
    return {"type": "file", "mediaType": part.media_type, "filename": part.name, "url": url}
