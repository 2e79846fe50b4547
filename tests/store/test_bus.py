"""The contract of `Bus`: topics on every back end, and news on those that nodes share."""

import pytest

from talkway_store import NO_DRAFT, START, Appended, Deleted, Drafted, DraftMark, Entry, Key
from tests.store.kit import KEY, Ears, change, grow, open_draft, payloads, piece
from tests.support.waiting import eventually


@pytest.fixture
async def watcher(connect, shared_url, ears):
    store = await connect(shared_url, ears)
    await store.watch([KEY])
    return store


@pytest.fixture
async def writer(connect, shared_url):
    return await connect(shared_url)


async def test_a_topic_is_heard_only_while_it_is_listened_to(store, ears):
    await store.listen("old")
    await store.listen("new")
    await store.unlisten("old")
    await store.publish("old", b"unheard")
    await store.publish("new", b"\0heard")
    assert await eventually(lambda: ears.messages) == [("new", b"\0heard")]


async def test_only_a_stored_append_is_announced(store, ears):
    await store.listen("inbox")
    cursor = await grow(store)
    await store.append(KEY, change(START, announcements=[("inbox", b"refused")]))
    await store.append(KEY, change(cursor, announcements=[("inbox", b"stored")]))
    assert await eventually(lambda: ears.messages) == [("inbox", b"stored")]


async def test_a_watcher_hears_each_kind_of_write_in_order(watcher, writer, ears):
    opened = await open_draft(writer)
    await writer.write_drafts([piece(0)])
    cursor = await grow(writer, b"a", b"b")
    await writer.delete(KEY)
    await eventually(lambda: len(ears.news) == 4)
    assert ears.news == [
        Appended(KEY, START, [Entry(opened, b"x")], DraftMark("f", 0)),
        Drafted(KEY, 1, "f", piece(0).piece),
        Appended(KEY, opened, [Entry(cursor._replace(seq=2), b"a"), Entry(cursor, b"b")], None),
        Deleted(KEY),
    ]


async def test_a_large_append_is_news_without_its_entries(watcher, writer, ears):
    await grow(writer, b"x" * 100_000)
    assert await eventually(lambda: ears.news) == [Appended(KEY, START, [], None)]


async def test_a_node_hears_neither_itself_nor_a_log_that_it_has_left(watcher, writer, ears):
    left = Key("acme", "left")
    await watcher.watch([left])
    await watcher.unwatch([left])
    await grow(writer, key=left)
    own = await grow(watcher)
    await grow(writer)
    assert [(news.key, news.after) for news in await eventually(lambda: ears.news)] == [(KEY, own)]


async def test_deployments_share_neither_logs_nor_topics(connect, shared_url, writer, prefix):
    ears = Ears()
    neighbour = await connect(shared_url, ears, prefix=f"{prefix}-2")
    await neighbour.listen("inbox")
    await grow(writer, announcements=[("inbox", b"theirs")])
    await neighbour.publish("inbox", b"ours")
    assert await eventually(lambda: ears.messages) == [("inbox", b"ours")]
    assert await payloads(neighbour) == []
    assert (await neighbour.tail(KEY, START, NO_DRAFT)).head.cursor == START
