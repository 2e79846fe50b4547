"""Thumbs and comments on answers."""

import pytest
from playwright.async_api import expect

from harness.browser import accessibility_faults
from harness.gateway import token
from harness.model import DEFAULT_ANSWER
from tests.web.pages.site import (
    back_online,
    behind_a_proxy,
    button,
    connection,
    shows,
    transcript,
    write,
)

pytestmark = pytest.mark.asyncio(loop_scope="session")

COMMENT = "<b>Too</b> short"


def pressed(page):
    return transcript(page).get_by_role("button", pressed=True)


def comment(page):
    return page.get_by_role("textbox", name="Comment")


async def test_a_rating_and_its_comment_reach_every_tab_and_the_console(start):
    site = await start()
    olga, page = await site.node.join("olga", "operator"), await site.chat()
    await write(page, "Hi")
    await button(page, "Helpful").dblclick()
    await expect(pressed(page)).to_have_accessible_name("Helpful")
    await button(page, "Helpful").click()
    await button(page, "Not helpful").click()
    await expect(pressed(page)).to_have_accessible_name("Not helpful")
    await button(page, "Add a comment").click()
    await expect(comment(page)).to_be_focused()
    await page.keyboard.type(COMMENT)
    assert await accessibility_faults(page) == {}

    await page.reload()
    tab, console = await site.chat(beside=page), await site.console()
    await expect(comment(tab)).to_have_value(COMMENT)
    await button(page, "Send comment").dblclick()

    for each in (page, tab):
        await expect(each.locator(".feedback")).to_have_text(f"{COMMENT}Change your comment")
        await expect(pressed(each)).to_have_accessible_name("Not helpful")
    await expect(console.locator(".rated")).to_have_text([f"Ada: Not helpful{COMMENT}"])
    assert [each["rating"] for each in olga.records("feedback")] == ["up", "down", "down"]
    await write(page, "More")
    await shows([console], "Hi", DEFAULT_ANSWER, "More", DEFAULT_ANSWER)
    await console.get_by_role("tab", name="Context").click()
    await expect(console.get_by_role("group", name="Left out: feedback")).to_be_visible()

    await button(page, "Change your comment").click()
    await olga.ok("redact", record=olga.records("feedback")[-1]["id"])
    await expect(pressed(page).or_(comment(page))).to_have_count(0)
    assert "short" not in await page.evaluate("JSON.stringify(localStorage)")


async def test_nobody_else_has_a_say_in_ones_own_thumbs(start):
    site = await start()
    ada, olga = await site.node.join("ada"), await site.node.join("olga", "operator")
    await ada.ask("Hi")
    answer = await olga.record("assistant-message")
    await olga.ok("give-feedback", record=answer["id"], rating="down", comment="For staff")
    await olga.ok("hand-over", to="human")
    await olga.ok("reply", content="Olga here")
    page, viewer = await site.chat(), await site.chat("vic", "viewer", conversations=["c"])

    await shows([page, viewer], "Hi", DEFAULT_ANSWER, "Olga here")
    await expect(button(page, "Helpful")).to_have_count(2)
    await expect(pressed(page).or_(page.get_by_text("For staff"))).to_have_count(0)
    await expect(button(viewer, "Helpful")).to_have_count(0)


async def test_a_rating_outlasts_an_outage_and_a_comment_an_expired_token(start, stack):
    site = await start()
    proxy = await behind_a_proxy(site, stack)
    page = await site.chat()
    await write(page, "Hi")
    await expect(button(page, "Regenerate")).to_be_visible()
    proxy.cut()
    await expect(connection(page)).to_have_text("Reconnecting…")
    await button(page, "Helpful").click()
    proxy.restore()
    await back_online(page)
    await button(page, "Add a comment").click()
    await comment(page).fill("Thanks")

    link = f"{site.url}/chat#conversation=c&token="
    await page.goto(link + token("ada", lifetime_s=-3600))
    await expect(page.get_by_text("This link no longer works")).to_be_visible()
    await page.goto(link + token("ada"))

    await expect(comment(page)).to_have_value("Thanks")


async def test_a_thumb_that_is_taken_back_during_an_outage_does_not_count(start, stack):
    site = await start()
    proxy = await behind_a_proxy(site, stack)
    olga, page = await site.node.join("olga", "operator"), await site.chat()
    await write(page, "Hi")
    await expect(button(page, "Regenerate")).to_be_visible()
    await button(page, "Helpful").click()
    await expect(pressed(page)).to_have_count(1)
    proxy.cut()
    await expect(connection(page)).to_have_text("Reconnecting…")

    await button(page, "Not helpful").click()
    await button(page, "Helpful").click()
    proxy.restore()
    await back_online(page)

    assert (await olga.record("feedback", nth=3))["rating"] == "up"


async def test_an_answer_behind_pages_of_feedback_shows_the_newest(start):
    site = await start()
    ada = await site.node.join("ada")
    await ada.ask("Hi")
    answer = (await ada.record("assistant-message"))["id"]
    for _ in range(250):
        await ada.ok("give-feedback", record=answer, rating="down")
    await ada.ok("give-feedback", record=answer, rating="up", comment="x" * 4096)

    page = await site.chat()

    await expect(pressed(page)).to_have_accessible_name("Helpful")
    assert await transcript(page).evaluate("it => it.scrollWidth === it.clientWidth")
