"""Workers of two agents that pass a run between them."""

import asyncio

import pytest

from harness.waiting import eventually
from talkway_client import RunFailed, TalkwayError
from tests.client.stage import of_kind

AGENTS = {"billing": {"external": True, "hands_to": ["default"]}, "legal": {"external": True}}
pytestmark = [
    pytest.mark.settings(model=None, agents=AGENTS, agent={"hands_to": ["billing", "human"]}),
    pytest.mark.usefixtures("quiet"),
]


async def by_command(run, to):
    await run.hand_over(to, reason="Money.")


async def by_call(run, to):
    run.call("hand_over", {"to": to, "reason": "Money."})


async def by_finished_call(run, to):
    await by_call(run, to)
    await run.finish()


async def billing(run):
    await run.write(f"{run.agent} has {await run.text()}.")


async def serve_both(stage, first, second=billing, **options):
    client = await stage.connect("worker", "agent")
    await stage.serve(first, client=client, **options)
    await stage.serve(second, client=client, agent="billing")
    return await stage.join("olga", "operator")


@pytest.mark.parametrize("hand_over", [by_command, by_call, by_finished_call])
async def test_the_turn_that_hands_over_runs_to_its_end_and_is_the_last(stage, hand_over):
    turns = []

    async def first(run):
        turns.append("began")
        await run.write("One moment.")
        await hand_over(run, "billing")
        await asyncio.sleep(0)
        turns.append("ended")

    console = await serve_both(stage, first)
    answer = await console.answer(await console.send("my invoice"))
    assert answer.text == "One moment.\n\nbilling has my invoice."
    assert (await console.answer(await console.send("more"))).text == "billing has more."
    assert (turns, of_kind(console, "handover")[0].reason) == (["began", "ended"], "Money.")


@pytest.mark.parametrize("hand_over", [by_command, by_call])
@pytest.mark.parametrize("name", ["look", "rollback"], ids=["ungated", "gated"])
async def test_the_agents_other_calls_end_first(stage, hand_over, name):
    def look():
        return "seen"

    def rollback():
        return "seen"

    async def first(run):
        await run.write("One moment.")
        run.call(name)
        await hand_over(run, "billing")

    console = await serve_both(stage, first, tools=[look, rollback])
    sent = await console.send("it")
    if name == "rollback":
        await console.until(lambda: console.state.run.status == "waiting")
        await console.approve(await console.next_wait())
    assert (await console.answer(sent)).text == "One moment.\n\nbilling has it."
    assert '"seen"' in [each.result_json for each in of_kind(console, "tool-result")]


async def test_an_agent_that_it_may_not_hand_to_leaves_the_run_where_it_is(stage):
    async def first(run):
        newest = (await run.model_input()).messages[-1]
        if newest.role == "tool":
            await run.write(newest.status)
            return
        with pytest.raises(TalkwayError, match=r"forbidden|invalid"):
            await by_command(run, "legal")
        await by_call(run, "legal")

    console = await serve_both(stage, first)
    assert (await console.answer(await console.send("Go"))).text == "error"
    assert console.state.agent == "default"


async def test_after_a_call_for_a_person_the_agent_says_goodbye(stage):
    async def first(run):
        shown = await run.model_input()
        assert "hand_over" in [tool.name for tool in shown.tools]
        if shown.messages[-1].role == "tool":
            await run.write("A colleague will come.")
        else:
            await by_call(run, "human")

    console = await serve_both(stage, first)
    assert (await console.answer(await console.send("Go"))).text == "A colleague will come."
    assert console.state.handler == "human"


async def test_an_escalations_reason_is_in_the_inbox(stage):
    console = await serve_both(stage, lambda run: run.escalate(reason="Upset."))
    await console.answer(await console.send("Go"))
    inbox = await (await stage.connect("omar", "operator")).inbox()
    assert [each.reason for each in inbox.needing_attention] == ["Upset."]


@pytest.mark.parametrize("hand_over", [by_command, by_call])
async def test_passing_a_run_back_and_forth_ends(stage, hand_over):
    console = await serve_both(
        stage, lambda run: hand_over(run, "billing"), lambda run: hand_over(run, "default")
    )
    with pytest.raises(RunFailed, match="too_many_handovers"):
        await console.answer(await console.send("Go"))


async def test_a_queued_offer_does_not_claim_a_run_that_is_another_agents_by_now(stage):
    turns, go_on = [], asyncio.Event()

    async def first(run):
        turns.append(run.conversation_id)
        await go_on.wait()

    await stage.serve(first, concurrency=1)
    olga = await stage.connect("olga", "operator")
    busy, moved, last = [await olga.join(name) for name in ("busy", "moved", "last")]
    await busy.send("Go")
    await eventually(lambda: turns)
    sent = await moved.send("it")
    await moved.hand_over("billing")
    go_on.set()
    await last.answer(await last.send("Go"))
    assert turns == ["busy", "last"]

    await stage.serve(billing, agent="billing")
    assert (await moved.answer(sent)).text == "billing has it."
