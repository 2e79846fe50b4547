"""A conversation's title, owner and metadata, and deleting one's own."""

import pytest
from playwright.async_api import expect

from harness.browser import accessibility_faults
from harness.model import DEFAULT_ANSWER, Hold, Say
from tests.web.pages.site import (
    back_online,
    behind_a_proxy,
    box,
    button,
    connection,
    shows,
    transcript,
    write,
)

pytestmark = pytest.mark.asyncio(loop_scope="session")

TITLE = "<i>My</i> order"


def heading(page):
    return page.get_by_role("heading", level=1)


def title(page):
    return page.get_by_role("textbox", name="Title")


async def test_a_title_follows_the_model_the_customer_and_staff(start, model):
    model.reply(Say("Hello."))
    model.reply(titled := Hold(), Say("A greeting"))
    site = await start(agent={"auto_title": True})
    page, console = await site.chat(), await site.console()
    await expect(button(page, "Conversation options")).to_have_count(0)
    await write(page, "Hi")
    tab = await site.chat(beside=page)
    await button(tab, "Your conversations").click()
    await button(page, "Conversation options").click()
    await title(page).fill(TITLE)
    await expect(button(page, "Delete this conversation")).to_have_count(0)
    assert await accessibility_faults(page) == {}

    titled.release()
    await expect(heading(page)).to_have_text("A greeting")
    await expect(tab.locator(".item b")).to_have_text(["A greeting"])
    await expect(title(page)).to_have_value(TITLE)
    await button(page, "Rename").dblclick()
    await expect(tab).to_have_title(TITLE)
    await expect(transcript(console)).to_contain_text(f"Ada renamed it to “{TITLE}”.")

    await console.get_by_role("tab", name="Details").click()
    await expect(title(console)).to_have_value(TITLE)
    await title(console).fill("")
    await title(console).press("Enter")
    await expect(heading(page)).to_have_text("Chat")
    updates = [each for each in await site.node.records() if each["kind"] == "conversation-updated"]
    assert [each["title"] for each in updates] == [TITLE, ""]


async def test_a_customer_deletes_only_their_own_and_starts_afresh(start, stack):
    site = await start(auth={"users_delete": True})
    proxy = await behind_a_proxy(site, stack)
    page = await site.chat()
    await write(page, "Hi")
    tab, guest = await site.chat(beside=page), await site.chat("bob", conversations=["c"])
    await shows([page, tab, guest], "Hi", DEFAULT_ANSWER)
    await expect(button(guest, "Conversation options")).to_have_count(0)
    await box(page).fill("Half a thought")
    await button(page, "Conversation options").click()
    await button(page, "Delete this conversation").dblclick()
    await button(page, "Keep it").click()
    await button(page, "Delete this conversation").click()
    proxy.cut()
    await expect(connection(page)).to_have_text("Reconnecting…")
    await button(page, "Delete").click()
    await expect(page.locator(".toasts")).to_contain_text("We can't be reached")
    proxy.restore()
    await back_online(page, tab)

    await button(page, "Delete").dblclick()

    await expect(transcript(page)).to_contain_text("How can we help?")
    await expect(box(page)).to_have_value("Half a thought")
    await expect(transcript(tab)).to_contain_text("This conversation was deleted")
    assert (await site.node.get("/v1/conversations"))["conversations"] == []


async def test_a_former_owner_is_left_nothing_of_it(start):
    site = await start()
    app = await site.node.connect("shop", "app")
    await app.ok("create-conversation", owner="ada", title="Visitor's", metadata={"plan": "free"})
    page, console = await site.chat(), await site.console()
    await write(page, "Hi")
    await shows([page], "Hi", DEFAULT_ANSWER)
    await button(page, "Conversation options").click()
    await console.get_by_role("tab", name="Details").click()
    metadata = console.get_by_role("group", name="Metadata")
    await expect(metadata).to_have_text('{ "plan": "free" }')
    assert await accessibility_faults(console) == {}

    await app.ok("update-conversation", id="signed-in", owner="bob", metadata={"plan": "<gold>"})

    await expect(transcript(page)).to_contain_text("You don't have access")
    await expect(heading(page)).to_have_text("Chat")
    await expect(title(page).or_(box(page))).to_have_count(0)
    await expect(metadata).to_have_text('{ "plan": "<gold>" }')
    await expect(console.get_by_role("definition").first).to_have_text("bob")
    await console.get_by_role("tab", name="Transcript").click()
    await expect(transcript(console)).to_contain_text("changed the metadata")
    await app.ok("redact", record="signed-in")
    await expect(transcript(console)).to_contain_text("erased a record")
    await console.get_by_role("tab", name="Details").click()
    await expect(console.get_by_role("tabpanel")).to_contain_text("None.")
