"""What a person typed is never lost, and never sent unless they send it."""

import pytest
from playwright.async_api import expect

from harness.model import DEFAULT_ANSWER, Hold, Say
from harness.peer import text_of
from tests.web.pages.site import (
    attach,
    back_online,
    behind_a_proxy,
    box,
    button,
    connection,
    inbox,
    said,
    shows,
    transcript,
    write,
)

pytestmark = pytest.mark.asyncio(loop_scope="session")


def refused(page):
    return transcript(page).locator(".failed > .body")


def mode(page, name):
    return page.get_by_role("radio", name=name)


async def switch_to(console, name):
    await console.get_by_role("navigation").get_by_role("link", name=name).click()
    await expect(console.get_by_role("heading", name=name)).to_be_visible()


async def stored(site, conversation="c"):
    """Each message that a person wrote."""
    kinds = ("user-message", "operator-message", "note")
    return [text_of(it) for it in await site.node.records(conversation) if it["kind"] in kinds]


async def two_customers(site):
    """Olga has taken Ada's conversation over. Bob has one too."""
    ada, bob = await site.node.join("ada", name="Ada"), await site.node.connect("bob", name="Bob")
    await ada.ok("append-message", content="Hello")
    await bob.ok("append-message", conversation="other", content="Hi")
    olga = await site.node.connect("olga", "operator", name="Olga")
    await olga.ok("hand-over", to="human", assignee="olga")
    return ada, olga


async def test_a_refused_edit_never_goes_out_by_itself(start, model):
    site, hold = await start(), Hold()
    model.reply(Say("One moment"), hold)
    ada, olga = await site.node.join("ada"), await site.node.connect("olga", "operator")
    page = await site.chat()
    await write(page, "First")
    await shows([page], "First", "One moment")
    await write(page, "Second")
    await expect(transcript(page)).to_contain_text("Queued")
    hold.release()
    await expect(transcript(page)).not_to_contain_text("Queued")
    await expect(button(page, "Edit")).to_have_count(2)
    await ada.record("run-ended", nth=2)

    await button(page, "Edit").last.click()
    for to in ("human", "agent"):
        await olga.ok("hand-over", to=to)
    await write(page, "Second, edited")
    await expect(refused(page)).to_have_text("Second, edited")
    for nth, text in enumerate(["Three", "Four", "Five"], 3):
        await write(page, text)
        await ada.record("run-ended", nth=nth)
    await page.reload()
    await write(page, "Six")
    await ada.record("run-ended", nth=6)

    await expect(refused(page)).to_have_text("Second, edited")
    assert await stored(site) == ["First", "Second", "Three", "Four", "Five", "Six"]


async def test_an_edit_that_waited_offline_wipes_nothing_written_since(start, stack):
    site = await start()
    phone = await site.node.join("ada")
    await phone.ask("First")
    proxy = await behind_a_proxy(site, stack)
    laptop = await site.chat()
    await button(laptop, "Edit").click()
    proxy.cut()
    await write(laptop, "First, edited")
    await laptop.close()
    await phone.ask("Second")
    proxy.restore()

    laptop = await site.chat(beside=laptop)

    await expect(transcript(laptop).get_by_role("alert")).to_contain_text("has moved on")
    await shows([laptop], "First", DEFAULT_ANSWER, "Second", DEFAULT_ANSWER, "First, edited")


async def test_a_refused_reply_stays_refused_and_the_inbox_points_to_it(start, stack):
    site = await start()
    _, olga = await two_customers(site)
    proxy = await behind_a_proxy(site, stack)
    console = await site.console()
    await expect(mode(console, "Reply")).to_be_checked()

    proxy.stall()
    await write(console, "You get a refund")
    await switch_to(console, "Bob")
    await olga.ok("hand-over", to="agent")
    proxy.restore()
    await expect(inbox(console).get_by_role("status", name="Not sent")).to_contain_text("Ada")
    await olga.ok("hand-over", to="human", assignee="olga")
    await inbox(console).get_by_role("status", name="Not sent").get_by_role("link").click()
    await expect(refused(console)).to_have_text("You get a refund")
    await console.reload()
    await expect(mode(console, "Reply")).to_be_checked()
    await write(console, "Let me look")

    await shows([console], "Hello", "Let me look", "You get a refund")
    assert await stored(site) == ["Hello", "Let me look"]
    await button(console, "Try again").dblclick()
    await expect(transcript(console).locator(".failed, .unsent")).to_have_count(0)
    assert await stored(site) == ["Hello", "Let me look", "You get a refund"]


async def test_a_note_that_an_edit_displaced_comes_back_as_a_note(start):
    site = await start()
    ada = await site.node.join("ada")
    await ada.ok("append-message", content="Hello")
    console, chat = await site.console(), await site.chat()
    await mode(console, "Ask the agent").click()
    await write(console, "What was ordered?")
    await shows([chat], "Hello", "What was ordered?", DEFAULT_ANSWER)

    await mode(console, "Note").click()
    await box(console).fill("She is lying")
    await button(console, "Edit").click()
    await expect(box(console)).to_have_value("What was ordered?")
    await console.keyboard.press("Escape")
    await console.keyboard.press("Enter")

    await expect(console.get_by_role("article", name="Internal note")).to_contain_text("lying")
    await write(chat, "Well?")
    await shows([chat], "Hello", "What was ordered?", DEFAULT_ANSWER, "Well?", DEFAULT_ANSWER)


async def test_a_half_typed_reply_keeps_its_mode_and_its_file(start):
    site = await start()
    ada, _ = await two_customers(site)
    console = await site.console()
    await expect(mode(console, "Reply")).to_be_checked()
    await box(console).fill("Here is the")
    await attach(console, "label.txt")

    async def is_as_typed(page):
        await expect(box(page)).to_have_value("Here is the")
        await expect(mode(page, "Reply")).to_be_checked()
        await expect(page.locator(".chip", has_text="label.txt")).to_contain_text("10 B")

    await is_as_typed(console)
    await switch_to(console, "Bob")
    await expect(box(console)).to_have_value("")
    await switch_to(console, "Ada")
    await is_as_typed(console)
    await console.reload()
    await is_as_typed(console)
    await console.close()
    console = await site.console(beside=console)
    await is_as_typed(console)

    await box(console).press("Enter")
    text, file = (await ada.record("operator-message"))["content"]
    assert (text["text"], file["name"]) == ("Here is the", "label.txt")


async def test_a_message_written_offline_outlives_its_tab_and_is_stored_once(start, stack):
    site = await start()
    proxy = await behind_a_proxy(site, stack)
    page = await site.chat()
    proxy.cut()
    await write(page, "One")
    await write(page, "Two")
    await expect(page.get_by_text("Sends when you are back online")).to_have_count(2)
    await page.close()
    proxy.restore()

    pages = [await site.chat(beside=page), await site.chat(beside=page)]

    for each in pages:
        await expect(said(each).last).to_have_text(DEFAULT_ANSWER)
        await expect(transcript(each).locator(".failed, .unsent")).to_have_count(0)
    assert await stored(site) == ["One", "Two"]


async def test_an_operators_offline_reply_is_sent_from_another_conversation(start, stack):
    site = await start()
    ada, _ = await two_customers(site)
    proxy = await behind_a_proxy(site, stack)
    console = await site.console()
    await expect(mode(console, "Reply")).to_be_checked()
    proxy.cut()
    await write(console, "On its way")
    await switch_to(console, "Bob")

    proxy.restore()
    await back_online(console)

    assert text_of(await ada.record("operator-message")) == "On its way"


@pytest.mark.parametrize("fault", ["cut", "stall"])
async def test_a_reply_that_waited_offline_hides_no_later_message(start, stack, fault):
    site = await start()
    ada, _ = await two_customers(site)
    proxy = await behind_a_proxy(site, stack)
    console = await site.console()
    await expect(mode(console, "Reply")).to_be_checked()
    getattr(proxy, fault)()
    await write(console, "All sorted, bye")
    await ada.ok("send-message", content="I was charged twice!")
    proxy.cut()
    await expect(connection(console)).to_contain_text("Reconnecting")
    proxy.restore()
    await back_online(console)

    await ada.record("operator-message")
    await console.reload()
    await expect(inbox(console)).to_contain_text("I was charged twice!")
    await expect(mode(console, "Reply")).to_be_checked()
    await write(console, "Sorry, I'll refund that")
    await expect(inbox(console)).to_contain_text("All caught up")


async def test_a_reply_and_a_hand_back_keep_their_order_through_an_outage(start, stack):
    site = await start()
    ada, _ = await two_customers(site)
    proxy = await behind_a_proxy(site, stack)
    console = await site.console()
    await expect(mode(console, "Reply")).to_be_checked()
    proxy.cut()
    await expect(connection(console)).to_contain_text("Reconnecting")
    await write(console, "Your refund is on its way")
    await button(console, "Hand back").click()
    proxy.restore()
    await back_online(console)

    await ada.record("handover", to="agent")
    assert await stored(site) == ["Hello", "Your refund is on its way"]


async def test_only_the_operator_turns_a_chosen_note_into_a_reply(start, stack):
    site = await start()
    await two_customers(site)
    proxy = await behind_a_proxy(site, stack)
    console = await site.console(conversation="other")
    await shows([console], "Hi")
    proxy.cut()
    await switch_to(console, "Ada")
    await mode(console, "Note").click()
    proxy.restore()
    await back_online(console)

    await expect(console.get_by_role("main")).to_contain_text("You are handling")
    await write(console, "She is lying")
    await expect(console.get_by_role("article", name="Internal note")).to_contain_text("lying")


async def test_a_takeover_is_one_click_and_ends_asking_the_agent(start):
    site = await start()
    ada = await site.node.join("ada")
    await ada.ok("append-message", content="Hello")
    console = await site.console()
    await mode(console, "Ask the agent").click()
    await box(console).fill("What was")

    await button(console, "Take over").dblclick(delay=150)
    await expect(console.get_by_role("main")).to_contain_text("You are handling")
    await box(console).fill("")

    await write(console, "Olga here")
    await ada.record("operator-message")
    assert len(ada.records("handover")) == 1


@pytest.mark.parametrize("name", ["chat", "console"])
async def test_an_expired_token_hides_nothing_that_was_typed(start, stack, name):
    site = await start()
    await (await site.node.connect("ada")).ok("append-message", content="Hello")
    proxy = await behind_a_proxy(site, stack)
    page = await getattr(site, name)(lifetime_s=8)
    await shows([page], "Hello")
    proxy.stall()
    await write(page, "Sent too late")
    await box(page).fill("Half a thought")
    await (await site.node.connect("eve", lifetime_s=8)).closed()
    proxy.drop()
    proxy.restore()

    await expect(page.get_by_role("main")).to_contain_text("This link no longer works")
    await shows([page], "Sent too late")
    await expect(box(page)).to_have_value("Half a thought")

    page = await getattr(site, name)(beside=page)
    await expect(said(page).nth(1)).to_have_text("Sent too late")
    await expect(transcript(page).locator(".unsent")).to_have_count(0)
    await expect(box(page)).to_have_value("Half a thought")


async def test_a_refused_message_goes_back_in_the_box_above_what_is_there(start):
    site = await start(limits={"record_bytes": 4096})
    page = await site.chat()
    await attach(page, "order.txt")
    await expect(button(page, "Send")).to_be_enabled()
    await write(page, "y" * 5000)
    await expect(transcript(page).get_by_role("alert")).to_contain_text("Shorten it")
    await box(page).fill("And this")

    await button(page, "Put back in the box").dblclick()

    await expect(box(page)).to_have_value("y" * 5000 + "\n\nAnd this")
    await expect(box(page)).to_be_focused()
    await expect(refused(page)).to_have_count(0)
    await write(page, "Shorter")
    await expect(said(page).first).to_contain_text("order.txt")
    await expect(said(page).last).to_have_text(DEFAULT_ANSWER)


async def test_a_second_click_or_enter_takes_nothing_else_with_it(start):
    site = await start(limits={"record_bytes": 4096})
    page = await site.chat()
    await write(page, "First")
    for letter in "xy":
        await write(page, letter * 5000)
    await expect(button(page, "Discard")).to_have_count(2)
    await button(page, "Discard").last.dblclick(delay=80)
    await expect(refused(page)).to_have_text(["x" * 5000])

    await box(page).fill("Half a thought")
    await button(page, "Edit").click()
    await box(page).fill("First, edited")
    # In one task, so that a busy machine can't make two presses of them.
    await box(page).evaluate(
        "(it) => [1, 2].map(() => it.dispatchEvent(new KeyboardEvent('keydown', {key: 'Enter'})))"
    )

    await expect(said(page).first).to_have_text("First, edited")
    await expect(box(page)).to_have_value("Half a thought")


async def test_a_tab_whose_token_has_expired_follows_the_draft_of_a_live_one(start):
    site = await start()
    old = await site.chat(lifetime_s=6)
    await box(old).fill("Earlier")
    await expect(old.get_by_role("main")).to_contain_text("This link no longer works")
    await write(old, "Late")
    new = await site.chat(beside=old)
    await shows([new], "Late", DEFAULT_ANSWER)

    await box(new).fill("Newer")

    await expect(box(old)).to_have_value("Newer")
    await shows([old])


async def test_two_tabs_share_a_draft_and_nobody_else_in_that_browser_sees_it(start):
    site = await start()
    first = await site.chat()
    second = await site.chat(beside=first)
    await box(first).fill("Mine alone")
    await expect(box(second)).to_have_value("Mine alone")

    others = [{"sub": "bob"}, {"tenant": "other"}, {"conversation": "second"}]
    for other in others:
        await expect(box(await site.chat(beside=first, **other))).to_have_value("")

    await box(second).press("Enter")
    await shows([first, second], "Mine alone", DEFAULT_ANSWER)
    await expect(box(first)).to_have_value("")
