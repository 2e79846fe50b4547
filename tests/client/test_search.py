"""Search, as far as the client has a part in it."""

import pytest

from harness.gateway import running, settings_for, token
from harness.waiting import eventually
from talkway_client import Client, TalkwayError


async def test_a_search_comes_in_pages_and_can_keep_to_one_conversation(tmp_path):
    async with running(settings_for(tmp_path)) as node, Client(node.url, token("ada")) as ada:
        first = await ada.conversation("a").append("Crème & brûlée, A-20417")
        await ada.conversation("b").append("More creme brulee")

        async def has_both():
            return len((await ada.search("creme & BRULEE")).results) == 2

        await eventually(has_both)
        newer = await ada.search("creme", limit=1)
        older = await ada.search("creme", limit=1, before=newer.next)
        only = await ada.search("creme", conversation="a")

    assert [hit.conversation for hit in newer.results + older.results] == ["b", "a"]
    assert [(hit.record, hit.seq) for hit in only.results] == [(first.id, first.seq)]
    assert "A-20417" in only.results[0].excerpt
    assert only.next is None


async def test_redis_with_no_archive_refuses_a_search(stage):
    with pytest.raises(TalkwayError) as refusal:
        await (await stage.connect("ada")).search("anything")
    assert refusal.value.code == "no_search"
