"""Reading and writing one log. Each function runs inside a transaction."""

import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from sqlite3 import Connection
from typing import NamedTuple

from talkway_store.common import MAX_SEQ, TAIL_BYTES, TAIL_ENTRIES, page_of
from talkway_store.sqlite import tables
from talkway_store.values import (
    NO_DRAFT,
    START,
    Append,
    Cursor,
    DraftMark,
    DraftOutcome,
    DraftWrite,
    Entry,
    Head,
    Key,
    Piece,
    Tail,
)

LOG = "(SELECT id FROM logs WHERE tenant = ? AND conversation = ?)"
"""A subquery for the log that a `Key` names."""

_HAS_ID = "SELECT 1 FROM ids WHERE log = ? AND name = ?"
_TABLES_OF_A_LOG = (
    *("entries", "ids", "pieces", "checkpoints", "overviews"),
    *("listings", "deadlines", "jobs", "blobs"),
)


class Log(NamedTuple):
    id: int | None
    head: Head
    reserved_by: str = ""
    reserved_until: int = 0

    def admits(self, node: str) -> bool:
        free = self.reserved_by == node or self.reserved_until <= now()
        return free and not self.head.deleted


def now() -> int:
    return time.time_ns() // 1_000_000


def find(db: Connection, key: Key) -> Log:
    row = db.execute(
        "SELECT id, seq, tag, fence, next_chunk, deleted, reserved_by, reserved_until"
        " FROM logs WHERE tenant = ? AND conversation = ?",
        key,
    ).fetchone()
    if row is None:
        return Log(None, Head(START, NO_DRAFT, False))
    return Log(row[0], Head(Cursor(*row[1:3]), DraftMark(*row[3:5]), bool(row[5])), *row[6:])


def create(db: Connection, key: Key) -> int | None:
    db.execute("INSERT OR IGNORE INTO tenants VALUES (?)", (key.tenant,))
    return db.execute("INSERT INTO logs (tenant, conversation) VALUES (?, ?)", key).lastrowid


def holds(db: Connection, log: Log, cursor: Cursor) -> bool:
    if not 0 < cursor.seq <= log.head.cursor.seq:
        return cursor == START
    query = "SELECT 1 FROM entries WHERE log = ? AND seq = ? AND tag = ?"
    return db.execute(query, (log.id, *cursor)).fetchone() is not None


def repeats(db: Connection, log: Log, change: Append) -> bool:
    first = Cursor(change.expected.seq + 1, change.tag)
    return holds(db, log, first) and holds(db, log, change.expected)


def append(db: Connection, node: str, key: Key, change: Append) -> bool:
    log = find(db, key)
    if repeats(db, log, change):
        return True
    if not log.admits(node):
        return False
    close = change.close_draft
    if log.head.cursor != change.expected or (close and close.expected != log.head.draft):
        if change.reserve_ms:
            db.execute(
                "UPDATE logs SET reserved_by = ?, reserved_until = ? WHERE id = ?",
                (node, now() + change.reserve_ms, log.id),
            )
        return False
    if any(db.execute(_HAS_ID, (log.id, name)).fetchone() for name in change.new_ids):
        return False
    deadlines = dict(db.execute("SELECT name, at FROM deadlines WHERE log = ?", (log.id,)))
    if not all(name in deadlines and deadlines[name] <= now() for name in change.due):
        return False

    log_id = log.id or create(db, key)
    head = Cursor(change.expected.seq + len(change.payloads), change.tag)
    db.execute(
        "UPDATE logs SET seq = ?, tag = ?, fence = ?, next_chunk = ?, reserved_until = 0"
        " WHERE id = ?",
        (*head, *(close.mark_after if close else log.head.draft), log_id),
    )
    _write_content(db, log_id, head, change)
    _write_indexes(db, log_id, key, change, deadlines)
    tables.add(db, key.tenant, change.amounts)
    return True


def _write_content(db: Connection, log: int | None, head: Cursor, change: Append) -> None:
    numbered = enumerate(change.payloads, change.expected.seq + 1)
    db.executemany(
        "INSERT INTO entries VALUES (?, ?, ?, ?)",
        ((log, seq, change.tag, payload) for seq, payload in numbered),
    )
    db.executemany(
        "UPDATE entries SET payload = ? WHERE log = ? AND seq = ?",
        ((payload, log, seq) for seq, payload in change.rewrites.items()),
    )
    db.executemany(
        "DELETE FROM blobs WHERE log = ? AND name = ?", ((log, name) for name in change.drop_blobs)
    )
    db.execute("REPLACE INTO overviews VALUES (?, ?)", (log, change.overview))
    if change.close_draft:
        db.execute("DELETE FROM pieces WHERE log = ?", (log,))
    if change.checkpoint is not None:
        db.execute("REPLACE INTO checkpoints VALUES (?, ?, ?, ?)", (log, *head, change.checkpoint))


def _write_indexes(
    db: Connection, log: int | None, key: Key, change: Append, standing: Mapping[str, int]
) -> None:
    db.executemany("REPLACE INTO ids VALUES (?, ?, ?)", ((log, *id) for id in change.ids.items()))
    db.execute("DELETE FROM deadlines WHERE log = ?", (log,))
    db.executemany(
        "INSERT INTO deadlines VALUES (?, ?, ?)",
        ((log, name, max(at, standing.get(name, at))) for name, at in change.deadlines.items()),
    )
    db.execute("DELETE FROM listings WHERE log = ?", (log,))
    db.executemany(
        "INSERT INTO listings VALUES (?, ?, ?, ?, ?)",
        ((log, *listing, *key) for listing in change.listings.items()),
    )
    _add_jobs(db, log, change.jobs)


def _add_jobs(db: Connection, log: int | None, jobs: Mapping[str, bytes]) -> None:
    db.executemany(
        "REPLACE INTO jobs VALUES (?, ?, ?, 0, ?)",
        ((log, name, now(), payload) for name, payload in jobs.items()),
    )


def write_draft(db: Connection, node: str, write: DraftWrite) -> DraftOutcome:
    log = find(db, write.key)
    is_next = write.fence != "" and log.head.draft == (write.fence, write.piece.first_chunk)
    if not (is_next and log.admits(node) and holds(db, log, write.after)):
        return DraftOutcome(False, log.head.draft, log.head.cursor.seq)
    db.execute("INSERT INTO pieces VALUES (?, ?, ?, ?)", (log.id, *write.piece))
    db.execute("UPDATE logs SET next_chunk = ? WHERE id = ?", (write.piece.next_chunk, log.id))
    return DraftOutcome(True, DraftMark(write.fence, write.piece.next_chunk), log.head.cursor.seq)


def read(
    db: Connection, log: Log, first: int, last: int, max_bytes: int, newest: bool = False
) -> list[Entry]:
    rows = db.execute(
        "SELECT seq, tag, payload FROM entries WHERE log = ? AND seq BETWEEN ? AND ?"
        f" ORDER BY seq {'DESC' if newest else 'ASC'}",
        (log.id, *(min(max(seq, 0), MAX_SEQ) for seq in (first, last))),
    )
    with closing(rows):
        entries = (Entry(Cursor(seq, tag), payload) for seq, tag, payload in rows)
        return page_of(entries, max_bytes, newest)


def tail(db: Connection, key: Key, after: Cursor, draft: DraftMark, ids: Sequence[str]) -> Tail:
    log = find(db, key)
    continues = holds(db, log, after)
    entries: list[Entry] = []
    if continues:
        entries = read(db, log, after.seq + 1, after.seq + TAIL_ENTRIES, TAIL_BYTES)
    pieces: list[Piece] = []
    if draft != log.head.draft:
        query = "SELECT first_chunk, next_chunk, payload FROM pieces WHERE log = ? ORDER BY rowid"
        pieces = [Piece(*row) for row in db.execute(query, (log.id,))]
    known: dict[str, bytes] = {}
    for id in ids:
        known.update(
            db.execute("SELECT name, value FROM ids WHERE (log, name) = (?, ?)", (log.id, id))
        )
    return Tail(log.head, continues, entries, pieces, known)


def delete(db: Connection, key: Key, expected: Cursor | None, jobs: Mapping[str, bytes]) -> bool:
    log = find(db, key)
    if log.head.deleted:
        return True
    if expected not in (None, log.head.cursor):
        return False
    log_id = log.id or create(db, key)
    for table in _TABLES_OF_A_LOG:
        db.execute(f"DELETE FROM {table} WHERE log = ?", (log_id,))
    db.execute(
        "REPLACE INTO logs (id, tenant, conversation, deleted) VALUES (?, ?, ?, 1)", (log_id, *key)
    )
    _add_jobs(db, log_id, jobs)
    return True
