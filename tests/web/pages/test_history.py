"""A customer's conversations, and the versions within one."""

import re

import pytest
from playwright.async_api import expect

from harness.model import DEFAULT_ANSWER, Say
from tests.web.pages.site import (
    back_online,
    behind_a_proxy,
    box,
    button,
    said,
    shows,
    transcript,
    write,
)

pytestmark = pytest.mark.asyncio(loop_scope="session")


def earlier(page):
    return page.get_by_role("region", name="Your conversations").locator(".item")


async def ask(page, text):
    await write(page, text)
    await expect(said(page).last).to_have_text(DEFAULT_ANSWER)
    await expect(button(page, "Stop")).to_be_hidden()


async def ids_of(site, sub="ada"):
    return [
        it["id"] for it in (await site.node.get("/v1/conversations", sub, "user"))["conversations"]
    ]


async def test_new_chat_starts_afresh_and_the_earlier_one_keeps_its_draft(start, model):
    site = await start()
    model.reply(Say("In **Paris**."))
    page = await site.chat(conversation=None, conversations=["ada-*"])
    await write(page, "Where?")
    await shows([page], "Where?", "In Paris.")
    await box(page).fill("For later")

    await button(page, "New chat").dblclick()
    await shows([page])
    await expect(box(page)).to_be_focused()
    await ask(page, "Something else")
    await page.reload()
    await shows([page], "Something else", DEFAULT_ANSWER)
    await button(page, "Your conversations").click()
    await expect(earlier(page)).to_contain_text([DEFAULT_ANSWER, "In Paris.Not sent"])
    await earlier(page).last.click()

    await shows([page], "Where?", "In Paris.")
    await expect(box(page)).to_have_value("For later")
    assert [each[:4] for each in await ids_of(site)] == ["ada-", "ada-"]


async def test_a_token_for_one_conversation_opens_it_and_offers_no_new_one(start):
    site = await start()
    page = await site.chat(conversation=None, conversations=["order-7"])
    await ask(page, "Hello")

    await expect(button(page, "New chat")).to_have_count(0)
    assert await ids_of(site) == ["order-7"]


async def test_a_long_history_comes_in_pages_and_has_nobody_elses(start):
    site = await start()
    ada, bob = await site.node.connect("ada"), await site.node.connect("bob")
    await bob.ok("append-message", conversation="bobs", content="Bob's")
    for number in range(45):
        await ada.ok("append-message", conversation=f"c{number}", content=f"<i>{number}</i>")
    page = await site.chat(conversation=None)

    await button(page, "Your conversations").click()
    await button(page, "Show older ones").click()

    await expect(earlier(page).locator("b")).to_have_count(45)
    titles = await earlier(page).locator("b").all_text_contents()
    assert sorted(titles) == sorted(f"<i>{number}</i>" for number in range(45))


@pytest.mark.parametrize("is_open", [True, False])
async def test_a_deleted_conversation_locks_nobody_out(start, is_open):
    site = await start()
    page = await site.chat(conversation=None)
    await ask(page, "Hello")
    await box(page).fill("One more thing")
    if not is_open:
        await page.close()
    [deleted] = await ids_of(site)
    async with site.node.http("shop", "app") as http:
        (await http.delete(f"/v1/conversations/{deleted}")).raise_for_status()

    if is_open:
        await expect(page.get_by_role("main")).to_contain_text("This conversation was deleted")
    else:
        page = await site.chat(conversation=None, beside=page)
        await expect(page.get_by_role("main")).to_contain_text("How can we help?")
    await expect(box(page)).to_have_value("One more thing")
    await box(page).press("Enter")

    await shows([page], "One more thing", DEFAULT_ANSWER)
    await page.reload()
    await shows([page], "One more thing", DEFAULT_ANSWER)


async def test_a_message_that_a_deleted_conversation_refused_is_not_sent_with_the_next(
    start, stack
):
    site = await start()
    proxy = await behind_a_proxy(site, stack)
    page = await site.chat()
    await ask(page, "Hello")
    proxy.cut()
    await write(page, "Cancel my order")
    async with site.node.http("shop", "app") as http:
        (await http.delete("/v1/conversations/c")).raise_for_status()
    proxy.restore()
    await back_online(page)
    await expect(button(page, "Discard")).to_be_visible()

    await write(page, "Keep it")

    await expect(box(page)).to_have_value("Cancel my order\n\nKeep it")
    await ask(page, "Just keep it")
    await shows([page], "Just keep it", DEFAULT_ANSWER)


async def test_a_reload_stays_in_its_conversation_whatever_another_tab_opens(start):
    site = await start()
    first = await site.chat(conversation=None)
    await ask(first, "Hello")
    second = await site.chat(conversation=None, beside=first)
    await shows([second], "Hello", DEFAULT_ANSWER)
    await button(second, "New chat").click()
    await shows([second])

    await first.reload()

    await shows([first], "Hello", DEFAULT_ANSWER)


async def test_versions_of_a_message_and_of_an_answer_can_be_browsed(start, model):
    site = await start()
    for text in ("Paris.", "Lyon.", "Rome."):
        model.reply(Say(text))
    page = await site.chat()
    pagers = transcript(page).locator(".versions")
    await write(page, "France?")
    await button(page, "Regenerate").click()
    await shows([page], "France?", "Lyon.")
    await expect(button(page, "Regenerate")).to_be_visible()
    await button(page, "Edit").click()
    await write(page, "Italy?")
    await shows([page], "Italy?", "Rome.")
    await page.reload()
    await expect(pagers).to_have_text(["2/2"])

    await button(page, "Previous version").press("Enter")
    await shows([page], "France?", "Lyon.")
    await expect(pagers).to_have_text(["1/2", "2/2"])
    await expect(button(page, "Previous version").first).to_be_focused()
    await button(page, "Previous version").last.click()
    await shows([page], "France?", "Paris.")
    await expect(page.get_by_role("button", name=re.compile("Edit|Regenerate"))).to_have_count(0)

    # Browsing changes nothing: a message follows the latest version.
    await write(page, "Thanks")
    await shows([page], "Italy?", "Rome.", "Thanks", DEFAULT_ANSWER)
    assert [it.text for it in model.prompts[-1].messages] == ["Italy?", "Rome.", "Thanks"]


async def test_a_redaction_reaches_an_earlier_version_that_is_showing(start):
    site = await start()
    ada, olga = await site.node.join("ada"), await site.node.connect("olga", "operator")
    await ada.ok("append-message", id="card", content="My card is Xyzzy")
    await ada.ok("send-message", supersedes="card", content="Never mind")
    page = await site.chat()
    await button(page, "Previous version").click()
    await shows([page], "My card is Xyzzy")

    await olga.ok("redact", record="card")

    await expect(page.locator("body")).not_to_contain_text("Xyzzy")


async def test_the_gateways_own_address_leads_to_the_pages(start, tabs):
    page = await tabs.open((await start()).url)
    await page.get_by_role("link", name="chat").click()
    await expect(page.get_by_role("main")).to_contain_text("needs a link with a token")
