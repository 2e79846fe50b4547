"""Data that an earlier build of this format version wrote."""

import json

import pytest

from harness.inbox import pages, until_counted
from talkway.data.erasing import Retention
from talkway_store import Key
from tests.data import sample

TWO_DAYS_MS = 2 * 24 * 3600 * 1000


@pytest.fixture
async def opened(store, start_on, unswept):
    file = sample.STORED / store.fixture
    store.load(file)
    node = await start_on(store, [sample.pay], **sample.TABLES)
    return node, json.loads(file.with_suffix(".expected.json").read_text())


async def test_stored_data_opens_whole_and_goes_on(opened, model):
    node, built = opened
    await sample.check(node, model, built)


async def test_only_the_stored_upload_to_no_conversation_expires(opened, monkeypatch):
    node, built = opened
    store, clock = node.gateway.store, node.gateway.store.now

    async def with_files():
        return [name for name in built["files"] if await store.blob_names(Key("", name))]

    assert await with_files() == ["c", "new"]
    with monkeypatch.context() as patch:
        patch.setattr(store, "now", lambda: clock() + TWO_DAYS_MS)
        await Retention(node.gateway.hub, store, None).sweep()
    assert await with_files() == ["c"]
    assert await sample.contents(node) == built["contents"]


async def test_a_stored_wait_is_in_the_inbox_and_a_claim_finds_it(opened):
    node, built = opened
    olga = await node.connect("olga", "operator", conversations=["c*"])
    await olga.subscribe("inbox")
    await until_counted(olga, 1)
    assert olga.of_type("inbox")[0]["overview"]["waits"][0]["id"] == built["wait"]
    async with node.http("ada", conversations=["c*"]) as http:
        assert await pages(http, "/v1/conversations") == [["c"]]
