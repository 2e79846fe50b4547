"""A node decides on its own copy, and the append shows whether that was right."""

import asyncio

from harness.model import Hold


def deafen(node):
    """It hears no news, and makes no regular check."""
    registry = node.gateway.hub.listener.conversations
    registry.hear = lambda news: None
    registry.check = lambda: asyncio.sleep(0)


async def test_a_resend_is_stored_once_and_starts_no_second_run(node, model):
    ada = await node.join("ada")
    await ada.ask("Hello.")
    first = await ada.ok("send-message", id="m", content="Once.")
    await ada.record("run-ended", nth=2)
    again = await (await node.join("ada")).ok("send-message", id="m", content="Once.")
    assert (again["seq"], again["run"]) == (first["seq"], first["run"])
    await ada.ask("Bye.")
    assert len(ada.records("run-claimed")) == len(model.requests) == 3


async def test_neither_a_refusal_nor_a_record_rests_on_a_stale_copy(start):
    stale, other = await start(), await start()
    olga = await stale.join("olga", "operator")
    await olga.ok("append-message", content="Hello.")
    deafen(stale)
    elsewhere = await other.join("olga", "operator")
    await elsewhere.ok("hand-over", to="human")
    await olga.ok("reply", content="The copy says that I haven't taken over.")
    await elsewhere.ok("hand-over", to="agent")
    await olga.refused("reply", content="The copy says that I still have it.")
    assert sum(record["kind"] == "operator-message" for record in await other.records()) == 1


async def test_a_claim_whose_append_lost_the_race_frees_its_slot(start, model):
    stale, other = await start(runs={"max_concurrent": 1}), await start()
    ada = await stale.join("ada")
    await ada.ask("Hello.")
    deafen(stale)
    await (await other.join("ada")).ok("append-message", content="Meanwhile.")
    assert (await ada.ask("Go."))["outcome"] == "completed"
    assert [claim["attempt"] for claim in ada.records("run-claimed")] == [1, 1]
    assert "Meanwhile." in str(model.requests[-1])


async def test_a_resend_leaves_a_waiting_run_its_place_in_the_queue(start, model):
    model.reply(hold := Hold())
    node = await start(runs={"max_concurrent": 1})
    await (await node.join("eve", conversation="first")).ok("send-message", content="Long.")
    await hold.reached.wait()
    ada, bob = await node.join("ada"), await node.join("bob", conversation="last")
    await ada.ok("append-message", content="Hello.")
    message = {"id": "m", "content": "Ada's.", "whenBusy": "interrupt"}
    await ada.ok("send-message", **message)
    await bob.ok("send-message", content="Bob's.")
    await ada.ok("send-message", **message)
    hold.release()
    await ada.record("run-ended", outcome="completed")
    assert "Ada's." in str(model.requests[1])
