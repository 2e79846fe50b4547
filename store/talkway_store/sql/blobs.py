"""Reads a blob, or only its ends, from a column named `data`."""

from collections.abc import Sequence


def blob_columns(ends: int | None) -> str:
    if not ends:
        return "data"
    # In a short blob, the second part takes up where the first stops.
    start = f"CASE WHEN length(data) > {2 * ends:d} THEN length(data) - {ends:d} ELSE {ends:d} END"
    return f"substr(data, 1, {ends:d}), substr(data, {start} + 1)"


def joined_blob(rows: Sequence[Sequence[bytes | None]]) -> bytes | None:
    return b"".join(filter(None, rows[0])) if rows else None
