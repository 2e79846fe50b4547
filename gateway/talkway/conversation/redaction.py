"""What a redaction does to the records that may repeat its target."""

from talkway_protocol import records as r
from talkway_protocol.erasure import erased

_DERIVED = ("provider_state", "summary", "carried")


def scrubbed(record: r.Record, target: r.Record) -> r.Record:
    """`record` without whatever may repeat `target`."""
    if record.id == target.id or _quotes_decision(record, target):
        return erased(record)
    changes: dict[str, object] = {name: None for name in _DERIVED if getattr(record, name, None)}
    if isinstance(record, r.RunReleased) and record.checkpoint is not None:
        # Blank but not absent, so that the log folds to the same state as before.
        changes["checkpoint"] = {}
    if (error := getattr(record, "error", None)) and error.detail:
        changes["error"] = error.model_copy(update={"detail": None})
    return record.model_copy(update=changes) if changes else record


def _quotes_decision(record: r.Record, target: r.Record) -> bool:
    is_result_of_wait = isinstance(record, r.ToolResult) and isinstance(target, r.Resume)
    return is_result_of_wait and target.id in record.causes
