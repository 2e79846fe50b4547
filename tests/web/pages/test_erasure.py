"""What was erased is nowhere in a page, whether that saw the erasure or was offline."""

import contextlib
import json

import pytest
from playwright.async_api import expect

from harness.model import SUMMARY, Call, HttpError, Say
from harness.waiting import eventually
from tests.web.pages.site import (
    behind_a_proxy,
    box,
    button,
    connection,
    gated_refund,
    inbox,
    shows,
    transcript,
    write,
)

pytestmark = pytest.mark.asyncio(loop_scope="session")

offline_or_not = pytest.mark.parametrize("offline", [False, True], ids=["live", "offline"])


@pytest.fixture
def proxied(start, stack):
    async def proxied(*functions, **tables):
        site = await start(*functions, **tables)
        return site, await behind_a_proxy(site, stack)

    return proxied


async def has_secret(page):
    """In its text, attributes or title, shown or not."""
    return "Xyzzy" in await page.content()


@contextlib.asynccontextmanager
async def erasing(proxy, offline, *pages):
    """They have the secret before the block, and lose it after."""
    for page in pages:
        await eventually(lambda page=page: has_secret(page))
    if offline:
        proxy.cut()
        for page in pages:
            await expect(connection(page)).to_have_text("Reconnecting…")
    yield
    proxy.restore()

    async def all_are_clean():
        return not any([await has_secret(page) for page in pages])

    await eventually(all_are_clean)


def listed(page):
    return page.get_by_role("navigation", name="Conversations").get_by_role("link")


@offline_or_not
@pytest.mark.parametrize("erasure", ["redaction", "deletion"])
async def test_a_title_and_a_reason_leave_the_inbox_and_the_list(proxied, model, erasure, offline):
    site, proxy = await proxied(gated_refund()[0])
    model.reply(Call("refund", {"cents": 5}))
    model.reply(Say("It was denied."))
    model.reply(Call("refund", {"cents": 6}))
    app, olga = await site.node.join("shop", "app"), await site.node.join("olga", "operator")
    await app.ok("create-conversation", id="created", owner="ada", title="Xyzzy's order")
    pages = chat, console = await site.chat(), await site.console()
    await app.ok("send-message", content="Refund")
    wait = await olga.record("wait")
    await expect(button(inbox(console), "Deny")).to_be_visible()
    await olga.ok("resume", id="denied", wait=wait["id"], decision="deny", reason="Xyzzy lies")
    await olga.record("run-ended")
    await app.ok("send-message", content="Again")
    await olga.record("wait", nth=2)
    await app.ok("hand-over", to="human")
    decided = console.get_by_label("Recently decided")
    await expect(decided).to_contain_text("Xyzzy lies")
    await expect(inbox(console).get_by_role("article")).to_contain_text(["Xyzzy's order"] * 2)
    await expect(transcript(console).get_by_label("Result")).to_contain_text("Xyzzy lies")

    async with erasing(proxy, offline, *pages):
        if erasure == "deletion":
            async with site.node.http("shop", "app") as http:
                await http.delete("/v1/conversations/c")
        else:
            await olga.ok("redact", record="denied")
            await olga.ok("redact", record="created")

    if erasure == "deletion":
        await expect(chat.get_by_text("This conversation was deleted")).to_be_visible()
        await expect(decided).to_be_empty()
    else:
        await expect(decided).to_contain_text("Denied by olga")


@offline_or_not
async def test_what_repeats_a_message_leaves_the_context_and_causes_views(proxied, model, offline):
    site, proxy = await proxied(context={"strategy": "compaction", "keep_recent": 0})
    ada, olga = await site.node.join("ada"), await site.node.join("olga", "operator")
    await ada.ask("My code is Xyzzy-4711-A. " + "It goes on. " * 250)
    model.reply(HttpError(401, body={"error": {"message": "Cannot read Xyzzy"}}), json=True)
    await olga.ok("compact")
    await olga.record("compaction-failed")
    model.reply(Say(json.dumps(SUMMARY | {"goal": "Help Xyzzy"})), json=True)
    await olga.ok("compact")
    await olga.record("compaction-completed")
    model.reply(HttpError(401, body={"error": {"message": "Xyzzy again"}}))
    await ada.ask("And now?")
    pages = _, context, causes = [await site.console() for _ in range(3)]
    await context.get_by_role("tab", name="Context").click()
    cards = context.get_by_role("article", name="Compaction")
    await expect(cards).to_contain_text(["Help Xyzzy", "Cannot read Xyzzy"])
    await causes.get_by_role("tab", name="Causes").click()
    await expect(transcript(pages[0])).to_contain_text("Xyzzy again")

    async with erasing(proxy, offline, *pages):
        await olga.ok("redact", record=ada.records("user-message")[0]["id"])

    await expect(cards).to_contain_text(["Completed", "Failed"])


async def test_an_erased_failure_and_an_erased_preview_still_read_well(proxied):
    site, proxy = await proxied()
    ada, olga = await site.node.join("ada"), await site.node.join("olga", "operator")
    agent, claim = await site.own_agent(ada)
    error = {"code": "declined", "message": "Card Xyzzy was declined."}
    await agent.ok("end-run", claim=claim, outcome="failed", error=error)
    pages = chat, console = await site.chat(), await site.console()

    async with erasing(proxy, False, *pages):
        await olga.ok("redact", record=(await olga.record("run-ended"))["id"])

    await expect(transcript(chat)).to_contain_text("The answer failed. The reason was erased.")
    await expect(listed(console)).to_contain_text(["Hello"])
    await olga.ok("redact", record=(await olga.record("user-message"))["id"])
    await expect(listed(console)).to_contain_text(["Content was erased"])


async def test_an_edit_ends_when_its_message_is_erased(start):
    site = await start()
    ada, olga = await site.node.join("ada"), await site.node.connect("olga", "operator")
    await ada.ok("append-message", id="card", content="My card is Xyzzy")
    chat = await site.chat()
    await box(chat).fill("For later")
    await button(chat, "Edit").click()
    await expect(box(chat)).to_have_value("My card is Xyzzy")

    await olga.ok("redact", record="card")

    await shows([chat], "This message was erased.")
    await expect(box(chat)).to_have_value("For later")
    await expect(button(chat, "Edit")).to_have_count(0)


@pytest.mark.parametrize("how", ["redact", "delete"])
async def test_a_refused_edit_goes_with_its_message(start, how):
    site = await start()
    ada, olga = await site.node.join("ada"), await site.node.connect("olga", "operator")
    await ada.ok("append-message", id="card", content="My card is Xyzzy")
    chat = await site.chat()
    await button(chat, "Edit").click()
    await olga.ok("hand-over", to="human")
    await write(chat, "My card is Xyzzy, thanks")
    await expect(transcript(chat)).to_contain_text("Not sent")

    if how == "redact":
        await olga.ok("redact", record="card")
    else:
        async with site.node.http("shop", "app") as http:
            await http.delete("/v1/conversations/c")

    await expect(chat.locator("body")).not_to_contain_text("Xyzzy")
    assert "Xyzzy" not in await chat.evaluate("JSON.stringify([localStorage, sessionStorage])")


async def test_a_page_that_gets_no_frames_loses_it_too(proxied):
    site, proxy = await proxied()
    app = await site.node.connect("shop", "app")
    await app.ok("create-conversation", id="created", owner="ada", title="Xyzzy's order")
    chat = await site.chat()

    async with erasing(proxy, False, chat):
        # As in a background tab, which headless Chromium doesn't have.
        await chat.evaluate("() => void (window.requestAnimationFrame = () => 0)")
        await app.ok("redact", record="created")

    await expect(chat).to_have_title("Chat")
