"""Replicas, a Sentinel's failover, and a Cluster whose slot moves."""

import asyncio
import time
from contextlib import asynccontextmanager

import psutil
import pytest

from talkway_store import NO_DRAFT, START, Cursor, Key, StoreUnavailable
from talkway_store.redis import logs
from tests.store.kit import KEY, change, grow, payloads, persistently
from tests.support.redis_setups import Replicated, SentinelSetup
from tests.support.waiting import eventually


@asynccontextmanager
async def steady_writes(store, keys):
    """Appends 1, 2, 3… to each log, and gives the heads that the store has confirmed."""
    heads = dict.fromkeys(keys, START)
    stopping = False

    async def write(key):
        while not stopping:
            append = change(heads[key], b"%d" % (heads[key].seq + 1))
            assert await persistently(lambda append=append: store.append(key, append))
            heads[key] = Cursor(heads[key].seq + 1, append.tag)

    async with asyncio.TaskGroup() as writers:
        for key in keys:
            writers.create_task(write(key))
        yield heads
        stopping = True


async def progress(heads):
    before = dict(heads)
    await eventually(lambda: all(heads[key].seq > before[key].seq + 3 for key in heads))


async def test_a_write_counts_as_replicated_only_once_a_replica_has_it(
    connect, tmp_path, monkeypatch
):
    with Replicated(tmp_path) as servers:
        store = await connect(servers.primary.url, replicas=1)
        first = await grow(store)
        await persistently(lambda: store.await_replicas(KEY, first))
        replica = psutil.Process(servers.replica.pid)
        replica.suspend()
        await eventually(lambda: replica.status() == psutil.STATUS_STOPPED)
        # Another node's write, since WAIT by itself knows only its own connection's.
        second = await grow(await connect(servers.primary.url))
        monkeypatch.setattr(logs, "REPLICA_WAIT_MS", 100)
        with pytest.raises(StoreUnavailable, match="Only 0 of 1 replicas"):
            await store.await_replicas(KEY, second)
        replica.resume()
        await persistently(lambda: store.await_replicas(KEY, second))


async def test_a_failover_keeps_replicated_writes_and_disowns_a_lost_tail(connect, tmp_path, ears):
    with SentinelSetup(tmp_path) as servers:
        store = await connect(servers.url, ears, replicas=1)
        kept = await grow(store, b"kept")
        await persistently(lambda: store.await_replicas(KEY, kept))
        servers.replica.command("CONFIG", "SET", "masterauth", "wrong")
        servers.primary.command("CLIENT", "KILL", "TYPE", "replica")
        lost = await grow(store, b"lost")
        servers.primary.kill()

        writer = await persistently(lambda: connect(servers.url))
        await eventually(lambda: ears.gaps)
        grown = await grow(writer, b"grown")
        assert (await eventually(lambda: ears.news))[0].after == kept
        assert await persistently(lambda: payloads(store)) == [b"kept", b"grown"]
        assert grown.seq == lost.seq
        assert not (await store.tail(KEY, lost, NO_DRAFT)).continues
        assert not await store.append(KEY, change(lost))
        with pytest.raises(StoreUnavailable, match="a failover lost it"):
            await store.await_replicas(KEY, lost)


async def test_sentinels_have_their_own_password_and_one_may_be_down(connect, tmp_path, own_redis):
    with SentinelSetup(tmp_path) as servers:
        own_redis.kill()
        servers.sentinel.command("ACL", "SETUSER", "default", ">secret")
        url = servers.url.replace("//", f"//127.0.0.1:{own_redis.port},")
        with pytest.raises(StoreUnavailable, match=r"(?i)authentic"):
            await connect(url)
        store = await connect(f"{url}?sentinel_password=secret")
        await grow(store, b"a")
        assert await payloads(store) == [b"a"]


async def test_a_slot_moves_under_load_and_nothing_is_lost_or_repeated(
    connect, cluster, prefix, ears
):
    keys = [Key("acme", f"c{number}") for number in range(8)]
    watcher = await connect(cluster.url, ears, shards=2)
    await watcher.watch(keys)
    shard = f"{prefix}:{{0}}:"
    slot = cluster.nodes[0].command("CLUSTER", "KEYSLOT", shard)
    source = cluster.owner(slot)
    target = next(node for node in cluster.nodes if node is not source)

    async with steady_writes(await connect(cluster.url, shards=2), keys) as heads:
        await progress(heads)
        assert source.command("KEYS", f"{shard}*/entries")
        # The pause leaves the slot half moved for long enough that writers meet it so.
        await asyncio.to_thread(cluster.move_slot, slot, target, lambda: time.sleep(0.002))
        await progress(heads)

    assert source.command("KEYS", f"{shard}*") == []
    for key, cursor in heads.items():
        assert await payloads(watcher, key) == [b"%d" % seq for seq in range(1, cursor.seq + 1)]
    await eventually(lambda: len(ears.news) == sum(cursor.seq for cursor in heads.values()))
