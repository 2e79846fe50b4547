"""Reading the archive. An entry or an id counts only up to the live store's base."""

from collections.abc import Sequence
from typing import NamedTuple

from talkway_store.archive.tier import Position, Whole
from talkway_store.common import TAIL_BYTES, within_bytes
from talkway_store.indexing import Postings, Scope
from talkway_store.sql import ranking
from talkway_store.sql.blobs import blob_columns, joined_blob
from talkway_store.sql.steps import Dialect, Steps, each, once
from talkway_store.values import Cursor, Entry, Key

LOG = "(SELECT id FROM talkway_logs WHERE tenant = $1 AND conversation = $2)"
"""A subquery for the log that a `Key` names."""
_BY_KEY = "FROM talkway_logs WHERE tenant = $1 AND conversation = $2"
_ENTRIES = f"FROM talkway_entries WHERE log = {LOG} AND seq BETWEEN $3 AND $4"
_ROWS_AT_ONCE = 1000
_IDS_AT_ONCE = 20_000


class Stored(NamedTuple):
    """A log as the archive has it."""

    revision: int = 0
    """Counts the copies. A copy is written only if no other has been since it was read."""
    deleted: bool = False
    active_at: int = 0
    position: Position = Position()


class Missing(LookupError):
    """The archive lacks a part of a log that has left the live store."""


def stored(keys: Sequence[Key]) -> Steps[dict[Key, Stored]]:
    found = dict.fromkeys(keys, Stored())
    for tenant, conversation, revision, deleted, active_at, *cursors in (
        yield each(
            "SELECT tenant, conversation, revision, deleted, active_at,"
            f" seq, tag, staged_seq, staged_tag {_BY_KEY}",
            keys,
        )
    ):
        position = Position(Cursor(*cursors[:2]), Cursor(*cursors[2:]))
        found[Key(tenant, conversation)] = Stored(revision, bool(deleted), active_at, position)
    return found


def last_copied(limit: int) -> Steps[dict[Key, tuple[Cursor, bool]]]:
    """Each with its staged cursor, and whether it is deleted."""
    rows = yield once(
        "SELECT tenant, conversation, staged_seq, staged_tag, deleted FROM talkway_logs"
        " ORDER BY copied_at DESC LIMIT $1",
        limit,
    )
    return {Key(*row[:2]): (Cursor(*row[2:4]), bool(row[4])) for row in rows}


def entries(key: Key, first: int, last: int, max_bytes: int, newest: bool) -> Steps[list[Entry]]:
    """As a store's `read`, for a range that must exist."""
    if first > last:
        return []
    count = 1 if first == last else (yield from _count_within(key, first, last, max_bytes, newest))
    bounds = (last - count + 1, last) if newest else (first, first + count - 1)
    rows = yield once(f"SELECT seq, tag, payload {_ENTRIES} ORDER BY seq", *key, *bounds)
    if len(rows) < count:
        raise Missing
    return [Entry(Cursor(seq, tag), payload) for seq, tag, payload in rows]


def _count_within(key: Key, first: int, last: int, max_bytes: int, newest: bool) -> Steps[int]:
    """How many entries fit. Their sizes tell that without fetching any that don't."""
    seqs = range(last, first - 1, -1) if newest else range(first, last + 1)
    sizes: list[int] = []
    while sum(sizes) <= max(max_bytes, 0) and (page := seqs[len(sizes) :][:_ROWS_AT_ONCE]):
        bounds = sorted([page[0], page[-1]])
        rows = yield once(f"SELECT length(payload) {_ENTRIES} ORDER BY seq", *key, *bounds)
        if len(rows) < len(page):
            raise Missing
        sizes += (size for (size,) in (reversed(rows) if newest else rows))
    return len(list(within_bytes(sizes, int, max_bytes)))


def picked(key: Key, seqs: Sequence[int]) -> Steps[list[Entry]]:
    """As a store's `pick`, for entries that must exist."""
    query = f"SELECT seq, tag, payload FROM talkway_entries WHERE log = {LOG} AND seq = $3"
    rows = yield each(query, ((*key, seq) for seq in seqs))
    if len(rows) < len(seqs):
        raise Missing
    return [Entry(Cursor(seq, tag), payload) for seq, tag, payload in rows]


def postings(dialect: Dialect, scope: Scope, terms: Sequence[str]) -> Steps[Postings]:
    for log, *staged in (yield once(f"SELECT id, staged_seq, staged_tag {_BY_KEY}", *scope.key)):
        return (yield from ranking.postings(dialect, log, Cursor(*staged), scope, terms))
    return Postings()


def holds(key: Key, cursor: Cursor) -> Steps[bool]:
    rows = yield once(f"SELECT tag {_ENTRIES}", *key, cursor.seq, cursor.seq)
    if not rows:
        raise Missing
    return bool(rows[0][0] == cursor.tag)


def ids(key: Key, base: Cursor, names: Sequence[str]) -> Steps[dict[str, bytes]]:
    """An id that is absent lets a command be stored, so the archive must reach the base."""
    rows = yield each(
        "SELECT l.seq, name, value FROM talkway_logs l"
        " LEFT JOIN talkway_ids i ON log = l.id AND name = $3 AND i.seq <= $4"
        " WHERE tenant = $1 AND conversation = $2",
        ((*key, name, base.seq) for name in names),
    )
    if not rows or rows[0][0] < base.seq:
        raise Missing
    return {name: value for _, name, value in rows if name is not None}


def ids_after(key: Key, base: Cursor, name: str) -> Steps[dict[str, bytes]]:
    """A page of them, in order."""
    rows = yield once(
        f"SELECT name, value FROM talkway_ids WHERE log = {LOG} AND name > $3 AND seq <= $4"
        f" ORDER BY name LIMIT {_IDS_AT_ONCE}",
        *(*key, name, base.seq),
    )
    return {row[0]: row[1] for row in rows}


def checkpoint(key: Key, base: Cursor) -> Steps[Entry | None]:
    query = f"SELECT seq, tag, payload FROM talkway_checkpoints WHERE log = {LOG} AND seq <= $3"
    for seq, tag, payload in (yield once(query, *key, base.seq)):
        return Entry(Cursor(seq, tag), payload)
    return None


def overviews(keys: Sequence[Key]) -> Steps[dict[Key, Entry]]:
    """Each with the head that it is of."""
    rows = yield each(f"SELECT tenant, conversation, seq, tag, overview {_BY_KEY}", keys)
    return {Key(*row[:2]): Entry(Cursor(*row[2:4]), row[4] or b"") for row in rows}


def whole(key: Key, head: Cursor) -> Steps[Whole | None]:
    """None if it is too large."""
    found = yield from entries(key, 1, head.seq, TAIL_BYTES, False)
    if len(found) < head.seq:
        return None
    known = yield from ids_after(key, head, "")
    if len(known) == _IDS_AT_ONCE:
        return None
    return Whole(found, known, (yield from checkpoint(key, head)))


def blob(key: Key, name: str, ends: int | None = None) -> Steps[bytes | None]:
    query = f"SELECT {blob_columns(ends)} FROM talkway_blobs WHERE log = {LOG} AND name = $3"
    return joined_blob((yield once(query, *key, name)))


def blob_sizes(keys: Sequence[Key]) -> Steps[dict[Key, dict[str, int]]]:
    sizes: dict[Key, dict[str, int]] = {key: {} for key in keys}
    for tenant, conversation, name, size in (
        yield each(
            "SELECT tenant, conversation, name, length(data) FROM talkway_logs"
            " JOIN talkway_blobs ON log = id WHERE tenant = $1 AND conversation = $2",
            keys,
        )
    ):
        sizes[Key(tenant, conversation)][name] = size
    return sizes
