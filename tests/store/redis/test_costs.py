"""What the store asks of Redis, counted by Redis."""

import asyncio
import re

import pytest

from harness.waiting import eventually
from talkway_store import START, Key
from talkway_store.redis import store as redis_store
from talkway_store.redis.pool import POOL_SIZE
from tests.store.kit import HOUR_MS, KEY, Ears, change, grow, open_draft, piece

KEYS = [Key("acme", f"c{number}") for number in range(200)]


def statistic(server, name):
    return int(re.search(rf"{name}:(\d+)", server.command("INFO").decode())[1])


def calls(server):
    counts = re.findall(r"cmdstat_(\w+):calls=(\d+)", server.command("INFO", "all").decode())
    return {name: int(count) for name, count in counts}


def keys_of(server, pattern):
    return sorted(key.decode() for key in server.command("KEYS", pattern))


async def test_a_tick_is_one_script_and_one_message_for_each_other_watcher(
    connect, own_redis, ears, monkeypatch
):
    monkeypatch.setattr(redis_store, "UPKEEP_EVERY_S", 3600)
    writer = await connect(own_redis.url, Ears())
    for key in KEYS:
        await open_draft(writer, key=key)
    await writer.write_drafts([piece(0, key=key) for key in KEYS])
    await (await connect(own_redis.url, ears)).watch(KEYS[:150])
    await (await connect(own_redis.url, Ears())).watch([Key("acme", "elsewhere")])

    own_redis.command("CONFIG", "RESETSTAT")
    await writer.write_drafts([piece(1, key=key) for key in KEYS])
    counts = calls(own_redis)
    counts.pop("ping", None)
    assert (counts.pop("evalsha"), counts.pop("publish"), counts.pop("rpush")) == (1, 1, 200)
    assert sum(counts.values()) < 10
    assert [news.key for news in await eventually(lambda: ears.news)] == KEYS[:150]


async def test_totals_are_one_script(connect, own_redis, monkeypatch):
    monkeypatch.setattr(redis_store, "UPKEEP_EVERY_S", 3600)
    store = await connect(own_redis.url)
    await grow(store, amounts={("t", "ann"): 1})
    await store.totals("acme", "t")
    own_redis.command("CONFIG", "RESETSTAT")
    assert await store.totals("acme", "t", ["ann", "bob"]) == {"ann": 1}
    assert (calls(own_redis)["evalsha"], calls(own_redis)["hmget"]) == (1, 16)


async def test_an_unchanged_watch_writes_nothing(connect, own_redis):
    store = await connect(own_redis.url, Ears())
    await store.watch(KEYS)
    written = statistic(own_redis, "rdb_changes_since_last_save")
    await store.watch(KEYS)
    assert statistic(own_redis, "rdb_changes_since_last_save") == written


async def test_a_watch_is_renewed_and_a_silent_node_is_forgotten(connect, redis, prefix):
    store = await connect(redis.url, Ears())
    await store.watch(KEYS)
    nodes, [watch] = f"{prefix}:{{0}}:nodes", keys_of(redis, f"{prefix}:*:watch:*")
    redis.command("ZADD", nodes, 1, "a silent node")
    redis.command("PEXPIRE", watch, 50_000)
    await store.watch(KEYS)
    assert 60_000 < redis.command("PTTL", watch) <= 80_000
    assert redis.command("ZSCORE", nodes, "a silent node") is None
    await store.unwatch(KEYS)
    assert keys_of(redis, f"{prefix}:*") == [f"{prefix}:{{0}}:format"]


async def test_a_burst_waits_for_connections_instead_of_opening_more(connect, own_redis):
    store = await connect(own_redis.url)
    assert all(await asyncio.gather(*(store.append(key, change(START)) for key in KEYS)))
    assert statistic(own_redis, "connected_clients") <= POOL_SIZE + 1


@pytest.fixture
async def used(connect, redis):
    """A store with one conversation that has every part."""
    store = await connect(redis.url)
    await open_draft(store)
    await store.write_drafts([piece(0)])
    await store.put_blob(KEY, "file", b"data")
    parts = {"ids": {"id": b""}, "deadlines": {"d": 1}, "listings": {"l": 1}, "jobs": {"j": b""}}
    await grow(store, checkpoint=b"", **parts)
    await store.take_jobs(1, HOUR_MS)
    await store.append(KEY, change(START, reserve_ms=HOUR_MS))
    return store


@pytest.mark.usefixtures("used")
async def test_keys_are_where_this_format_version_has_them(redis, prefix):
    parts = "attempts blobs checkpoint deadlines entries head ids jobs listings mark overview"
    names = [f"acme/c1/{part}" for part in f"{parts} pieces reserved".split()]
    names += ["acme/#list/l", "deadlines", "jobs", "tenants"]
    expected = [f"{prefix}:{{0}}:format", *(f"{prefix}:{{5}}:{name}" for name in names)]
    assert keys_of(redis, f"{prefix}:*") == sorted(expected)


async def test_deleting_leaves_only_the_mark(used, redis, prefix):
    await used.delete(KEY, jobs={"gone": b""})
    await used.finish_job(*await used.take_jobs(9, HOUR_MS))
    left = {key.partition("}:")[2] for key in keys_of(redis, f"{prefix}:*")}
    assert left == {"format", "tenants", "acme/#deleted", "acme/c1/head"}


async def test_a_prefix_is_scanned_for_once_and_then_found_by_the_index(connect, own_redis):
    store = await connect(own_redis.url, shards=1)
    for score, name in enumerate(["ada-1", *(f"c{number}" for number in range(1200))]):
        await store.append(Key("acme", name), change(START, listings={"all": score}))

    async def found_and_cost():
        own_redis.command("CONFIG", "RESETSTAT")
        rows = await store.listed("acme", "all", limit=9, among=["ada-*"])
        return [row.conversation for row in rows], calls(own_redis)["zrange"]

    assert await found_and_cost() == (["ada-1"], 3)
    assert await found_and_cost() == (["ada-1"], 1)
    await store.delete(Key("acme", "ada-1"))
    assert await found_and_cost() == ([], 1)
