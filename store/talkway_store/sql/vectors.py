"""A passage's vector is a column of its row, so whatever removes the passage removes the vector.

`model` names what made it. It is empty until a model has tried, and null if none is wanted.
"""

from collections.abc import Mapping

from talkway_store.indexing import Posting, Scope, Unembedded
from talkway_store.sql.steps import Dialect, Statement, Steps, each, once
from talkway_store.values import Key

_TIME: dict[Dialect, str] = {"sqlite": "id", "postgres": "place"}

# Two ranges of the index, since `<>` would walk all of it.
_WAITING = """
    SELECT tenant, conversation, p.log, seq, part, EXISTS (
        SELECT 1 FROM talkway_replaced r
        WHERE r.log = p.log AND r.seq > p.seq AND p.seq BETWEEN first_seq AND last_seq
    ) FROM talkway_passages p CROSS JOIN talkway_headings h
    WHERE model {side} $1 AND held_until <= $2 AND h.log = p.log
    ORDER BY model, {time} DESC LIMIT $3"""
_PASSAGE = "log = $1 AND seq = $2 AND part = $3 AND model IS NOT NULL"
_UPDATE: dict[Dialect, str] = {
    "sqlite": f"UPDATE talkway_passages SET {{change}} WHERE {_PASSAGE} AND {{condition}}",
    # It waits for no row, so it can't deadlock with an erasure.
    "postgres": f"""
        UPDATE talkway_passages SET {{change}} WHERE ctid = (
            SELECT ctid FROM talkway_passages WHERE {_PASSAGE} AND {{condition}}
            LIMIT 1 FOR UPDATE SKIP LOCKED
        )""",
}
_NEWEST = """
    SELECT seq, part, size, vector FROM (
        SELECT seq, part, size, vector, model FROM talkway_passages
        WHERE log = (SELECT log FROM talkway_headings WHERE tenant = $1 AND conversation = $2)
            AND readers & $3 <> 0 AND seq < $4
        ORDER BY seq DESC, part DESC LIMIT $5
    ) p WHERE model = $6 AND vector IS NOT NULL"""


def schema(dialect: Dialect) -> Statement:
    """Follows `index.schema_for_ranking`."""
    return Statement(
        f"""
        ALTER TABLE talkway_passages ADD COLUMN model text;
        ALTER TABLE talkway_passages ADD COLUMN vector {"blob" if dialect == "sqlite" else "bytea"};
        ALTER TABLE talkway_passages ADD COLUMN held_until bigint NOT NULL DEFAULT 0;
        CREATE INDEX talkway_passages_by_model ON talkway_passages (model, {_TIME[dialect]} DESC)
        WHERE model IS NOT NULL;""",
        None,
    )


def waiting(dialect: Dialect, model: str, limit: int, now: int) -> Steps[list[Unembedded]]:
    """Passages that nobody holds, and that no model or another than `model` has tried."""
    for side in "<>":
        if rows := (yield once(_WAITING.format(side=side, time=_TIME[dialect]), model, now, limit)):
            break
    return [
        Unembedded(Key(tenant, conversation), log, seq, part, bool(is_replaced))
        for tenant, conversation, log, seq, part, is_replaced in rows
    ]


def hold(
    dialect: Dialect, model: str, passages: list[Unembedded], now: int, until: int
) -> Steps[list[Unembedded]]:
    """Returns those that it got. Another node has been quicker with the rest."""
    by_place = {(each.log, each.seq, each.part): each for each in passages}
    condition = "model <> $4 AND held_until <= $5"
    update = _UPDATE[dialect].format(change="held_until = $6", condition=condition)
    arguments = ((*place, model, now, until) for place in by_place)
    rows = yield each(f"{update} RETURNING log, seq, part", arguments)
    return [by_place[log, seq, part]._replace(held_until=until) for log, seq, part in rows]


def put(dialect: Dialect, model: str, vectors: Mapping[Unembedded, bytes | None]) -> Steps[None]:
    """The hold is a fencing token: a row that has taken the place of the one held lacks it."""
    change = "model = $5, vector = $6, held_until = 0"
    yield each(
        _UPDATE[dialect].format(change=change, condition="held_until = $4"),
        ((p.log, p.seq, p.part, p.held_until, model, vector) for p, vector in vectors.items()),
    )


def newest(scope: Scope, model: str, limit: int) -> Steps[dict[Posting, bytes]]:
    rows = yield once(_NEWEST, *scope.key, scope.readers, scope.before, limit, model)
    return {Posting(seq, part, size): vector for seq, part, size, vector in rows}
