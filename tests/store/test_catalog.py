"""The contract of `Catalog`, on every back end."""

from talkway_store import Key, Listed
from tests.store.kit import KEY, grow


async def test_pages_of_a_list_miss_and_repeat_nothing_among_ties(store):
    rows = [Listed(number % 3 - 1, f"c{number}", b"title %d" % number) for number in range(20)]
    for score, conversation, overview in rows:
        await grow(store, key=Key("acme", conversation), listings={"all": score}, overview=overview)
    seen, below = [], None
    while page := await store.listed("acme", "all", limit=3, below=below):
        assert len(page) == min(3, len(rows) - len(seen))
        seen += page
        below = page[-1][:2]
    assert seen == sorted(rows, reverse=True)
    assert await store.listed("else", "all", limit=3) == []


async def test_an_append_replaces_the_lists_that_its_log_is_on(store):
    await grow(store, listings={"all": 5, "waiting": 5}, overview=b"old")
    await grow(store, listings={"all": 4}, overview=b"new")
    assert await store.listed("acme", "all", limit=9) == [Listed(4, "c1", b"new")]
    assert await store.listed("acme", "waiting", limit=9) == []


async def test_blobs_belong_to_one_log_which_may_come_later(store):
    data = bytes(range(256)) * 4096
    assert await store.put_blob(KEY, "large", data)
    assert await store.put_blob(KEY, "empty", b"")
    assert await store.tenants() == ["acme"]
    assert await store.blob_names(KEY) == ["empty", "large"]
    assert await store.get_blob(KEY, "large") == data
    assert await store.get_blob(Key("else", "c1"), "large") is None
    await grow(store, drop_blobs=["large", "unknown"])
    assert (await store.get_blob(KEY, "large"), await store.get_blob(KEY, "empty")) == (None, b"")


async def test_a_table_belongs_to_one_tenant_and_goes_with_its_last_value(store):
    await store.put_value("acme", "memory/ann", "plan", b"free")
    await store.put_value("acme", "memory/ann", "plan", b"")
    assert await store.values("acme", "memory/ann") == {"plan": b""}
    assert await store.values("else", "memory/ann") == {}
    assert (await store.tenants(), await store.tables("acme")) == (["acme"], ["memory/ann"])
    await store.put_value("acme", "memory/ann", "plan", None)
    assert await store.tables("acme") == []
