import asyncio

import pytest

from talkway_store import START, Key, Listed
from tests.store.kit import KEY, grow, head


async def test_a_list_pages_exactly_also_among_equal_scores(store):
    scores = [-5, 0, 7, 7, 7, 7, 7, 7, 16, 1_800_000_000_000]
    rows = [Listed(scores[n % 10], f"{'cC_'[n % 3]}{n}", b"about %d" % n) for n in range(30)]
    for score, conversation, overview in rows:
        key = Key("acme", conversation)
        await grow(store, key=key, listings={"owner/ä {b}": score}, overview=overview)
    found, below = [], None
    while page := await store.listed("acme", "owner/ä {b}", limit=4, below=below):
        assert len(page) == min(4, 30 - len(found))
        found += page
        below = page[-1][:2]
    assert found == sorted(rows, reverse=True)


async def test_an_append_replaces_the_listings(store):
    await grow(store, listings={"all": 5, "attention": 5, "same": 1}, overview=b"old")
    await grow(store, listings={"all": 2, "same": 1}, overview=b"new")
    assert await store.listed("acme", "all", limit=9) == [Listed(2, "c1", b"new")]
    assert await store.listed("acme", "same", limit=9) == [Listed(1, "c1", b"new")]
    assert await store.listed("acme", "attention", limit=9) == []


async def test_blobs_belong_to_one_log_which_need_not_exist(store):
    picture = bytes(range(256)) * 4096
    assert await store.put_blob(KEY, "a/picture", picture)
    assert await store.put_blob(KEY, "empty", b"")
    assert (await head(store)).cursor == START
    assert await store.get_blob(KEY, "a/picture") == picture
    assert await store.get_blob(KEY, "empty") == b""
    assert await store.get_blob(Key("acme", "c2"), "empty") is None
    await grow(store, drop_blobs=["a/picture", "unknown"])
    assert await store.blob_names(KEY) == ["empty"]


async def test_values_are_set_replaced_and_removed(store):
    await store.put_value("acme", "memory/ann", "city", b"Oslo")
    await store.put_value("acme", "memory/ann", "city", b"")
    await store.put_value("acme", "memory/bob", "pet", b"cat")
    await store.put_value("nobody", "memory/bob", "pet", None)
    assert await store.values("acme", "memory/ann") == {"city": b""}
    assert await store.tables("acme") == ["memory/ann", "memory/bob"]
    assert await store.tenants() == ["acme"]
    await store.put_value("acme", "memory/bob", "pet", None)
    assert await store.values("acme", "memory/bob") == {}
    assert await store.tables("acme") == ["memory/ann"]


async def test_only_an_unwritten_log_loses_its_blobs_and_it_can_still_be_written(store):
    await store.put_blob(KEY, "early", b"x")
    await store.drop_early_blobs(KEY)
    assert await store.blob_names(KEY) == []

    await store.put_blob(KEY, "kept", b"x")
    await grow(store)
    await store.drop_early_blobs(KEY)
    assert await store.blob_names(KEY) == ["kept"]


async def test_named_blobs_are_dropped(store):
    await store.drop_blobs(KEY, ["none"])
    for name in ("a", "b", "c"):
        await store.put_blob(KEY, name, b"x")
    await store.drop_blobs(KEY, ["a", "c", "none"])
    assert await store.blob_names(KEY) == ["b"]


async def test_the_sizes_of_many_logs_blobs_come_in_one_call(store):
    keys = [Key("acme", f"c{number}") for number in range(9)]
    for size, key in enumerate(keys[:8]):
        await store.put_blob(key, "ä/bytes", bytes(size))
    assert await store.blob_sizes(keys) == [*({"ä/bytes": size} for size in range(8)), {}]
    assert await store.blob_sizes([]) == []
    assert await store.space(KEY) is None


async def test_amounts_never_add_up_to_more_than_the_most(store, other):
    assert await store.put_amounts("acme", "ledger", {}, 0)
    assert not await store.put_amounts("acme", "ledger", {}, -1)
    assert not await store.put_amounts("acme", "ledger", {"a": 6, "b": 5}, 10)
    assert await store.tables("acme") == []

    nodes = enumerate([store, other] * 5)
    racing = (node.put_amounts("acme", "ledger", {f"n{n}": 3 << 32}, 10 << 32) for n, node in nodes)
    assert sum(await asyncio.gather(*racing)) == 3
    stored = await store.values("acme", "ledger")
    assert list(stored.values()) == [b"12884901888"] * 3
    assert await store.put_amounts("acme", "ledger", dict.fromkeys(stored, 3 << 32), 10 << 32)
    assert (await store.tenants(), await store.tables("acme")) == (["acme"], ["ledger"])


@pytest.mark.parametrize("narrowed", [["all"], []], ids=["indexed", "as release 0.1 wrote it"])
async def test_a_list_is_narrowed_to_ids_and_prefixes(store, narrowed):
    names = ["ada", "ada-1", "ada-2", "ada.z", "adb", "Ada-3", "bob", "bob-1", "gone"]
    for score, name in enumerate(names):
        await grow(store, key=Key("acme", name), listings={"all": score // 2}, narrowed=narrowed)
    await grow(store, key=Key("acme", "ada-unlisted"))
    await grow(store, key=Key("other", "ada-9"), listings={"all": 1}, narrowed=narrowed)
    await store.delete(Key("acme", "gone"))

    async def among(*patterns):
        found, below = [], None
        while page := await store.listed("acme", "all", limit=2, below=below, among=patterns):
            found += [row.conversation for row in page]
            below = page[-1][:2]
        return found

    assert await among("ada-*", "bob", "gone", "nobody") == ["bob", "ada-2", "ada-1"]
    assert await among("ada*", "ada-*", "ada") == ["ada.z", "ada-2", "ada-1", "ada"]
    assert await among("*") == ["bob-1", "bob", "adb", "Ada-3", "ada.z", "ada-2", "ada-1", "ada"]
    assert await among() == await among("", "a*a", "ad?", "%", "ä*", "\0*", "**") == []

    await grow(store, key=Key("acme", "ada-1"), listings={"all": 9})
    await grow(store, key=Key("acme", "ada-2"))
    assert await among("ada*") == ["ada-1", "ada.z", "ada"]


async def test_overviews_come_in_the_order_asked_for(store):
    keys = [Key("acme", f"c{number}") for number in range(4)]
    for key in keys[:3]:
        await grow(store, key=key, overview=key.conversation.encode())
    await store.delete(keys[1])
    assert await store.overviews(keys) == [b"c0", None, b"c2", None]
    assert await store.overviews([]) == []
