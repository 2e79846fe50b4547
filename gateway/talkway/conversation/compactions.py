"""Rules for a compaction's life. What it covers and says is planned in `talkway.context`.

from      on                                                   to
(none)    compact, or an input past its threshold              pending
pending   its summary                                          completed
pending   an error, a lapsed lease, age, an edit, a redaction  failed
"""

from typing import Any

from talkway.conversation.actor import HUB
from talkway.conversation.decision import Decision, Stamp
from talkway.conversation.internal import EndCompaction, StartCompaction
from talkway_protocol import commands as c
from talkway_protocol.base import Failure
from talkway_protocol.context import CompactionFields, CompactionStatus
from talkway_protocol.errors import TalkwayError
from talkway_protocol.records import CompactionCompleted, CompactionFailed, CompactionStarted
from talkway_protocol.settings import ContextStrategy


def require_summarizer(d: Decision) -> None:
    if not d.rules.can_compact:
        raise TalkwayError("invalid", "Compaction needs a [model] or [summarizer] in the settings.")


def compact(d: Decision, command: c.Compact) -> None:
    require_summarizer(d)
    if d.settings.context_strategy is not ContextStrategy.COMPACTION:
        raise TalkwayError("invalid", f"compact needs {ContextStrategy.COMPACTION}.")
    config = d.settings.compaction_config
    fields = CompactionFields(
        status=CompactionStatus.PENDING, mode=config.mode, method=config.method
    )
    _start(d, d.stamp(command.id), fields)


def start(d: Decision, command: StartCompaction) -> None:
    require_unrevised(d, command.read_at)
    _start(d, d.stamp(), command.fields)


def require_unrevised(d: Decision, read_at: int) -> None:
    """Refuses what was derived from records that may have been replaced or erased since."""
    if d.state.revised_seq > read_at:
        raise TalkwayError("stale_input", "A record was edited or redacted meanwhile.")


def _start(d: Decision, stamp: Stamp, fields: CompactionFields) -> None:
    if pending := d.state.pending_compaction:
        raise TalkwayError("busy", "A compaction is pending already.", compaction=pending.id)
    started = CompactionStarted(**stamp, **_values(fields), compaction=stamp["id"])
    d.acknowledge(d.add(started), compaction=started.id)


def end(d: Decision, command: EndCompaction) -> None:
    pending = d.state.pending_compaction
    if pending is None or pending.id != command.compaction:
        raise TalkwayError("compaction_closed", "This compaction has ended already.")
    completed = command.fields.status is CompactionStatus.COMPLETED
    record = (CompactionCompleted if completed else CompactionFailed)(
        **d.stamp(causes=[pending.id], by=HUB), **_values(command.fields), compaction=pending.id
    )
    d.acknowledge(d.add(record))


def fail_pending(d: Decision, code: str, message: str) -> None:
    if pending := d.state.pending_compaction:
        assert d.state.compaction_started_at
        duration = d.facts.now - d.state.compaction_started_at
        failure = {
            "status": CompactionStatus.FAILED,
            "error": Failure(code=code, message=message),
            "duration_ms": round(duration.total_seconds() * 1000),
        }
        end(d, EndCompaction(pending.id, pending.model_copy(update=failure)))


def _values(fields: CompactionFields) -> dict[str, Any]:
    return {name: getattr(fields, name) for name in CompactionFields.model_fields}
