"""What a redaction does to the records that may repeat its target."""

from talkway.conversation.actor import HUB
from talkway_protocol import records as r
from talkway_protocol.erasure import erased

_DERIVED = ("provider_state", "summary", "carried")


def scrubbed(record: r.Record, target: r.Record) -> r.Record:
    """`record` without whatever may repeat `target`."""
    if record.id == target.id or _quotes(record, target):
        return erased(record)
    changes: dict[str, object] = {name: None for name in _DERIVED if getattr(record, name, None)}
    if isinstance(record, r.RunReleased) and record.checkpoint is not None:
        # Blank but not absent, so that the log folds to the same state as before.
        changes["checkpoint"] = {}
    if (error := getattr(record, "error", None)) and error.detail:
        changes["error"] = error.without_detail()
    return record.model_copy(update=changes) if changes else record


def _quotes(record: r.Record, target: r.Record) -> bool:
    """The hub's own results repeat a decision's reason or value, and a call's bad arguments."""
    if not (isinstance(record, r.ToolResult) and target.id in record.causes):
        return False
    return isinstance(target, r.Resume) or (record.author == HUB and record.status == "error")
