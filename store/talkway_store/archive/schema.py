"""The archive's versions. A released migration never changes: a change is a new one."""

import secrets
from typing import NamedTuple

from talkway_store.sql import index, vectors
from talkway_store.sql.steps import Dialect, Statement, Steps, once, script
from talkway_store.values import StoreError

_LOCK = int.from_bytes(b"TlkA")
_EXISTS: dict[Dialect, str] = {
    "sqlite": "SELECT 1 FROM sqlite_master WHERE name = 'talkway_archive'",
    "postgres": "SELECT 1 FROM pg_tables"
    " WHERE tablename = 'talkway_archive' AND schemaname = ANY (current_schemas(false))",
}


class Label(NamedTuple):
    """What an archive says of itself."""

    id: str
    store: str
    """The id of the store that it belongs to, or empty."""
    beat: int
    """The last heartbeat that was copied from that store."""
    is_empty: bool


def migrations(dialect: Dialect) -> list[list[Statement]]:
    def file(name: str) -> Statement:
        return script(__package__, f"migrations/{name}.{dialect}.sql")

    first_row = once("INSERT INTO talkway_archive VALUES (0, $1, '', 0, 0)", secrets.token_hex(8))
    return [
        [file("1-tables"), index.schema(dialect), file("1-views"), first_row],
        [
            index.schema_for_ranking(),
            vectors.schema(dialect),
            script(__package__, "migrations/2-stale.sql"),
        ],
    ]


def migrate(dialect: Dialect) -> Steps[Label]:
    """In one transaction, so a crash leaves the version before."""
    if dialect == "postgres":  # Gateways start together. SQLite has one writer anyway.
        [(encoding, _)] = yield once(
            f"SELECT getdatabaseencoding(), pg_advisory_xact_lock({_LOCK})"
        )
        if encoding != "UTF8":
            raise StoreError(f"The archive's database is {encoding}: create one with UTF8.")
    version, known = 0, migrations(dialect)
    if (yield once(_EXISTS[dialect])):
        [(version,)] = yield once("SELECT version FROM talkway_archive")
    if version > len(known):
        raise StoreError(
            f"The archive has version {version}, and this Talkway reads none past {len(known)}: "
            "use the release that wrote it."
        )
    for number, statements in enumerate(known[version:], version + 1):
        for statement in statements:  # noqa: UP028 (a list can't be sent rows)
            yield statement
        yield once("UPDATE talkway_archive SET version = $1", number)
    [(id, store, beat, is_used)] = yield once(
        "SELECT id, store, beat,"
        " EXISTS (SELECT 1 FROM talkway_logs) OR EXISTS (SELECT 1 FROM talkway_values)"
        " FROM talkway_archive"
    )
    return Label(id, store, beat, not is_used)
