"""What reaches a conversation from elsewhere: an app's notices, and a tool's sources."""

import pytest
from playwright.async_api import expect

from harness.browser import accessibility_faults
from harness.model import DEFAULT_ANSWER, Call, Hold, Say
from talkway.agent.tools import ToolContext, tool
from tests.web.pages.site import PHONE, message, shows, transcript, write

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def test_a_notice_is_from_neither_side_and_waits_for_the_answer_in_progress(start, model):
    site = await start()
    model.reply(Say("One "), hold := Hold(), Say("moment."))
    pages = chat, console = await site.chat(), await site.console()
    await write(chat, "Where is it?")
    await shows(pages, "Where is it?", "One")

    app = await site.node.connect("shop", "app", name="Warehouse")
    await app.ok("post-notice", content="It **left** <i>today</i>", answer=True)
    await shows(pages, "Where is it?", "One", "It **left** <i>today</i>")
    hold.release()

    await shows(pages, "Where is it?", "One moment.", "It **left** <i>today</i>", DEFAULT_ANSWER)
    await expect(message(chat, "today")).to_have_accessible_name("Notice")
    await expect(message(console, "today")).to_have_accessible_name("Notice: Warehouse")
    assert await accessibility_faults(chat) == {}
    await console.get_by_role("tab", name="Context").click()
    await expect(console.get_by_label("Shown verbatim")).to_contain_text("NoticeIt **left**")


async def test_sources_stand_under_the_answer_and_go_with_their_result(start, model):
    @tool
    async def look_up(context: ToolContext) -> str:
        """Searches the help pages."""
        context.cite("https://shop.test/returns", "Returns <b>policy</b>")
        context.cite("https://shop.test" + "long" * 100 + "@other.test/")
        context.cite("javascript:alert(1)", "A script")
        context.cite("file:///handbook.pdf")
        return "30 days"

    site = await start(look_up)
    model.reply(Call("look_up"))
    model.reply(Say("Within 30 days."))
    pages = chat, _ = await site.chat(device=PHONE), await site.console()

    await write(chat, "Returns?")
    for page in pages:
        sources = message(page, "Within").get_by_role("list", name="Sources")
        await expect(sources.get_by_role("listitem")).to_contain_text(
            ["Returns <b>policy</b>shop.test", "longlong", "A script", "file:///handbook.pdf"]
        )
        await expect(sources.locator("a")).to_have_count(2)
        await expect(sources.locator("a small")).to_have_text(["shop.test", "other.test"])
        await expect(sources.locator("a").first).to_have_attribute(
            "href", "https://shop.test/returns"
        )
        assert await transcript(page).evaluate("(it) => it.scrollWidth === it.clientWidth")
    assert await accessibility_faults(chat) == {}

    result = next(it for it in await site.node.records() if it["kind"] == "tool-result")
    await (await site.node.connect("shop", "app")).ok("redact", record=result["id"])
    for page in pages:
        await expect(transcript(page).get_by_role("list", name="Sources")).to_have_count(0)
    await shows(pages, "Returns?", "", "Within 30 days.")
