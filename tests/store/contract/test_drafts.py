import asyncio

from talkway_store import NO_DRAFT, START, DraftClose, DraftMark, Key
from tests.store.kit import KEY, change, grow, head, open_draft, piece


async def test_nobody_writes_before_a_fence_is_set(store):
    assert await store.write_drafts([piece(0, fence="")]) == [(False, NO_DRAFT, 0)]
    await grow(store)
    for fence in ("", "f"):
        assert await store.write_drafts([piece(0, fence=fence)]) == [(False, NO_DRAFT, 1)]


async def test_only_the_next_piece_under_the_fence_is_stored(store):
    fence = "claim 1/é"
    await open_draft(store, fence)
    first = piece(0, b"Hel", fence=fence, chunks=3)
    assert await store.write_drafts([first]) == [(True, (fence, 3), 1)]
    for wrong in (first, piece(4, fence=fence), piece(3, fence="claim")):
        assert await store.write_drafts([wrong]) == [(False, (fence, 3), 1)]
    assert (await store.tail(KEY, START, NO_DRAFT)).pieces == [first.piece]


async def test_a_piece_is_refused_once_the_log_has_lost_what_it_follows(store):
    first = await open_draft(store)
    second = await grow(store)
    for lost in (first._replace(tag="other"), second._replace(tag="other"), second._replace(seq=3)):
        assert await store.write_drafts([piece(0)._replace(after=lost)]) == [(False, ("f", 0), 2)]
    for chunk, held in enumerate((first, second)):
        [outcome] = await store.write_drafts([piece(chunk)._replace(after=held)])
        assert outcome.stored


async def test_a_reader_gets_the_whole_draft_unless_it_is_current(store):
    cursor = await open_draft(store)
    writes = [piece(0, b"\xff\0"), piece(1, b"", chunks=2)]
    for write in writes:
        await store.write_drafts([write])
    await grow(store)
    for behind in (NO_DRAFT, DraftMark("f", 1), DraftMark("g", 3)):
        assert (await store.tail(KEY, cursor, behind)).pieces == [write.piece for write in writes]
    assert (await store.tail(KEY, cursor, DraftMark("f", 3))).pieces == []


async def test_a_close_that_missed_a_piece_is_refused(store):
    cursor = await open_draft(store)
    await store.write_drafts([piece(0)])
    stale = DraftClose(DraftMark("f", 0), "")
    assert not await store.append(KEY, change(cursor, close_draft=stale))
    assert len((await store.tail(KEY, cursor, NO_DRAFT)).pieces) == 1


async def test_chunks_count_on_under_one_fence_and_from_zero_under_the_next(store):
    await open_draft(store)
    await store.write_drafts([piece(0, chunks=2)])
    mark = DraftMark("f", 2)
    for fence, expected in [("f", mark), ("g", DraftMark("g", 0)), ("", NO_DRAFT)]:
        await grow(store, close_draft=DraftClose(mark, fence))
        tail = await store.tail(KEY, START, DraftMark("stranger", 0))
        assert (tail.head.draft, tail.pieces) == (expected, [])
        mark = expected


async def test_one_call_writes_many_logs_with_an_outcome_for_each(store):
    keys = [Key("acme", f"c{number}") for number in range(3000)]
    fenced = keys[::100]
    await asyncio.gather(*(open_draft(store, key=key) for key in fenced))
    outcomes = await store.write_drafts([piece(0, key=key) for key in keys])
    assert [key for key, outcome in zip(keys, outcomes, strict=True) if outcome.stored] == fenced
    assert [found.draft for found in await store.watch(keys)] == [o.mark for o in outcomes]
    assert (await head(store, fenced[-1])).draft == ("f", 1)
    assert await store.write_drafts([]) == await store.watch([]) == []
