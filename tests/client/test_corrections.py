"""Approving with other arguments, from the approver to the worker's tool."""

import asyncio
from decimal import Decimal

import pytest

from talkway_client import TalkwayError
from tests.client.stage import of_kind

WRITTEN = '{"order": 90071992547409931, "rate": 0.10000000000000000001, "euros": 80}'
EXACT = (90071992547409931, Decimal("0.10000000000000000001"))
PARAMETERS = {"type": "object", "properties": {"euros": {"type": "number", "maximum": 100}}}


def policy(**approval):
    rule = {"editable": ["euros"], **approval}
    tools = [{"name": "refund", "parameters": PARAMETERS, "approval": rule}]
    return pytest.mark.settings(model=None, tools=tools)


class Bank:
    def __init__(self):
        self.paid = []

    async def refund(self, order: int, rate: Decimal, euros: Decimal):
        self.paid.append((order, rate, euros))
        return "paid"


@pytest.fixture
def bank(quiet):
    return Bank()


async def turn(run):
    if not any(each.role == "tool" for each in (await run.model_input()).messages):
        run.call("refund", WRITTEN)


@policy()
@pytest.mark.parametrize("joined", [True, False])
async def test_a_dict_changes_its_fields_and_no_digit_of_the_others(stage, bank, joined):
    await stage.serve(turn, tools=[bank.refund])
    console = await stage.join("olga", "operator")
    sent = await console.send("Go")
    wait = await console.next_wait()
    await console.until(lambda: console.state.run.status == "waiting")
    for _ in range(20):
        await console.note("So that the call is on an older page.")
    approver = console if joined else (await stage.connect("omar", "operator")).conversation("c")
    changes = {"arguments": {"euros": Decimal("19.90")}, "id": "decision"}

    stored = await approver.approve(wait if joined else wait.id, **changes)
    await console.answer(sent)
    assert repr(bank.paid) == repr([(*EXACT, Decimal("19.90"))])
    assert await approver.approve(wait, **changes) == stored


@policy()
async def test_bad_arguments_are_refused_and_leave_the_wait_open(stage, bank):
    await stage.serve(turn, tools=[bank.refund])
    console = await stage.join("olga", "operator")
    await console.send("Go")
    wait = await console.next_wait()
    for arguments in ({"order": 1}, {"euros": float("nan")}, '{"euros": 5}', "{", {"euros": 500}):
        with pytest.raises(TalkwayError, match="invalid") as refused:
            await console.approve(wait, arguments=arguments)
    assert refused.value.details["problems"][0]["path"] == ["euros"]
    with pytest.raises(TalkwayError, match="unknown_wait"):
        await console.approve("made-up", arguments={"euros": 5})
    assert (console.state.waits, console.state.corrections) == ([wait], [])


@policy(quorum=2)
async def test_a_vote_counts_for_a_correction_only_if_it_names_it(stage, bank):
    await stage.serve(turn, tools=[bank.refund])
    olga, omar = await stage.join("olga", "operator"), await stage.join("omar", "operator")
    sent = await olga.send("Go")
    wait = await omar.next_wait()
    await olga.approve(wait, arguments={"euros": 30})
    with pytest.raises(TalkwayError, match="arguments_changed"):
        await omar.approve(wait)

    [correction] = omar.state.corrections
    await omar.approve(wait, arguments=correction.arguments_json)
    await olga.answer(sent)
    assert (bank.paid, len(of_kind(olga, "correction"))) == ([(*EXACT, 30)], 1)


@policy()
@pytest.mark.parametrize("runs_its_tools", [False, True], ids=["worker", "framework"])
async def test_a_correction_under_the_claim_reaches_the_tool(stage, bank, runs_its_tools):
    approved = asyncio.Event()

    async def holding(run):
        if not approved.is_set():
            run.call("refund", WRITTEN)
            await run.finish()
            await approved.wait()
        for call in run.calls if runs_its_tools else ():
            await run.execute(call, bank.refund)

    await stage.serve(holding, tools=None if runs_its_tools else [bank.refund])
    console = await stage.join("olga", "operator")
    sent = await console.send("Go")
    await console.approve(await console.next_wait(), arguments={"euros": 30})
    assert console.state.run.status == "running"
    approved.set()
    await console.answer(sent)
    assert bank.paid == [(*EXACT, 30)]


@policy(blocking=False)
async def test_a_later_run_carries_out_a_corrected_non_blocking_call(stage, bank):
    await stage.serve(turn, tools=[bank.refund])
    console = await stage.join("olga", "operator")
    await console.answer(await console.send("Go"))
    await console.answer(await console.approve(await console.next_wait(), arguments={"euros": 30}))
    assert bank.paid == [(*EXACT, 30)]
