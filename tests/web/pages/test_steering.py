"""Writing while the agent works: steering it, or queueing for afterwards."""

import pytest
from playwright.async_api import expect

from harness.browser import accessibility_faults
from harness.model import DEFAULT_ANSWER, Call, Hold, Say
from harness.waiting import eventually
from tests.web.pages.site import (
    PHONE,
    back_online,
    behind_a_proxy,
    box,
    button,
    connection,
    gated_refund,
    held_deploy,
    inbox,
    message,
    shows,
    transcript,
    write,
)

pytestmark = pytest.mark.asyncio(loop_scope="session")

UNREAD = "The assistant asked before it had read this:"


async def answering(page, model, *then):
    """Starts an answer, and gives what holds it."""
    model.reply(Say("One "), hold := Hold(), Say("moment."), *then)
    await write(page, "Deploy")
    await shows([page], "Deploy", "One")
    return hold


async def queue(page, text):
    await write(page, text)
    await expect(message(page, text)).to_contain_text("Queued")


async def outcomes(site):
    return [it["outcome"] for it in await site.node.records() if it["kind"] == "run-ended"]


async def test_a_message_that_is_sent_now_is_stored_and_then_read_inside_the_run(start, model):
    deploy, started, _ = held_deploy()
    site = await start(deploy)
    pages = chat, console = await site.chat(device=PHONE), await site.console()
    hold = await answering(chat, model, Call("deploy"))
    model.reply(Say("Staging it is."), Call("deploy", {"cluster": "staging"}))
    model.reply(Say("Done."))
    await queue(chat, "And the bill?")

    await box(chat).fill("No, staging")
    await expect(chat.get_by_text("This will wait until the answer is finished.")).to_be_visible()
    await expect(button(chat, "Stop")).to_be_in_viewport(ratio=1)
    assert await accessibility_faults(chat) == {}
    await button(chat.locator(".composer"), "Send now").tap()
    await expect(message(chat, "No, staging")).to_contain_text("Sent, not read yet")
    await chat.reload()
    for page in pages:
        await expect(message(page, "No, staging")).to_contain_text("Sent, not read yet")
    hold.release()

    for page in pages:
        await expect(message(page, "No, staging")).to_contain_text("Read by the assistant")
        await expect(transcript(page).locator(".call").first).to_contain_text(
            "SkippedA new message came before it started."
        )
    run = "Deploy", "One moment.", "No, staging", "Staging it is.", "Done."
    await shows(pages, *run, "And the bill?", DEFAULT_ANSWER)
    assert started == ["staging"]
    await console.get_by_role("tab", name="Causes").click()
    await console.get_by_label("Turn", exact=True).select_option(index=0)
    await expect(console.get_by_label("Records of the turn")).to_contain_text("Took a message")


@pytest.mark.parametrize(
    ("setting", "says", "enter", "alt_enter"),
    [
        ("queue", "will wait until", "Queued", "not read yet"),
        ("steer", "before its next step", "not read yet", "Queued"),
    ],
)
async def test_enter_follows_the_setting_and_alt_enter_sends_the_other_way(
    start, model, setting, says, enter, alt_enter
):
    site = await start(context={"when_busy": setting})
    chat = await site.chat()
    await answering(chat, model)

    for text, key, status in [("First", "Enter", enter), ("Second", "Alt+Enter", alt_enter)]:
        await box(chat).fill(text)
        await expect(chat.locator(".composer")).to_contain_text(says)
        await box(chat).press(key)
        await expect(message(chat, text)).to_contain_text(status)


async def test_only_whoever_the_run_acts_for_is_offered_to_steer_it(start, model):
    site = await start(context={"when_busy": "steer"})
    chat, console = await site.chat(), await site.console()
    await answering(chat, model)

    await console.get_by_role("radio", name="Ask the agent").click()
    await box(console).fill("From staff")
    await expect(console.locator(".ways")).to_have_text(
        "This will wait until the answer is finished."
    )
    await queue(console, "From staff")

    await expect(message(console, "From staff").locator("footer")).to_have_text("QueuedWithdraw")
    await expect(message(chat, "From staff").locator("footer")).to_have_text("Queued")


async def test_a_queued_message_is_edited_hurried_or_withdrawn_and_the_run_goes_on(start, model):
    site = await start()
    chat = await site.chat()
    pages = chat, tab, console = chat, await site.chat(beside=chat), await site.console()
    hold = await answering(chat, model)
    for text in ("Typo", "Never mind", "Urgent"):
        await queue(chat, text)

    await button(message(chat, "Typo"), "Edit").click()
    await expect(box(tab)).to_have_value("Typo")
    await write(tab, "Mended")
    await shows(pages, "Deploy", "One", "Mended", "Never mind", "Urgent")
    await expect(message(chat, "Mended")).to_contain_text("edited")
    await button(message(chat, "Never mind"), "Withdraw").dblclick()
    await shows(pages, "Deploy", "One", "Mended", "Urgent")
    await button(message(chat, "Urgent"), "Send now").dblclick()
    await expect(tab.locator(".delivery .pill")).to_have_text(["Queued", "Sent, not read yet"])
    await expect(message(tab, "Urgent")).not_to_contain_text("edited")
    await expect(transcript(console)).to_contain_text("Ada sent a waiting message again")

    await console.get_by_text("Ada withdrew a waiting message").click()
    await expect(transcript(console).get_by_text("Never mind")).to_be_visible()
    await expect(transcript(chat)).not_to_contain_text("Never mind")
    withdrawn = next(it for it in await site.node.records() if "Never mind" in str(it))
    await (await site.node.connect("shop", "app")).ok("redact", record=withdrawn["id"])
    await expect(transcript(console)).not_to_contain_text("Never mind")

    hold.release()
    await expect(transcript(chat).locator(".delivery", has_text="Queued")).to_have_count(0)
    await expect(button(chat, "Stop")).to_be_hidden()
    heard = [each.text for each in model.prompts[-1].messages if each.role == "user"]
    assert sorted(heard) == ["Deploy", "Mended", "Urgent"]
    assert set(await outcomes(site)) == {"completed"}
    await expect(chat.locator(".toasts")).to_be_empty()


async def test_an_edit_of_a_message_that_is_taken_meanwhile_becomes_a_new_one(start, model):
    site = await start()
    chat = await site.chat()
    hold = await answering(chat, model)
    model.reply(Say("About "), second := Hold(), Say("Monday."))
    await queue(chat, "Monday?")
    await button(message(chat, "Monday?"), "Edit").click()
    await box(chat).fill("Or Tuesday?")

    hold.release()
    await expect(chat.get_by_text("this will be sent as a new one")).to_be_visible()
    await chat.reload()
    await expect(chat.get_by_text("this will be sent as a new one")).to_be_visible()
    await queue(chat, "Or Tuesday?")
    await button(message(chat, "Monday?"), "Edit").click()
    await expect(chat.get_by_text("This edit will stop the current answer")).to_be_visible()
    second.release()

    so_far = "Deploy", "One moment.", "Monday?", "About Monday."
    await shows([chat], *so_far, "Or Tuesday?", DEFAULT_ANSWER)


async def test_an_edit_that_an_outage_held_back_never_ends_the_run_that_took_its_message(
    start, model, stack
):
    site = await start()
    proxy = await behind_a_proxy(site, stack)
    chat = await site.chat()
    hold = await answering(chat, model)
    model.reply(Say("About "), second := Hold(), Say("Monday."))
    await queue(chat, "Monday?")
    await button(message(chat, "Monday?"), "Edit").click()
    proxy.cut()
    await expect(connection(chat)).to_have_text("Reconnecting…")
    await write(chat, "Tuesday?")
    hold.release()
    await eventually(second.reached.is_set)
    proxy.restore()
    await back_online(chat)

    await expect(message(chat, "Tuesday?")).to_contain_text("The conversation has moved on")
    await button(chat, "Put back in the box").click()
    await queue(chat, "Tuesday?")
    second.release()
    await shows(
        [chat], "Deploy", "One moment.", "Monday?", "About Monday.", "Tuesday?", DEFAULT_ANSWER
    )


async def test_send_now_under_a_message_that_is_being_edited_sends_the_edit(start, model):
    chat = await (await start()).chat()
    await answering(chat, model)
    await queue(chat, "Use production")
    await button(message(chat, "Use production"), "Edit").click()
    await box(chat).fill("Use staging")

    await button(transcript(chat), "Send now").click()

    await expect(message(chat, "Use staging")).to_contain_text("Sent, not read yet")
    await shows([chat], "Deploy", "One", "Use staging")
    await expect(box(chat)).to_have_value("")


async def test_an_unsent_edit_stands_in_its_messages_place(start, model, stack):
    site = await start()
    proxy = await behind_a_proxy(site, stack)
    chat = await site.chat()
    await answering(chat, model)
    for text in ("Typo", "Last"):
        await queue(chat, text)
    proxy.cut()
    await expect(connection(chat)).to_have_text("Reconnecting…")

    await button(message(chat, "Typo"), "Edit").click()
    await write(chat, "Mended")

    await shows([chat], "Deploy", "One", "Mended", "Last")
    proxy.restore()
    await back_online(chat)
    await expect(message(chat, "Mended")).to_contain_text("Queued")


async def test_a_send_now_that_comes_too_late_holds_no_later_message_back(start, model, stack):
    site = await start()
    proxy = await behind_a_proxy(site, stack)
    chat = await site.chat()
    hold = await answering(chat, model)
    model.reply(Say("About "), second := Hold())
    await queue(chat, "Monday?")
    proxy.cut()
    await expect(connection(chat)).to_have_text("Reconnecting…")
    await button(message(chat, "Monday?"), "Send now").click()
    await write(chat, "Tuesday?")

    hold.release()
    await eventually(second.reached.is_set)
    proxy.restore()
    await back_online(chat)

    await expect(message(chat, "Tuesday?")).to_contain_text("Queued")


async def test_a_message_that_was_queued_pages_ago_is_there_after_a_reload(start, model):
    deploy, *_ = held_deploy()
    chat = await (await start(deploy)).chat()
    hold = await answering(chat, model, Call("deploy"))
    for _ in range(10):
        model.reply(Say("A line.\n\n" * 20), *(Call("deploy") for _ in range(8)))
    model.reply(Say("Nearly."), Hold())
    await queue(chat, "And the bill?")
    hold.release()
    await expect(message(chat, "Nearly.")).to_be_visible()

    await chat.reload()

    await expect(button(message(chat, "And the bill?"), "Withdraw")).to_be_in_viewport()


async def test_a_screen_reader_hears_what_enter_does_and_that_the_message_was_read(start, model):
    deploy, *_ = held_deploy()
    chat = await (await start(deploy)).chat()
    hold = await answering(chat, model, Call("deploy"))
    model.reply(Hold())
    await chat.evaluate("""() => {
        window.heard = "";
        for (const region of document.querySelectorAll("[aria-live=polite]")) {
            const observer = new MutationObserver(() => (heard += region.textContent));
            observer.observe(region, { childList: true });
        }
    }""")

    await box(chat).fill("No, staging")
    await box(chat).press("Alt+Enter")
    await expect(message(chat, "No, staging")).to_contain_text("not read yet")
    hold.release()

    await expect(message(chat, "No, staging")).to_contain_text("Read by the assistant")
    heard = await chat.evaluate("heard")
    assert "This will wait until the answer is finished." in heard
    assert "Read by the assistant" in heard


async def test_the_way_to_send_outlives_an_expired_token(start, model, stack):
    site = await start()
    model.reply(Say("One "), Hold())
    await (await site.node.connect("ada")).ok("send-message", content="Deploy")
    proxy = await behind_a_proxy(site, stack)
    old = await site.chat(lifetime_s=8)
    await shows([old], "Deploy", "One")
    proxy.stall()
    await box(old).fill("No, staging")
    await box(old).press("Alt+Enter")
    await (await site.node.connect("eve", lifetime_s=8)).closed()
    proxy.drop()
    proxy.restore()
    await expect(old.get_by_role("main")).to_contain_text("This link no longer works")

    new = await site.chat(beside=old)
    await expect(message(new, "No, staging")).to_contain_text("Sent, not read yet")


async def test_a_steering_message_shows_beside_an_open_approval_everywhere(start, model):
    refund, paid = gated_refund(roles=["operator", "user"], allow_self=True)
    site = await start(refund)
    model.reply(Call("refund", {"cents": 500}))
    chat, console = await site.chat(), await site.console()
    await write(chat, "Refund me")
    await inbox(console).get_by_label("Reason").fill("Half typed")
    cards = [
        scope.get_by_role("group", name=UNREAD)
        for scope in (inbox(console), *map(transcript, (console, chat)))
    ]

    for text in ("<b>Only</b> half", "x" * 600):
        await box(chat).fill(text)
        await box(chat).press("Alt+Enter")
    for card in cards:
        await expect(card.get_by_role("blockquote")).to_have_text(
            ["<b>Only</b> half", "x" * 500 + "…"]
        )
    await expect(inbox(console).get_by_label("Reason")).to_have_value("Half typed")
    await button(message(chat, "xxx"), "Withdraw").click()
    await console.reload()
    for card in cards:
        await expect(card.get_by_role("blockquote")).to_have_text(["<b>Only</b> half"])
    assert await accessibility_faults(console) == {}

    await button(inbox(console), "Approve").press("Enter")
    await expect(message(chat, "half")).to_contain_text("Read by the assistant")
    for card in cards:
        await expect(card).to_have_count(0)
    assert paid == [500]
