"""Indexes a store's entries after their commit, so that no append waits for it."""

from collections.abc import Sequence
from sqlite3 import Connection
from typing import NamedTuple

from talkway_store.common import TAIL_BYTES, TAIL_ENTRIES
from talkway_store.indexing import Indexer, Postings, Readable, Scope
from talkway_store.sql import index, ranking, vectors
from talkway_store.sql.sqlite import run
from talkway_store.sql.steps import Steps, each, rows_of, script
from talkway_store.sqlite import logs
from talkway_store.sqlite.database import Database
from talkway_store.values import Key


class _Waiting(NamedTuple):
    id: int
    log: int
    seq: int
    key: Key
    payload: bytes


def add_index(db: Connection) -> None:
    """The index is made from the logs alone, so a file has the same format with it or without."""
    additions = {
        "unindexed": [index.schema("sqlite"), script(__package__, "unindexed.sql")],
        "talkway_replaced": [
            index.schema_for_ranking(),
            vectors.schema("sqlite"),
            script(__package__, "reindex.sql"),
        ],
    }
    for table, statements in additions.items():
        if not db.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (table,)).fetchall():
            for statement in statements:
                run(db, rows_of(statement))


def postings(db: Connection, scope: Scope, terms: Sequence[str]) -> Postings:
    log = logs.find(db, scope.key)
    [(waiting,)] = db.execute("SELECT min(seq) FROM unindexed WHERE log = ?", (log.id,))
    last = waiting - 1 if waiting else log.head.cursor.seq
    if not (log.id and last):
        return Postings()
    [(through, _)] = logs.read(db, log, last, last, 0)
    return run(db, ranking.postings("sqlite", log.id, through, scope, terms))


async def index_some(database: Database, indexer: Indexer, store: Readable) -> bool:
    """True if more is waiting."""
    waiting, more = await database.read(_oldest)
    described = {
        entry: await index.describe(indexer, store, entry.key, entry.seq, entry.payload)
        for entry in waiting
    }
    if described:
        await database.write(lambda db: run(db, _store(indexer, described)))
    return more


def _oldest(db: Connection) -> tuple[list[_Waiting], bool]:
    rows = db.execute(
        "SELECT unindexed.id, log, entries.seq, tenant, conversation, payload FROM unindexed"
        " CROSS JOIN entries USING (log, seq) CROSS JOIN logs ON logs.id = log ORDER BY 1"
    )
    waiting: list[_Waiting] = []
    room = TAIL_BYTES
    for id, log, seq, tenant, conversation, payload in rows:
        if room < 0 or len(waiting) == TAIL_ENTRIES:
            rows.close()
            return waiting, True
        waiting.append(_Waiting(id, log, seq, Key(tenant, conversation), payload))
        room -= len(payload)
    return waiting, False


def _store(indexer: Indexer, described: dict[_Waiting, index.Described]) -> Steps[None]:
    """Skips the entries that were rewritten or deleted while they were described."""
    ids = [(entry.id,) for entry in described]
    current = set((yield each("SELECT id FROM unindexed WHERE id = $1", ids)))
    yield each("DELETE FROM unindexed WHERE id = $1", ids)
    entries = [entry for entry in described if (entry.id,) in current]
    rows = [(entry.log, row) for entry in entries for row in described[entry].rows]
    yield from index.add("sqlite", rows)
    keys = {entry.log: entry.key for entry in entries}
    overviews = yield each("SELECT * FROM overviews WHERE log = $1", ((log,) for log in keys))
    headings = [(log, keys[log], indexer.heading(overview)) for log, overview in overviews]
    yield from index.put_headings("sqlite", headings)
