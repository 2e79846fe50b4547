"""Titles, owners, feedback, a tenant's agents and its usage."""

from datetime import UTC, datetime, timedelta

import pytest

from harness.model import Call, ReportUsage, Say
from talkway_client import RunFailed, TalkwayError
from tests.client.stage import of_kind, said

AGENTS = {"billing": {"description": "Invoices.", "instructions": "You do billing."}}


async def test_an_update_changes_only_what_it_gives(stage):
    chat, shop = await stage.join("ada"), (await stage.connect("shop", "app")).conversation("c")
    await chat.append("Hello")
    assert await shop.metadata() == {}
    await shop.update(metadata={"plan": "gold"})
    await chat.update(title="A refund")
    assert chat.state.title == "A refund"
    assert (await shop.metadata(), await chat.metadata()) == ({"plan": "gold"}, {})
    await chat.update(title="")
    assert chat.state.title is None
    with pytest.raises(TalkwayError, match="invalid"):
        await shop.update()


async def test_a_new_owner_gets_the_conversation_and_the_former_loses_it(stage):
    visitor = await stage.join("visitor")
    await visitor.append("Hello")
    await (await stage.connect("shop", "app")).conversation("c").update(owner="ada")
    with pytest.raises(TalkwayError, match="forbidden"):
        await visitor.until(lambda: False)
    chat = await stage.join("ada")
    assert (chat.state.owner, said(chat)) == ("ada", ["Hello"])


async def test_feedback_reaches_staff_and_leaves_the_answer_as_it_was(stage):
    chat, console = await stage.join("ada"), await stage.join("olga", "operator")
    sent = await chat.send("Hello")
    answer = await chat.answer(sent)
    await chat.give_feedback(answer.messages[0], "down", comment="Too vague.")
    [given] = await console.until(lambda: of_kind(console, "feedback"))
    expected = (answer.messages[0].id, "down", "Too vague.")
    assert (given.record, given.rating, given.comment) == expected
    assert await chat.answer(sent) == answer


@pytest.mark.settings(agents=AGENTS)
async def test_staff_take_over_with_a_reason_and_hand_over_to_another_agent(stage):
    chat, olga = await stage.join("ada"), await stage.connect("olga", "operator")
    inbox = await olga.inbox()
    await chat.append("Hello")
    await olga.conversation("c").take_over(reason="A big customer.")
    await inbox.until(lambda: "c" in inbox.by_id and inbox.by_id["c"].reason == "A big customer.")
    sent = await chat.send("My invoice?")
    await olga.conversation("c").hand_over("billing", reason="An invoice.")
    await chat.answer(sent)
    assert (chat.state.agent, chat.state.handler) == ("billing", "agent")
    assert [each.reason for each in of_kind(chat, "handover")] == [None, None]


@pytest.mark.settings(agents=AGENTS, agent={"hands_to": ["billing"]})
async def test_an_answer_follows_its_run_through_a_handover(stage):
    stage.model.reply(Say("One moment."), Call("hand_over", {"to": "billing", "reason": "Money."}))
    stage.model.reply(Say("It is paid."))
    chat = await stage.join("ada")
    sent = await chat.send("My invoice?")
    streamed = "".join([text async for text in chat.stream(sent)])
    assert streamed == (await chat.answer(sent)).text == "One moment.\n\nIt is paid."
    assert chat.state.agent == "billing"


@pytest.mark.settings(agents=AGENTS)
async def test_a_tenant_keeps_its_own_agents(stage):
    acme = await stage.connect("shop", "app", tenant="acme")
    other = await stage.connect("shop", "app", tenant="other")
    definition = {"description": "Sells.", "instructions": "Sell.", "handsTo": ["billing"]}
    assert await acme.put_agent("sales", definition) == definition == await acme.get_agent("sales")
    listed = {each.name: each.description for each in await acme.agents()}
    assert (listed["sales"], listed["billing"]) == ("Sells.", "Invoices.")
    assert {each.name for each in await other.agents()} == {"default", "billing"}
    with pytest.raises(TalkwayError, match=r"invalid.*nothing"):
        await acme.put_agent("sales", {"model": "nothing"})

    await acme.delete_agent("sales")
    with pytest.raises(TalkwayError, match="not_found"):
        await acme.get_agent("sales")


async def test_usage_is_told_by_day(stage):
    stage.model.reply(Say("Hello."), ReportUsage(100, 7, cached=40))
    chat, shop = await stage.join("ada"), await stage.connect("shop", "app")
    await chat.answer(await chat.send("Hello"))
    [used] = await shop.usage()
    assert (used.agent, used.model) == ("default", "mock")
    assert (used.prompt_tokens, used.completion_tokens, used.cached_tokens) == (100, 7, 40)
    assert await shop.usage(used.day, used.day.isoformat()) == [used]
    assert await shop.usage(since=used.day + timedelta(days=1)) == []


@pytest.mark.settings(budgets=[{"per": "user", "tokens": 100, "every": "month"}])
async def test_a_spent_budget_fails_the_run_and_then_says_when_it_resets(stage):
    stage.model.reply(Call("nothing"), ReportUsage(500))
    chat = await stage.join("ada")
    with pytest.raises(RunFailed, match="budget_exceeded"):
        await chat.answer(await chat.send("Hello"))
    with pytest.raises(TalkwayError, match="budget_exceeded") as refused:
        await chat.send("Again")
    assert datetime.fromisoformat(refused.value.details["resetsAt"]) > datetime.now(UTC)
    assert not refused.value.retryable
