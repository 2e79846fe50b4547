"""Reading a tenant's lists. Each function runs inside a transaction."""

import json
from collections.abc import Sequence
from sqlite3 import Connection

from talkway_store.common import id_ranges
from talkway_store.values import Listed

_FEW_MATCHES = 5000
"""So many are quicker to sort than to look for along the list."""

_MATCHING = """
    SELECT logs.id FROM json_each(:ranges) CROSS JOIN logs
    WHERE tenant = :tenant
    AND conversation BETWEEN json_extract(value, '$[0]') AND json_extract(value, '$[1]')
"""
_MATCHES = """EXISTS (
    SELECT 1 FROM json_each(:ranges)
    WHERE conversation BETWEEN json_extract(value, '$[0]') AND json_extract(value, '$[1]')
)"""


def listed(
    db: Connection,
    tenant: str,
    name: str,
    limit: int,
    below: tuple[int, str] | None,
    among: Sequence[str] | None,
) -> list[Listed]:
    values: dict[str, object] = {"tenant": tenant, "name": name, "limit": limit}
    conditions = ["tenant = :tenant"]
    if among is not None:
        values["ranges"] = json.dumps(id_ranges(among))
        count = f"SELECT count(*) FROM ({_MATCHING} LIMIT {_FEW_MATCHES})"
        if db.execute(count, values).fetchone()[0] < _FEW_MATCHES:
            conditions = [f"log IN ({_MATCHING})"]
        else:
            conditions.append(_MATCHES)
    if below:
        values["score"], values["conversation"] = below
        conditions.append("(score, conversation) < (:score, :conversation)")
    rows = db.execute(
        "SELECT score, conversation, (SELECT overview FROM overviews WHERE log = page.log) FROM ("
        f" SELECT * FROM listings WHERE name = :name AND {' AND '.join(conditions)}"
        " ORDER BY score DESC, conversation DESC LIMIT :limit"
        ") AS page ORDER BY score DESC, conversation DESC",
        values,
    )
    return [Listed(*row) for row in rows]
