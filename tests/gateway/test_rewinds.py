"""The store goes back in time under a run, as it does in a failover that loses the last writes."""

import asyncio

import pytest
import redis

from harness.drafting import claimed
from harness.model import Call, Hold, Say
from harness.peer import text_of
from harness.waiting import eventually
from talkway.hub import LiveConversation


@pytest.fixture
def save_point(own_redis):
    """Returns a function that puts Redis back as it is now."""
    with redis.Redis(port=own_redis.port, host="127.0.0.1") as client:

        def save():
            dumps = {key: dump for key in client.scan_iter() if (dump := client.dump(key))}

            def rewind():
                together = client.pipeline().flushdb()
                for key, dump in dumps.items():
                    together.restore(key, 0, dump)
                together.execute()

            return rewind

        yield save


async def stored(node, kind):
    return [record for record in await node.records() if record["kind"] == kind]


async def test_a_lost_result_becomes_unknown_and_the_run_goes_on(
    start, model, own_redis, save_point
):
    gates, runs = {"quick": asyncio.Event(), "slow": asyncio.Event()}, []

    async def work(pace: str) -> str:
        """Waits for the test."""
        runs.append(pace)
        await gates[pace].wait()
        return pace

    model.reply(Call("work", {"pace": "quick"}), Call("work", {"pace": "slow"}))
    node = await start([work], store=own_redis.url)
    ada = await node.join("ada")
    await ada.ok("send-message", content="Go")
    await eventually(lambda: len(runs) == 2)
    rewind = save_point()
    gates["quick"].set()
    await ada.record("tool-result")
    rewind()
    gates["slow"].set()

    assert (await ada.record("run-ended"))["outcome"] == "completed"
    assert [result["status"] for result in await stored(node, "tool-result")] == ["unknown"] * 2
    assert sorted(runs) == ["quick", "slow"]


async def test_an_answer_that_lost_its_end_is_written_again(start, model, own_redis, save_point):
    model.reply(Say("Do "), middle := Hold(), Say("not."), end := Hold())
    model.reply(Say("Do not."))
    node = await start(store=own_redis.url)
    ada = await node.join("ada")
    await ada.ok("send-message", content="Shall I?")
    await ada.frame("delta")
    rewind = save_point()
    middle.release()
    await ada.until(lambda: ada.streamed == "Do not.")
    rewind()
    end.release()

    await ada.record("run-ended")
    assert [(m["status"], text_of(m)) for m in await stored(node, "assistant-message")] == [
        ("interrupted", "Do "),
        ("complete", "Do not."),
    ]
    assert ada.of_type("reset", reason="store-changed")


async def test_your_own_agent_loses_its_claim(start, own_redis, save_point):
    node = await start(store=own_redis.url)
    ada, worker, _, claim, chunk = await claimed(node)
    rewind = save_point()
    await worker.send(chunk | {"chunk": 0, "text": "Do not."})
    await ada.frame("delta")
    rewind()

    for _ in range(2):
        assert await worker.refused("finish-message", id="f", claim=claim) == "claim_lost"
    await worker.frame("claim-lost", claim=claim)
    assert await stored(node, "assistant-message") == []


@pytest.mark.parametrize("goes_on", [False, True])
async def test_a_node_that_was_behind_notices_the_loss_of_a_chunk_that_it_stored(
    start, own_redis, save_point, monkeypatch, goes_on
):
    node = await start(store=own_redis.url)
    ada, worker, _, claim, chunk = await claimed(node)
    await worker.send(chunk | {"chunk": 0, "text": "Do "})
    await ada.frame("delta")
    rewind, missed = save_point(), []
    monkeypatch.setattr(LiveConversation, "_apply_drafted", lambda _, *news: missed.append(news))
    await worker.send(chunk | {"chunk": 1, "text": "not."})
    await eventually(lambda: any("not." in repr(news) for news in missed))
    rewind()
    if goes_on:
        await worker.send(chunk | {"chunk": 2, "text": " Never."})
        await worker.frame("claim-lost", claim=claim)

    assert await worker.refused("finish-message", claim=claim) == "claim_lost"
    assert await stored(node, "assistant-message") == []


async def test_a_run_does_not_complete_with_a_draft_that_lacks_a_chunk(node):
    ada, worker, _, claim, chunk = await claimed(node)
    await worker.send(chunk | {"chunk": 0, "text": "Do "})
    await ada.frame("delta")
    await worker.send(chunk | {"chunk": 2, "text": " pay."})
    assert await worker.refused("end-run", claim=claim, outcome="completed") == "missing_chunk"

    await worker.ok("finish-message", claim=claim, content="Do not pay.")
    await worker.ok("end-run", claim=claim, outcome="completed")
    assert list(map(text_of, await stored(node, "assistant-message"))) == ["Do not pay."]


async def test_a_run_does_not_complete_while_its_last_message_lacks_its_first_chunk(node):
    _, worker, _, claim, chunk = await claimed(node)
    await worker.send(chunk | {"chunk": 0, "text": "Let me look."})
    await worker.ok("finish-message", claim=claim)
    await worker.send(chunk | {"chunk": 2, "text": " pay."})
    assert await worker.refused("end-run", claim=claim, outcome="completed") == "missing_chunk"

    await worker.send(chunk | {"chunk": 1, "text": "Do not"})
    await worker.send(chunk | {"chunk": 2, "text": " pay."})
    await worker.ok("end-run", claim=claim, outcome="completed")
    answers = await stored(node, "assistant-message")
    assert list(map(text_of, answers)) == ["Let me look.", "Do not pay."]


async def test_the_next_message_does_not_join_a_draft_that_a_loss_reopened(
    start, own_redis, save_point
):
    node = await start(store=own_redis.url)
    ada, worker, run, claim, chunk = await claimed(node)
    await worker.send(chunk | {"chunk": 0, "text": "First."})
    await ada.frame("delta")
    rewind = save_point()
    await worker.ok("finish-message", claim=claim)
    rewind()
    await worker.send(chunk | {"chunk": 1, "text": "Second."})

    await worker.frame("claim-lost", claim=claim)
    await ada.ok("cancel", run=run)
    assert [text_of(message) for message in await stored(node, "assistant-message")] == ["First."]
