"""A tenant's values and counters. Each function runs inside a transaction."""

from collections.abc import Mapping, Sequence
from sqlite3 import Connection

from talkway_store.common import add_up

_TABLE = "FROM tenant_values WHERE tenant = ? AND table_name = ?"


def values(
    db: Connection, tenant: str, table: str, names: Sequence[str] | None = None
) -> dict[str, bytes]:
    if names is None:
        return dict(db.execute(f"SELECT name, value {_TABLE}", (tenant, table)))
    query = f"SELECT name, value {_TABLE} AND name = ?"
    return dict(row for name in names for row in db.execute(query, (tenant, table, name)))


def totals(db: Connection, tenant: str, table: str, names: Sequence[str] | None) -> dict[str, int]:
    return add_up(values(db, tenant, table, names).items())


def put(db: Connection, tenant: str, table: str, name: str, value: bytes) -> None:
    db.execute("REPLACE INTO tenant_values VALUES (?, ?, ?, ?)", (tenant, table, name, value))
    db.execute("INSERT OR IGNORE INTO tenants VALUES (?)", (tenant,))


def add(db: Connection, tenant: str, amounts: Mapping[tuple[str, str], int]) -> None:
    for (table, name), amount in amounts.items():
        total = totals(db, tenant, table, [name]).get(name, 0) + amount
        put(db, tenant, table, name, b"%d" % total)


def drop(db: Connection, tenant: str, table: str, names: Sequence[str] | None) -> None:
    if names is None:
        db.execute(f"DELETE {_TABLE}", (tenant, table))
    else:
        db.executemany(f"DELETE {_TABLE} AND name = ?", ((tenant, table, name) for name in names))
