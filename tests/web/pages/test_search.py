"""Search in both lists, and a hit that opens at its record."""

import asyncio
import re

import pytest
from playwright.async_api import expect

from harness.browser import accessibility_faults
from harness.model import Call, Say
from harness.serving import serving
from harness.waiting import eventually
from tests.web.pages.site import PHONE, button, held_deploy, own_site, said, shows, transcript

pytestmark = pytest.mark.asyncio(loop_scope="session")

SEARCHES = re.compile("/v1/search")


def search_box(page):
    return page.get_by_role("searchbox")


def hits(page):
    return page.get_by_role("group", name="Found in conversations").locator(".item")


def marked(page):
    return transcript(page).locator("[aria-current]")


async def indexed(site, word):
    """The index follows the log, so give it a word that was written last."""

    async def is_found():
        return (await site.node.get("/v1/search", q=word))["results"]

    await eventually(is_found)


async def find(page, text):
    if not await search_box(page).count():
        await button(page, "Your conversations").click()
    await search_box(page).fill(text)


async def opens_at(page, text):
    await expect(marked(page)).to_contain_text(text)
    await expect(marked(page)).to_be_in_viewport(ratio=1)


async def test_a_hit_far_back_opens_at_its_message_and_loads_little_before_it(start):
    site = await start()
    ada = await site.node.connect("ada", name="Ada")
    for number in range(500):
        text = "My <b>Zürich</b> order" if number == 370 else f"Filler {number}"
        await ada.ok("append-message", conversation="old", content=text)
    await indexed(site, "499")
    console, chat = await site.console(conversation=""), await site.chat(device=PHONE)

    for page in (console, chat):
        await find(page, "zurich")
        await expect(hits(page)).to_contain_text(["My <b>Zürich</b> order"])
        await expect(hits(page).locator("mark")).to_have_text(["Zürich"])
        await hits(page).dblclick()
        await opens_at(page, "Zürich")
        await page.reload()
        await opens_at(page, "Zürich")
        # The hit and the 129 after it, and a page or two for being near the top.
        assert await said(page).count() <= 330
    await expect(marked(chat)).to_be_focused()

    await find(console, "filler")
    await expect(hits(console)).to_have_count(20)
    await button(console, "Show more results").press("Enter")
    await expect(hits(console)).to_have_count(40)
    await console.keyboard.press("ArrowDown")
    await console.keyboard.press("Enter")
    await opens_at(console, "Filler 479")


async def test_a_hit_is_shown_in_a_fold_in_an_earlier_version_and_when_withdrawn(start, model):
    deploy, started, finish = held_deploy(visible=True)
    site = await start(deploy)
    ada = await site.node.join("ada")
    for cluster in ("north", "quokka", "south"):
        model.reply(Call("deploy", {"cluster": cluster, "hold": cluster == "south"}))
    model.reply(Say("Deployed."))
    await ada.ok("send-message", id="first", content="Deploy the wombat")
    await eventually(lambda: "south" in started)
    await ada.ok("send-message", id="second", content="And the numbat")
    await ada.ok("withdraw-message", message="second")
    finish.set()
    await ada.record("run-ended")
    await ada.ok("send-message", supersedes="first", content="Deploy the dingo")
    await indexed(site, "dingo")

    for page in (await site.console(), await site.chat()):
        for word in ("quokka", "numbat", "wombat", "dingo"):
            await find(page, word)
            await hits(page).filter(has=page.locator("mark", has_text=word)).click()
            await opens_at(page, word)
            await expect(marked(page).get_by_text(word)).to_be_visible()
        await expect(transcript(page)).not_to_contain_text("wombat")
        assert await accessibility_faults(page) == {}
    await button(page, "Your conversations").click()
    await expect(hits(page)).to_contain_text(["dingo"])
    assert await accessibility_faults(page) == {}


async def test_an_excerpt_goes_with_its_record_even_if_its_reply_was_on_the_way(start):
    site = await start()
    ada, olga = await site.node.join("ada"), await site.node.connect("olga", "operator")
    for secret in ("Xyzzy", "Plugh", "kept"):
        await ada.ok("append-message", id=secret, content=f"My card is {secret}")
    await indexed(site, "kept")
    pages = console, chat = await site.console(conversation=""), await site.chat()
    answered, go_on = asyncio.Event(), asyncio.Event()

    async def hold(route):
        response = await route.fetch()
        answered.set()
        await go_on.wait()
        await route.fulfill(response=response)

    await console.route(SEARCHES, hold, times=1)
    for page in pages:
        await find(page, "card")
    await expect(hits(chat)).to_have_count(3)
    await answered.wait()
    await olga.ok("redact", record="Xyzzy")
    go_on.set()
    for page in pages:
        await expect(hits(page)).to_contain_text(["kept", "Plugh"])
        await expect(page.locator("body")).not_to_contain_text("Xyzzy")

    await olga.ok("redact", record="kept")
    for page in pages:
        await expect(hits(page).locator(".excerpt")).to_have_text(["My card is Plugh"])
        await expect(page.locator("body")).not_to_contain_text("kept")
    async with site.node.http("shop", "app") as http:
        (await http.delete("/v1/conversations/c")).raise_for_status()
    for page in pages:
        await expect(page.locator("body")).not_to_contain_text("Plugh")


async def test_titles_are_still_found_with_no_index_and_an_outage_is_named(start):
    site = await start()
    ada = await site.node.join("ada")
    await ada.ok("append-message", content="About my refund")
    await ada.ok("append-message", content="Hello?")
    await ada.ok("update-conversation", title="Refunds")
    await indexed(site, "refunds")

    def refuse(status, code):
        return lambda route: route.fulfill(status=status, json={"code": code, "message": code})

    for page in (await site.console(conversation=""), await site.chat()):
        await page.route(SEARCHES, refuse(400, "no_search"))
        await find(page, "nothing")
        await expect(page.get_by_text("Nothing matches.")).to_be_visible()
        await find(page, "refu")
        await expect(page.locator(".item b")).to_have_text(["Refunds"])
        await expect(page.get_by_text("can't be searched")).to_have_count(0)

        await page.route(SEARCHES, refuse(503, "unavailable"))
        await find(page, "refund")
        await expect(page.get_by_text("Messages can't be searched just now.")).to_be_visible()
        await expect(page.locator(".item b")).to_have_text(["Refunds"])
        await page.unroute(SEARCHES)
        await button(page, "Try again").click()
        await hits(page).click()
        await shows([page], "About my refund", "Hello?")
        await opens_at(page, "About my refund")


async def test_the_element_searches_through_an_ime_and_drops_a_late_reply(start, stack, tabs):
    site = await start()
    ada = await site.node.connect("ada")
    for text in ("注文はどこですか", "A parcel", "Thanks"):
        await ada.ok("append-message", conversation="c", content=text)
    await indexed(site, "thanks")
    html = '<talkway-chat launcher open token-url="/my/token"></talkway-chat>'
    page = await tabs.open(await stack.enter_async_context(serving(own_site(site.url, html))))
    held = asyncio.Queue()
    await page.route(re.compile("q=parcel"), lambda route: held.put_nowait(route))
    await find(page, "parcel")
    late = await held.get()

    await search_box(page).press("Escape")
    await expect(search_box(page)).to_have_value("")
    ime = await page.context.new_cdp_session(page)
    await ime.send(
        "Input.imeSetComposition", {"text": "ちゅ", "selectionStart": 2, "selectionEnd": 2}
    )
    await ime.send("Input.insertText", {"text": "注文"})
    await expect(hits(page).locator("mark")).to_have_text(["注文"])
    await late.continue_()

    await hits(page).press("Enter")
    await opens_at(page, "注文はどこですか")
