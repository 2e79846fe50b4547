"""Data that an earlier build of this format version wrote."""

import json

from tests.data import sample


async def test_stored_data_opens_whole_and_goes_on(store, start_on, model):
    file = sample.STORED / store.fixture
    store.load(file)
    node = await start_on(store, [sample.pay], **sample.TABLES)
    await sample.check(node, model, json.loads(file.with_suffix(".expected.json").read_text()))
