"""Which Redis goes with which archive, and rebuilding one from the other."""

import asyncio
import contextlib

import pytest

from harness.archives import everything_in, query
from harness.waiting import free_port
from talkway_store import NO_DRAFT, START, Key, NoStore, StoreError, StoreUnavailable, create_store
from talkway_store.archive import pairing
from tests.store.kit import HOUR_MS, KEY, Words, change, grow, open_draft, payloads, settle


@pytest.fixture(autouse=True)
def _no_listening(monkeypatch):
    monkeypatch.setattr(pairing, "_LISTENING_S", 0)


@pytest.fixture
def wipe(redis, prefix):
    return lambda: redis.command("DEL", *redis.command("KEYS", f"{prefix}:*"))


@pytest.fixture
async def used(store):
    await grow(store, b"first")
    await settle(store)
    return store


async def restore(store):
    return sum([count async for count in store.restore()])


async def test_nodes_that_start_together_agree(tiered):
    first, *others = await asyncio.gather(*(tiered() for _ in range(4)))
    await grow(first, b"first")
    await settle(first)
    assert [await payloads(each) for each in others] == [[b"first"]] * 3


@pytest.mark.usefixtures("used")
async def test_a_wrong_partner_is_refused_with_what_to_do(
    tiered, connect, redis, new_archive, prefix
):
    another = {"prefix": f"another-{prefix}"}
    with pytest.raises(StoreError, match=r"Redis is empty.*talkway restore"):
        await tiered(**another)
    assert redis.command("KEYS", f"another-{prefix}:*") == []
    await grow(await connect(redis.url, **another))
    with pytest.raises(StoreError, match="belongs to another store"):
        await tiered(**another)
    anothers = await new_archive()
    with pytest.raises(StoreError, match="in another archive"):
        await tiered(archive=anothers)
    await tiered(archive=anothers, **another)
    with pytest.raises(StoreError, match="belongs to another store"):
        await tiered(archive=anothers)
    with pytest.raises(StoreError, match=r"set archive\.url"):
        await connect(redis.url)
    assert await payloads(await tiered()) == [b"first"]


async def test_an_empty_pair_may_start_again(store, tiered, wipe):
    wipe()
    await grow(await tiered())


async def test_a_command_that_only_looks_pairs_nothing(tiered, connect, redis):
    with pytest.raises(NoStore):
        await tiered(create=False)
    await grow(await connect(redis.url), b"first")
    assert await payloads(await tiered(create=False)) == [b"first"]
    assert await payloads(await connect(redis.url)) == [b"first"]


@pytest.mark.usefixtures("used")
async def test_a_redis_from_a_backup_and_a_newer_archive_are_refused(tiered, archive):
    await query(archive, f"UPDATE talkway_archive SET beat = beat + {HOUR_MS}")
    with pytest.raises(StoreError, match="older than its archive"):
        await tiered()
    await query(archive, "UPDATE talkway_archive SET version = 99")
    with pytest.raises(StoreError, match="archive has version 99"):
        await tiered()


async def test_a_redis_that_goes_back_under_a_running_node_cuts_nothing(
    used, redis, prefix, archive
):
    beat = used.now() - HOUR_MS
    redis.command("DEL", *redis.command("KEYS", f"{prefix}:*/c1/*"))
    redis.command("SET", f"{prefix}:{{0}}:beat", beat)
    await grow(used, b"another history")
    for _ in range(2):
        with pytest.raises(StoreUnavailable, match="older than its archive"):
            await used.catch_up()
        await used._live.take_behind(9, HOUR_MS)  # The next round has only the beat to keep.
        used._follower._beat = 0
    assert int(redis.command("GET", f"{prefix}:{{0}}:beat")) == beat
    assert "first" in await everything_in(archive)


async def test_any_server_of_a_cluster_can_be_too_old(tiered, cluster, prefix):
    store = await tiered(cluster.url)
    await settle(store)
    home = f"{prefix}:{{9}}:".encode()
    await store._live._client.command(home, "SET", home + b"beat", store.now() - HOUR_MS)
    with pytest.raises(StoreError, match="older than its archive"):
        await tiered(cluster.url)


async def test_a_clock_that_is_set_back_is_no_loss(used, tiered, unopened, redis, prefix, wipe):
    redis.command("SET", f"{prefix}:{{0}}:beat", used.now() + HOUR_MS)
    for _ in range(3):
        await settle(await tiered())
    wipe()
    assert await restore(unopened()) == 1
    assert await payloads(await tiered()) == [b"first"]


async def test_live_logs_outlast_an_archive_that_is_lost_for_good(
    used, tiered, redis, prefix, new_archive
):
    live = Key("acme", "live")
    patient = await tiered(idle_s=1e10)
    await grow(patient, b"kept", key=live, ids={"id": b"1"})
    await settle(patient)
    redis.command("DEL", f"{prefix}:{{0}}:archive")
    store = await tiered(archive=await new_archive())
    await settle(store)
    assert (await payloads(store, live), await store.all_ids(live)) == ([b"kept"], {"id": b"1"})
    with pytest.raises(StoreUnavailable):
        await payloads(store)
    assert await store.delete(KEY)
    await settle(store)
    assert await store.lag_ms() == 0


async def test_a_restore_brings_back_all_but_the_lag(store, unopened, tiered, wipe, monkeypatch):
    monkeypatch.setattr(pairing, "_ROWS_AT_ONCE", 2)
    keys = [Key(tenant, f"c{number}") for tenant in ("", "é/#") for number in range(3)]
    for score, key in enumerate(keys):
        await store.put_blob(key, "file", b"\0data")
        await grow(
            *(store, b"first"),
            key=key,
            ids={"id": b"1"},
            checkpoint=b"state",
            overview=b"x" * 300 * (score + 1),
            listings={"all": score, "owner/a/#b": 1},
            narrowed=["all"],
            deadlines={"expiry": 1},
            jobs={"done": b"", "left": b"\xff"},
            amounts={("usage", "tokens"): 5},
        )
    await open_draft(store, key=keys[0])
    await store.put_value("", "memory", "gone", b"x")
    await settle(store)
    for job in await store.take_jobs(99, 0):
        if job.name == "done":
            await store.finish_job(job)
    await store.delete(keys[1], jobs={"deleted": b"x"})
    await store.put_value("", "memory", "gone", None)
    await store.put_value("", "memory", "city", b"Oslo")
    await settle(store)

    async def picture(store):
        return [
            [(await store.tail(key, START, NO_DRAFT, ["id"])) for key in keys],
            [(await store.checkpoint(key), await store.get_blob(key, "file")) for key in keys],
            sorted(await store.due(99)),
            sorted(job[:3] for job in await store.take_jobs(99, 0)),
            *[
                (
                    await store.listed(tenant, "all", limit=9, among=["c*"]),
                    await store.listed(tenant, "owner/a/#b", limit=9),
                    await store.tombstones(tenant),
                    await store.totals(tenant, "usage"),
                    await store.values(tenant, "memory"),
                )
                for tenant in await store.tenants()
            ],
        ]

    before = await picture(store)
    lost = await grow(store, b"in the lag", key=keys[2])
    wipe()
    assert await restore(unopened(shards=3)) == 5
    restored = await tiered(shards=3)
    assert await picture(restored) == before
    assert not (await restored.tail(keys[2], lost, NO_DRAFT)).continues
    await grow(restored, b"second", key=keys[2], amounts={("usage", "tokens"): 1})
    await settle(restored)
    assert await payloads(restored, keys[2]) == [b"first", b"second"]
    assert await restored.totals("", "usage") == {"tokens": 16}


async def test_a_running_node_waits_for_a_restore_that_was_cut_short(used, unopened, tiered, wipe):
    wipe()
    async with contextlib.aclosing(unopened().restore()) as steps:
        await anext(steps)
    for call in (used.append(KEY, change(START)), payloads(used), used.ping(), used.catch_up()):
        with pytest.raises(StoreUnavailable, match="talkway restore"):
            await call
    with pytest.raises(StoreError, match="partly restored"):
        await tiered()
    assert await restore(unopened()) == 1
    assert await payloads(used) == [b"first"]


async def test_a_restore_needs_an_empty_redis_and_a_full_archive(used, unopened, new_archive):
    with pytest.raises(StoreError, match="isn't empty"):
        await restore(unopened())
    with pytest.raises(StoreError, match="nothing to restore"):
        await restore(unopened(archive=await new_archive(), prefix="empty"))


async def test_a_restore_takes_the_archive_only_from_a_store_that_has_stopped(
    used, unopened, tiered, prefix, archive, monkeypatch
):
    elsewhere = {"prefix": f"new-{prefix}"}
    restoring = unopened(**elsewhere)
    look = restoring._archive.open

    async def while_a_gateway_beats():
        await query(archive, "UPDATE talkway_archive SET beat = beat + 1")
        return await look()

    monkeypatch.setattr(restoring._archive, "open", while_a_gateway_beats)
    with pytest.raises(StoreError, match="another Redis is using"):
        await restore(restoring)

    assert await restore(unopened(**elsewhere)) == 1
    restored = await tiered(**elsewhere)
    await grow(restored, b"new")
    await settle(restored)
    with pytest.raises(StoreError, match="belongs to another store"):
        await grow(used, b"old")  # The archive's log has gone on without it.
    await grow(used, b"old", key=Key("acme", "other"))
    for call in (used.catch_up(), tiered()):
        with pytest.raises(StoreError, match="belongs to another store"):
            await call
    assert await payloads(restored) == [b"first", b"new"]


async def test_a_cluster_is_taken_in_and_restored(connect, cluster, tiered, unopened, prefix):
    before, keys = await connect(cluster.url), [Key("acme", f"c{number}") for number in range(20)]
    for key in keys:
        await grow(before, b"first", key=key, amounts={("usage", "tokens"): 1})
    await settle(await tiered(cluster.url))
    assert await restore(unopened(cluster.url, prefix=f"new-{prefix}")) == 20
    restored = await tiered(cluster.url, prefix=f"new-{prefix}")
    assert [await payloads(restored, key) for key in keys] == [[b"first"]] * 20
    assert await restored.totals("acme", "usage") == {"tokens": 20}


@pytest.mark.parametrize(
    ("url", "advice"),
    [
        ("mysql://a:hunter2@db/x", "must start with postgresql://"),
        ("postgresql://a:hunter2/@db:port/x", "must be like"),
        ("postgresql://a:hunter2@127.0.0.1:{port}/x?sslmode=maybe", "must be like"),
        ("postgresql://nobody:hunter2@127.0.0.1:{port}/postgres", 'role "nobody" does not exist'),
        ("POSTGRES://talkway:hunter2@127.0.0.1:{port}/missing", '"missing" does not exist'),
        ("postgresql://talkway:hunter2@127.0.0.1:{closed}/postgres", "Can't use PostgreSQL"),
        ("postgresql://a:hunter2@x@127.0.0.1:{port}/x", "%40"),
        ("sqlite://archive.db", "names a file"),
    ],
)
async def test_a_bad_url_names_its_cause_and_not_its_password(
    redis, prefix, shared_postgres, url, advice
):
    async def open_it():
        archive = url.format(port=shared_postgres.port, closed=free_port())
        await create_store(redis.url, prefix=prefix, archive=archive, indexer=Words()).open()

    with pytest.raises(StoreError, match=advice) as refusal:
        await open_it()
    assert "hunter2" not in str(refusal.value)


async def test_a_database_that_cannot_hold_every_name_is_refused(redis, prefix, shared_postgres):
    await query(
        shared_postgres.url, f'CREATE DATABASE "{prefix}" ENCODING LATIN1 TEMPLATE template0'
    )
    archive = shared_postgres.url_of(prefix)
    with pytest.raises(StoreError, match="is LATIN1"):
        await create_store(redis.url, prefix=prefix, archive=archive, indexer=Words()).open()
