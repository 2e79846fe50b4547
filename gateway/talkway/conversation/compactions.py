"""Rules for compactions. Their stages are in `lifecycles`, and their plans in `talkway.context`."""

from collections.abc import Sequence
from typing import Any

from talkway.conversation import budgets, traces
from talkway.conversation.actor import HUB
from talkway.conversation.internal import EndCompaction, StartCompaction
from talkway.conversation.lifecycles import COMPACTION, advance
from talkway.conversation.spending import payer_of
from talkway.conversation.transaction import Stamp, Transaction
from talkway_protocol import commands as c
from talkway_protocol.acks import CompactAck
from talkway_protocol.base import Failure, Usage
from talkway_protocol.context import CompactionFields, CompactionStatus
from talkway_protocol.erasure import is_spared, without_derived
from talkway_protocol.errors import TalkwayError
from talkway_protocol.records import (
    CompactionCompleted,
    CompactionFailed,
    CompactionStarted,
    Redaction,
)
from talkway_protocol.settings import ContextStrategy
from talkway_protocol.traces import Trace

_CUT_SHORT = ("superseded", "redacted", "stale", "lease_lapsed", "bad_summary")
"""With these failures a model was at work, though it may have reported nothing."""
_REDACTED = "A record was redacted while it was being summarised."


def require_summarizer(tx: Transaction) -> None:
    if not tx.rules.summarizer:
        raise TalkwayError("invalid", "Compaction needs a [model] or [summarizer] in the settings.")


def compact(tx: Transaction, command: c.Compact) -> CompactAck:
    require_summarizer(tx)
    if tx.settings.context_strategy is not ContextStrategy.COMPACTION:
        raise TalkwayError("invalid", f"compact needs {ContextStrategy.COMPACTION}.")
    config = tx.settings.compaction_config
    fields = CompactionFields(
        status=CompactionStatus.PENDING,
        mode=config.mode,
        method=config.method,
        seen_seq=tx.state.seq,  # It is yet to be planned.
        piece_limit=learned_limit(tx.state.shared.compactions),
    )
    return _start(tx, tx.stamp(command.id), fields, command._trace)


def start(tx: Transaction, command: StartCompaction) -> CompactAck:
    require_unrevised(tx, command.read_at)
    if tx.state.summaries and tx.state.summaries[-1].seq > command.read_at:
        raise TalkwayError("stale_input", "Another compaction has completed meanwhile.")
    stamp = tx.stamp(by=command.asker)
    trace = traces.of_compaction(tx.state, stamp["id"], command.trace)
    return _start(tx, stamp, command.fields, trace)


def require_unrevised(tx: Transaction, read_at: int) -> None:
    """Refuses what was derived from records that may have been replaced or erased since."""
    if tx.state.revised_seq > read_at:
        raise TalkwayError("stale_input", "A record was edited or redacted meanwhile.")


def _start(
    tx: Transaction, stamp: Stamp, fields: CompactionFields, trace: Trace | None
) -> CompactAck:
    if fields.method != "hosted-inline":
        budgets.require_left(tx, payer_of(tx.state, stamp["author"]))
    pending = tx.state.pending_compaction
    advance(
        COMPACTION,
        "pending" if pending else "idle",
        fields.status,
        compaction=pending and pending.id,
    )
    started = CompactionStarted(**stamp, **_values(fields), compaction=stamp["id"], trace=trace)
    return CompactAck(seq=tx.add(started).seq, compaction=started.id)


def end(tx: Transaction, command: EndCompaction) -> None:
    pending = tx.state.pending_compaction
    is_pending = pending and pending.id == command.compaction
    advance(COMPACTION, "pending" if is_pending else "idle", command.fields.status)
    assert pending
    fields = command.fields
    completed = fields.status is CompactionStatus.COMPLETED
    if tx.state.redaction_seq > tx.state.compaction_started_seq:
        # A redaction let it go on because of its `seen_seq`, so it must not have read further.
        if not completed:
            fields = without_derived(fields)
        elif not (fields.seen_seq and fields.seen_seq <= (pending.seen_seq or 0)):
            raise TalkwayError("redacted", _REDACTED)
    record = (CompactionCompleted if completed else CompactionFailed)(
        **tx.stamp(causes=[pending.id], by=HUB), **_values(fields), compaction=pending.id
    )
    _charge(tx, fields)
    tx.add(record)


def last_seen_by(record: CompactionCompleted) -> int:
    return record.seen_seq or record.seq


def make_way_for_redaction(tx: Transaction, redaction: Redaction) -> None:
    if (pending := tx.state.pending_compaction) and not is_spared(pending, redaction):
        fail_pending(tx, "redacted", _REDACTED)


def fail_pending(tx: Transaction, code: str, message: str) -> None:
    if pending := tx.state.pending_compaction:
        assert tx.state.compaction_started_at
        duration = tx.facts.now - tx.state.compaction_started_at
        failure = {
            "status": CompactionStatus.FAILED,
            "error": Failure(code=code, message=message),
            "duration_ms": round(duration.total_seconds() * 1000),
        }
        failed = pending.model_copy(update=failure)
        end(tx, EndCompaction(pending.id, too_slow(failed) if code == "stale" else failed))


def too_slow(failed: CompactionFields) -> CompactionFields:
    """Has the next piece read half as much as this one did."""
    size = failed.piece_tokens
    return failed.model_copy(update={"piece_limit": max(size // 2, 1)}) if size else failed


def learned_limit(recent: Sequence[CompactionFields]) -> int | None:
    """Each compaction hands it on to the next, until the history is caught up with."""
    last = recent[-1] if recent else None
    if last is None or (last.status is CompactionStatus.COMPLETED and not last.partial):
        return None
    return last.piece_limit


def unsized_stales(recent: Sequence[CompactionFields]) -> int:
    """How many in a row went stale with no size on their record, as those of `compact` do."""
    count = 0
    for each in recent:
        if each.status is not CompactionStatus.PENDING:
            is_stale = each.error and each.error.code == "stale"
            count = count + 1 if is_stale and each.piece_tokens is None else 0
    return count


def _charge(tx: Transaction, fields: CompactionFields) -> None:
    """An inline one is part of an answer, whose usage has it."""
    usage, was_cut_short = fields.usage, fields.error and fields.error.code in _CUT_SHORT
    if fields.method == "hosted-inline" or (fields.error and not usage and not was_cut_short):
        return
    if usage is None:
        written = budgets.estimate([fields.summary.to_json().decode()] if fields.summary else [])
        # The first release stored only `tokens_before`.
        read = fields.piece_tokens or fields.tokens_before or 0
        usage = Usage(prompt_tokens=read, completion_tokens=written)
    model = tx.rules.summarizer if fields.method == "summary" else tx.agent.model_name
    budgets.charge(tx, model, usage, tx.state.compaction_payer)


def _values(fields: CompactionFields) -> dict[str, Any]:
    return {name: getattr(fields, name) for name in CompactionFields.model_fields}
