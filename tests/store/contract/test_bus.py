import pytest

from harness.waiting import eventually
from talkway_store import (
    NO_DRAFT,
    START,
    Appended,
    Deleted,
    Drafted,
    DraftMark,
    Entry,
    Key,
    StoreUnavailable,
)
from tests.store.kit import KEY, Ears, change, grow, open_draft, piece


async def test_topics_are_text_not_patterns(store, ears):
    await store.listen("inbox/* ü")
    await store.listen("dropped")
    await store.unlisten("dropped")
    for topic in ("inbox/a ü", "dropped", "inbox/* ü"):
        await store.publish(topic, b"\xff")
    assert await eventually(lambda: ears.messages) == [("inbox/* ü", b"\xff")]


async def test_only_an_append_that_lands_announces(store, ears):
    await store.listen("runs")
    await grow(store)
    await store.append(KEY, change(START, announcements=[("runs", b"refused")]))
    await grow(store, announcements=[("runs", b"landed")])
    assert await eventually(lambda: ears.messages) == [("runs", b"landed")]


async def test_a_failing_listener_hears_on(store, ears):
    def fail(topic, message):
        ears.messages.append(message)
        raise RuntimeError

    ears.on_message = fail
    await store.listen("topic")
    await store.publish("topic", b"1")
    await store.publish("topic", b"2")
    await eventually(lambda: ears.messages == [b"1", b"2"])
    assert ears.gaps == 0


async def test_a_closed_store_is_unavailable(store):
    await store.ping()
    await store.close()
    with pytest.raises(StoreUnavailable):
        await store.ping()


async def test_a_watcher_hears_other_nodes_in_order_and_never_itself(connect, shared_url, ears):
    watcher, writer = await connect(shared_url, ears), await connect(shared_url, Ears())
    await watcher.watch([KEY])
    first = await open_draft(writer)
    await writer.write_drafts([piece(0), piece(0, key=Key("acme", "unwatched"))])
    await writer.write_drafts([piece(7)])
    await watcher.write_drafts([piece(1)])
    own = await grow(watcher)
    small = await grow(writer, b"a", b"")
    await grow(writer, b"." * 100_000)
    await writer.delete(KEY)
    await eventually(lambda: Deleted(KEY) in ears.news)
    assert ears.news == [
        Appended(KEY, START, [Entry(first, b"x")], DraftMark("f", 0)),
        Drafted(KEY, 1, "f", piece(0).piece),
        Appended(KEY, own, [Entry(small._replace(seq=3), b"a"), Entry(small, b"")], None),
        Appended(KEY, small, [], None),
        Deleted(KEY),
    ]


async def test_news_tells_of_a_lifted_fence_and_ends_with_unwatch(connect, shared_url, ears):
    watcher, writer = await connect(shared_url, ears), await connect(shared_url)
    await watcher.watch([KEY])
    await watcher.unwatch([KEY])
    cursor = await grow(writer, b"unheard")
    await watcher.watch([KEY])
    await open_draft(writer, fence="")
    [news] = await eventually(lambda: [item for item in ears.news if item.after == cursor])
    assert news.closed_draft == NO_DRAFT


async def test_deployments_on_one_server_are_apart(connect, shared_url, prefix, ears):
    ours = await connect(shared_url, ears)
    theirs = await connect(shared_url, prefix=f"{prefix}:theirs")
    await ours.listen("topic")
    await grow(theirs, announcements=[("topic", b"theirs")])
    assert await ours.tenants() == []
    await ours.publish("topic", b"ours")
    assert await eventually(lambda: ears.messages) == [("topic", b"ours")]
