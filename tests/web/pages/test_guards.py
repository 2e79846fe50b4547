"""What a customer reads of hooks and budgets."""

import re

import pytest
from playwright.async_api import expect

from harness.model import DEFAULT_ANSWER, Call, Say
from tests.web import guards
from tests.web.guards import REFUSAL, guard
from tests.web.pages.site import DESKTOP, box, button, said, shows, transcript, write

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def test_a_refused_message_waits_to_be_changed_and_a_replaced_one_shows_as_stored(start):
    site = await start(hooks=[guard("user-message")])
    page, console = await site.chat(), await site.console()
    await write(page, "My secret")
    await expect(transcript(page).get_by_role("alert")).to_have_text(f"Not sent. {REFUSAL}")
    await page.reload()
    tab = await site.chat(beside=page)
    await expect(transcript(tab).get_by_role("alert")).to_have_text(f"Not sent. {REFUSAL}")
    await expect(button(tab, "Try again")).to_have_count(0)

    await button(page, "Put back in the box").click()
    await expect(box(page)).to_have_value("My secret")
    await write(page, "My card is 4111")

    await shows([page, tab, console], "My card is ####", DEFAULT_ANSWER)
    await expect(transcript(console)).to_contain_text("Changed by a hook")
    assert "is 4111" not in await page.evaluate("JSON.stringify(localStorage)")


async def test_a_message_that_a_hook_could_not_check_can_be_sent_again(start, monkeypatch):
    monkeypatch.delattr(guards, "REFUSAL")
    page = await (await start(hooks=[guard("user-message")])).chat()
    await write(page, "My secret")
    await expect(transcript(page).get_by_role("alert")).to_contain_text("Please try again")
    monkeypatch.undo()
    await page.reload()

    await button(page, "Try again").click()

    await expect(transcript(page).get_by_role("alert")).to_have_text(f"Not sent. {REFUSAL}")
    await expect(button(page, "Try again")).to_have_count(0)


async def test_a_refused_comment_stays_in_its_field(start):
    site = await start(hooks=[guard("user-message")])
    page = await site.chat()
    await write(page, "Hi")
    await button(page, "Helpful").click()
    await button(page, "Add a comment").click()
    await page.get_by_role("textbox", name="Comment").fill("A secret")

    await button(page, "Send comment").click()

    await expect(page.locator(".toasts")).to_have_text(REFUSAL)
    await expect(page.get_by_role("textbox", name="Comment")).to_have_value("A secret")


async def test_a_refused_answer_ends_with_the_hooks_words(start, model):
    model.reply(Say("Sure. The secret is out."))
    page = await (await start(hooks=[guard("answer")])).chat()

    await write(page, "Tell me")

    await expect(transcript(page).locator(".event")).to_have_text(f"{REFUSAL}Try again")
    await expect(transcript(page)).not_to_contain_text("secret")


async def test_a_spent_budget_says_when_to_go_on_in_local_time(start, model):
    def look() -> str:
        """Looks it up."""
        return "Found"

    model.reply(Call("look"))
    site = await start(look, budgets=[{"per": "user", "tokens": 1, "every": "day"}])
    page = await site.chat(device=DESKTOP | {"timezone_id": "Asia/Kolkata", "locale": "en-GB"})
    words = re.compile(r"The usage limit has been reached\. You can go on from .*, 0?5:30\.")

    await write(page, "Look it up")
    await expect(transcript(page).locator(".event")).to_have_text(words)
    await write(page, "Please")
    await expect(transcript(page).get_by_role("alert")).to_have_text(words)
    await page.reload()
    await expect(transcript(page).get_by_role("alert")).to_have_text(words)

    olga = await site.node.join("olga", "operator")
    await olga.ok("hand-over", to="human")
    await olga.ok("reply", content="Olga here")
    await expect(said(page).nth(-2)).to_have_text("Olga here")
    assert len(olga.records("user-message")) == 1
    await button(page.locator(".failed"), "Try again").click()
    await olga.record("user-message", nth=2)
