"""What lets the gateway make fewer calls, or move fewer bytes."""

from talkway_store import START, Cut
from tests.store.kit import KEY, change, grow, payloads

CUT = Cut(after=b"<", unless=[b"!"])


async def test_an_append_is_refused_if_one_of_its_new_ids_is_known(store):
    first = change(START, b"first", ids={"a": b"1"}, new_ids=["a"])
    assert await store.append(KEY, first)
    assert await store.append(KEY, first)  # A resend of the append itself.
    cursor = await grow(store, b"second")
    assert not await store.append(KEY, change(cursor, b"again", new_ids=["b", "a"]))
    assert await payloads(store) == [b"first", b"second"]


async def test_a_cut_leaves_a_payload_whole_or_ends_it_at_its_mark(store, url):
    filler = b"x" * 10_000
    whole = [b"a<short", b"b!<" + filler + b"<", b"c<" + filler + b"!", filler]
    await grow(store, *whole)
    for newest in (False, True):
        read = await store.read(KEY, 1, 4, max_bytes=10**6, newest=newest, cut=CUT)
        assert [entry.payload for entry in read] in (whole, [whole[0], b"b!<", *whole[2:]])
    if str(url).startswith("redis"):
        assert read[1].payload == b"b!<"


async def test_a_blob_may_come_without_its_middle(store):
    await store.put_blob(KEY, "file", b"0123456789")
    assert await store.get_blob(KEY, "file", ends=3) in (b"012789", b"0123456789")
    for ends in (5, 7, 20):
        assert await store.get_blob(KEY, "file", ends=ends) == b"0123456789"
    assert await store.get_blob(KEY, "missing", ends=3) is None
