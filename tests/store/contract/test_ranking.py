import pytest

from talkway_store import Key, NoIndex, Posting, Postings, Scope
from talkway_store.sql import ranking
from tests.store.kit import KEY, grow, settle

WHOLE = Scope(KEY, 1, 10**6)


@pytest.fixture
async def store(connect, indexed_url):
    return await connect(indexed_url)


async def write(store, *payloads, **fields):
    return await grow(store, *payloads, overview=b"owner=ada", **fields)


async def seqs(store, words, scope=WHOLE):
    await settle(store)
    found = await store.postings(scope, words.split())
    return {term: sorted(each.seq for each in postings) for term, postings in found.by_term.items()}


async def test_postings_keep_to_one_log_its_readers_and_its_bound(store):
    assert store.has_index
    assert await store.postings(WHOLE, ["red"]) == Postings()
    await write(store, b"red apple", b"readers=2 red", b"red pear", b"readers=3 red")
    await write(store, b"red plum", key=Key("acme", "c2"))
    await write(store, b"red plum", key=Key("other", "c1"))
    assert await seqs(store, "red pear plum OR") == {
        "red": [1, 3, 4],
        "pear": [3],
        "plum": [],
        "OR": [],
    }
    assert await seqs(store, "red", Scope(KEY, 2, 4)) == {"red": [2]}
    assert (await store.postings(WHOLE, ["pear"])).by_term == {"pear": [Posting(3, 0, 8)]}


async def test_they_say_how_far_the_index_has_come_and_what_was_replaced(store):
    indexed = await write(store, b"old", b"replaces=1 new")
    await settle(store)
    found = await store.postings(WHOLE, ["old"])
    assert (found.through, found.replaced) == (indexed, [(1, 1)])

    head = await write(store, b"replaces=2 newer", rewrites={2: b"replaces=1"})
    assert await seqs(store, "new newer") == {"new": [], "newer": [3]}
    found = await store.postings(WHOLE, ["old"])
    assert (found.through, sorted(found.replaced)) == (head, [(1, 1), (2, 2)])
    await store.delete(KEY)
    await settle(store)
    assert not (await store.postings(WHOLE, ["old"])).replaced


async def test_in_a_long_log_common_terms_give_way_and_the_newest_stay(store, monkeypatch):
    for name, value in [("_COUNTED", 50), ("_MOST_POSTINGS", 100), ("_MOST_OF_A_TERM", 40)]:
        monkeypatch.setattr(ranking, name, value)
    await write(store, b"the rare", *[b"the"] * 399)
    assert await seqs(store, "the rare") == {"rare": [1]}
    assert (await store.postings(WHOLE, ["the"])).passages == pytest.approx(400, abs=20)
    newest = (await seqs(store, "the"))["the"]
    assert (20 < len(newest) <= 40, newest[-1]) == (True, 400)
    monkeypatch.setattr(ranking, "_TOO_COMMON", 300)
    assert await seqs(store, "the") == {}


async def test_beside_gives_the_nearest_passages_in_the_scope(store):
    await write(store, *(b"readers=%d word" % (1 + seq % 2) for seq in range(20)))
    await settle(store)
    nearby = await store.beside(Scope(KEY, 2, 19), [Posting(4, 0, 0), Posting(16, 0, 0)], 2)
    assert sorted(each.seq for each in nearby) == [2, 6, 8, 12, 14, 18]


async def test_redis_alone_has_none(connect, redis):
    store = await connect(redis.url)
    assert not store.has_index
    with pytest.raises(NoIndex):
        await store.postings(WHOLE, ["word"])
