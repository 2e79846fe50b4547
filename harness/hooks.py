"""Hooks as functions, and a look at all that a store holds."""

import asyncio
import re

from redis.asyncio import Redis

CARD = "4111 1111 1111 1111"


def mask(given):
    if "forbidden" in given["text"]:
        return {"refuse": "Not here, please."}
    if "off the record" in given["text"]:
        return {"text": ""}
    return {"text": re.sub(r"\d[\d ]{14,}\d", "[card]", given["text"])}


async def broken(given):
    raise ValueError(given["text"])


async def cancelled(given):
    raise asyncio.CancelledError


async def all_stored(settings):
    """Each value under the settings' prefix, whatever its key."""
    readers = {b"string": "GET", b"hash": "HVALS", b"list": "LRANGE"}
    async with Redis.from_url(settings.store) as redis:
        keys = [key async for key in redis.scan_iter(f"{settings.redis.prefix}:*")]
        found = []
        for key in keys:
            if reader := readers.get(await redis.type(key)):
                whole = (0, -1) if reader == "LRANGE" else ()
                found.append(await redis.execute_command(reader, key, *whole))
    return repr(found)
