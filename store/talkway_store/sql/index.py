"""The search index: FTS5 in SQLite, and a `tsvector` under GIN in PostgreSQL.

Both get a digest of each term with its tenant, never a word. So neither parses anyone's text, both
match alike, and what an engine keeps of a deleted row until it next tidies up can't be read.
"""

import asyncio
from collections.abc import Collection, Sequence
from functools import partial
from hashlib import blake2s
from typing import NamedTuple
from zlib import crc32

from talkway_store.common import TAIL_BYTES, id_ranges
from talkway_store.indexing import Description, Heading, Indexer, Match, Passage, Query, Readable
from talkway_store.sql.steps import Dialect, Statement, Steps, each, once, script
from talkway_store.values import Key

_PLACES_A_MS = 1 << 20
"""A passage's place orders the matches: it is its entry's time, with 20 more bits for ties."""
_LAST_MS = (1 << 42) - 1
_FEW_LOGS = 200
"""A search among so few names each in its terms, so that a common word costs no more."""
_RECENT_FOR_A_MATCH = 200
"""So many of the newest passages are tried for each match wanted, before GIN is asked."""

_ADD: dict[Dialect, str] = {
    # An id must be unique, so it is the next free one of its millisecond.
    "sqlite": f"""
        INSERT INTO talkway_passages VALUES ((
            SELECT coalesce(max(id) + 1, $1 & -{_PLACES_A_MS}) FROM talkway_passages
            WHERE id BETWEEN $1 & -{_PLACES_A_MS} AND $1 | {_PLACES_A_MS - 1}
        ), $2, $3, $4, $5, $6, $7, $8, NULL, 0)""",
    "postgres": """
        INSERT INTO talkway_passages VALUES (
            $1, $2, $3, $4, $5, array_to_tsvector(string_to_array($6, ' ')), $7, $8, NULL, 0
        )""",
}

# Each takes the terms, the place to stay below, the reader and the limit.
_IN_FTS5 = """
    SELECT (SELECT min(id) FROM talkway_passages WHERE (log, seq) = (p.log, p.seq)),
        conversation, seq, part
    FROM talkway_terms($1) CROSS JOIN talkway_passages p ON p.id = talkway_terms.rowid
    CROSS JOIN talkway_headings USING (log)
    WHERE talkway_terms.rowid < $2 AND readers & $3 AND {scope}
    ORDER BY talkway_terms.rowid DESC LIMIT $4"""
# Without the subquery for the terms, a cached plan would parse them again for each passage.
_AMONG_THE_NEWEST = f"""
    SELECT place, conversation, seq, part FROM (
        SELECT * FROM talkway_passages WHERE place < $2
        ORDER BY place DESC LIMIT $4::bigint * {_RECENT_FOR_A_MATCH}
    ) p CROSS JOIN LATERAL (
        SELECT conversation FROM talkway_headings WHERE log = p.log AND {{scope}} LIMIT 1
    ) h
    WHERE p.terms @@ (SELECT $1::text::tsquery) AND readers & $3 <> 0
    ORDER BY place DESC LIMIT $4"""
# Left to itself, the planner may walk all passages in order, for words that never come together.
_IN_GIN = """
    WITH p AS MATERIALIZED (
        SELECT place, log, seq, part FROM talkway_passages
        WHERE terms @@ $1::text::tsquery AND readers & $3 <> 0
    )
    SELECT place, conversation, seq, part
    FROM (SELECT * FROM p WHERE place < $2 ORDER BY place DESC) p
    CROSS JOIN LATERAL (
        SELECT conversation FROM talkway_headings WHERE log = p.log AND {scope} LIMIT 1
    ) h
    ORDER BY place DESC LIMIT $4"""


class _Passage(NamedTuple):
    place: int
    seq: int
    part: int
    readers: int
    terms: str
    size: int
    model: str | None
    """See `vectors.py`."""


class _Replacement(NamedTuple):
    seq: int
    first: int
    last: int


Row = _Passage | _Replacement
"""A piece of a description, ready to be stored."""


class Described(NamedTuple):
    """An entry's `Description`, with its passages and replacements as rows."""

    kind: str
    at: int
    rows: Sequence[Row]


def schema(dialect: Dialect) -> Statement:
    return script(__package__, f"index.{dialect}.sql")


def schema_for_ranking() -> Statement:
    """Follows `schema`. What was indexed before it must be indexed again."""
    return script(__package__, "ranking.sql")


async def describe(
    indexer: Indexer, store: Readable, key: Key, seq: int, payload: bytes
) -> Described:
    read_entries = partial(store.read, key, max_bytes=TAIL_BYTES, newest=True)
    description = await indexer.describe(payload, partial(store.get_blob, key), read_entries)
    return Described(description.kind, description.at, await rows_for(key, seq, description))


async def rows_for(key: Key, seq: int, description: Description) -> list[Row]:
    """Other tasks get a turn after each passage, since a file may have hundreds."""
    rows: list[Row] = [_Replacement(seq, *each) for each in description.replaces]
    for passage in description.passages:
        rows.append(_row(key, description.at, seq, passage))
        await asyncio.sleep(0)
    return rows


def add(dialect: Dialect, rows: Sequence[tuple[int, Row]]) -> Steps[None]:
    """Takes each with its log's id. An entry's rows come together."""
    passages = [(log, row) for log, row in rows if isinstance(row, _Passage)]
    # FTS5 writes out its buffer whenever an id is less than the one before.
    passages.sort(key=lambda pair: pair[1].place)
    yield each(
        _ADD[dialect],
        (
            (place, log, seq, part, readers, f"{term_of(log)} {terms}".strip(), size, model)
            for log, (place, seq, part, readers, terms, size, model) in passages
        ),
    )
    replacements = ((log, *row) for log, row in rows if isinstance(row, _Replacement))
    yield each("INSERT INTO talkway_replaced VALUES ($1, $2, $3, $4)", replacements)


def remove(ranges: Sequence[tuple[int, int, int]]) -> Steps[None]:
    """Takes a log's id, and the first and the last `seq`."""
    for table in ("talkway_passages", "talkway_replaced"):
        yield each(f"DELETE FROM {table} WHERE log = $1 AND seq BETWEEN $2 AND $3", ranges)


def remove_headings(logs: Sequence[int]) -> Steps[None]:
    yield each("DELETE FROM talkway_headings WHERE log = $1", ((log,) for log in logs))
    yield from remove([(log, 0, 0) for log in logs])


def put_headings(dialect: Dialect, headings: Sequence[tuple[int, Key, Heading]]) -> Steps[None]:
    """Leaves alone those that haven't changed."""
    rows = {log: _row(key, h.at, 0, h.passage) for log, key, h in headings}
    query = "SELECT log, owner, terms FROM talkway_headings WHERE log = $1"
    stored = set(map(tuple, (yield each(query, ((log,) for log in rows)))))
    changed = {
        log: (log, *key, heading.owner, rows[log].terms)
        for log, key, heading in headings
        if (log, heading.owner, rows[log].terms) not in stored
    }
    yield from remove_headings([log for log, *_ in stored if log in changed])
    yield each("INSERT INTO talkway_headings VALUES ($1, $2, $3, $4, $5)", changed.values())
    yield from add(dialect, [(log, rows[log]) for log in changed])


def search(dialect: Dialect, query: Query) -> Steps[list[Match]]:
    terms = _digests(query.tenant, query.terms)
    both, either = (" AND ", " OR ") if dialect == "sqlite" else (" & ", " | ")
    logs = yield from _few_logs(query)
    if logs is not None:
        if not logs:
            return []
        terms.append(f"({either.join(map(term_of, logs))})")
    scope, values = _scope(query, ranges=logs is None)
    below = _PLACES_A_MS * (_LAST_MS + 1) if query.below is None else query.below
    arguments = (both.join(terms), below, query.reader, query.limit, *values)
    for text in [_IN_FTS5] if dialect == "sqlite" else [_AMONG_THE_NEWEST, _IN_GIN]:
        rows = yield once(text.format(scope=scope), *arguments)
        if len(rows) == query.limit:
            break
    return [Match(*row) for row in rows]


def _few_logs(query: Query) -> Steps[list[int] | None]:
    """The ids of the logs that a query is among, or None if they are many."""
    select = "SELECT log FROM talkway_headings WHERE tenant = $1 AND {} LIMIT " + str(_FEW_LOGS + 1)
    if query.among is not None:
        ranges = ((query.tenant, *bounds) for bounds in id_ranges(query.among))
        rows = yield each(select.format("conversation BETWEEN $2 AND $3"), ranges)
    elif query.owner is not None:
        rows = yield once(select.format("owner = $2"), query.tenant, query.owner)
    else:
        return None
    return [log for (log,) in rows] if len(rows) <= _FEW_LOGS else None


def _scope(query: Query, *, ranges: bool) -> tuple[str, list[str]]:
    """A condition on a heading, and its arguments from the fifth on."""
    values: list[str] = []

    def parameter(value: str) -> str:
        values.append(value)
        return f"${4 + len(values)}"

    conditions = [f"tenant = {parameter(query.tenant)}"]
    if query.owner is not None:
        conditions.append(f"owner = {parameter(query.owner)}")
    if ranges and query.among is not None:
        # Not a chain of ORs, whose length SQLite limits.
        cases = (
            f"WHEN conversation BETWEEN {parameter(first)} AND {parameter(last)} THEN true"
            for first, last in id_ranges(query.among)
        )
        conditions.append(f"CASE {' '.join(cases)} END")
    return " AND ".join(conditions), values


def _row(key: Key, at: int, seq: int, passage: Passage) -> _Passage:
    terms = " ".join(_digests(key.tenant, passage.terms))
    # Clients see a place, so it holds nothing that they don't know, such as a count of logs.
    half = _PLACES_A_MS // 2
    within_ms = crc32(key.conversation.encode()) % half + seq % half
    return _Passage(
        min(max(at, 0), _LAST_MS) * _PLACES_A_MS + within_ms,
        seq,
        passage.part,
        passage.readers,
        terms,
        passage.size,
        "" if passage.wants_vector else None,
    )


def _digests(tenant: str, terms: Collection[str]) -> list[str]:
    return sorted({digest_of(tenant, term) for term in terms})


def digest_of(tenant: str, term: str) -> str:
    """Two terms may share one, which only brings up a match that the reader then finds false."""
    return blake2s(f"{tenant}\0{term}".encode(), digest_size=6).hexdigest()


def term_of(log: int) -> str:
    """Each of a log's passages has it."""
    return f"log{log}"
