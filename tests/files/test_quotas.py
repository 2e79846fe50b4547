"""Nobody's uploads take the room, or the readers, of others."""

import asyncio

import pytest
from PIL import Image

from harness.waiting import eventually
from talkway.data.erasing import Retention
from talkway_store import Key, StoreUnavailable
from tests.files.samples import PNG, WAV, pdf, picture
from tests.files.uploading import KEY, post, upload

THREE_FILES = {"user_file_bytes": 3 * 256 * 1024}
TWO_DAYS_MS = 2 * 86_400_000


async def status(node, to, data=b"Words", **options):
    return (await post(node, data, to=to, **options)).status_code


async def test_a_users_quota_holds_across_conversations_and_racing_nodes(start):
    nodes = [await start(limits=THREE_FILES) for _ in range(3)]
    statuses = await asyncio.gather(*(status(nodes[n % 3], f"new{n}") for n in range(12)))
    assert sorted(statuses) == [200] * 3 + [413] * 9
    store = nodes[0].gateway.store
    assert sum(map(bool, await store.blob_sizes([Key("", f"new{n}") for n in range(12)]))) == 3

    assert "user's uploads" in (await post(nodes[0], b"Words")).json()["message"]
    assert await status(nodes[0], "c", sub="bob") == 200
    assert await status(nodes[0], "c", tenant="other") == 200
    assert [await status(nodes[0], "c", sub="shop", role="app") for _ in range(4)] == [200] * 4


async def test_what_a_file_unpacks_to_counts_too(start):
    node = await start(limits=THREE_FILES)
    assert await status(node, "c", pdf("x" * 800_000)) == 413
    assert await node.gateway.store.blob_names(KEY) == []


async def redact(node, monkeypatch):
    await (await node.join("olga", "operator")).ok("redact", record="m")


async def delete(node, monkeypatch):
    async with node.http("shop", "app") as http:
        await http.delete("/v1/conversations/c")


async def erase(node, monkeypatch):
    async with node.http("shop", "app") as http:
        await http.delete("/v1/owners/ada")
    assert await node.gateway.store.tables("") == []


async def expire(node, monkeypatch):
    gateway, now = node.gateway, node.gateway.store.now()
    with monkeypatch.context() as patch:
        patch.setattr(gateway.store, "now", lambda: now + TWO_DAYS_MS)
        await Retention(gateway.hub, gateway.store, 1).sweep()
    assert await gateway.store.tables("") == []


@pytest.mark.parametrize(("remove", "freed"), [(redact, 2), (delete, 2), (erase, 3), (expire, 3)])
async def test_erased_files_give_their_room_back(start, monkeypatch, remove, freed):
    node = await start(limits=THREE_FILES)
    parts = [await upload(node, b"Words", to=to) for to in ("c", "c", "unstarted")]
    await (await node.join("ada")).ok("append-message", id="m", content=parts[:2])
    assert await status(node, "d") == 413

    await remove(node, monkeypatch)
    assert [await status(node, "d") for _ in range(freed + 1)] == [200] * freed + [413]


async def test_an_upload_costs_no_call_for_each_earlier_one(node, monkeypatch):
    client, calls = node.gateway.store._client, []
    exchange = client.exchange
    for _ in range(60):
        await upload(node, b"Words")
    monkeypatch.setattr(client, "exchange", lambda *args: calls.append(args) or exchange(*args))
    await upload(node, b"Words")
    assert 0 < len(calls) < 30


async def test_uploads_leave_room_for_text_in_redis(start, own_redis):
    own_redis.command("CONFIG", "SET", "maxmemory", 8 << 20)
    node, text = await start(store=own_redis.url), b"Words " * 40_000
    uploads = (post(node, text, sub=f"u{n}", to=f"c{n}") for n in range(20))
    replies = [*await asyncio.gather(*uploads), *[await post(node, text) for _ in range(20)]]
    assert {reply.status_code for reply in replies} == {200, 503}
    # Not always the last ones: Redis frees idle buffers, and then another file fits.
    assert all("too full" in reply.text for reply in replies if reply.status_code == 503)
    assert (await (await node.join("ada")).ask("Words " * 9000))["outcome"] == "completed"


@pytest.fixture
def held_readers(node, monkeypatch):
    """The files that have got a reader, and the event that lets all but a sound's go on."""
    extractor, started, release = node.gateway.files._extractor, [], asyncio.Event()
    run_reader = extractor._run_reader

    async def slowly(data, charset):
        if data != WAV:
            started.append(data)
            await release.wait()
        return await run_reader(data, charset)

    monkeypatch.setattr(extractor, "_run_reader", slowly)
    yield started, release
    release.set()


async def test_one_users_slow_files_keep_nobody_else_waiting(node, monkeypatch, held_readers):
    monkeypatch.setattr("talkway.files.turns._WAITING_BYTES", 5 * 256 * 1024)
    started, release = held_readers
    slow = [asyncio.create_task(status(node, f"e{n}", pdf(), sub="eve")) for n in range(6)]
    await eventually(lambda: started and any(task.done() for task in slow))
    await upload(node, WAV)
    assert len(started) == 1
    release.set()
    assert sorted(await asyncio.gather(*slow)) == [200] * 5 + [429]


async def test_a_service_may_use_all_readers_and_small_files_need_none(node, held_readers):
    (started, release), shop = held_readers, {"sub": "shop", "role": "app"}
    slow = [asyncio.create_task(status(node, f"c{n}", pdf(), **shop)) for n in range(5)]
    await eventually(lambda: len(started) == 4)
    for data in (b"Words", PNG, picture("JPEG"), picture("WEBP")):
        await upload(node, data, to="c0", **shop)
    assert len(started) == 4
    release.set()
    assert await asyncio.gather(*slow) == [200] * 5


@pytest.mark.parametrize(
    "data",
    [
        picture(size=(1100, 1000)),
        picture("GIF"),
        picture("JPEG", exif=Image.Exif().tobytes()),
        picture("JPEG") + b"\xff\xda" * 40,
    ],
    ids=["pixels", "gif", "tags", "scans"],
)
async def test_a_short_picture_that_could_be_costly_gets_a_reader(node, held_readers, data):
    started, release = held_readers
    release.set()
    await upload(node, data)
    assert started == [data]


async def test_one_uploaders_racing_files_keep_to_the_conversations_quota(start):
    node = await start(limits={"conversation_file_bytes": 3 * 256 * 1024})
    statuses = await asyncio.gather(*(status(node, "c", PNG) for _ in range(8)))
    assert sorted(statuses) == [200] * 3 + [413] * 5


async def test_a_file_that_an_outage_left_uncounted_is_erased_after_it(node, monkeypatch):
    files = node.gateway.files

    async def unreachable(*arguments):
        raise StoreUnavailable("The store can't be reached.")

    with monkeypatch.context() as patch:
        patch.setattr(files._quotas, "charge", unreachable)
        patch.setattr(node.gateway.store, "drop_blobs", unreachable)
        assert await status(node, "c") == 503
        assert await node.gateway.store.blob_names(KEY)

    async def is_erased():
        return not await node.gateway.store.blob_names(KEY)

    await eventually(is_erased)
