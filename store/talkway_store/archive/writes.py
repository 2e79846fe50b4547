"""Writing the archive. Each function is one transaction."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from talkway_store.archive.tier import Ending, Position, Summary, TableChange
from talkway_store.common import MAX_SEQ
from talkway_store.indexing import Heading
from talkway_store.sql import index
from talkway_store.sql.steps import Dialect, Steps, each, once
from talkway_store.values import Entry, Key

_PUT_BLOB = (
    "INSERT INTO talkway_blobs VALUES ($1, $2, $3)"
    " ON CONFLICT (log, name) DO UPDATE SET data = excluded.data"
)
_PUT_LOG = """
    INSERT INTO talkway_logs AS old (
        tenant, conversation, revision, deleted, seq, tag, staged_seq, staged_tag,
        active_at, copied_at, summary, overview
    ) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)
    ON CONFLICT (tenant, conversation) DO UPDATE SET
        revision = $3, deleted = $4, seq = $5, tag = $6, staged_seq = $7, staged_tag = $8,
        active_at = $9, copied_at = $10,
        summary = coalesce($11, old.summary), overview = coalesce($12, old.overview)
    WHERE old.revision + 1 = $3
    RETURNING id, tenant, conversation"""


@dataclass(slots=True, kw_only=True)
class Copy:
    """What one step changes of one log."""

    key: Key
    revision: int
    """The log's next revision. The copy is written only if the archive has the one before."""
    deleted: bool
    position: Position
    active_at: int
    cut_after: int | None
    """The archive first removes all that it has after this `seq`."""
    ending: Ending | None
    heading: Heading | None
    entries: Sequence[Entry]
    rewrites: Mapping[int, bytes]
    described: Mapping[int, index.Described]
    """The entries and the rewrites, by `seq`."""
    blobs: dict[str, bytes] = field(default_factory=dict)

    @property
    def erases(self) -> bool:
        return bool(self.deleted or self.rewrites or (self.ending and self.ending.dropped))


def copy_logs(dialect: Dialect, copies: Sequence[Copy], now: int) -> Steps[list[Copy]]:
    """Returns those that it wrote. Another node has been quicker with the rest."""
    by_key = {copy.key: copy for copy in copies}
    # In one order, so that two nodes can't deadlock.
    rows = yield each(_PUT_LOG, (_log_row(by_key[key], now) for key in sorted(by_key)))
    logs = {id: by_key[Key(tenant, conversation)] for id, tenant, conversation in rows}
    yield from _erase(logs)
    yield each(
        "INSERT INTO talkway_entries VALUES ($1, $2, $3, $4, $5)",
        (
            (log, *cursor, copy.described[cursor.seq].kind, payload)
            for log, copy in logs.items()
            for cursor, payload in copy.entries
        ),
    )
    yield each(_PUT_BLOB, ((log, *blob) for log, c in logs.items() for blob in c.blobs.items()))
    endings = [(log, c.position.head.seq, c.ending) for log, c in logs.items() if c.ending]
    yield each(
        "INSERT INTO talkway_ids VALUES ($1, $2, $3, $4)"
        " ON CONFLICT (log, name) DO UPDATE SET value = excluded.value",
        ((log, name, seq, value) for log, seq, e in endings for name, value in e.ids.items()),
    )
    yield each(
        "INSERT INTO talkway_checkpoints VALUES ($1, $2, $3, $4)"
        " ON CONFLICT (log) DO UPDATE SET seq = $2, tag = $3, payload = $4",
        ((log, *saved.cursor, saved.payload) for log, _, e in endings if (saved := e.checkpoint)),
    )
    described = ((log, entry) for log, c in logs.items() for entry in c.described.values())
    yield from index.add(dialect, [(log, row) for log, entry in described for row in entry.rows])
    headings = [(log, copy.key, copy.heading) for log, copy in logs.items() if copy.heading]
    yield from index.put_headings(dialect, headings)
    return list(logs.values())


def _log_row(copy: Copy, now: int) -> Sequence[object]:
    head, staged = copy.position
    summary = copy.ending and encode_summary(copy.ending.summary)
    overview = b"" if copy.deleted else (copy.ending and copy.ending.overview) or None
    return (
        *(*copy.key, copy.revision, copy.deleted, *head, *staged),
        *(copy.active_at, now, summary, overview),
    )


def _erase(logs: Mapping[int, Copy]) -> Steps[None]:
    cuts = [(log, copy.cut_after) for log, copy in logs.items() if copy.cut_after is not None]
    for table in ("talkway_entries", "talkway_ids", "talkway_checkpoints"):
        yield each(f"DELETE FROM {table} WHERE log = $1 AND seq > $2", cuts)
    yield from index.remove([(log, seq + 1, MAX_SEQ) for log, seq in cuts])
    yield from index.remove_headings([log for log, seq in cuts if seq == 0])

    rewrites = [(log, *pair) for log, copy in logs.items() for pair in copy.rewrites.items()]
    yield each("UPDATE talkway_entries SET payload = $3 WHERE log = $1 AND seq = $2", rewrites)
    yield from index.remove([(log, seq, seq) for log, seq, _ in rewrites])

    deleted = ((log,) for log, copy in logs.items() if copy.deleted)
    yield each("DELETE FROM talkway_blobs WHERE log = $1", deleted)
    dropped = ((log, name) for log, c in logs.items() if c.ending for name in c.ending.dropped)
    yield each("DELETE FROM talkway_blobs WHERE log = $1 AND name = $2", dropped)


def put_blob(key: Key, name: str, data: bytes) -> Steps[bool]:
    """The update only locks the log's row, so that a deletion comes wholly before or after."""
    rows = yield once(
        "INSERT INTO talkway_logs AS old (tenant, conversation) VALUES ($1, $2)"
        " ON CONFLICT (tenant, conversation) DO UPDATE SET deleted = false WHERE NOT old.deleted"
        " RETURNING id",
        *key,
    )
    yield each(_PUT_BLOB, ((log, name, data) for (log,) in rows))
    return bool(rows)


def copy_tables(revision: int, changes: Sequence[TableChange]) -> Steps[tuple[bool, int]]:
    """Writes them if `revision` is current. Returns whether it did, and the revision now."""
    if not (
        yield once(
            "UPDATE talkway_archive SET tables_revision = tables_revision + 1"
            " WHERE tables_revision = $1 RETURNING 1",
            revision,
        )
    ):
        return False, (yield once("SELECT tables_revision FROM talkway_archive"))[0][0]
    delete = "DELETE FROM talkway_values WHERE tenant = $1 AND table_name = $2"
    yield each(delete, (change[:2] for change in changes if change.name is None))
    removed = (change[:3] for change in changes if change.name is not None and not change.values)
    yield each(f"{delete} AND name = $3", removed)
    yield each(
        "INSERT INTO talkway_values VALUES ($1, $2, $3, $4)"
        " ON CONFLICT (tenant, table_name, name) DO UPDATE SET value = $4",
        ((*change[:2], *value) for change in changes for value in change.values.items()),
    )
    return True, revision + 1


def encode_summary(summary: Summary) -> str:
    jobs = {name: payload.hex() for name, payload in summary.jobs.items()}
    return json.dumps(summary._asdict() | {"jobs": jobs})


def decode_summary(text: str) -> Summary:
    fields = json.loads(text)
    jobs = {name: bytes.fromhex(payload) for name, payload in fields["jobs"].items()}
    return Summary(**fields | {"jobs": jobs})
