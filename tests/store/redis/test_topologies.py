import asyncio
import itertools
import time

import pytest
from redis.crc import key_slot

from harness.redis_setups import ClusterSetup, Replicated, SentinelSetup
from harness.waiting import eventually
from talkway_store import NO_DRAFT, START, Cursor, Key, StoreUnavailable
from talkway_store.redis import logs
from tests.store.kit import KEY, change, grow, head, open_draft, payloads, persistently, piece


async def test_awaiting_replicas_needs_the_cursor_and_enough_of_them(
    connect, tmp_path, prefix, monkeypatch
):
    with Replicated(tmp_path) as setup:
        store = await connect(setup.primary.url, replicas=1, shards=1)
        cursor = await grow(await connect(setup.primary.url, shards=1))
        await persistently(lambda: store.await_replicas(KEY, cursor))
        assert setup.replica.command("LLEN", f"{prefix}:{{0}}:acme/c1/entries") == 1
        with pytest.raises(StoreUnavailable, match="no longer has this write"):
            await store.await_replicas(KEY, Cursor(1, "lost"))

        monkeypatch.setattr(logs, "REPLICA_WAIT_MS", 100)
        setup.replica.command("CLIENT", "PAUSE", 60_000, "WRITE")  # Still linked, but behind.
        cursor = await grow(await connect(setup.primary.url, shards=1))
        with pytest.raises(StoreUnavailable, match="Only 0 of 1 replicas"):
            await store.await_replicas(KEY, cursor)


async def test_a_failover_keeps_replicated_writes_and_disowns_a_lost_tail(connect, tmp_path, ears):
    with SentinelSetup(tmp_path) as setup:
        store = await connect(setup.url, ears, replicas=1)
        kept = await grow(store, b"kept")
        await persistently(lambda: store.await_replicas(KEY, kept))
        # A wrong password keeps the replica away once its link is cut.
        setup.replica.command("CONFIG", "SET", "masterauth", "wrong")
        setup.primary.command("CLIENT", "KILL", "TYPE", "replica")
        lost = await grow(store, b"lost")
        setup.primary.kill()

        writer = await persistently(lambda: connect(setup.url))
        await eventually(lambda: ears.gaps)
        grown = await grow(writer, b"grown")
        assert (await eventually(lambda: ears.news))[0].after == kept
        assert await persistently(lambda: payloads(store)) == [b"kept", b"grown"]
        assert grown.seq == lost.seq
        assert not (await store.tail(KEY, lost, NO_DRAFT)).continues
        assert not await store.append(KEY, change(lost))
        with pytest.raises(StoreUnavailable, match="a failover lost it"):
            await store.await_replicas(KEY, lost)


async def test_a_deposed_primary_is_left_though_it_still_answers(connect, tmp_path, prefix, ears):
    with SentinelSetup(tmp_path) as setup:
        store = await connect(setup.url, ears)
        setup.sentinel.command("SENTINEL", "FAILOVER", "main")
        await eventually(lambda: ears.gaps)
        await grow(store)
        assert setup.replica.command("KEYS", f"{prefix}:*/entries")
        assert not setup.primary.command("KEYS", f"{prefix}:*/entries")


async def test_sentinels_have_a_password_of_their_own(connect, tmp_path):
    with SentinelSetup(tmp_path) as setup:
        setup.sentinel.command("ACL", "SETUSER", "default", ">secret")
        with pytest.raises(StoreUnavailable, match=r"(?i)authentic"):
            await connect(setup.url)
        assert (await grow(await connect(f"{setup.url}?sentinel_password=secret"))).seq == 1


async def test_the_default_shards_spread_over_a_cluster(connect, cluster, prefix):
    store = await connect(cluster.url)
    for number in range(60):
        await grow(store, key=Key("acme", f"c{number}"))
    assert min(len(node.command("KEYS", f"{prefix}:*/head")) for node in cluster.nodes) >= 15


async def test_a_slot_moves_under_load_and_nothing_is_lost_or_repeated(connect, tmp_path, ears):
    with ClusterSetup(tmp_path) as cluster:
        store = await connect(cluster.url, shards=1)
        watcher = await connect(cluster.url, ears, shards=1)
        keys = [Key("acme", f"c{number}") for number in range(4)]
        acknowledged = dict.fromkeys(keys, 0)
        moving = True

        async def write(key):
            cursor = await open_draft(store, key=key)
            for n in itertools.takewhile(lambda _: moving, itertools.count()):
                step = change(cursor, b"%d" % n, ids={f"{n}": b""}, listings={"all": n})
                assert await persistently(lambda step=step: store.append(key, step))
                [outcome] = await persistently(lambda n=n: store.write_drafts([piece(n, key=key)]))
                assert outcome.mark == ("f", n + 1)
                cursor, acknowledged[key] = Cursor(cursor.seq + 1, step.tag), n + 1
                await asyncio.sleep(0.005)

        async def progress():
            goal = max(acknowledged.values()) + 5
            await eventually(lambda: min(acknowledged.values()) >= goal)

        await watcher.watch(keys)
        slot = key_slot(b"{0}")
        async with asyncio.TaskGroup() as writers:
            for key in keys:
                writers.create_task(write(key))
            for target in cluster.nodes[:2]:
                await progress()
                await asyncio.to_thread(cluster.move_slot, slot, target, lambda: time.sleep(0.005))
            await progress()
            moving = False

        assert cluster.owner(slot) is cluster.nodes[1]
        for key, count in acknowledged.items():
            assert await payloads(watcher, key) == [b"x", *(b"%d" % n for n in range(count))]
            pieces = (await watcher.tail(key, START, NO_DRAFT)).pieces
            assert len(pieces) == len(await watcher.all_ids(key)) == count
        assert len(await watcher.listed("acme", "all", limit=99)) == len(keys)

        async def is_heard():
            after = (await head(store, keys[0])).cursor
            await grow(store, key=keys[0])
            await watcher.ping()
            return getattr(ears.news[-1], "after", START).seq >= after.seq - 1

        await eventually(is_heard)


async def test_deadlines_fire_while_one_server_of_a_cluster_is_down(connect, tmp_path):
    with ClusterSetup(tmp_path) as cluster:
        store = await connect(cluster.url)
        for number in range(30):
            await grow(store, key=Key("acme", f"c{number}"), deadlines={"lease": 1})
        cluster.nodes[0].kill()
        assert 0 < len(await store.due(99)) < 30
        with pytest.raises(StoreUnavailable):
            await store.ping()
