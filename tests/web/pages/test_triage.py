"""What the console tells an operator before they open a conversation."""

import pytest
from playwright.async_api import expect

from harness.model import Say
from tests.web.pages.site import PHONE, button, inbox, shows

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def test_the_list_tells_an_unclaimed_run_from_an_answer_and_a_failure(start):
    site = await start()
    app, ada = await site.node.connect("shop", "app"), await site.node.connect("ada")
    await app.ok("create-conversation", conversation="c", owner="ada", agent="own")
    page = await site.console(conversation="")
    mark = page.get_by_role("navigation", name="Conversations").locator(".pill")

    ack = await ada.ok("send-message", conversation="c", content="Hello")
    await expect(mark).to_have_text("Waiting for an agent")
    agent = await site.node.join("bot", "agent")
    claim = (await agent.ok("claim-run", run=ack["run"]))["claim"]
    await expect(mark).to_have_text("Answering")
    await agent.ok("end-run", claim=claim, outcome="failed", error={"code": "x", "message": "No"})
    await expect(mark).to_have_text("Answer failed")
    await page.reload()
    await expect(mark).to_have_text("Answer failed")


async def test_an_escalation_quotes_the_customer_and_opens_without_a_takeover(start, model):
    site = await start()
    app, ada = await site.node.connect("shop", "app"), await site.node.join("ada", name="Ada")
    model.reply(Say("I will find someone."))
    await ada.ask("I was charged twice")
    await app.ok("hand-over", conversation="c", to="human")
    page = await site.console(conversation="", device=PHONE)
    card = inbox(page).get_by_role("article", name="Escalation in Ada")
    await expect(card.locator(".text")).to_have_text("I was charged twice")

    # The second time, the address already names the conversation.
    for _ in range(2):
        await button(card, "Open").press("Enter")
        await expect(card).to_be_hidden()
        await shows([page], "I was charged twice", "I will find someone.")
        await page.get_by_role("button", name="Inbox 1").click()
    (row,) = (await site.node.get("/v1/inbox"))["conversations"]
    assert (row["escalated"], row["taken"]) == (True, False)

    await app.ok("redact", conversation="c", record=(await ada.record("user-message"))["id"])
    await expect(card.locator(".text")).to_have_text("I will find someone.")
