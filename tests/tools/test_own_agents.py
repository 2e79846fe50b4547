"""Schemas and results, where the agent is the user's own."""

from decimal import Decimal

import pytest

from harness.gateway import running
from talkway_client.agent.tools import Call, invoke


@pytest.fixture
async def turn(tables):
    """A user, and a worker with its claim on her run."""
    settings = tables()
    del settings["model"]
    async with running(settings) as node:
        ada, worker = await node.join("ada"), await node.connect("worker", "agent")
        run = (await ada.ok("send-message", content="Go"))["run"]
        yield ada, worker, (await worker.ok("claim-run", run=run))["claim"]


async def test_a_large_answer_is_checked_against_its_question(turn):
    ada, worker, claim = turn
    row = {"properties": {"name": {"pattern": r"^(\p{L}+ ?)+$"}}}
    question = {"claim": claim, "reason": "input", "prompt": "Who?", "roles": ["user"]}
    assert await worker.refused("open-wait", **question, schema={"pattern": "("}) == "invalid"
    asked = await worker.ok("open-wait", **question, schema={"uniqueItems": True, "items": row})
    answer = {"wait": asked["wait"], "decision": "answer"}
    rows = [{"id": number, "name": "Zoë"} for number in range(4000)]
    for wrong in (rows[0], {"name": "Hubert Blaine Wolfeschlegelsteinhausen Sr."}):
        assert await ada.refused("resume", **answer, value=[*rows, wrong]) == "invalid"
    await ada.ok("resume", **answer, value=rows)


async def test_a_workers_result_is_read_with_its_digits_and_without_escapes(turn):
    _, worker, claim = turn
    calls = [{"name": "count", "argumentsJson": "{}"}]
    [call] = (await worker.ok("finish-message", claim=claim, calls=calls))["calls"]
    await worker.ok("start-tool", claim=claim, call=call["id"])
    report = {"claim": claim, "call": call["id"], "status": "ok"}
    for broken in ("[NaN]", r'"\ud83d"', "{"):
        assert await worker.refused("report-result", **report, resultJson=broken) == "invalid"
    await worker.ok("report-result", **report, resultJson=r'["Zo\u00eb", 0.10, 1e400]')
    turns = (await worker.ok("model-input", claim=claim))["input"]["messages"]
    assert turns[-1]["text"] == '["Zoë", 0.10, 1e400]'


async def test_a_workers_decimal_parameter_gets_the_digits_that_were_approved():
    def pay(euros: Decimal):
        return str(euros)

    arguments = '{"euros": 12345678901234567.10}'
    call = Call(id="a", name="pay", status="ready", blocking=True, arguments_json=arguments)
    assert await invoke(pay, call, 60, {}) == ("ok", "12345678901234567.10")
