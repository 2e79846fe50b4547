"""The search index: FTS5 in SQLite, and a `tsvector` under GIN in PostgreSQL.

Both get a digest of each term with its tenant, never a word. So neither parses anyone's text, both
match alike, and what an engine keeps of a deleted row until it next tidies up can't be read.
"""

import asyncio
from collections.abc import Collection, Iterable, Sequence
from hashlib import blake2s
from typing import NamedTuple
from zlib import crc32

from talkway_store.common import id_ranges
from talkway_store.indexing import Description, Heading, Match, Passage, Query
from talkway_store.sql.steps import Dialect, Statement, Steps, each, once, script
from talkway_store.values import Key

_PLACES_A_MS = 1 << 20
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
        ), $2, $3, $4, $5, $6)""",
    "postgres": """
        INSERT INTO talkway_passages
        VALUES ($1, $2, $3, $4, $5, array_to_tsvector(string_to_array($6, ' ')))""",
}

# Each takes the terms, the place to stay below, the reader and the limit.
_IN_FTS5 = """
    SELECT (SELECT min(id) FROM talkway_passages WHERE (log, seq) = (p.log, p.seq)),
        conversation, seq, part
    FROM talkway_terms($1) CROSS JOIN talkway_passages p ON p.id = talkway_terms.rowid
    CROSS JOIN talkway_headings USING (log)
    WHERE talkway_terms.rowid < $2 AND readers & $3 AND {scope}
    ORDER BY talkway_terms.rowid DESC LIMIT $4"""
_AMONG_THE_NEWEST = f"""
    SELECT place, conversation, seq, part FROM (
        SELECT * FROM talkway_passages WHERE place < $2
        ORDER BY place DESC LIMIT $4::bigint * {_RECENT_FOR_A_MATCH}
    ) p CROSS JOIN LATERAL (
        SELECT conversation FROM talkway_headings WHERE log = p.log AND {{scope}} LIMIT 1
    ) h
    WHERE p.terms @@ $1::text::tsquery AND readers & $3 <> 0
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


class Row(NamedTuple):
    """A passage, ready to be stored."""

    place: int
    seq: int
    part: int
    readers: int
    terms: str


def schema(dialect: Dialect) -> Statement:
    return script(__package__, f"index.{dialect}.sql")


async def rows_for(key: Key, seq: int, description: Description) -> list[Row]:
    """Other tasks get a turn after each passage, since a file may have hundreds."""
    rows = []
    for passage in description.passages:
        rows.append(_row(key, description.at, seq, passage))
        await asyncio.sleep(0)
    return rows


def add(dialect: Dialect, rows: Iterable[tuple[int, Row]]) -> Statement:
    """Takes each with its log's id. An entry's rows come together."""
    return each(
        _ADD[dialect],
        (
            (
                row.place,
                log,
                row.seq,
                row.part,
                row.readers,
                f"{_term_of(log)} {row.terms}".strip(),
            )
            # FTS5 writes out its buffer whenever an id is less than the one before.
            for log, row in sorted(rows, key=lambda pair: pair[1].place)
        ),
    )


def remove(ranges: Iterable[tuple[int, int, int]]) -> Statement:
    """Takes a log's id, and the first and the last `seq`."""
    return each("DELETE FROM talkway_passages WHERE log = $1 AND seq BETWEEN $2 AND $3", ranges)


def remove_headings(logs: Sequence[int]) -> Steps[None]:
    yield each("DELETE FROM talkway_headings WHERE log = $1", ((log,) for log in logs))
    yield remove((log, 0, 0) for log in logs)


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
    yield add(dialect, ((log, rows[log]) for log in changed))


def search(dialect: Dialect, query: Query) -> Steps[list[Match]]:
    terms = _digests(query.tenant, query.terms)
    both, either = (" AND ", " OR ") if dialect == "sqlite" else (" & ", " | ")
    logs = yield from _few_logs(query)
    if logs is not None:
        if not logs:
            return []
        terms.append(f"({either.join(map(_term_of, logs))})")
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


def _row(key: Key, at: int, seq: int, passage: Passage) -> Row:
    terms = " ".join(_digests(key.tenant, passage.terms))
    # Clients see a place, so it holds nothing that they don't know, such as a count of logs.
    half = _PLACES_A_MS // 2
    within_ms = crc32(key.conversation.encode()) % half + seq % half
    return Row(
        min(max(at, 0), _LAST_MS) * _PLACES_A_MS + within_ms,
        seq,
        passage.part,
        passage.readers,
        terms,
    )


def _digests(tenant: str, terms: Collection[str]) -> list[str]:
    """Two terms may share one, which only brings up a match that the reader then finds false."""
    start = tenant.encode() + b"\0"
    return sorted({blake2s(start + term.encode(), digest_size=6).hexdigest() for term in terms})


def _term_of(log: int) -> str:
    return f"log{log}"
