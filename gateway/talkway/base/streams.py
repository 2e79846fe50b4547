"""Reads what another party sends, without letting them say how much memory that takes."""

from collections.abc import AsyncIterable


async def read_at_most(chunks: AsyncIterable[bytes], limit: int) -> bytes | None:
    """All of `chunks`, or None as soon as they pass `limit` bytes."""
    body = bytearray()
    async for chunk in chunks:
        body += chunk
        if len(body) > limit:
            return None
    return bytes(body)
