"""How an older stretch of a long log is cut out, so that it reads as it does in the whole."""

from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import pairwise

from talkway_protocol.erasure import erased
from talkway_protocol.records import (
    MessageWithdrawn,
    Posted,
    Record,
    RunEnded,
    RunStarted,
    UserMessage,
)


def last_pause(records: Sequence[Record], first: int, waiting: Container[str]) -> int | None:
    """The `seq` to end a stretch with: between runs, so that each call has its result in it.

    It is before any message that still waits. Where it can be, none was waiting at the time.
    """
    idle = between_runs = None
    is_running = False
    for record, following in pairwise(records):
        if record.id in waiting:
            break
        is_running = not isinstance(record, RunEnded) and (is_running or bool(_run_of(record)))
        if is_running or record.seq < first:
            continue
        if isinstance(following, RunStarted):
            between_runs = record.seq
        else:
            idle = record.seq
    return idle or between_runs


def revisions_among(records: Iterable[Record]) -> Iterator[Record]:
    """Those that set earlier records aside, with nothing in them that a model would be shown."""
    for record in records:
        if isinstance(record, MessageWithdrawn):
            yield record
        elif isinstance(record, UserMessage | RunStarted) and record.supersedes:
            yield erased(record).model_copy(update={"causes": []})


def revisions_of(stretch: Sequence[Record], revisions: Iterable[Record]) -> list[Record]:
    """Those that come after the stretch and set some of it aside."""
    last = stretch[-1].seq
    names = {record.id for record in stretch} | set(filter(None, map(_run_of, stretch)))

    def reaches_it(revision: Record) -> bool:
        if isinstance(revision, UserMessage):
            return (revision.supersedes_seq or 0) <= last
        if isinstance(revision, RunStarted):
            return revision.supersedes in names
        return isinstance(revision, MessageWithdrawn) and revision.message in names

    return [revision for revision in revisions if revision.seq > last and reaches_it(revision)]


def _run_of(record: Record) -> str | None:
    """The run that was active when it was stored, if it says so."""
    if isinstance(record, RunStarted):
        return record.id
    return record.during if isinstance(record, Posted) else getattr(record, "run", None)
