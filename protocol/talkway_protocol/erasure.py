"""What is left of a record once it is redacted. The store and the clients erase alike."""

from typing import Any

from talkway_protocol.records import Record

_BLANKS: dict[str, Any] = {
    "content": [],
    "text": "",
    "title": None,
    "context": None,
    "claims": None,
    "metadata": None,
    "arguments_json": None,
    "result_json": None,
    "prompt": None,
    "answer_schema": None,
    "value": None,
    "checkpoint": None,
    "provider_state": None,
    "summary": None,
    "carried": None,
}


def erased(record: Record) -> Record:
    """The record without what anyone wrote in it. Its place, author and links stay."""
    fields = type(record).model_fields
    blanks = {name: blank for name, blank in _BLANKS.items() if name in fields}
    if record.kind == "vote" or record.kind == "resume":
        blanks["reason"] = None
    if error := getattr(record, "error", None):
        blanks["error"] = error.without_detail()
    return record.model_copy(update=blanks | {"redacted": True})
