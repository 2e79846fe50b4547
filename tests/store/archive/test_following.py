"""Copying, leaving and coming back, where two nodes or a fault meet."""

import asyncio
import uuid

import pytest

from harness.archives import everything_in, query
from harness.waiting import eventually
from talkway_store import NO_DRAFT, START, Cursor, Key, StoreUnavailable
from talkway_store.archive import follower
from tests.store.kit import KEY, change, grow, head, open_draft, payloads, settle

STUB = {"head", "stub"}
LONG = [b"entry %d" % seq for seq in range(1, 1301)]


async def test_a_log_leaves_only_once_it_is_confirmed_and_at_rest(
    tiered, parts, cut_off, monkeypatch, archive
):
    patient, eager = await tiered(idle_s=3600), await tiered()
    await grow(patient, b"at=%d first" % patient.now(), ids={"id": b"1"}, checkpoint=b"state")
    await settle(patient)
    assert "entries" in parts()
    assert "first" in await everything_in(archive)

    await grow(patient, b"second")
    cut_off(eager)
    with pytest.raises(StoreUnavailable):
        await eager.catch_up()
    assert "entries" in parts()
    monkeypatch.undo()
    await settle(eager)
    assert parts() == STUB
    assert (await payloads(eager))[1:] == [b"second"]
    assert (await eager.checkpoint(KEY)).payload == b"state"


async def test_a_log_with_a_fence_in_force_stays(store, parts):
    await open_draft(store)
    await settle(store)
    assert "entries" in parts()


async def test_a_short_log_comes_back_whole_and_needs_no_archive(store, cut_off, parts):
    await grow(store, b"old", ids={"id": b"1"}, checkpoint=b"state")
    await settle(store)
    await grow(store, b"new")
    cut_off(store)
    tail = await store.tail(KEY, START, NO_DRAFT, ["id", "unknown"])
    assert ([entry.payload for entry in tail.entries], tail.ids) == ([b"old", b"new"], {"id": b"1"})
    assert (await store.checkpoint(KEY)).payload == b"state"


async def test_a_long_log_reads_as_one_across_its_base(store, redis, prefix):
    await grow(store, *LONG[:1290], ids={"old": b"1"})
    await settle(store)
    await grow(store, *LONG[1290:], ids={"new": b"2"})
    [entries] = redis.command("KEYS", f"{prefix}:*/entries")
    assert redis.command("LLEN", entries) == 10

    assert await payloads(store) == LONG
    for first, last, count, newest, wanted in [
        (1285, 1295, 99, False, LONG[1284:1295]),
        (1285, 9999, 8, False, LONG[1284:1292]),
        (1285, 9999, 3, False, LONG[1284:1287]),
        (1, 9999, 12, True, LONG[1288:]),
        (1, 9999, 10, True, LONG[1290:]),
        (1, 1290, 0, True, LONG[1289:1290]),
    ]:
        page = await store.read(KEY, first, last, max_bytes=10 * count, newest=newest)
        assert [entry.payload for entry in page] == wanted
    read, cursor = [], START
    while entries := (await store.tail(KEY, cursor, NO_DRAFT)).entries:
        read, cursor = read + entries, entries[-1].cursor
    assert [entry.payload for entry in read] == LONG
    assert not (await store.tail(KEY, Cursor(5, "other"), NO_DRAFT)).continues
    ids = {"old": b"1", "new": b"2"}
    assert (await store.tail(KEY, cursor, NO_DRAFT, [*ids, "unknown"])).ids == ids
    assert await store.all_ids(KEY) == ids


async def test_an_erasure_counts_for_every_node_before_the_archive_has_it(
    store, tiered, cut_off, archive, monkeypatch
):
    other = await tiered()
    await store.put_blob(KEY, "file", b"secret")
    await grow(store, b"secret", *LONG, ids={"id": b"secret"}, checkpoint=b"secret")
    await settle(store)
    await grow(store)
    cut_off(store)
    erasure = {"rewrites": {1: b"blank"}, "ids": {"id": b""}, "checkpoint": b""}
    await grow(store, drop_blobs=["file"], **erasure)
    assert "secret" in await everything_in(archive)

    tail = await other.tail(KEY, START, NO_DRAFT, ["id"])
    assert (tail.entries[0].payload, tail.ids) == (b"blank", {"id": b""})
    assert (await payloads(other))[0] == b"blank"
    assert (await other.get_blob(KEY, "file"), await other.blob_names(KEY)) == (None, [])
    assert (await other.checkpoint(KEY)).payload == b""
    await settle(other)
    assert "secret" not in await everything_in(archive)


async def test_an_erasure_has_reached_the_archive_when_it_returns(store, archive):
    doomed = Key("acme", "c2")
    await store.put_blob(doomed, "file", b"secret")
    for key in (KEY, doomed):
        await grow(store, b"secret", key=key, overview=b"secret")
    await settle(store)
    await grow(store, rewrites={1: b"blank"}, overview=b"blank")
    await store.delete(doomed)
    assert "secret" not in await everything_in(archive)


@pytest.mark.parametrize("erase", ["rewrite", "delete"])
async def test_a_slow_node_cannot_put_old_text_over_an_erasure(
    store, tiered, archive, monkeypatch, erase
):
    slow, has_read, go_on = await tiered(), asyncio.Event(), asyncio.Event()
    changes = slow._live.changes

    async def late(positions):
        found = await changes(positions)
        has_read.set()
        await go_on.wait()
        return found

    monkeypatch.setattr(slow._live, "changes", late)
    await grow(store, b"secret")
    copying = asyncio.create_task(slow.catch_up())
    await has_read.wait()
    await (store.delete(KEY) if erase == "delete" else grow(store, rewrites={1: b"blank"}))
    go_on.set()
    await copying
    assert "secret" not in await everything_in(archive)


async def test_a_write_between_a_copy_and_its_confirmation_is_copied_too(store, monkeypatch, parts):
    confirm = store._live.confirm

    async def after_a_write(receipts):
        monkeypatch.undo()
        await grow(store, b"second", ids={"b": b"2"})
        await confirm(receipts)

    await grow(store, b"first", ids={"a": b"1"})
    monkeypatch.setattr(store._live, "confirm", after_a_write)
    await settle(store)
    await settle(store)
    assert parts() == STUB
    assert await payloads(store) == [b"first", b"second"]
    assert await store.all_ids(KEY) == {"a": b"1", "b": b"2"}


async def test_what_a_failover_lost_leaves_the_archive_too(tiered, redis, prefix, archive):
    store = await tiered(idle_s=1e10)
    await grow(store, b"kept", ids={"kept": b"1"})
    await settle(store)
    replica = {key: redis.command("DUMP", key) for key in redis.command("KEYS", f"{prefix}:*")}
    await grow(store, b"lost", ids={"lost": b"2"}, checkpoint=b"lost")
    await grow(store, b"lost", key=Key("acme", "c2"))
    await settle(store)
    redis.command("DEL", *redis.command("KEYS", f"{prefix}:*"))
    for key, dump in replica.items():
        redis.command("RESTORE", key, 0, dump)

    after = await tiered()
    await settle(after)
    assert "lost" not in await everything_in(archive)
    assert (await payloads(after), await after.all_ids(KEY)) == ([b"kept"], {"kept": b"1"})


async def test_a_failover_to_a_stub_leaves_no_overview_of_a_lost_append(tiered, redis, prefix):
    store, large = await tiered(), b"kept " * 1000  # Too large for a stub.
    await grow(store, large, overview=large)
    await settle(store)
    replica = {key: redis.command("DUMP", key) for key in redis.command("KEYS", f"{prefix}:*")}
    await grow(store, b"lost", overview=b"lost")
    await settle(store)
    redis.command("DEL", *redis.command("KEYS", f"{prefix}:*"))
    for key, dump in replica.items():
        redis.command("RESTORE", key, 0, dump)

    after = await tiered()
    assert await after.overviews([KEY]) == [large]
    await settle(after)
    assert await after.overviews([KEY]) == [large]


async def test_an_archive_from_a_backup_is_filled_again_before_a_log_leaves(tiered, archive, parts):
    patient = await tiered(idle_s=1e10)
    cursor = await grow(patient, b"secret")
    await settle(patient)
    await grow(patient, b"second", rewrites={1: b"blank"}, ids={"id": b"2"})
    for statement in (
        f"UPDATE talkway_logs SET seq = 1, staged_seq = 1, tag = '{cursor.tag}'",
        "UPDATE talkway_logs SET staged_tag = tag",
        "UPDATE talkway_entries SET payload = 'secret'",
        "DELETE FROM talkway_entries WHERE seq = 2",
        "DELETE FROM talkway_ids",
    ):
        await query(archive, statement)

    eager = await tiered()
    await settle(eager)
    assert parts() == STUB
    assert (await payloads(eager), await eager.all_ids(KEY)) == (
        [b"blank", b"second"],
        {"id": b"2"},
    )


async def test_what_the_archive_has_lost_is_unavailable_and_never_empty(store, archive):
    cursor = await grow(store, ids={"id": b"1"})
    await settle(store)
    for table in ("entries", "ids", "logs"):
        await query(archive, f"DELETE FROM talkway_{table}")
    for call in (payloads(store), store.tail(KEY, cursor, NO_DRAFT, ["id"])):
        with pytest.raises(StoreUnavailable, match="lacks"):
            await call
    await settle(store)
    assert (await head(store)).cursor == cursor


async def test_a_log_that_cannot_be_copied_holds_up_no_other(store, parts):
    await grow(store, b"at=never")
    await grow(store, key=Key("acme", "c2"))
    await settle(store)
    assert ("entries" in parts(), parts("c2")) == (True, STUB)


async def test_an_existing_redis_is_taken_in_even_when_it_is_full(
    connect, tiered, own_redis, prefix, archive, monkeypatch
):
    monkeypatch.setattr(follower, "_BLOB_BYTES_AT_ONCE", 1)
    before, keys = await connect(own_redis.url), [Key("acme", f"c{n}") for n in range(300)]
    for key in keys:
        assert await before.append(key, change(START, b"x" * 5000, listings={"all": 1}))
    for name in ("a", "b"):
        await before.put_blob(Key("acme", "early"), name, name.encode())
    await before.put_value("acme", "memory/ada", "city", b"Oslo")
    await before.delete(keys.pop())
    own_redis.command("CONFIG", "SET", "maxmemory", 1)

    store = await tiered(own_redis.url)
    await settle(store)
    left = {key.rpartition(b"/")[2] for key in own_redis.command("KEYS", "*/[ce]*/*")}
    assert left == {b"head", b"stub"}
    assert len(await store.listed("acme", "all", limit=999)) == len(keys)
    assert await store.blob_sizes([Key("acme", "early")]) == [{"a": 1, "b": 1}]
    assert "Oslo" in await everything_in(archive)


async def test_a_node_that_has_no_archive_yet_never_misreads(connect, tiered, redis, archive):
    before = await connect(redis.url)
    store = await tiered()
    await grow(before, b"noted")
    await before.put_blob(KEY, "file", b"data")
    await settle(store)
    assert (await payloads(store), await store.get_blob(KEY, "file")) == ([b"noted"], b"data")
    for call in (payloads(before), grow(before), before.get_blob(KEY, "file"), before.all_ids(KEY)):
        with pytest.raises(StoreUnavailable, match=r"archive\.url"):
            await call


async def test_lists_go_on_in_an_outage_and_say_when_to_read_again(
    tiered, ears, cut_off, monkeypatch
):
    store = await tiered(listener=ears)
    for key, overview in ((KEY, b"small"), (Key("acme", "c2"), b"large" * 999)):
        await grow(store, key=key, overview=overview, listings={"all": 1})
    await settle(store)
    rows = await store.listed("acme", "all", limit=9)
    assert [row.overview for row in rows] == [b"large" * 999, b"small"]

    cut_off(store)
    rows = await store.listed("acme", "all", limit=9)
    assert [row.overview for row in rows] == [b"", b"small"]
    monkeypatch.undo()
    await settle(store)
    await eventually(lambda: ears.gaps == 1)


@pytest.mark.parametrize("waits", [False, True])
async def test_a_stub_takes_at_most_1500_bytes(tiered, own_redis, new_archive, waits):
    """With UUIDs for ids, an owner for each, and lists too long for Redis's compact encoding."""
    count, command = 200, own_redis.command
    for size in (300, 450, 600, 5000):
        own_redis.command("FLUSHALL")
        store = await tiered(own_redis.url, prefix="talkway", shards=1, archive=await new_archive())
        for _ in range(count):
            lists = ["conversations", f"owner/{uuid.uuid4()}", *["attention"] * waits]
            first = change(
                START,
                overview=b"x" * size,
                listings=dict.fromkeys(lists, store.now()),
                narrowed=["conversations", "attention"],
                deadlines={"expiry/1800000000.000": 1_800_000_000_000} if waits else {},
            )
            assert await store.append(Key("acme", str(uuid.uuid4())), first)
        await settle(store)
        used = sum(command("MEMORY", "USAGE", key, "SAMPLES", 0) for key in command("KEYS", "*"))
        assert used / count <= 1500
