"""The contract of `Logs`, on every back end."""

import asyncio

import pytest

from talkway_store import NO_DRAFT, START, Cursor, DraftClose, DraftMark, Entry, Head, Key
from talkway_store.common import TAIL_BYTES, TAIL_ENTRIES
from tests.store.kit import HOUR_MS, KEY, change, grow, head, open_draft, payloads, piece
from tests.support.waiting import eventually


async def test_an_append_gives_back_its_bytes_in_order_under_one_tag(store, other):
    assert await head(store) == Head(START, NO_DRAFT, False)
    written = [b"", b" a b ", bytes(range(256))]
    first = change(START, *written)
    assert await store.append(KEY, first)
    assert await other.read(KEY, 1, 3, max_bytes=999) == [
        Entry(Cursor(seq, first.tag), payload) for seq, payload in enumerate(written, 1)
    ]
    assert (await head(other)).cursor == Cursor(3, first.tag)


async def test_an_append_at_another_head_leaves_no_trace(store):
    cursor = await grow(store, b"a")
    effects = {"ids": {"id": b""}, "jobs": {"job": b""}, "deadlines": {"lease": 1}}
    for wrong in (START, Cursor(1, "other"), Cursor(2, cursor.tag)):
        refused = change(wrong, checkpoint=b"", listings={"all": 1}, **effects)
        assert not await store.append(KEY, refused)
    assert await payloads(store) == [b"a"]
    assert await store.all_ids(KEY) == {}
    assert await store.checkpoint(KEY) is None
    assert await store.due(9) == await store.take_jobs(9, 0) == []
    assert await store.listed("acme", "all", limit=9) == []


async def test_of_racing_appends_one_wins(store, other):
    racers = [
        node.append(KEY, change(START, b"%d" % n)) for n, node in enumerate([store, other] * 9)
    ]
    outcomes = await asyncio.gather(*racers)
    assert outcomes.count(True) == 1
    assert await payloads(store) == [b"%d" % outcomes.index(True)]


async def test_a_repeated_append_succeeds_and_does_nothing(store):
    first = change(START, b"a", jobs={"job": b""})
    assert await store.append(KEY, first)
    await store.finish_job(*await store.take_jobs(9, 0))
    await grow(store, b"b")
    assert await store.append(KEY, first)
    assert await payloads(store) == [b"a", b"b"]
    assert await store.take_jobs(9, 0) == []


async def test_an_append_may_hold_more_values_than_lua_can_unpack(store):
    ids = {f"id-{number}": b"%d" % number for number in range(9000)}
    await grow(store, *ids.values(), ids=ids)
    assert await payloads(store) == list(ids.values())
    assert await store.all_ids(KEY) == ids


async def test_a_callers_mistake_is_raised_before_any_write(store):
    with pytest.raises(ValueError, match="existing entries"):
        await store.append(KEY, change(START, rewrites={1: b""}))
    assert await payloads(store) == []


async def test_no_name_of_a_tenant_reaches_anothers_log(store):
    tenants = ["a", "A", "a/b", "a%2Fb", "{1}", "}:", "a/#list", "名 \n\0", ""]
    for tenant in tenants:
        await grow(store, tenant.encode(), key=Key(tenant, "b"), deadlines={"wait/1": 1})
    for tenant in tenants:
        assert await payloads(store, Key(tenant, "b")) == [tenant.encode()]
    assert await store.tenants() == sorted(tenants)
    assert set(await store.due(99)) == {(Key(tenant, "b"), "wait/1") for tenant in tenants}


async def test_a_read_keeps_the_end_asked_for_and_one_entry_at_least(store):
    await grow(store, *(b"%03d" % seq for seq in range(1, 301)))

    async def seqs(first, last, max_bytes, newest=False):
        entries = await store.read(KEY, first, last, max_bytes=max_bytes, newest=newest)
        assert all(int(entry.payload) == entry.cursor.seq for entry in entries)
        return [entry.cursor.seq for entry in entries]

    assert await seqs(5, 200, 9) == [5, 6, 7]
    assert await seqs(5, 200, 8) == [5, 6]
    assert await seqs(5, 200, 9, newest=True) == [198, 199, 200]
    assert await seqs(5, 200, 0) == [5]
    assert await seqs(-5, 10**30, 900, newest=True) == list(range(1, 301))
    assert await seqs(301, 400, 900) == await seqs(9, 8, 900) == []


async def test_a_tail_continues_only_a_cursor_of_this_history(store):
    first = await grow(store, b"a", ids={"known": b"1"})
    last = await grow(store, b"b")
    tail = await store.tail(KEY, first, NO_DRAFT, ["known", "unknown"])
    assert (tail.continues, tail.entries, tail.ids) == (True, [Entry(last, b"b")], {"known": b"1"})
    assert (await store.tail(KEY, last, NO_DRAFT)).continues
    for foreign in (Cursor(1, last.tag), Cursor(1, first.tag[:-1]), Cursor(10**30, last.tag)):
        tail = await store.tail(KEY, foreign, NO_DRAFT)
        assert (tail.continues, tail.entries, tail.head.cursor) == (False, [], last)


async def test_a_tail_is_bounded_in_entries_and_bytes(store):
    cursor = await grow(store, *[b"x"] * (TAIL_ENTRIES + 1))
    assert len((await store.tail(KEY, START, NO_DRAFT)).entries) == TAIL_ENTRIES
    await grow(store, *[b"x" * (TAIL_BYTES // 2)] * 3)
    assert len((await store.tail(KEY, cursor, NO_DRAFT)).entries) == 2


async def test_a_rewrite_keeps_its_cursor_and_a_checkpoint_stays_where_it_was_made(store):
    first = await grow(store, b"secret", checkpoint=b"a state")
    await grow(store, b"b", rewrites={1: b"erased"})
    assert await store.read(KEY, 1, 1, max_bytes=99) == [Entry(first, b"erased")]
    assert await store.checkpoint(KEY) == Entry(first, b"a state")


async def test_a_draft_takes_only_the_next_piece_under_the_current_fence(store):
    async def stored(write):
        return (await store.write_drafts([write]))[0].stored

    assert not await stored(piece(0, fence=""))
    cursor = await open_draft(store)
    first, second = piece(0, b"a", chunks=2), piece(2, b"b")
    assert await store.write_drafts([first]) == [(True, DraftMark("f", 2), 1)]
    assert await store.write_drafts([first]) == [(False, DraftMark("f", 2), 1)]
    assert not await stored(piece(3))
    assert not await stored(piece(2, fence="stale"))
    assert await stored(second)
    assert (await store.tail(KEY, cursor, NO_DRAFT)).pieces == [first.piece, second.piece]
    assert (await store.tail(KEY, cursor, DraftMark("f", 3))).pieces == []


async def test_closing_a_draft_checks_its_length_and_a_new_fence_shuts_out_the_old(store):
    cursor = await open_draft(store)
    await store.write_drafts([piece(0)])
    short = DraftClose(DraftMark("f", 0), "f")
    assert not await store.append(KEY, change(cursor, close_draft=short))
    await grow(store, close_draft=DraftClose(DraftMark("f", 1), "f"))
    assert (await store.tail(KEY, START, NO_DRAFT)).pieces == []
    assert (await head(store)).draft == DraftMark("f", 1)
    await grow(store, close_draft=DraftClose(DraftMark("f", 1), "g"))
    assert await store.write_drafts([piece(1)]) == [(False, DraftMark("g", 0), 3)]


async def test_each_write_of_a_large_batch_gets_its_own_outcome(store):
    keys = [Key("acme", f"c{number}") for number in range(2500)]
    for key in keys[::100]:
        await open_draft(store, key=key)
    outcomes = await store.write_drafts([piece(0, key=key) for key in keys])
    assert [key for key, got in zip(keys, outcomes, strict=True) if got.stored] == keys[::100]
    assert await store.write_drafts([]) == []


async def test_a_reservation_keeps_other_nodes_out_until_its_append_lands(store, other):
    cursor = await open_draft(store)
    assert not await other.append(KEY, change(START, reserve_ms=HOUR_MS))
    assert not await store.append(KEY, change(cursor))
    assert await store.write_drafts([piece(0)]) == [(False, DraftMark("f", 0), 1)]
    await grow(other, b"cancel")
    await grow(store, b"next")
    assert await payloads(store) == [b"x", b"cancel", b"next"]


async def test_a_reservation_expires(store, other):
    cursor = await grow(store)
    assert not await other.append(KEY, change(START, reserve_ms=30))
    assert await eventually(lambda: store.append(KEY, change(cursor)))


async def test_a_deleted_log_is_gone_and_refuses_every_late_write(store):
    first = change(START, ids={"id": b""}, checkpoint=b"", close_draft=DraftClose(NO_DRAFT, "f"))
    await store.append(KEY, first)
    await store.write_drafts([piece(0)])
    await store.put_blob(KEY, "file", b"data")
    cursor = await grow(store, deadlines={"lease": 1}, jobs={"job": b""}, listings={"all": 1})
    assert not await store.delete(KEY, expected=START)
    assert await store.delete(KEY, expected=cursor)
    assert await store.delete(KEY, expected=cursor)

    assert not await store.append(KEY, first)
    assert not await store.put_blob(KEY, "late", b"data")
    assert not (await store.write_drafts([piece(1)]))[0].stored
    tail = await store.tail(KEY, cursor, NO_DRAFT, ["id"])
    assert tail == (Head(START, NO_DRAFT, True), False, [], [], {})
    assert await payloads(store) == await store.blob_names(KEY) == []
    assert await store.checkpoint(KEY) is None
    assert await store.due(9) == await store.take_jobs(9, 0) == []
    assert await store.listed("acme", "all", limit=9) == []
    assert (await store.tombstones("acme"), await store.tombstones("else")) == (["c1"], [])
