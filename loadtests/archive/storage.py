"""What a deployment takes in Redis before and after its intake, and its restore."""

import asyncio
import re
import time
from collections import Counter

from redis import Redis

from loadtests.archive.corpus import Chat
from loadtests.archive.joins import join_ms
from loadtests.archive.servers import Servers, run_talkway

_MOST_BYTES = 1500
_EMPTY_SKIPLIST_BYTES = 800
"""A shard pays this once, however many conversations are on the list."""
_UUID = re.compile(rb"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_OWN_KEY = re.compile(rb"[^#]*/(" + _UUID.pattern + rb")/[a-z-]+")


async def take_in(servers: Servers, chats: list[Chat]) -> bool:
    before = await _used_bytes(servers.client)
    began = time.perf_counter()
    await servers.serve()
    await servers.until_archived()
    intake_s = time.perf_counter() - began
    _require_stubs(servers.client, chats)
    after = await _used_bytes(servers.client)
    largest = max(_bytes_by_conversation(servers.client).values())
    for moment, used in (("before", before), ("after", after)):
        print(
            f"Redis {moment}: {used / 1e6:,.1f} MB, {used / len(chats):,.0f} bytes a conversation"
        )
    print(f"The largest archived conversation: {largest:,.0f} bytes (target: {_MOST_BYTES:,})")
    print(f"Intake: {intake_s:.1f} s. On disk: {await servers.archive_bytes() / 1e6:,.0f} MB")
    return largest <= _MOST_BYTES


async def restore(servers: Servers, chats: list[Chat]) -> None:
    await servers.node.stop()
    servers.client.flushall()
    began = time.perf_counter()
    await run_talkway("restore", servers.tables)
    print(f"Restore: {time.perf_counter() - began:.1f} s, with the command's start")
    _require_stubs(servers.client, chats)
    await join_ms(await servers.serve(), chats[-1])


def _require_stubs(client: Redis, chats: list[Chat]) -> None:
    stubs = len(client.keys("*/stub"))
    assert stubs == len(chats), f"{stubs} of {len(chats)} conversations are archived"


async def _used_bytes(client: Redis) -> int:
    """Redis frees in the background, and shrinks its tables only while it has no child process."""
    while (info := client.info())["aof_rewrite_in_progress"] or info["lazyfree_pending_objects"]:
        await asyncio.sleep(0.1)
    await asyncio.sleep(2)
    return client.info("memory")["used_memory"]


def _bytes_by_conversation(client: Redis) -> Counter[bytes]:
    """Its own keys, and an equal share of each list and schedule that it is on."""
    sizes = Counter[bytes]()
    for key in client.keys("*"):
        if own := _OWN_KEY.fullmatch(key):
            sizes[own[1]] += client.memory_usage(key, samples=0) or 0
        elif client.type(key) == b"zset":
            members = client.zrange(key, 0, -1)
            fixed = _EMPTY_SKIPLIST_BYTES * (client.object("encoding", key) == b"skiplist")
            share = (client.memory_usage(key, samples=0) - fixed) / len(members)
            for found in filter(None, map(_UUID.search, members)):
                sizes[found[0]] += share
    return sizes
