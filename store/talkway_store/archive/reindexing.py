"""Indexes the archive's entries again, after a migration has changed what the index holds."""

from collections.abc import Sequence
from typing import NamedTuple

from talkway_store.archive import reads
from talkway_store.common import TAIL_BYTES, TAIL_ENTRIES
from talkway_store.sql import index
from talkway_store.sql.steps import Dialect, Steps, once
from talkway_store.values import Entry, Key


class Stale(NamedTuple):
    """The newest entries of one log that are indexed in an older way."""

    log: int
    key: Key
    revision: int
    entries: Sequence[Entry]


def next_stale() -> Steps[Stale | None]:
    """From the log's end, so that an edit is known before what it has replaced can be found."""
    rows = yield once(
        "SELECT id, tenant, conversation, revision, stale_seq, staged_seq FROM talkway_logs"
        " WHERE stale_seq > 0 ORDER BY id LIMIT 1"
    )
    for log, tenant, conversation, revision, *ends in rows:
        key, last = Key(tenant, conversation), min(ends)
        first = max(last - TAIL_ENTRIES + 1, 1)
        entries = yield from reads.entries(key, first, last, TAIL_BYTES, newest=True)
        return Stale(log, key, revision, entries)
    return None


def store(dialect: Dialect, stale: Stale, rows: Sequence[index.Row]) -> Steps[None]:
    """Does nothing if the log has been copied since it was read: that may have erased something."""
    seqs = [entry.cursor.seq for entry in stale.entries]
    if (
        yield once(
            "UPDATE talkway_logs SET stale_seq = $3"
            " WHERE id = $1 AND revision = $2 AND stale_seq > $3 RETURNING 1",
            *(stale.log, stale.revision, min(seqs, default=1) - 1),
        )
    ):
        yield from index.remove([(stale.log, seqs[0], seqs[-1])] if seqs else [])
        yield from index.add(dialect, [(stale.log, row) for row in rows])
