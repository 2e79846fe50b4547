"""How far back the log must be read, so that a turn costs the same at any length of history."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from operator import attrgetter

from talkway.context.spec import InputSpec, Learned
from talkway_protocol.content import FilePart
from talkway_protocol.context import SeqRange
from talkway_protocol.records import (
    AssistantMessage,
    Handover,
    MessageWithdrawn,
    ModelCall,
    Posted,
    Record,
    Redaction,
    Resume,
    RunStarted,
    SettingsChanged,
    UserMessage,
    Wait,
)
from talkway_protocol.settings import ContextStrategy

# No model's window is as small, so a refusal that led to less was about something else.
_LEAST_LASTING_TOKENS = 256
# A provider may have changed its mind by then, and a wrong lesson must not last for good.
_FORGOTTEN_AFTER = timedelta(days=1)


def anchor_of(records: Sequence[Record]) -> ModelCall | None:
    """The newest `model-call`, if what it carried may be built on."""
    call = newest_call(records)
    # The first release, which wrote no `blocks`, takes a difference for all that is carried.
    own = next((each for each in _calls(records) if each.blocks is not None), None)
    if own and own.carried and own.carried.earlier:
        call = own
    if call is None:
        return None
    # Only a later record can outdate it. A regeneration is judged by its run's start as well.
    later = records[bisect_right(records, last_accounted(call), key=attrgetter("seq")) :]
    if any(map(may_outdate_a_call, later)):
        later = records
    return call if may_build_on(call, later) else None


def newest_call(records: Sequence[Record]) -> ModelCall | None:
    return next(_calls(records), None)


def may_build_on(call: ModelCall, records: Sequence[Record]) -> bool:
    """After a redaction, an edit or a change of exclusions it may carry what must not be shown."""
    # Under compaction it may have carried nothing of a backlog.
    if call.compaction or call.threshold_tokens or call.redacted:
        return False
    seen = last_accounted(call)
    return not any(_outdates(record, call, records) for record in records if record.seq > seen)


def may_outdate_a_call(record: Record) -> bool:
    """Beside a change of exclusions, `may_build_on` needs only these."""
    return isinstance(record, Redaction) or bool(getattr(record, "supersedes", None))


def changes_exclusions(record: Record) -> bool:
    if isinstance(record, SettingsChanged):
        return "selectiveExclusionConfig" in record.settings
    return isinstance(record, Handover) and record.agent is not None  # That one's may differ.


def last_accounted(call: ModelCall) -> int:
    ranges = [*call.shown, *call.summarized, *(r for o in call.omitted for r in o.ranges)]
    return max((last for _, last in ranges), default=0)


def last_answered(records: Sequence[Record]) -> ModelCall | None:
    """The newest call that the provider accepted."""
    run = None
    for record in reversed(records):
        if isinstance(record, AssistantMessage):
            run = record.run
        elif isinstance(record, ModelCall) and record.run == run:
            return record
    return None


def remembered(records: Sequence[Record], spec: InputSpec) -> Learned:
    """What made the last input acceptable, unless that was long ago or for another model."""
    call = last_answered(records)
    if call is None or (call.model, call.window_tokens) != (spec.model, spec.window):
        return Learned()
    if records[-1].at - call.at > _FORGOTTEN_AFTER:
        return Learned()
    shrunk_to = call.shrunk_to_tokens or 0
    return Learned(
        shrunk_to=shrunk_to if shrunk_to >= _LEAST_LASTING_TOKENS else None,
        media_bytes=call.media_bytes,
        withheld=frozenset(call.withheld or ()),
    )


def left_the_window(call: ModelCall) -> list[SeqRange]:
    left = (omission for omission in call.omitted if omission.reason in ("window", "not-itemized"))
    return [each for omission in left for each in omission.ranges]


def last_carried(call: ModelCall) -> int:
    """The newest `seq` that had left its window."""
    return max((last for _, last in left_the_window(call)), default=0)


def first_needed(records: Sequence[Record], spec: InputSpec, near: int, further: int) -> int:
    """The `seq` to read back to before selecting, or `further` if `records` don't show it yet.

    It is before `near` only as far as a window has reached, so a long backlog stays unread.
    """
    if spec.strategy is ContextStrategy.NONE:
        return records[0].seq if records else further
    call = newest_call(records)
    if spec.strategy is ContextStrategy.COMPACTION:
        needed = spec.first_uncovered
    elif anchor := anchor_of(records):
        return anchor.read_from_seq
    else:
        needed = 1 if call else further
    return max(needed, min(near, call.read_from_seq) if call else near)


def oldest_request(records: Sequence[Record], spec: InputSpec) -> int | None:
    """The `seq` that a window must be read back to, if the run's requests are older."""
    if spec.strategy is not ContextStrategy.WINDOWING:
        return None
    causes = (cause for record in records if record.id == spec.run for cause in record.causes)
    return min((spec.older[cause].seq for cause in causes if cause in spec.older), default=None)


def has_whole_runs(shown: Sequence[Record], records: Sequence[Record], spec: InputSpec) -> bool:
    """Whether the stretch has the start of each shown run, and the requests that it answers.

    A message that waited is older than its place in the transcript suggests. An approved call may
    have been cancelled while its decision waited.
    """
    at_hand = {record.id: record for record in records}
    runs = {record.run for record in shown if isinstance(record, AssistantMessage | Wait)}
    if spec.base and records[0].seq <= spec.first_uncovered:
        # Its `read_from_seq` already takes in every message that it doesn't cover.
        runs.clear()
    runs.update(record.id for record in shown if isinstance(record, RunStarted))
    if spec.run:
        runs.add(spec.run)
    return all(run in at_hand and spec.older.keys().isdisjoint(at_hand[run].causes) for run in runs)


def has_originals(records: Sequence[Record]) -> bool:
    """Whether the stretch has each waiting message whose place an edit in it has taken."""
    edits = (r for r in records if isinstance(r, MessageWithdrawn) and r.replacement)
    return {edit.message for edit in edits} <= {record.id for record in records}


def missing_ids(records: Sequence[Record], older: Iterable[Record]) -> set[str]:
    """Records from before the stretch that its runs rest on: a late decision, with its causes."""
    at_hand = {record.id: record for record in [*older, *records]}
    wanted = {cause for r in records if isinstance(r, RunStarted) for cause in r.causes}
    resumes = [r for id in wanted if isinstance(r := at_hand.get(id), Resume)]
    wanted |= {id for resume in resumes for id in (resume.wait, *resume.causes)}
    wanted |= {r.call for id in wanted if isinstance(r := at_hand.get(id), Wait) and r.call}
    return wanted - at_hand.keys()


def attached_files(records: Iterable[Record], spec: InputSpec) -> list[list[FilePart]]:
    """For each message that has any, the attachments that reach a model as text."""
    exclusion = spec.settings.selective_exclusion_config
    if exclusion.exclude_files and not exclusion.except_current_run:
        return []
    return [parts for each in records if isinstance(each, Posted) and (parts := files_of(each))]


def files_of(record: Record | None) -> list[FilePart]:
    """Those whose text is read with it."""
    parts = record.content if isinstance(record, Posted) else ()
    return [part for part in parts if isinstance(part, FilePart) and part.type == "file"]


def _calls(records: Sequence[Record]) -> Iterator[ModelCall]:
    """Newest first."""
    return (record for record in reversed(records) if isinstance(record, ModelCall))


def _outdates(record: Record, call: ModelCall, records: Sequence[Record]) -> bool:
    match record:
        case Redaction():
            return record.record_seq <= call.seq
        case UserMessage(supersedes_seq=int(first)):
            return first <= last_carried(call)
        case RunStarted(supersedes=call.run):  # Any other that it replaces came after the call.
            return next((r.seq for r in records if r.id == call.run), 1) <= last_carried(call)
    return changes_exclusions(record)
