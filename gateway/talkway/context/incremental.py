"""Reads a dialogue again at the cost of what is new.

The runs that have ended read the same in each turn, until a later record refers to one of theirs.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from talkway.context.groups import Dialogue, Steps, read_dialogue
from talkway.context.lookback import files_of
from talkway.context.results import spilled_to
from talkway.context.spec import InputSpec
from talkway_protocol.records import Posted, Record, RunEnded, ToolResult

_LINKS = ("run", "call", "wait", "during", "supersedes", "message", "record")


@dataclass(frozen=True, slots=True)
class Memo:
    """What one reading leaves for the next. It checks for itself whether it still applies."""

    options: object = None
    records: Sequence[Record] = ()
    """Up to the end of a run."""
    dialogue: Dialogue = field(default_factory=Dialogue)
    """Of those records."""
    file_texts: Mapping[str, str | None] = field(default_factory=dict)
    """Of all the files that they name."""
    steps: Steps = field(default_factory=dict)
    """Of the run that came after them."""


def read_again(records: Sequence[Record], spec: InputSpec, memo: Memo) -> tuple[Dialogue, Memo]:
    """The same as `read_dialogue`, with the memo for the next time."""
    options = (
        spec.settings.selective_exclusion_config,
        spec.instructions_seq,
        spec.most_characters,
    )
    if memo.options != options:
        memo = Memo(options)
    end = next((n for n in range(len(records), 0, -1) if isinstance(records[n - 1], RunEnded)), 0)
    ended, rest = records[:end], records[end:]
    if spec.waiting <= {record.id for record in rest} and _stands_alone(rest):
        past = _extended(memo if _continues(ended, memo, spec) else Memo(options), ended, spec)
    else:
        past = Memo(options)
    if not past.file_texts.keys().isdisjoint(_files_in(rest)):
        past = Memo(options)
    newest = read_dialogue(records[len(past.records) :], spec, memo.steps)
    kept = Memo(options, past.records, past.dialogue, past.file_texts, newest.steps)
    return _joined(past.dialogue, newest), kept


def _continues(records: Sequence[Record], memo: Memo, spec: InputSpec) -> bool:
    """Whether `records` begin with the memo's, and the rest leaves those as they were read."""
    later = records[len(memo.records) :]
    return (
        records[: len(memo.records)] == memo.records
        and all(spec.file_texts.get(name) == text for name, text in memo.file_texts.items())
        and memo.file_texts.keys().isdisjoint(_files_in(later))
        and _stands_alone(later)
    )


def _extended(memo: Memo, records: Sequence[Record], spec: InputSpec) -> Memo:
    if not (later := records[len(memo.records) :]):
        return memo
    dialogue = _joined(memo.dialogue, read_dialogue(later, spec))
    texts = {name: spec.file_texts.get(name) for name in _files_in(later)}
    return Memo(memo.options, records, dialogue, {**memo.file_texts, **texts})


def _stands_alone(records: Sequence[Record]) -> bool:
    """Whether they refer to no earlier record. A message's own causes don't change how it reads."""
    ids = {None, *(record.id for record in records)}
    return all(
        ids.issuperset(map(vars(record).get, _LINKS))
        and (isinstance(record, Posted) or ids.issuperset(record.causes))
        for record in records
    )


def _files_in(records: Sequence[Record]) -> Iterator[str]:
    for record in records:
        if isinstance(record, ToolResult) and (file_id := spilled_to(record)):
            yield file_id
        yield from (part.file_id for part in files_of(record))


def _joined(earlier: Dialogue, later: Dialogue) -> Dialogue:
    last = later if later.latest_message or later.follows_notice else earlier
    return Dialogue(
        groups=earlier.groups + later.groups,
        request=later.request,
        unshown=earlier.unshown | later.unshown,
        latest_message=last.latest_message,
        follows_notice=last.follows_notice,
    )
