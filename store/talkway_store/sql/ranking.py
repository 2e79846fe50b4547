"""What the index tells of one log, so that its reader can rank the passages.

The work is bounded, however long the log is: a sample shows which terms are common, and those are
left out, since they have the most postings and say the least.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence, Set
from itertools import pairwise

from talkway_store.indexing import Posting, Postings, Scope
from talkway_store.sql.index import digest_of, term_of
from talkway_store.sql.steps import Dialect, Steps, each, once
from talkway_store.values import Cursor

_COUNTED = 1000
"""The newest passages are counted up to this many. The number of older ones is estimated."""
_SAMPLES, _SAMPLE_SIZE = 16, 16
_MOST_OF_A_TERM = 1000
_MOST_POSTINGS = 1000
"""Terms are chosen, the rarest first, until the sample predicts this many postings."""
_MOST_ROWS = 16_000
"""The hard limit for all terms together, since the sample can be wrong."""
_TOO_COMMON = 10_000
"""A term with more postings is left out, even if it is the rarest."""

# Each of these takes the log, the readers and the `seq` to stay below.
_FOR_READERS = "FROM talkway_passages WHERE log = $1 AND readers & $2 <> 0"
_IN_SCOPE = f"{_FOR_READERS} AND seq < $3"
_COUNT = f"""
    SELECT count(*), min(seq) FROM (SELECT seq {_IN_SCOPE} ORDER BY seq DESC LIMIT {_COUNTED}) p"""
_SAMPLE = f"""
    SELECT CAST(terms AS text) {_IN_SCOPE} AND seq >= $4 ORDER BY seq, part LIMIT {_SAMPLE_SIZE}"""
# With two upper bounds, SQLite would start from the wrong one.
_BESIDE = f"""
    SELECT * FROM (
        SELECT seq, part, size {_FOR_READERS} AND (seq, part) < ($4, $5)
        ORDER BY seq DESC, part DESC LIMIT {{reach}}
    ) earlier UNION ALL SELECT * FROM (
        SELECT seq, part, size {_IN_SCOPE} AND (seq, part) > ($4, $5)
        ORDER BY seq, part LIMIT {{reach}}
    ) later"""

# Each takes the query, the readers, the bounds of `seq`, a limit, and a number to give back.
_POSTINGS: dict[Dialect, str] = {
    "sqlite": """
        SELECT $6, seq, part, size
        FROM talkway_terms($1) CROSS JOIN talkway_passages ON id = talkway_terms.rowid
        WHERE readers & $2 AND seq < $3 AND seq >= $4 LIMIT $5""",
    # With the limit in sight, the planner would walk the table and hope for early matches.
    "postgres": """
        WITH p AS MATERIALIZED (
            SELECT seq, part, size, readers FROM talkway_passages WHERE terms @@ $1::text::tsquery
        )
        SELECT $6::integer, seq, part, size FROM p
        WHERE readers & $2 <> 0 AND seq < $3 AND seq >= $4 LIMIT $5""",
}


def postings(
    dialect: Dialect, log: int, through: Cursor, scope: Scope, terms: Sequence[str]
) -> Steps[Postings]:
    """`through` is the newest entry up to which the log has been indexed."""
    within = (log, scope.readers, min(scope.before, through.seq + 1))
    replaced = yield once("SELECT first_seq, last_seq FROM talkway_replaced WHERE log = $1", log)
    [(count, lowest)] = yield once(_COUNT, *within)
    if count == _COUNTED:
        # Extrapolates, but to one for each older entry at most: the newest may all be one file's.
        count += min(lowest * count // (within[2] - lowest), lowest)

    digests = {digest_of(scope.key.tenant, term): term for term in terms}
    expected = yield from _expected(within, count, digests.keys())
    chosen = _rarest(list(digests), expected)
    both = " AND " if dialect == "sqlite" else " & "
    limit = min(_MOST_OF_A_TERM, _MOST_ROWS // max(len(chosen), 1))
    queries = []
    for number, digest in enumerate(chosen):
        first = _first_seq(within[2], expected[digest], limit)
        queries.append((both.join([digest, term_of(log)]), *within[1:], first, limit, number))
    found = defaultdict[int, list[Posting]](list)
    for number, seq, part, size in (yield each(_POSTINGS[dialect], queries)):
        found[number].append(Posting(seq, part, size))
    return Postings(
        through=through,
        passages=count,
        by_term={digests[digest]: found[number] for number, digest in enumerate(chosen)},
        replaced=[(first, last) for first, last in replaced],
    )


def beside(scope: Scope, places: Sequence[Posting], reach: int) -> Steps[set[Posting]]:
    query = "SELECT log FROM talkway_headings WHERE tenant = $1 AND conversation = $2"
    logs = yield once(query, *scope.key)
    text = _BESIDE.format(reach=reach)  # As a parameter, PostgreSQL would plan each run anew.
    within = [(log, scope.readers, scope.before) for (log,) in logs]
    rows = yield each(text, ((*w, seq, part) for w in within for seq, part, _ in places))
    return {Posting(*row) for row in rows}


def _expected(within: tuple[int, int, int], count: int, digests: Set[str]) -> Steps[Counter[str]]:
    """How many postings each has, by a sample from all along the log."""
    log, readers, before = within
    bounds = sorted({before * number // _SAMPLES for number in range(_SAMPLES + 1)})
    sample = yield each(_SAMPLE, ((log, readers, end, start) for start, end in pairwise(bounds)))
    # PostgreSQL quotes each term.
    seen = Counter(d for (terms,) in sample for d in digests & set(terms.replace("'", "").split()))
    return Counter({digest: times * count // len(sample) for digest, times in seen.items()})


def _first_seq(before: int, expected: int, limit: int) -> int:
    """Of a term with too many postings, the newest are taken."""
    wanted = limit * 3 // 4
    return before - before * wanted // max(expected, wanted)


def _rarest(digests: Sequence[str], expected: Counter[str]) -> list[str]:
    chosen: list[str] = []
    room = _MOST_POSTINGS
    for digest in sorted(digests, key=expected.__getitem__):
        room -= expected[digest]
        if room < 0 and (chosen or expected[digest] > _TOO_COMMON):
            break
        chosen.append(digest)
    return chosen
