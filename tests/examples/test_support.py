"""The support desk as it stands, under `talkway serve`, and the steps of its guide."""

import asyncio
import contextlib
import json

import pytest

from harness.gateway import NodeProcess, settings_for
from harness.model import Call, ReportUsage, Say
from talkway_client import TalkwayError
from tests.client.stage import Stage, of_kind, said
from tests.examples.programs import ROOT, program
from tests.examples.test_guides import blocks

SUPPORT = ROOT / "examples" / "support"
CARD = "4242 4242 4242 4242"


@pytest.fixture
async def desk(tmp_path, model):
    config = ("--config", str(SUPPORT / "talkway.toml"))
    settings, path = settings_for(tmp_path, model), {"PYTHONPATH": str(SUPPORT)}
    with NodeProcess(tmp_path, settings, *config, environment=path) as node:
        async with contextlib.AsyncExitStack() as cleanup:
            yield Stage([await node.start()], model, cleanup)
        assert '"level": "error"' not in node.log.read_text()


def hand_over(to, reason):
    return Call("hand_over", {"to": to, "reason": reason})


def tools_of(request):
    return {tool["function"]["name"] for tool in request["tools"]}


async def test_a_refund_is_handed_over_corrected_and_escalated(desk, model):
    model.reply(hand_over("billing", "A refund."))
    model.reply(Call("list_orders"))
    model.reply(Call("refund", {"order": "A-1", "euros": 80}))
    model.reply(Say("I have refunded 30 euros."))
    ada, olga = await desk.join("ada"), await desk.connect("olga", "operator")
    console, inbox = await olga.join("c"), await olga.inbox()

    sent = await ada.send(f"My helmet came scratched. Refund it to {CARD}.")
    await console.approve(await console.next_wait("approval"), arguments={"euros": 30})
    assert (await ada.answer(sent)).text == "I have refunded 30 euros."
    assert said(ada)[0] == "My helmet came scratched. Refund it to [card number]."
    assert CARD not in repr(console.records) + json.dumps(model.requests)
    front_desk, billing = map(tools_of, model.requests[:2])
    assert (front_desk, billing) == ({"hand_over"}, {"hand_over", "list_orders", "refund"})
    assert "Helmet" in model.prompts[2].messages[-1].text
    assert "Refunded 30 euros" in model.prompts[3].messages[-1].text

    model.reply(hand_over("human", "Wants all 80 euros."))
    model.reply(Say("A colleague will be with you."))
    await ada.answer(await ada.send("That is not enough. I want to talk to a person."))
    [waiting] = await inbox.until(lambda: inbox.needing_attention)
    assert (waiting.escalated, waiting.reason) == (True, "Wants all 80 euros.")
    await console.take_over()
    await console.reply("Keep the helmet, too.")
    await console.hand_back()
    await ada.answer(await ada.send("Thanks"))
    assert of_kind(ada, "run-started")[-1].agent == "billing"


async def test_past_the_budget_only_a_person_answers(desk, model):
    model.reply(Say("Hello."), ReportUsage(200_000))
    ada, console = await desk.join("ada"), await desk.join("olga", "operator")
    await ada.answer(await ada.send("Hello"))
    with pytest.raises(TalkwayError, match="budget_exceeded"):
        await ada.send("More")
    await console.take_over()
    await ada.send("More")


async def test_the_guides_program_adds_a_tenants_agent_and_prints_its_usage(desk, model):
    ada = await desk.join("ada", tenant="acme")
    model.reply(Say("Hello."), ReportUsage(100, 7))
    await ada.answer(await ada.send("Hello"))
    code = blocks("support-guide.md", "python")[-1].replace("http://127.0.0.1:8000", desk.url)
    token = desk.token("backend", "app", tenant="acme")
    async with program("-c", code, APP_TOKEN=token) as process:
        printed, _ = await asyncio.gather(process.stdout.read(), process.wait())
    assert printed.decode().split()[1:] == ["default", "mock", "100", "7"]

    model.reply(hand_over("workshop", "Brakes."))
    await ada.answer(await ada.send("My brakes squeal."))
    assert ada.state.agent == "workshop"
    others = await (await desk.connect("backend", "app", tenant="other")).agents()
    assert {each.name for each in others} == {"default", "billing"}


def test_the_guide_quotes_the_example():
    source = (SUPPORT / "talkway.toml").read_text() + (SUPPORT / "shop.py").read_text()
    quoted = blocks("support-guide.md", "toml") + blocks("support-guide.md", "python")[:-1]
    assert [block for block in quoted if block not in source] == []
