"""History as AG-UI messages, under the ids that they have in a stream."""

from collections.abc import Iterable

import orjson

from talkway.transport.adapters.attachments import url_of
from talkway_protocol import records as r
from talkway_protocol.base import JsonObject
from talkway_protocol.content import FilePart, PersonPart, SourcePart, text_of

NOTICE = "talkway.notice"
"""An activity is nobody's turn, and a client never sends one back."""


def ag_messages(conversation: str, records: Iterable[r.Record]) -> list[JsonObject]:
    """`records` are in reading order."""
    messages: dict[str, JsonObject] = {}
    for record in records:
        match record:
            case r.UserMessage():
                content = _content(conversation, record.content)
                messages[record.id] = _signed(record, "user") | {"content": content}
            case r.OperatorMessage():
                content = text_of(record.content)
                messages[record.id] = _signed(record, "assistant") | {"content": content}
            case r.Notice():
                activity = {"activityType": NOTICE, "content": notice_of(conversation, record)}
                messages[record.id] = {"id": record.id, "role": "activity", **activity}
            case r.AssistantMessage() if text := text_of(record.content):
                messages[record.id] = {"id": record.id, "role": "assistant", "content": text}
                if metadata := metadata_of(record):
                    messages[record.id]["metadata"] = metadata
            case r.ToolCall():
                parent = next(iter(record.causes), record.id)
                message = messages.setdefault(parent, {"id": parent, "role": "assistant"})
                function = {"name": record.name, "arguments": arguments_of(record)}
                call = {"id": record.id, "type": "function", "function": function}
                message.setdefault("toolCalls", []).append(call)
            case r.ToolResult():
                result = {"toolCallId": record.call, "content": content_of(record)}
                messages[record.id] = {"id": record.id, "role": "tool", **result}
    return list(messages.values())


def metadata_of(message: r.AssistantMessage) -> JsonObject | None:
    """Marks an answer that isn't whole, and has its sources."""
    metadata: JsonObject = {} if message.status == "complete" else {"status": message.status}
    if sources := [part for part in message.content if isinstance(part, SourcePart)]:
        metadata["sources"] = [source.to_wire() for source in sources]
    return metadata or None


def notice_of(conversation: str, notice: r.Notice) -> JsonObject:
    return {"author": notice.author.to_wire(), "content": _content(conversation, notice.content)}


def arguments_of(call: r.ToolCall) -> str:
    return call.arguments_json or "{}"


def content_of(result: r.ToolResult) -> str:
    """Of a result that the reader may not see, its status."""
    return result.result_json or orjson.dumps({"status": result.status}).decode()


def _signed(record: r.UserMessage | r.OperatorMessage, role: str) -> JsonObject:
    return {"id": record.id, "role": role, "metadata": {"author": record.author.to_wire()}}


def _content(conversation: str, parts: list[PersonPart]) -> str | list[JsonObject]:
    if len(parts) <= 1 and not any(isinstance(part, FilePart) for part in parts):
        return text_of(parts)
    return [_part(conversation, part) for part in parts]


def _part(conversation: str, part: PersonPart) -> JsonObject:
    if not isinstance(part, FilePart):
        return part.to_wire()
    return {
        "type": "document" if part.type == "file" else part.type,
        "source": {
            "type": "url",
            "value": url_of(conversation, part),
            "mimeType": part.media_type,
        },
        "metadata": {"filename": part.name},
    }
