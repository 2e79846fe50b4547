"""Approving a call with other arguments than the model wrote."""

import json
from typing import Annotated

import pytest
from pydantic import Field

from harness.model import Call
from tests.adapters import raw

ORDER = 12345678901234567890
ASKED = json.dumps({"order": ORDER, "euros": 100, "urgent": True})


def with_euros(euros):
    return ASKED.replace("100", str(euros))


@pytest.fixture
def paid():
    return []


@pytest.fixture
def begin(start, model, paid):
    def refund(order: int, euros: Annotated[int, Field(gt=0)], urgent: bool | int):
        paid.append((order, euros))

    model.reply(Call("refund", ASKED))
    return lambda **gate: start(
        [refund], tools=[{"name": "refund", "approval": {"editable": ["euros"]} | gate}]
    )


async def asked(node):
    ada = await node.join("ada")
    await ada.ok("send-message", content="Refund me")
    return ada, {"wait": (await ada.record("wait"))["id"], "decision": "approve"}


@pytest.mark.parametrize("blocking", [True, False])
async def test_the_tool_gets_the_correction_the_model_is_told_and_both_are_kept(
    begin, model, paid, blocking
):
    node = await begin(blocking=blocking)
    ada, approve = await asked(node)
    if not blocking:
        await ada.record("run-ended")
    olga = await node.join("olga", "operator", name="Olga")
    for _ in range(2):
        await olga.ok("resume", id="once", argumentsJson=with_euros(45), **approve)
    await ada.record("run-ended", nth=1 if blocking else 2)
    assert paid == [(ORDER, 45)]
    assert f"Olga (operator) corrected the arguments to {with_euros(45)}" in model.prompts[-1].text
    kept = [each["argumentsJson"] for each in await node.records() if "argumentsJson" in each]
    assert (kept, str(ORDER) in str(ada.frames)) == ([ASKED, with_euros(45)], False)
    await olga.ok("redact", record=ada.records("tool-call")[0]["id"])
    assert str(ORDER) not in str(await node.records())


@pytest.mark.parametrize(
    "fields",
    [
        {"argumentsJson": with_euros(-1)},
        {"argumentsJson": with_euros('"45"')},
        {"argumentsJson": ASKED.replace("890", "891")},
        {"argumentsJson": ASKED.replace("true", "1")},
        {"argumentsJson": with_euros('45, "euros": 999')},
        {"argumentsJson": with_euros('45, "to": "me"')},
        {"argumentsJson": '{"euros": 45}'},
        {"argumentsJson": "[]"},
        {"argumentsJson": ""},
        {"argumentsJson": with_euros(45), "decision": "deny"},
        {"value": json.loads(with_euros(45))},
    ],
)
async def test_only_editable_fields_may_differ_and_must_fit(begin, fields):
    node = await begin()
    ada, approve = await asked(node)
    olga = await node.join("olga", "operator")
    assert await olga.refused("resume", **approve | fields) == "invalid"
    assert await ada.refused("resume", argumentsJson=with_euros(999), **approve) == "forbidden"
    assert (await node.get("/v1/conversations/c"))["corrections"] == []


async def test_a_vote_counts_only_for_the_arguments_that_its_voter_saw(begin, paid):
    one, two = await begin(quorum=2), await begin(quorum=2)
    ada, approve = await asked(one)
    olga, omar = await one.join("olga", "operator"), await two.join("omar", "operator")
    otto = await two.join("otto", "operator")
    await olga.ok("resume", **approve)
    assert not (await omar.ok("resume", argumentsJson=with_euros(45), **approve))["closed"]
    assert await otto.refused("resume", **approve) == "arguments_changed"
    assert await omar.refused("resume", argumentsJson=with_euros(45), **approve) == "already_voted"
    assert not (await omar.ok("resume", argumentsJson=with_euros(40), **approve))["closed"]
    [row] = (await one.get("/v1/inbox"))["conversations"]
    assert [vote["author"]["id"] for vote in row["votes"]] == ["omar"]
    [correction] = row["corrections"]
    assert await olga.refused("redact", record=correction["id"]) == "busy"
    respaced = correction["argumentsJson"].replace(" ", "")
    assert (await olga.ok("resume", argumentsJson=respaced, **approve))["closed"]
    await ada.record("run-ended")
    assert paid == [(ORDER, 40)]


async def test_your_own_agent_cannot_start_a_call_with_the_arguments_it_remembers(start):
    node = await start(tools=[{"name": "refund", "approval": {"editable": ["euros"]}}])
    ada, worker = await node.join("ada", agent="own"), await node.connect("worker", "agent")
    run = (await ada.ok("send-message", content="Refund me"))["run"]
    claim = (await worker.ok("claim-run", run=run))["claim"]
    calls = [{"name": "refund", "argumentsJson": ASKED}]
    [call] = (await worker.ok("finish-message", claim=claim, calls=calls))["calls"]
    olga = await node.connect("olga", "operator")
    await olga.ok("resume", wait=call["wait"], decision="approve", argumentsJson=with_euros(45))
    assert await worker.refused("start-tool", claim=claim, call=call["id"]) == "not_approved"
    await worker.ok("release-run", claim=claim)
    granted = await worker.ok("claim-run", run=run)
    assert granted["calls"][0]["argumentsJson"] == with_euros(45)
    await worker.ok("start-tool", claim=granted["claim"], call=call["id"])


async def test_a_stock_clients_edited_arguments_are_a_correction(begin, paid):
    node = await begin(roles=["user"])
    _, approve = await asked(node)
    payload = {"approved": True, "editedArgs": json.loads(with_euros(45))}
    resume = [{"interruptId": approve["wait"], "status": "resolved", "payload": payload}]
    await raw.events_of(node.url, "ag-ui", raw.request("ag-ui", resume=resume))
    assert paid == [(ORDER, 45)]
