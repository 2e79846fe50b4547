"""Embeddings with a large file, a slow server or a failing index."""

import asyncio

import pytest

from harness.embeddings import MockEmbeddings
from harness.model import Call, Hold
from harness.waiting import eventually
from talkway.agent.inputs import embedder, matching
from talkway.agent.providers import embeddings
from talkway.data import upkeep
from talkway_store import StoreUnavailable
from tests.recall.chatting import FACT, append, block_in, on_sqlite, upload
from tests.recall.test_embeddings import embedded, rows, with_fact

pytestmark = on_sqlite


class SlowEmbeddings(MockEmbeddings):
    """A batch of more than `most_in_time` texts waits at `hold`."""

    def __init__(self):
        super().__init__()
        self.most_in_time, self.hold = 32, Hold()

    async def _serve(self, request):
        if len((await request.json())["input"]) > self.most_in_time:
            self.hold.reached.set()
            await self.hold.event.wait()
        return await super()._serve(request)


@pytest.fixture
async def server(monkeypatch):
    monkeypatch.setattr(upkeep, "PAUSE_S", 0.01)
    monkeypatch.setattr(embedder, "RETRY_S", 0.01)
    async with SlowEmbeddings() as server:
        yield server
        server.hold.event.set()


async def test_a_file_is_read_once_for_all_its_batches(indexed, server, monkeypatch):
    node = await indexed(embeddings=server.table)
    ada, files, reads = await node.join("ada"), node.gateway.files, []
    await ada.ok("append-message", content=[await upload(node, f"{FACT} " * 1500)])
    text = files.text
    monkeypatch.setattr(files, "text", lambda *named: reads.append(named) or text(*named))
    await embedded(node)
    assert len(await rows(node, "vector IS NOT NULL")) > 100
    assert len(reads) == 1


async def test_a_file_that_is_excluded_between_its_batches_is_sent_no_further(indexed, server):
    node = await indexed(embeddings=server.table)
    ada, app = await node.join("ada"), await node.join("shop", "app")
    await ada.ok("append-message", content=[await upload(node, f"{FACT} " * 1500)])
    await eventually(lambda: server.asked)
    server.most_in_time, hold = 1, server.hold
    await upkeep.finish(node.gateway.store)
    await hold.reached.wait()
    await app.ok("configure", settings={"selectiveExclusionConfig": {"excludeFiles": True}})
    hold.event.set()

    async def is_settled():
        return not await rows(node, "model = ''")

    await eventually(is_settled)
    assert sum("Thursday" in text for text in server.embedded) == 32


async def test_batches_shrink_until_a_slow_server_answers_in_time(indexed, server, monkeypatch):
    monkeypatch.setattr(embeddings, "TIMEOUT_S", 0.3)
    monkeypatch.setattr(embedder, "HOLD_MS", 1)
    server.most_in_time = 10
    node = await indexed(embeddings=server.table)
    await append(await node.join("ada"), [f"Number {number}." for number in range(40)])
    await embedded(node)
    assert len(await rows(node, "vector IS NOT NULL")) == 40


@pytest.mark.parametrize("trouble", ["down", "silent"])
async def test_a_run_whose_vectors_cant_be_read_keeps_its_block(
    indexed, server, model, monkeypatch, trouble
):
    node = await indexed({"max_messages": 20}, embeddings=server.table)
    ada, store, reads = await with_fact(node), node.gateway.store, []
    await embedded(node)
    vectors = store.vectors

    async def failing_once(*arguments):
        reads.append(arguments)
        if len(reads) > 1:
            return await vectors(*arguments)
        if trouble == "silent":
            await asyncio.Event().wait()
        raise StoreUnavailable("The archive is down.")

    monkeypatch.setattr(store, "vectors", failing_once)
    monkeypatch.setattr(matching, "_PATIENCE_S", 1)
    model.reply(Call("order"))
    assert (await ada.ask("rollout night"))["outcome"] == "completed"
    first, second = map(block_in, model.prompts)
    assert (FACT in first, second, len(reads)) == (True, first, 1)
