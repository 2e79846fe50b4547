import asyncio
import random
import sqlite3
from contextlib import closing

import pytest

from harness.waiting import eventually
from talkway_store import START, Key, StoreError, StoreUnavailable, create_store
from talkway_store.sqlite import database
from talkway_store.sqlite import store as module
from tests.store.kit import KEY, Ears, change, grow, open_draft, payloads, piece


@pytest.fixture
def path(tmp_path):
    return tmp_path / "talkway.db"


@pytest.fixture
def url(path):
    return f"sqlite:///{path}"


def on_disk(path):
    return b"".join(file.read_bytes() for file in path.parent.glob("talkway.db*"))


def edit(path, statement):
    with closing(sqlite3.connect(path)) as db:
        db.execute(statement)


async def test_a_second_gateway_is_refused_until_the_first_has_left(connect, store, url, tmp_path):
    await grow(store, b"kept")
    (tmp_path / "alias.db").symlink_to("talkway.db")
    for same_file in (url, f"sqlite:///{tmp_path}/alias.db"):
        with pytest.raises(StoreError, match="Another gateway is using"):
            await connect(same_file, Ears())
    assert await payloads(await connect(url)) == [b"kept"]
    await store.close()
    assert await payloads(await connect(url, Ears())) == [b"kept"]


async def test_a_gateway_hears_of_a_gap_when_another_process_has_written(connect, url, monkeypatch):
    monkeypatch.setattr(module, "NOTICE_S", 0.01)
    await connect(url, ears := Ears())
    await grow(await connect(url), b"imported")
    await eventually(lambda: ears.gaps)


async def test_a_relative_path_makes_a_private_file_in_the_working_directory(
    connect, path, monkeypatch
):
    monkeypatch.chdir(path.parent)
    await connect(" SQLite:///talkway.db\n")
    assert path.stat().st_mode & 0o777 == 0o600


async def test_redacted_bytes_leave_the_disk(store, path):
    await grow(store, b"SECRET-small", b"SECRET-large" * 2000, b"KEPT", ids={"id": b"SECRET"})
    await grow(store, checkpoint=b"SECRET-state", overview=b"SECRET-title")
    await store.put_blob(KEY, "file", b"SECRET-file" * 2000)
    assert b"SECRET" in on_disk(path)
    erasure = {"rewrites": {1: b"", 2: b""}, "ids": {"id": b""}, "checkpoint": b""}
    await grow(store, drop_blobs=["file"], **erasure)
    assert b"SECRET" not in on_disk(path)
    assert b"KEPT" in on_disk(path)


async def test_a_vacuum_clears_deleted_bytes_from_pages_that_other_logs_share(store, path):
    sizes = random.Random(1)
    keys = [Key("acme", f"c{number}") for number in range(40)]

    def text(key):
        return f"<{key.conversation}>".encode() * sizes.randrange(1, 150)

    async def write(key):
        await open_draft(store, key=key)
        for chunk in range(15):
            await grow(store, text(key), key=key, overview=text(key), checkpoint=text(key))
            await store.write_drafts([piece(chunk, text(key), key=key)])

    await asyncio.gather(*map(write, keys))
    for key in keys[::2]:
        await store.delete(key)
    await store.close()
    edit(path, "VACUUM")
    left = on_disk(path)
    assert [key for key in keys if f"<{key.conversation}>".encode() in left] == keys[1::2]


async def test_a_locked_file_refuses_writes_and_blocks_neither_reads_nor_the_loop(
    connect, url, path, monkeypatch
):
    monkeypatch.setattr(database, "BUSY_TIMEOUT_S", 0.2)
    store = await connect(url)
    cursor = await grow(store, b"a")
    with closing(sqlite3.connect(path)) as rival:
        rival.execute("BEGIN IMMEDIATE")
        writing = asyncio.create_task(store.append(KEY, change(cursor)))
        assert await payloads(store) == [b"a"]
        with pytest.raises(StoreUnavailable, match="locked"):
            await writing
    assert await store.append(KEY, change(cursor))


async def test_one_bad_write_spares_those_that_share_its_commit(store):
    bad = store.append(KEY, change(START, listings={"all": 1 << 70}))
    good = store.append(Key("acme", "c2"), change(START))
    failure, stored = await asyncio.gather(bad, good, return_exceptions=True)
    assert isinstance(failure, OverflowError)
    assert stored is True
    assert await payloads(store) == []


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_text("not a database, " * 99), "not a database"),
        (lambda path: edit(path, "CREATE TABLE theirs (a)"), "another program's database"),
        (lambda path: path.mkdir(), "unable to open"),
        (lambda path: path.parent.rmdir(), "No such file or directory"),
    ],
)
async def test_an_unusable_file_is_named_with_the_cause(connect, url, path, spoil, message):
    spoil(path)
    with pytest.raises(StoreError, match=message) as refusal:
        await connect(url, Ears())
    assert str(path) in str(refusal.value)


async def test_a_newer_format_is_refused(connect, store, url, path):
    await store.close()
    edit(path, "PRAGMA user_version = 2")
    with pytest.raises(StoreError, match="format version 2"):
        await connect(url)


def test_replicas_are_refused(url):
    with pytest.raises(StoreError, match="no replicas"):
        create_store(url, replicas=1)
