"""The console's inbox and list, with more than they draw at once."""

import asyncio
import re

import pytest
from playwright.async_api import expect

from harness.inbox import add_newer, open_approvals
from harness.waiting import eventually
from tests.web.pages.site import behind_a_proxy, box, button, connection, gated_refund, inbox, write

pytestmark = pytest.mark.asyncio(loop_scope="session")

# A headless browser shows none, so this keeps each one that the page makes.
KEEP_NOTIFICATIONS = """
window.notified = [];
window.Notification = class extends Notification {
  static permission = "granted";
  static requestPermission = async () => "granted";
  constructor(...options) { super(...options); notified.push(this); }
};
"""


def cards(page):
    return inbox(page).get_by_role("article")


def titles(page):
    return cards(page).get_by_role("link")


def conversations(page):
    return page.get_by_role("navigation", name="Conversations")


def heading(page):
    return page.get_by_role("region", name="Conversation", exact=True).locator("> header")


async def escalate(app, conversation, **fields):
    await app.ok("create-conversation", conversation=conversation, title=f"Order {conversation}")
    await app.ok("hand-over", conversation=conversation, to="human", **fields)


async def test_150_approvals_are_counted_and_shown_oldest_first_until_the_last(start, model):
    site = await start(gated_refund()[0])
    waits = await open_approvals(site.node, model, [f"c{n}" for n in range(150)])
    names, page = list(waits), await site.console(conversation="")
    await expect(page).to_have_title("(150) Talkway console")
    await expect(titles(page)).to_have_text([f"Order {name}" for name in names[:50]])
    await expect(inbox(page)).to_contain_text("The oldest 50 of 150")
    await page.evaluate("""() => new MutationObserver(() => {
        window.caughtUp ||= document.body.textContent.includes("All caught up");
    }).observe(document.body, { subtree: true, childList: true })""")
    omar = await site.node.connect("omar", "operator")

    async def deny(names):
        for name in names:
            await omar.ok("resume", conversation=name, wait=waits[name], decision="deny")

    await deny(names[:100])
    await expect(page).to_have_title("(50) Talkway console")
    await expect(titles(page)).to_have_text([f"Order {name}" for name in names[100:]])
    assert not await page.evaluate("window.caughtUp")
    await deny(names[100:])
    await expect(inbox(page)).to_contain_text("All caught up")


async def test_a_reconnect_keeps_loaded_rows_and_a_reason_but_nothing_erased(start, model, stack):
    site = await start(gated_refund()[0])
    proxy, app = await behind_a_proxy(site, stack), await site.node.connect("shop", "app")
    await asyncio.gather(*(escalate(app, f"c{n}") for n in range(110)))
    for name in ("kept", "redacted", "deleted"):
        await open_approvals(site.node, model, [name])
    await add_newer(site.node, 60)
    page = await site.console(conversation="")
    await button(inbox(page), "Show more").click()
    await button(page, "Load older").click()
    listed = conversations(page).get_by_role("link")
    await expect(cards(page)).to_have_count(113)
    await expect(listed).to_have_count(150)
    reason = page.get_by_role("article", name="Approval in Order kept").get_by_label("Reason")
    await reason.fill("Half a reas")

    proxy.cut()
    await expect(connection(page)).to_have_text("Reconnecting…")
    await app.ok("redact", conversation="redacted", record="created")
    async with site.node.http("shop", "app") as http:
        await http.delete("/v1/conversations/deleted")
    proxy.restore()

    await expect(page.locator("body")).not_to_contain_text(re.compile("Order (redacted|deleted)"))
    await expect(page).to_have_title("(112) Talkway console")
    await expect(cards(page)).to_have_count(112)
    await expect(listed).to_have_count(150)
    await expect(reason).to_have_value("Half a reas")
    await expect(reason).to_be_focused()


async def test_a_customer_who_writes_after_a_takeover_is_in_the_inbox_and_under_mine(start):
    site = await start()
    ada, app = await site.node.join("ada", name="Ada"), await site.node.connect("shop", "app")
    await ada.ask("Hello")
    await escalate(app, "other")
    olga, omar = await site.console(), await site.console("omar", conversation="")
    await button(heading(olga), "Take over").click()
    await expect(heading(olga)).to_contain_text("You are handling")
    await button(olga, "Mine").click()
    await expect(inbox(olga)).to_contain_text("Nothing is assigned to you")

    await ada.ok("send-message", content="Are you there?")
    await expect(cards(olga)).to_contain_text(["UnansweredAre you there?"])
    await expect(cards(omar)).to_contain_text(["Escalated", "Olga is handling"])
    await expect(omar).to_have_title("(2) Talkway console")
    await olga.reload()
    await expect(button(olga, "Mine (1)")).to_have_attribute("aria-pressed", "true")
    await button(inbox(olga), "Reply").press("Enter")
    await expect(box(olga)).to_be_focused()
    await expect(olga.get_by_role("radio", name="Reply")).to_be_checked()
    await write(olga, "Yes.")
    await expect(cards(omar)).to_have_count(1)

    await ada.ok("send-message", content="One more thing")
    await expect(cards(omar)).to_have_count(2)
    await button(olga, "Hand back").click()
    await expect(cards(omar)).to_have_count(1)


async def test_nobody_is_said_to_be_handling_before_they_act(start):
    site = await start()
    app, omar = await site.node.connect("shop", "app"), await site.node.connect("omar", "operator")
    await escalate(app, "c", assignee="bob")
    olga, bob = await site.console(), await site.console("bob")
    await expect(heading(olga)).to_contain_text("Assigned to bob")
    await expect(heading(bob)).to_contain_text("Assigned to you")
    await omar.ok("reply", content="Bob will be with you.")
    await expect(conversations(olga)).to_contain_text("Bob will be with you.Assigned to bob")
    await expect(olga.locator("body")).not_to_contain_text("handling")

    await button(heading(bob), "Take over").click()
    await expect(heading(olga)).to_contain_text("Bob is handling")
    await add_newer(site.node, 200)
    await olga.reload()
    await expect(heading(olga)).to_contain_text("Bob is handling")


async def test_the_filter_and_a_claim_reach_behind_5000_newer_conversations(start, model):
    site = await start(gated_refund()[0])
    await (await site.node.connect("zoe", name="Zoë")).ok("append-message", content="Long ago")
    await open_approvals(site.node, model, ["eu-1"])
    await add_newer(site.node, 5000)
    narrow = await site.console(conversation="", conversations=["eu-*", "c"])
    await expect(titles(narrow)).to_have_text(["Order eu-1"])
    await expect(conversations(narrow).get_by_role("link")).to_have_count(2)

    page, go_on = await site.console("omar", conversation=""), asyncio.Event()

    async def hold(route):
        await go_on.wait()
        await route.continue_()

    await page.route(re.compile("search=.*before="), hold)
    async with page.expect_request(re.compile("search=.*before=")):
        await page.get_by_label("Filter conversations").fill("ZOË")
    await expect(conversations(page).get_by_role("status")).to_have_text("Searching…")
    go_on.set()
    await expect(conversations(page).get_by_role("link")).to_contain_text(["Long ago"])
    await page.get_by_label("Filter conversations").fill("nobody")
    await expect(conversations(page).get_by_role("status")).to_have_text("Nothing matches.")


async def test_one_tab_notifies_of_what_is_new_without_anyones_words(start, stack):
    site = await start()
    proxy, app = await behind_a_proxy(site, stack), await site.node.connect("shop", "app")
    first = await site.console(conversation="")
    await first.context.add_init_script(KEEP_NOTIFICATIONS)
    await first.context.clock.install()
    await first.reload()
    await expect(inbox(first)).to_contain_text("All caught up")
    await escalate(app, "before-opting-in")
    await expect(cards(first)).to_have_count(1)
    await button(first, "Notify me").click()
    second = await first.context.new_page()
    await second.goto(f"{site.url}/console#token={site.node.token('olga', 'operator')}")
    await expect(button(second, "Notify me")).to_have_attribute("aria-pressed", "true")

    async def notified(count):
        texts = []
        for page in first.context.pages:
            await expect(cards(page)).to_have_count(count)
            texts += await page.evaluate("notified.map((it) => it.title + '/' + it.body)")
        return texts

    assert await notified(1) == []
    proxy.cut()
    await expect(connection(first)).to_have_text("Reconnecting…")
    await escalate(app, "while-offline")
    proxy.restore()
    assert await notified(2) == []

    await first.context.clock.pause_at(await first.evaluate("Date.now() / 1000 + 1"))
    await escalate(app, "for-bob", assignee="bob")
    for name in ("new", "next", "last"):
        await escalate(app, name)
    for page in (first, second):
        await expect(page).to_have_title("(6) Talkway console")
    await first.context.clock.run_for(6000)
    await first.context.clock.resume()
    headline = "A conversation needs a person/"
    assert await notified(6) == [headline, headline + "And 1 more."]
    chosen, other = (first, second) if await first.evaluate("notified.length") else (second, first)
    await chosen.evaluate("notified[0].dispatchEvent(new Event('click'))")
    await expect(heading(chosen)).to_contain_text("Order new")

    await chosen.close()
    await eventually(lambda: other.evaluate("navigator.locks.query().then((it) => !it.pending[0])"))
    await escalate(app, "after-closing")
    assert await notified(7) == [headline]


async def test_the_keyboard_crosses_long_lists_quickly_and_never_lands_on_approve(start, model):
    refund, paid = gated_refund()
    site = await start(refund)
    names = list(await open_approvals(site.node, model, [f"c{n}" for n in range(5)]))
    await escalate(await site.node.connect("shop", "app"), "held")
    page = await site.console(conversation="")
    listed = conversations(page).get_by_role("link")
    await expect(cards(page)).to_have_count(6)
    await page.get_by_label("Filter conversations").press("Tab")
    await page.keyboard.press("ArrowDown")
    await expect(listed.nth(1)).to_be_focused()
    await page.keyboard.press("Tab")
    await expect(button(page, "Mine")).to_be_focused()
    await button(cards(page).first, "Approve").press("Tab")
    await expect(cards(page).locator(":focus")).to_have_count(0)

    await button(cards(page).nth(1), "Approve").press("Enter")
    await expect(page.get_by_role("article", name=f"in Order {names[2]}")).to_be_focused()
    await page.keyboard.press("Enter")
    await page.keyboard.press("ArrowDown")
    await expect(page.get_by_role("article", name=f"in Order {names[3]}")).to_be_focused()
    await button(inbox(page), "Take over").press("Enter")
    await expect(cards(page)).to_have_count(4)
    await expect(box(page)).to_be_focused()
    assert paid == [5]
