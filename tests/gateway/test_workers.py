"""The worker commands on the wire, as an agent in any language sends them."""

import asyncio
import contextlib

import pytest

from harness.gateway import running
from harness.peer import text_of

POLICIES = [
    {"name": "rollback", "approval": True},
    {"name": "lookup", "idempotent": True},
]


@pytest.fixture
async def start(tables):
    """Starts a node that has no model."""
    async with contextlib.AsyncExitStack() as stack:

        def start(**more):
            settings = tables(tools=POLICIES, **more)
            del settings["model"]
            return stack.enter_async_context(running(settings))

        yield start


async def worker_on(node, agent="default", sub="worker", **claims):
    worker = await node.connect(sub, "agent", **claims)
    await worker.ok("subscribe", channel=f"runs/{agent}")
    return worker


async def take(worker, start=0):
    """Claims the next run on offer, and returns the `ack`."""
    return await worker.ok("claim-run", run=(await worker.frame("offer", start=start))["run"])


def call(name, external_id="own"):
    return {"name": name, "argumentsJson": '{"service":"api"}', "externalId": external_id}


async def write(worker, claim, chunk, text):
    where = {"conversation": worker.conversation, "claim": claim}
    await worker.send({"type": "write-draft", "chunk": chunk, "text": text, **where})


async def test_an_offer_reaches_its_agents_workers_on_every_node_and_one_wins(start):
    one, two = await start(), await start()
    rivals = [await worker_on(node, "billing", f"w{n}") for n, node in enumerate((one, two))]
    strangers = [
        await worker_on(two, "default"),
        await worker_on(two, "billing", tenant="other"),
        await worker_on(two, "billing", conversations=["other"]),
    ]
    await (await one.connect("backend", "app")).ok(
        "create-conversation", owner="ada", agent="billing"
    )
    ada = await one.join("ada")
    assert await ada.refused("subscribe", channel="runs/billing") == "forbidden"
    run = (await ada.ok("send-message", id="m", content="Hello"))["run"]

    for rival in rivals:
        await rival.frame("offer", conversation="c", run=run)
    replies = await asyncio.gather(*(rival.call("claim-run", run=run) for rival in rivals))
    won, lost = sorted(replies, key=lambda reply: reply["type"])
    assert (won["principal"]["id"], won["messages"], lost["code"]) == ("ada", ["m"], "run_taken")
    assert [stranger.of_type("offer") for stranger in strangers] == [[], [], []]


async def test_the_hub_gates_a_workers_call_and_another_worker_carries_it_out(start):
    one, two = await start(), await start()
    first, olga = await worker_on(one), await two.join("olga", "operator")
    await olga.ok("send-message", content="Roll back")
    claim = (await take(first))["claim"]
    await write(first, claim, 0, "On it.")
    [gated] = (await first.ok("finish-message", claim=claim, calls=[call("rollback")]))["calls"]
    assert gated["status"] == "waiting"
    done = {"call": gated["id"], "status": "ok", "resultJson": "1"}
    assert await first.refused("start-tool", claim=claim, call=gated["id"]) == "not_approved"
    assert await first.refused("report-result", claim=claim, **done) == "not_approved"
    assert await first.refused("resume", wait=gated["wait"], decision="approve") == "forbidden"
    await first.ok("release-run", claim=claim, checkpoint={"step": 1})
    assert await first.refused("claim-run", run=first.of_type("offer")[0]["run"]) == "run_taken"
    first.drop()

    second = await worker_on(one, sub="another")
    await olga.ok("resume", wait=gated["wait"], decision="approve")
    briefing = await take(second)
    [ready], [told], claim = briefing["calls"], briefing["resumes"], briefing["claim"]
    assert (briefing["checkpoint"], briefing["attempt"]) == ({"step": 1}, 1)
    assert ready.items() >= (call("rollback") | {"status": "ready"}).items()
    assert (told["externalId"], told["decision"]) == ("own", "approve")
    assert await second.refused("report-result", claim=claim, **done) == "not_started"
    await second.ok("start-tool", claim=claim, call=ready["id"])
    assert await second.refused("start-tool", claim=claim, call=ready["id"]) == "already_started"
    assert (
        await second.refused("report-result", claim=claim, **done | {"resultJson": "NaN"})
        == "invalid"
    )
    await second.ok("report-result", claim=claim, **done)
    shown = (await second.ok("model-input", claim=claim))["input"]["messages"]
    assert [turn["role"] for turn in shown] == ["user", "assistant", "tool"]
    await second.ok("end-run", claim=claim, outcome="completed")
    assert (await olga.record("run-ended"))["outcome"] == "completed"


async def test_an_answer_that_comes_before_the_release_is_not_lost(start):
    node = await start()
    worker, ada = await worker_on(node), await node.join("ada")
    await ada.ok("send-message", content="Scale up")
    claim = (await take(worker))["claim"]
    question = {"claim": claim, "reason": "input", "prompt": "How many?", "roles": ["user"]}
    assert await worker.refused("open-wait", **question, schema={"type": "many"}) == "invalid"
    wait = (await worker.ok("open-wait", **question, schema={"type": "integer"}))["wait"]
    assert await ada.refused("resume", wait=wait, decision="approve") == "invalid"
    assert await ada.refused("resume", wait=wait, decision="answer", value="3") == "invalid"
    await ada.ok("resume", wait=wait, decision="answer", value=3)

    seen = len(worker.frames)
    await worker.ok("release-run", claim=claim, checkpoint={"asked": True})
    assert (await take(worker, seen))["resumes"] == [
        {"wait": wait, "decision": "answer", "value": 3}
    ]


async def test_a_worker_moves_to_another_node_and_repeated_chunks_count_once(start):
    one, two = await start(), await start()
    worker, ada = await worker_on(one), await one.join("ada")
    run = (await ada.ok("send-message", content="Count"))["run"]
    claim = (await take(worker))["claim"]
    await write(worker, claim, 0, "One, ")
    await ada.frame("delta")
    worker.drop()

    worker = await two.connect("worker", "agent")
    assert (await worker.ok("claim-run", run=run, claim=claim))["nextChunk"] == 1
    for chunk, text in enumerate(["One, ", "two."]):
        await write(worker, claim, chunk, text)
    await worker.ok("finish-message", claim=claim)
    assert text_of(await ada.record("assistant-message")) == ada.streamed == "One, two."


async def test_after_a_lapse_only_an_idempotent_tool_is_offered_again(start):
    node = await start(runs={"lease_s": 1})
    dying, olga = await worker_on(node), await node.join("olga", "operator")
    await olga.ok("send-message", content="Go")
    claim = (await take(dying))["claim"]
    calls = [call("charge"), call("lookup")]
    charge, lookup = (await dying.ok("finish-message", claim=claim, calls=calls))["calls"]
    for each in (charge, lookup):
        await dying.ok("start-tool", claim=claim, call=each["id"])
    dying.drop()

    heir = await worker_on(node)
    briefing = await take(heir)
    assert (briefing["attempt"], [each["id"] for each in briefing["calls"]]) == (2, [lookup["id"]])
    assert (await olga.record("tool-result", call=charge["id"]))["status"] == "unknown"
    late = {"call": lookup["id"], "status": "ok", "resultJson": "1"}
    assert await heir.refused("report-result", claim=claim, **late) == "claim_lost"
    await heir.ok("start-tool", claim=briefing["claim"], call=lookup["id"])


async def test_a_worker_that_holds_on_and_does_nothing_fails_the_run_at_the_third_lapse(start):
    node = await start(runs={"lease_s": 0.3, "idle_s": 0.1})
    worker, ada = await worker_on(node), await node.join("ada")
    run = (await ada.ok("send-message", content="Go"))["run"]
    for attempt in (1, 2, 3):
        await worker.ok("claim-run", run=run)
        claimed = await ada.record("run-claimed", attempt=attempt)
        await worker.frame("claim-lost", claim=claimed["id"])
    assert (await ada.record("run-ended"))["error"]["code"] == "lease_lapsed"


async def test_a_run_that_no_worker_takes_fails_and_says_so(start):
    ada = await (await start(runs={"unclaimed_s": 0.2})).join("ada")
    assert (await ada.ask("Anyone?"))["error"]["code"] == "no_agent"


async def test_a_worker_gets_no_more_than_its_steps(start):
    node = await start(runs={"max_steps": 2})
    worker, ada = await worker_on(node), await node.join("ada")
    await ada.ok("send-message", content="Go")
    claim = (await take(worker))["claim"]
    for _ in range(2):
        await worker.ok("finish-message", claim=claim, content="More.")
    assert await worker.refused("finish-message", claim=claim, content="More.") == "max_steps"


async def test_only_the_claims_worker_escalates_and_it_need_not_name_the_claim(start):
    node = await start()
    worker, idle = await worker_on(node), await worker_on(node, sub="idle")
    ada = await node.join("ada")
    await ada.ok("send-message", content="A person, please")
    assert await worker.refused("hand-over", to="human") == "claim_lost"
    await take(worker)

    assert await idle.refused("hand-over", to="human") == "claim_lost"
    await worker.ok("hand-over", to="human")
    assert (await ada.record("handover"))["author"]["id"] == "worker"


async def test_a_chunk_number_that_no_store_can_hold_stops_no_draft(start):
    node = await start()
    worker, ada = await worker_on(node), await node.join("ada")
    await ada.ok("send-message", content="Hello")
    claim = (await take(worker))["claim"]
    await write(worker, claim, 10**30, "Lost")
    await worker.frame("error", claim=claim)

    await write(worker, claim, 0, "Hi")
    await worker.ok("finish-message", claim=claim)
    assert text_of(await ada.record("assistant-message")) == "Hi"
