import pytest

from talkway_store import Key, NoIndex, Query
from talkway_store.sql import index
from tests.store.kit import KEY, grow, settle


@pytest.fixture
async def store(connect, indexed_url):
    return await connect(indexed_url)


async def write(store, *payloads, key=KEY, overview=b"owner=ada", **fields):
    await grow(store, *payloads, key=key, overview=overview, **fields)


async def found(store, words, tenant="acme", reader=1, limit=99, **more):
    await settle(store)
    matches = await store.search(Query(tenant, words.split(), reader, limit, **more))
    return [f"{match.conversation}/{match.seq}" for match in matches]


async def test_a_match_has_every_term_and_the_newest_comes_first(store):
    await write(store, b"at=3 red apple", b"at=9 red pear")
    await write(store, b"at=5 red apple pie", key=Key("acme", "c2"))
    await write(store, b"at=7 red apple", key=Key("other", "c3"))
    assert await found(store, "red") == ["c1/2", "c2/1", "c1/1"]
    assert await found(store, "apple red") == ["c2/1", "c1/1"]
    assert await found(store, "apple pear") == []
    assert await found(store, "apple", tenant="other") == ["c3/1"]


async def test_pages_miss_and_repeat_nothing_within_one_millisecond(store, monkeypatch):
    monkeypatch.setattr(index, "_RECENT_FOR_A_MATCH", 2)
    for name in ("a", "b"):
        payloads = [b"at=1 rare" if n % 5 == 0 else b"at=1 common" for n in range(30)]
        await write(store, *payloads, key=Key("acme", name))
    await settle(store)
    for word, count in (("rare", 12), ("common", 48)):
        matches, query = [], Query("acme", [word], 1, 5)
        while page := await store.search(query):
            matches += page
            query = query._replace(below=page[-1].place)
        assert len({match[1:3] for match in matches}) == len(matches) == count


@pytest.mark.parametrize("few_logs", [0, 200])
async def test_a_query_keeps_to_its_reader_owner_and_conversations(store, monkeypatch, few_logs):
    monkeypatch.setattr(index, "_FEW_LOGS", few_logs)
    await write(store, b"at=1 word", b"at=2 readers=6 word", key=Key("acme", "ada-1"))
    await write(store, b"at=3 word", key=Key("acme", "bob-1"), overview=b"owner=bob")
    assert await found(store, "word", reader=4) == ["ada-1/2"]
    assert await found(store, "word", owner="ada") == ["ada-1/1"]
    assert await found(store, "word", among=["bob-*", "nobody", "ADA-1", "%"]) == ["bob-1/1"]
    assert await found(store, "word", among=["*"], owner="bob") == ["bob-1/1"]
    assert await found(store, "word", among=[]) == []
    many = [f"c{number}" for number in range(1500)]
    assert await found(store, "word", among=[*many, "ada-1"]) == ["ada-1/1"]


async def test_a_heading_follows_the_overview(store):
    await write(store, b"word", overview=b"owner=ada Lovelace")
    assert await found(store, "Lovelace") == ["c1/0"]
    await write(store, overview=b"owner=bob Builder")
    assert (await found(store, "Lovelace"), await found(store, "Builder")) == ([], ["c1/0"])
    assert await found(store, "word", owner="ada") == []
    assert await found(store, "word", owner="bob") == ["c1/1"]


async def test_rewriting_and_deleting_reach_the_index(store):
    await store.put_blob(KEY, "file", b"attached")
    await write(store, b"at=1 secret blob=file", b"at=2 kept", overview=b"owner=ada Lovelace")
    assert await found(store, "secret attached") == ["c1/1"]
    await write(store, rewrites={1: b"at=1 blank"}, drop_blobs=["file"], overview=b"Lovelace")
    words = ("secret", "attached", "blank", "kept")
    assert [await found(store, word) for word in words] == [[], [], ["c1/1"], ["c1/2"]]
    await store.delete(KEY)
    assert (await found(store, "kept"), await found(store, "Lovelace")) == ([], [])


async def test_a_term_is_never_syntax(store):
    terms = ["AND", "a|b", "!", '"', "'", "\\", "x:*", "(", "é🙂", "log1"]
    await write(store, *(term.encode() for term in terms))
    for seq, term in enumerate(terms, 1):
        assert await found(store, term) == [f"c1/{seq}"]


async def test_redis_alone_names_the_setting(connect, redis):
    with pytest.raises(NoIndex, match=r"archive\.url"):
        await found(await connect(redis.url), "word")
