import asyncio
from contextlib import contextmanager

import pytest

from harness.proxy import Proxy
from harness.waiting import PATIENCE_S, eventually
from talkway_store import START, Key, StoreUnavailable
from talkway_store.redis import client
from tests.store.kit import KEY, change, grow, head, open_draft, payloads, persistently, piece


@pytest.fixture
async def proxy(redis):
    async with Proxy(redis.port) as proxy:
        yield proxy


@pytest.fixture
async def distant(connect, proxy, ears):
    """A node whose link goes through the proxy."""
    return await connect(f"redis://127.0.0.1:{proxy.port}", ears)


@contextmanager
def impatient():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(client, "TIMEOUT_S", 0.3)
        yield


async def test_a_killed_server_comes_back_with_everything(connect, own_redis, ears):
    store = await connect(own_redis.url, ears)
    await store.listen("topic")
    await open_draft(store)
    await store.write_drafts([piece(0)])
    before = await head(store)

    own_redis.kill()
    with pytest.raises(StoreUnavailable):
        await store.append(KEY, change(before.cursor))
    await asyncio.to_thread(own_redis.restart)

    await eventually(lambda: ears.gaps)
    assert await head(store) == before
    await grow(await connect(own_redis.url), announcements=[("topic", b"back")])
    await eventually(lambda: ears.news and ears.messages)


async def test_a_store_closes_though_its_link_breaks_at_that_moment(connect, own_redis, ears):
    store = await connect(own_redis.url, ears)
    own_redis.kill()
    await asyncio.wait_for(store.close(), PATIENCE_S)
    with pytest.raises(StoreUnavailable, match="closed"):
        await store.ping()


async def test_connections_that_died_while_idle_fail_no_call(connect, own_redis):
    store = await connect(own_redis.url)
    await asyncio.gather(*(store.ping() for _ in range(8)))
    await asyncio.to_thread(own_redis.restart)
    assert (await grow(store)).seq == 1


async def test_a_full_server_refuses_writes_whole_and_serves_the_rest(connect, own_redis, ears):
    store = await connect(own_redis.url)
    doomed = Key("acme", "doomed")
    await open_draft(store)
    await grow(store, key=doomed, amounts={("spent", "ann"): 1})
    cursor = await grow(store, b"last", deadlines={"lease": 1}, listings={"all": 1})
    own_redis.command("CONFIG", "SET", "maxmemory", 1)

    for write in (
        store.append(KEY, change(cursor, ids={"id": b""})),
        store.write_drafts([piece(0)]),
        store.put_blob(KEY, "file", b"data"),
        store.put_value("acme", "table", "name", b"value"),
    ):
        with pytest.raises(StoreUnavailable, match="maxmemory"):
            await write

    newcomer = await connect(own_redis.url, ears)
    assert await newcomer.watch([KEY]) == [(cursor, ("f", 0), False)]
    assert await payloads(newcomer) == [b"x", b"last"]
    assert await newcomer.all_ids(KEY) == {}
    assert await newcomer.due(9) == [(KEY, "lease")]
    assert len(await newcomer.listed("acme", "all", limit=9)) == 1
    assert await newcomer.delete(doomed, jobs={"gone": b""})
    assert await newcomer.totals("acme", "spent") == {"ann": 1}
    await newcomer.drop_totals("acme", "spent")
    assert await newcomer.tables("acme") == []
    await newcomer.put_value("acme", "table", "name", None)
    space = await newcomer.space(KEY)
    assert space.used > space.capacity == 1
    own_redis.command("CONFIG", "SET", "maxmemory", 0)
    assert await store.append(KEY, change(cursor))


async def test_a_lost_reply_is_unavailable_and_the_repeat_lands_once(
    connect, redis, proxy, distant
):
    direct = await connect(redis.url)
    write = change(await grow(distant, b"first"), b"once")
    await asyncio.gather(*(distant.ping() for _ in range(4)))  # Opens spare connections.
    proxy.stall_replies()
    writing = asyncio.create_task(distant.append(KEY, write))

    async def landed():
        return len(await payloads(direct)) == 2

    await eventually(landed)
    proxy.drop()
    proxy.restore()
    with pytest.raises(StoreUnavailable):
        await writing
    assert await persistently(lambda: distant.append(KEY, write))
    assert await payloads(direct) == [b"first", b"once"]


async def test_a_stalled_link_fails_calls_in_time_and_ends_in_a_gap(
    connect, redis, proxy, distant, ears
):
    direct = await connect(redis.url)
    await distant.watch([KEY])
    proxy.stall()
    with impatient():
        failures = await asyncio.gather(
            *(distant.ping() for _ in range(50)), return_exceptions=True
        )
        with pytest.raises(StoreUnavailable, match="in time"):
            await distant.listen("topic")
    assert all(isinstance(failure, StoreUnavailable) for failure in failures)
    assert ears.gaps == 0

    proxy.restore()
    await eventually(lambda: ears.gaps)
    await grow(direct, announcements=[("topic", b"back")])
    await eventually(lambda: ears.news and ears.messages)


async def test_a_cancelled_call_leaves_its_reply_to_nobody(proxy, distant):
    await grow(distant, b"a")
    proxy.stall_replies()
    call = asyncio.create_task(distant.tenants())
    await eventually(proxy.holds_bytes)
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call
    proxy.restore()
    assert await payloads(distant) == [b"a"]


async def test_an_unwatch_during_an_outage_is_made_up_for(redis, prefix, proxy, distant, ears):
    await distant.watch([KEY])
    proxy.cut()
    await distant.unwatch([KEY])
    assert redis.command("KEYS", f"{prefix}:*:watch:*")
    proxy.restore()
    await eventually(lambda: ears.gaps and not redis.command("KEYS", f"{prefix}:*:watch:*"))


async def test_a_server_that_lost_its_tail_cannot_pass_for_the_old_one(connect, own_redis):
    store = await connect(own_redis.url)
    lost = await grow(store, b"a", b"b")
    own_redis.command("FLUSHALL")
    assert await store.append(KEY, change(START, b"c", b"d"))
    assert not await store.append(KEY, change(lost))
    assert not (await store.tail(KEY, lost, (await head(store)).draft)).continues
