import asyncio

import pytest

from harness.waiting import eventually
from talkway_store import NO_DRAFT, START, Cursor, DraftClose, Entry, Head, Key, Tail
from tests.store.kit import (
    HOUR_MS,
    KEY,
    change,
    grow,
    head,
    open_draft,
    payloads,
    persistently,
    piece,
    settle,
)


async def test_an_unknown_log_is_empty(store):
    empty = Tail(Head(START, NO_DRAFT, False), True, [], [], {})
    assert await store.tail(KEY, START, NO_DRAFT, ["id"]) == empty
    assert await store.read(KEY, 1, 10, max_bytes=100, newest=True) == []
    assert await store.checkpoint(KEY) is None
    assert await store.all_ids(KEY) == {}


async def test_any_bytes_come_back_in_order_for_another_node(store, other):
    awkward = [b"", b" ", b"1 tag x", bytes(range(256))]
    cursor = await grow(store, *awkward)
    assert (await other.tail(KEY, START, NO_DRAFT)).entries == [
        Entry(Cursor(seq, cursor.tag), payload) for seq, payload in enumerate(awkward, 1)
    ]


async def test_of_racing_appends_one_wins(store, other):
    racers = [change(START, b"%d" % number) for number in range(40)]
    nodes = [store, other] * 20
    won = await asyncio.gather(*(n.append(KEY, c) for n, c in zip(nodes, racers, strict=True)))
    assert won.count(True) == 1
    assert await payloads(store) == [b"%d" % won.index(True)]


async def test_a_refused_append_changes_nothing(store):
    cursor = await grow(store, b"kept")
    await store.put_blob(KEY, "file", b"data")
    effects = {
        "ids": {"id": b"1"},
        "deadlines": {"lease": 1},
        "listings": {"all": 1},
        "checkpoint": b"state",
        "jobs": {"job": b""},
        "rewrites": {1: b"gone"},
        "drop_blobs": ["file"],
    }
    for refused in (
        change(Cursor(1, "another"), **effects),
        change(cursor, due=["lease"], **effects),
        change(cursor, close_draft=DraftClose(NO_DRAFT._replace(fence="f"), "g"), **effects),
    ):
        assert not await store.append(KEY, refused)
    assert await payloads(store) == [b"kept"]
    assert await store.blob_names(KEY) == ["file"]
    assert await store.checkpoint(KEY) is None
    assert await store.all_ids(KEY) == {}
    assert await store.due(9) == await store.take_jobs(9, 1) == []
    assert await store.listed("acme", "all", limit=9) == []


async def test_a_repeated_append_succeeds_and_happens_once(store):
    first = change(START, b"a", b"b", jobs={"job": b""})
    assert await store.append(KEY, first)
    await store.finish_job(*await store.take_jobs(9, 0))
    await grow(store, b"c")
    assert await store.append(KEY, first)
    assert await payloads(store) == [b"a", b"b", b"c"]
    assert await store.take_jobs(9, 0) == []


async def test_a_callers_mistake_raises_and_writes_nothing(store):
    cursor = await grow(store)
    with pytest.raises(ValueError, match="existing entries"):
        await store.append(KEY, change(cursor, rewrites={2: b""}))
    assert (await head(store)).cursor == cursor


async def test_only_a_cursor_of_this_history_continues(store):
    middle = await grow(store, b"a")
    last = await grow(store, b"b")
    assert (await store.tail(KEY, middle, NO_DRAFT)).entries == [Entry(last, b"b")]
    assert (await store.tail(KEY, last, NO_DRAFT))[1:3] == (True, [])
    strangers = [(1, last.tag), (1, middle.tag[:-1]), (1, ""), (3, last.tag), (0, "x")]
    for seq, tag in [*strangers, (-1, last.tag), (10**30, last.tag)]:
        tail = await store.tail(KEY, Cursor(seq, tag), NO_DRAFT)
        assert (tail.continues, tail.entries, tail.head.cursor) == (False, [], last)


@pytest.mark.parametrize(("count", "size"), [(1200, 1), (12, 200_000)])
async def test_a_long_tail_comes_in_pages(store, count, size):
    stored = [b"%d" % number + b"." * size for number in range(count)]
    last = await grow(store, *stored)
    cursor, pages = START, []
    while cursor != last:
        pages.append((await store.tail(KEY, cursor, NO_DRAFT)).entries)
        cursor = pages[-1][-1].cursor
    assert len(pages) == 3
    assert [entry.payload for page in pages for entry in page] == stored


async def test_a_pick_gives_the_entries_that_exist_once_each_and_in_order(store):
    assert await store.pick(KEY, [1]) == []
    await grow(store, b"1", b"2", b"3", b"4")
    await settle(store)
    await grow(store, b"5", b"6", rewrites={2: b"erased"})
    whole = await store.read(KEY, 1, 6, max_bytes=10**6)
    assert await store.pick(KEY, [6, 2, 0, -1, 4, 2, 7, 10**30]) == whole[1::2]
    assert whole[1].payload == b"erased"
    assert await store.pick(KEY, []) == await store.pick(Key("acme", "other"), [1]) == []


async def test_a_read_keeps_to_its_range_and_its_bytes(store):
    await grow(store, *(b"%04d" % seq for seq in range(1, 301)))

    async def read(first, last, max_bytes=10**6, **options):
        entries = await store.read(KEY, first, last, max_bytes=max_bytes, **options)
        assert all(int(entry.payload) == entry.cursor.seq for entry in entries)
        return [entry.cursor.seq for entry in entries]

    assert await read(-5, 10**30) == await read(0, 999, newest=True) == [*range(1, 301)]
    assert await read(7, 250) == await read(7, 250, newest=True) == [*range(7, 251)]
    assert await read(7, 250, 12) == await read(7, 250, 15) == [7, 8, 9]
    assert await read(7, 999, 11, newest=True) == [299, 300]
    assert await read(7, 250, 0) == [7]
    assert await read(9, 8) == await read(301, 400) == await read(1, 0) == await read(1, -1) == []


async def test_ids_are_added_and_replaced(store):
    await grow(store, ids={"a/1": b"one", "ü": b""})
    await grow(store, ids={"a/1": b"new"})
    known = {"a/1": b"new", "ü": b""}
    assert (await store.tail(KEY, START, NO_DRAFT, ["?", "ü", "a/1"])).ids == known
    assert await store.all_ids(KEY) == known


async def test_an_import_fits_in_one_append(store):
    ids = {f"id{number}": b"%d" % number for number in range(12_000)}
    await grow(store, *ids.values(), ids=ids)
    assert await persistently(lambda: payloads(store)) == list(ids.values())
    assert await store.all_ids(KEY) == ids


async def test_a_checkpoint_stays_until_it_is_replaced(store):
    first = await grow(store, b"a", b"b", checkpoint=b"old state")
    await grow(store)
    assert await store.checkpoint(KEY) == Entry(first, b"old state")
    second = await grow(store, checkpoint=b"")
    assert await store.checkpoint(KEY) == Entry(second, b"")


async def test_a_rewrite_keeps_the_cursor(store):
    secret = await grow(store, b"a", b"secret")
    await grow(store, b"redaction", rewrites={2: b"erased"})
    assert await store.read(KEY, 2, 2, max_bytes=99) == [Entry(secret, b"erased")]
    assert await payloads(store) == [b"a", b"erased", b"redaction"]


async def test_a_loser_reserves_the_next_append(store, other):
    cursor = await open_draft(store)
    assert not await other.append(KEY, change(START, reserve_ms=HOUR_MS))
    assert not await store.append(KEY, change(START, reserve_ms=HOUR_MS))  # It can't be stolen.
    assert not await store.append(KEY, change(cursor))
    assert await store.write_drafts([piece(0)]) == [(False, ("f", 0), 1)]
    assert await other.write_drafts([piece(0)]) == [(True, ("f", 1), 1)]
    await grow(other)
    assert (await grow(store)).seq == 3


async def test_a_reservation_expires(store, other):
    cursor = await grow(store)
    assert not await other.append(KEY, change(START, reserve_ms=30))
    assert await eventually(lambda: store.append(KEY, change(cursor)))


async def test_tenants_of_any_name_are_apart(store):
    tenants = ["a", "A", "", "a/b", "a%2Fb", "a:b", "{0}", "}:", "*", "a/#deleted", "é 🙂", "a\nb"]
    keys = [Key(tenant, "b:c") for tenant in tenants]
    for key in keys:
        await grow(store, key.tenant.encode(), key=key, deadlines={"a/}:b": 1}, listings={"l": 1})
    for key in keys:
        assert await payloads(store, key) == [key.tenant.encode()]
        assert len(await store.listed(key.tenant, "l", limit=9)) == 1
    assert sorted(await store.due(99)) == sorted((key, "a/}:b") for key in keys)
    assert await store.tenants() == sorted(tenants)


async def test_deleting_erases_everything_and_refuses_late_writes(store):
    neighbour = Key("acme", "c2")
    await grow(store, b"stays", key=neighbour)
    first = change(START, close_draft=DraftClose(NO_DRAFT, "f"), ids={"id": b""}, checkpoint=b"")
    await store.append(KEY, first)
    cursor = await grow(store, deadlines={"lease": 1}, listings={"all": 1}, jobs={"job": b""})
    await store.write_drafts([piece(0)])
    await store.put_blob(KEY, "file", b"data")

    assert not await store.delete(KEY, expected=START)
    assert await store.delete(KEY, expected=cursor)
    assert await store.delete(KEY, expected=cursor)

    assert not await store.append(KEY, first)
    assert not await store.append(KEY, change(cursor))
    assert not await store.put_blob(KEY, "file", b"data")
    assert await store.write_drafts([piece(1)]) == [(False, NO_DRAFT, 0)]
    gone = Tail(Head(START, NO_DRAFT, True), False, [], [], {})
    assert await store.tail(KEY, cursor, NO_DRAFT, ["id"]) == gone
    assert await store.checkpoint(KEY) is None
    assert await payloads(store) == await store.blob_names(KEY) == []
    assert await store.due(9) == await store.take_jobs(9, 1) == []
    assert await store.listed("acme", "all", limit=9) == []
    assert await store.tombstones("acme") == ["c1"]
    assert await payloads(store, neighbour) == [b"stays"]


async def test_a_log_can_be_deleted_before_it_exists(store):
    assert await store.delete(KEY)
    assert not await store.append(KEY, change(START))
    assert await store.tenants() == ["acme"]
    assert await store.tombstones("another") == []
