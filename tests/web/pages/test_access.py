"""By keyboard, with a screen reader, in the dark and on a phone."""

import pytest
from playwright.async_api import expect

from harness.browser import accessibility_faults
from harness.model import DEFAULT_ANSWER, Call, Hold, HttpError, Say
from tests.web.pages.site import (
    DESKTOP,
    PHONE,
    attach,
    box,
    button,
    gated_refund,
    inbox,
    said,
    shows,
    transcript,
    write,
)

pytestmark = pytest.mark.asyncio(loop_scope="session")

NEED_NAMES = {"button", "link", "textbox", "searchbox", "combobox", "tab", "radio", "image"}


async def everything_has_a_name(page):
    devtools = await page.context.new_cdp_session(page)
    nodes = (await devtools.send("Accessibility.getFullAXTree"))["nodes"]
    controls = [node for node in nodes if node.get("role", {}).get("value") in NEED_NAMES]
    assert len(controls) > 3
    assert [node for node in controls if not node["name"].get("value", "").strip()] == []


async def tab_to(page, target, presses=40):
    await expect(target).to_be_visible()
    for _ in range(presses + 1):
        if await target.evaluate("(it) => it === document.activeElement"):
            return
        await page.keyboard.press("Tab")
    raise AssertionError(f"{presses} presses of Tab did not reach {target}.")


async def background(page):
    return await page.evaluate("() => getComputedStyle(document.body).backgroundColor")


async def test_a_turn_and_its_approval_need_only_the_keyboard(start, model):
    refund, paid = gated_refund()
    site = await start(refund)
    model.reply(Say("One moment."), Call("refund", {"cents": 5}))
    chat, console = await site.chat(), await site.console(conversation="")

    await expect(box(chat)).to_be_focused()
    await chat.evaluate(
        """() => {
          const live = document.querySelector("[aria-live=polite]");
          window.heard = new Set();
          new MutationObserver(() => heard.add(live.textContent)).observe(live, {childList: true});
        }"""
    )
    await chat.keyboard.type("Refund\n")
    await tab_to(console, console.get_by_role("navigation").get_by_role("link", name="Ada"))
    await console.keyboard.press("Enter")
    await expect(button(transcript(console), "Approve")).to_be_visible()
    await everything_has_a_name(console)
    await tab_to(console, console.get_by_role("tab", name="Transcript"))
    for view in ("Context", "Causes"):
        await console.keyboard.press("ArrowRight")
        await expect(console.get_by_role("tabpanel", name=view)).to_be_visible()
        await everything_has_a_name(console)
    await tab_to(console, inbox(console).get_by_label("Reason"))
    await console.keyboard.type("Enter here decides nothing\n")
    await tab_to(console, button(inbox(console), "Approve"))
    await console.keyboard.press("Space")

    await shows([chat], "Refund", "One moment.", DEFAULT_ANSWER)
    await everything_has_a_name(chat)
    assert f"Assistant: {DEFAULT_ANSWER}" in await chat.evaluate("() => [...heard]")
    assert paid == [5]

    light = await background(chat)
    await chat.emulate_media(color_scheme="dark")
    assert await background(chat) != light
    await button(chat, "Switch between light and dark").press("Enter")
    assert await background(chat) == light


async def test_both_pages_fit_a_phone(start, model):
    refund, paid = gated_refund()
    site, wide = await start(refund), "w" * 200
    model.reply(Say(f"{wide}\n\n```\n{wide}\n```"), Call("refund", {"cents": 5, "memo": wide}))
    chat = await site.chat(device=PHONE, name=wide)
    console = await site.console(conversation="", device=PHONE)

    async def fits(page):
        widths = "(all) => all.map((it) => it.scrollWidth - it.clientWidth)"
        scrollers = page.locator("html, .scroller, .scrolls, .items")
        assert set(await scrollers.evaluate_all(widths)) == {0}

    await box(chat).fill(wide)
    await button(chat, "Send").tap()
    await expect(said(chat).locator("pre")).to_be_visible()
    await expect(button(chat, "Send")).to_be_in_viewport(ratio=1)
    await fits(chat)
    await expect(button(inbox(console), "Approve")).to_be_in_viewport(ratio=1)
    await fits(console)
    await inbox(console).get_by_role("link").tap()
    await button(transcript(console), "Approve").tap()
    await expect(said(console).last).to_have_text(DEFAULT_ANSWER)
    for view in ("Transcript", "Context", "Causes"):
        await console.get_by_role("tab", name=view).tap()
        await expect(console.get_by_role("tabpanel", name=view)).to_be_visible()
        await fits(console)
    await button(console, "Conversations").tap()
    await expect(console.get_by_label("Filter conversations")).to_be_visible()
    await fits(console)
    assert paid == [5]


async def test_the_box_is_a_few_presses_away_however_long_the_conversation(start):
    site = await start()
    ada = await site.node.join("ada")
    for number in range(40):
        await ada.ok("append-message", conversation=f"c{number}", content="Hello")
        await ada.ask(f"See https://shop.test/{number}")
    chat, console = await site.chat(), await site.console()
    for page in (chat, console):
        await expect(said(page).last).to_have_text(DEFAULT_ANSWER)

    await button(chat, "Your conversations").focus()
    await tab_to(chat, box(chat), presses=15)
    await tab_to(console, button(console, "Skip to the message box"), presses=1)
    await console.keyboard.press("Enter")
    await expect(box(console)).to_be_focused()
    await button(console, "Skip to the inbox").press("Enter")
    await expect(inbox(console).get_by_role("group", name="Waiting")).to_be_focused()
    await button(console, "Skip to the inbox").focus()
    await tab_to(console, box(console), presses=20)


async def test_the_focus_stays_near_when_its_button_goes(start, model):
    refund, _ = gated_refund(roles=["user", "operator"], allow_self=True)
    site = await start(refund)
    model.reply(Call("refund", {"cents": 5}), Call("refund", {"cents": 6}))
    model.reply(Say("One "), Hold())
    model.reply(Say("Two "), Hold())
    chat, console = await site.chat(), await site.console()

    await write(chat, "Refund both")
    for page, left in ((chat, 2), (console, 1)):
        await expect(button(transcript(page), "Approve")).to_have_count(left)
        await button(transcript(page), "Approve").first.press("Enter")
        await expect(button(transcript(page), "Approve")).to_have_count(left - 1)
        await expect(page.locator(".scroller:focus-within")).to_be_visible()

    for page, text in ((chat, "One"), (console, "Two")):
        await expect(said(page).last).to_have_text(text)
        await button(page, "Stop").press("Enter")
        await expect(box(page)).to_be_focused()
        await write(chat, "Go on")

    for name in ("Take over", "Hand back"):
        await button(console, name).press("Enter")
        await expect(button(console, name)).to_be_hidden()
        await expect(box(console)).to_be_focused()


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("device", [DESKTOP, PHONE], ids=["desktop", "phone"])
async def test_axe_core_finds_nothing(start, model, tabs, scheme, device):
    refund, _ = gated_refund()
    site = await start(refund, limits={"record_bytes": 4096})
    device = device | {"color_scheme": scheme}
    model.reply(HttpError(401))
    model.reply(Say("### Steps\n\n| A | B |\n|---|---|\n| `1` | www.shop.test |\n\n```\nls\n```"))
    model.reply(Call("refund", {"cents": 5}))
    chat, console = await site.chat(device=device), await site.console(device=device)

    async def passes(*pages):
        for page in pages:
            assert await accessibility_faults(page) == {}

    await passes(chat, console, await tabs.open(site.url, **device))
    await write(chat, "How?")
    await button(chat, "Try again").click()
    await expect(said(chat).locator("table")).to_be_visible()
    await write(chat, "Refund")
    await write(console, "A note")
    await expect(button(transcript(console), "Approve")).to_be_visible()
    await write(chat, "y " * 2500)
    await attach(chat, "order.txt")
    await expect(button(chat, "Discard")).to_be_visible()
    await passes(chat, console)
    for view in ("Context", "Causes"):
        await console.get_by_role("tab", name=view).click()
        await expect(console.get_by_role("tabpanel", name=view)).to_be_visible()
        await passes(console)
    await button(console, "Skip to the inbox").press("Enter")
    await button(chat, "Your conversations").click()
    await expect(chat.locator(".item")).to_be_visible()
    await passes(chat, console)
