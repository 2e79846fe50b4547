"""The main scenes as deployed: two processes on one Redis behind nginx, in each browser."""

import httpx
import pytest
from playwright.async_api import expect

from harness.browser import chromium, firefox
from harness.gateway import NodeProcess, settings_for, token
from harness.model import Call, Hold, Say
from harness.nginx import nginx
from harness.redis import RedisServer
from harness.serving import serving
from harness.tools import endpoint
from harness.waiting import eventually, free_port
from tests.web.pages.site import (
    DESKTOP,
    button,
    connection,
    inbox,
    own_site,
    shows,
    transcript,
    write,
)

pytestmark = [pytest.mark.asyncio(loop_scope="session"), pytest.mark.timeout(300)]

ELEMENT = '<talkway-chat token-url="/my/token" conversation="c"></talkway-chat>'


async def has_a_socket(node):
    async with httpx.AsyncClient(verify=False) as http:
        return "\ntalkway_sockets 1" in (await http.get(f"{node.url}/metrics")).text


async def opened(tabs, url):
    page = await tabs.open(url, ignore_https_errors=True, reduced_motion="reduce", **DESKTOP)
    await expect(connection(page)).to_have_text("Connected")
    return page


@pytest.mark.parametrize("front_end", ["page", "element"])
@pytest.mark.parametrize("engine", [chromium, firefox])
async def test_a_conversation_goes_on_when_its_node_is_killed_in_mid_answer(
    tmp_path, model, stack, engine, front_end
):
    tabs = await stack.enter_async_context(engine())
    shop, site_port = await stack.enter_async_context(endpoint()), free_port()
    refund = {"name": "refund", "description": "Pays money back.", "url": shop.url}
    tables = settings_for(
        tmp_path,
        model,
        store=stack.enter_context(RedisServer(tmp_path)).url,
        server={"allowed_origins": [f"http://127.0.0.1:{site_port}"]},
        tools=[refund | {"approval": {"roles": ["operator"]}}],
        runs={"lease_s": 5},
    )
    doomed, survivor = (stack.enter_context(NodeProcess(tmp_path, tables)) for _ in range(2))
    url, _ = await stack.enter_async_context(nginx(tmp_path, doomed.url, survivor.url))
    site_url = await stack.enter_async_context(serving(own_site(url, ELEMENT), port=site_port))

    # The customer is on one node, and the operator on the other.
    await doomed.start()
    link = f"{url}/chat#conversation=c&token={token('ada', name='Ada')}"
    chat = await opened(tabs, link if front_end == "page" else site_url)
    await survivor.start()
    link = f"{url}/console#conversation=c&token={token('olga', 'operator', name='Olga')}"
    console = await opened(tabs, link)
    while not await has_a_socket(survivor):
        await console.reload()
        await expect(connection(console)).to_have_text("Connected")
    pages = chat, console

    model.reply(Say("Let me **ask "), streaming := Hold(), Say("first**."), Call("refund"))
    model.reply(Say("Refunded."))
    await write(chat, "My money?")
    for page in pages:
        await expect(transcript(page).get_by_role("strong")).to_have_text("ask")
    streaming.release()
    await button(inbox(console), "Approve").press("Enter")
    so_far = ["My money?", "Let me ask first.", "Refunded."]
    await shows(pages, *so_far)

    model.reply(Say("It takes "), cut_short := Hold())
    model.reply(Say("It takes three days."))
    model.reply(Say("A person will come."))
    await expect(button(chat, "Stop")).to_be_hidden()
    await write(chat, "When?")
    await shows(pages, *so_far, "When?", "It takes")
    survivor.pause()  # Or the outage would be over before anyone could write.
    doomed.kill()
    await eventually(cut_short.closed.is_set)
    await expect(connection(chat)).to_have_text("Reconnecting…")
    await write(chat, "A person, please")
    await expect(chat.get_by_text("Sends when you are back online")).to_be_visible()
    survivor.unpause()
    so_far += ["When?", "It takes", "It takes three days.", "A person, please"]
    await shows(pages, *so_far, "A person will come.")
    await expect(transcript(chat)).to_contain_text("Interrupted")

    await button(console, "Take over").click()
    await expect(console.get_by_role("radio", name="Reply")).to_be_checked()
    await write(console, "Here I am: www.shop.test/help")
    await expect(transcript(chat).get_by_role("link", name="www.shop.test/help")).to_be_visible()
    await chat.reload()
    await shows(pages, *so_far, "A person will come.", "Here I am: www.shop.test/help")
    assert (len(shop.requests), tabs.faults) == (1, [])
