"""One Redis that restarts, fills up or falls silent."""

import asyncio

import pytest

from talkway_store import START, Key, StoreUnavailable
from talkway_store.redis import link, pool, subscriber
from tests.store.kit import KEY, change, grow, head, open_draft, payloads, persistently, piece
from tests.support.proxy import Proxy
from tests.support.waiting import PATIENCE_S, eventually


@pytest.fixture
async def proxy(redis):
    async with Proxy(redis.port) as proxy:
        yield proxy


@pytest.fixture
async def distant(connect, proxy, ears):
    """A node that reaches Redis through the proxy."""
    return await connect(f"redis://127.0.0.1:{proxy.port}", ears)


async def test_a_killed_redis_comes_back_with_all_that_it_confirmed(connect, own_redis, ears):
    store = await connect(own_redis.url, ears)
    cursor = await open_draft(store)
    await store.write_drafts([piece(0)])
    before = await head(store)
    own_redis.kill()
    with pytest.raises(StoreUnavailable):
        await store.append(KEY, change(cursor))
    own_redis.start()
    await eventually(lambda: ears.gaps)
    assert await head(store) == before
    await grow(await connect(own_redis.url))
    assert (await eventually(lambda: ears.news))[0].after == cursor


async def test_a_store_closes_though_its_link_breaks_at_that_moment(connect, own_redis, ears):
    store = await connect(own_redis.url, ears)
    own_redis.kill()
    await asyncio.wait_for(store.close(), PATIENCE_S)
    with pytest.raises(StoreUnavailable, match="closed"):
        await store.ping()


async def test_an_append_whose_reply_is_lost_can_be_sent_again(connect, redis, proxy, distant):
    near = await connect(redis.url)
    append = change(await grow(distant, b"a"), b"b")
    proxy.stall_replies()
    appending = asyncio.create_task(distant.append(KEY, append))

    async def has_landed():
        return await payloads(near) == [b"a", b"b"]

    await eventually(has_landed)
    proxy.drop()
    proxy.restore()
    with pytest.raises(StoreUnavailable):
        await appending
    assert await persistently(lambda: distant.append(KEY, append))
    assert await has_landed()


async def test_a_silent_link_fails_calls_and_is_reported_as_a_gap(
    proxy, distant, ears, monkeypatch
):
    await grow(distant, b"a")
    monkeypatch.setattr(subscriber, "PING_EVERY_S", 0.02)
    await distant.listen("inbox")
    with monkeypatch.context() as impatient:
        impatient.setattr(link, "TIMEOUT_S", 0.2)
        proxy.stall_replies()
        for call in (lambda: head(distant), lambda: distant.listen("late")):
            with pytest.raises(StoreUnavailable, match="didn't answer in time"):
                await call()
    proxy.restore()
    await eventually(lambda: ears.gaps)
    assert await payloads(distant) == [b"a"]
    await distant.publish("late", b"heard")
    assert await eventually(lambda: ears.messages) == [("late", b"heard")]


async def test_a_cancelled_call_leaves_its_reply_to_no_other(proxy, distant):
    await distant.put_blob(KEY, "first", b"1")
    await distant.put_blob(KEY, "second", b"2")
    proxy.stall_replies()
    for _ in range(pool.POOL_SIZE + 1):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(distant.get_blob(KEY, "first"), 0.005)
    proxy.restore()
    assert await distant.get_blob(KEY, "second") == b"2"


async def test_connections_stay_bounded_however_many_call(proxy, distant):
    await asyncio.gather(*(grow(distant, key=Key("acme", f"c{n}")) for n in range(200)))
    assert proxy.connections <= pool.POOL_SIZE + 1


async def test_a_full_redis_refuses_whole_writes_and_still_reads_and_deletes(connect, own_redis):
    store = await connect(own_redis.url)
    await open_draft(store)
    bulky = Key("acme", "bulky")
    await grow(store, b"x" * 3_000_000, key=bulky)
    before = await head(store)
    own_redis.command("CONFIG", "SET", "maxmemory", "3mb")

    append = change(before.cursor, b"new", ids={"id": b""}, listings={"all": 1})
    for write in (
        lambda: store.append(KEY, append),
        lambda: store.write_drafts([piece(0)]),
        lambda: store.put_blob(KEY, "file", b"data"),
        lambda: store.put_value("acme", "memory", "note", b"text"),
    ):
        with pytest.raises(StoreUnavailable, match="maxmemory"):
            await write()

    newcomer = await connect(own_redis.url)
    assert await head(newcomer) == before
    assert (await payloads(newcomer), await newcomer.all_ids(KEY)) == ([b"x"], {})
    assert await newcomer.delete(bulky)
    assert await persistently(lambda: store.append(KEY, append))
    assert await payloads(store) == [b"x", b"new"]


async def test_deleting_leaves_only_the_mark_of_a_log(connect, redis, prefix):
    store = await connect(redis.url, shards=1)
    await open_draft(store)
    await store.write_drafts([piece(0)])
    await store.put_blob(KEY, "file", b"data")
    indexes = {"deadlines": {"lease": 1}, "jobs": {"job": b""}, "listings": {"all": 1}}
    await grow(store, ids={"id": b""}, checkpoint=b"state", **indexes)
    await store.take_jobs(9, 0)
    await store.append(KEY, change(START, reserve_ms=60_000))
    await store.delete(KEY)
    left = {key.decode().partition("{0}:")[2] for key in redis.command("KEYS", f"{prefix}:*")}
    assert left == {"format", "tenants", "acme/#deleted", "acme/c1/head"}
