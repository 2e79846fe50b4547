"""What someone meets who first puts the pages and the element to work."""

import pytest
from playwright.async_api import expect

from harness.gateway import token
from harness.serving import serving
from tests.web.pages.site import DESKTOP, PHONE, box, button, own_site

pytestmark = pytest.mark.asyncio(loop_scope="session")

LAUNCHER = '<talkway-chat token-url="/my/token" launcher></talkway-chat>'


async def logs(page, url, words):
    async with page.expect_console_message(lambda it: it.type == "error" and words in it.text):
        await page.goto(url)


@pytest.mark.parametrize("name", ["chat", "console"])
async def test_a_page_logs_why_its_token_was_refused(start, tabs, name):
    site = await start(auth={"issuer": "shop"})
    link = f"{site.url}/{name}#token={token('olga', 'operator')}"
    await logs(await tabs.open("about:blank"), link, "iss")


async def test_the_element_logs_a_token_attribute_and_a_page_that_is_a_file(start, tabs, tmp_path):
    site, page = await start(), await tabs.open("about:blank")
    script = f'<script type="module" src="{site.url}/web/talkway-chat.js"></script>'
    for attribute, words in [("token=a.b.c", "not an attribute"), ("token-url=/t", "be a file")]:
        (file := tmp_path / "index.html").write_text(f"{script}<talkway-chat {attribute}>")
        await logs(page, file.as_uri(), words)
        await expect(page.get_by_text("Sign in to chat")).to_be_visible()


async def test_the_console_names_its_tenant(start):
    page = await (await start()).console(tenant="<b>acme", conversation=None)
    await expect(page.get_by_role("banner")).to_contain_text("Olga · <b>acme")


async def test_the_bubble_stays_as_it_was_left_unless_it_would_cover_the_page(start, stack, tabs):
    url = await stack.enter_async_context(serving(own_site((await start()).url, LAUNCHER)))
    page = await tabs.open(url, **DESKTOP)

    async def reloads_shut():
        await page.reload()
        await expect(button(page, "Open the chat")).to_be_visible()

    await button(page, "Open the chat").click()
    await page.reload()
    await expect(box(page)).to_be_visible()
    await expect(box(page)).not_to_be_focused()
    await button(page, "Close the chat").click()
    await reloads_shut()

    await button(page, "Open the chat").click()
    await page.locator("talkway-chat").evaluate("(it) => (it.open = false)")
    await reloads_shut()

    await button(page, "Open the chat").click()
    await page.set_viewport_size(PHONE["viewport"])
    await reloads_shut()
