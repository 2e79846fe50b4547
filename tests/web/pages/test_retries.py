"""What a page reads by itself, it reads again after a failure."""

import json

import pytest
from playwright.async_api import expect

from harness.gateway import token
from tests.web.pages.site import DESKTOP, button, shows
from tests.web.pages.test_context import pad, section

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def reloaded_with_one_failure(page, path):
    failed = []

    async def fail(route):
        failed.append(route.request.url)
        await route.fulfill(status=502, body="Bad gateway")

    await page.route(f"**/v1/{path}", fail, times=1)
    await page.reload()
    return failed


async def test_the_context_tab_gets_its_old_records(start, tabs):
    site = await start(context={"max_messages": 2, "recall_tokens": 2000})
    ada = await site.node.join("ada")
    await ada.ok("append-message", content="We deploy on Thursday night.")
    await pad(ada)
    await ada.ask("When do we deploy?")
    failed = []

    def failing_twice(socket):
        server = socket.connect_to_server()

        def forward(text):
            frame = json.loads(text)
            if frame["type"] == "history" and len(failed) < 2:
                failed.append(frame)
                error = {"code": "internal", "message": "It failed.", "retryable": False}
                socket.send(json.dumps({"type": "error", "id": frame["id"], **error}))
            else:
                server.send(text)

        socket.on_message(forward)

    page = await tabs.open("about:blank", **DESKTOP)
    await page.route_web_socket("**/v1/ws", failing_twice)
    await page.goto(f"{site.url}/console#token={token('olga', 'operator')}&conversation=c")
    await page.get_by_role("tab", name="Context").click()

    await expect(section(page, "Recalled")).to_contain_text("Thursday night")
    assert len(failed) == 2


async def test_the_console_gets_the_agents_to_hand_over_to(start):
    site = await start(agents={"billing": {}})
    await (await site.node.connect("ada")).ok("append-message", content="Hello")
    page = await site.console()
    await expect(button(page, "Hand to an agent")).to_be_visible()

    failed = await reloaded_with_one_failure(page, "agents")

    await expect(button(page, "Hand to an agent")).to_be_visible()
    assert failed


async def test_a_chat_that_may_create_nothing_finds_the_latest_conversation(start):
    site = await start()
    await (await site.node.connect("ada")).ok("append-message", content="Hello")
    page = await site.chat(conversation=None, conversations=["c"])
    await shows([page], "Hello")
    await page.evaluate(
        "localStorage.clear(); for (const key of Object.keys(sessionStorage))"
        " if (key.startsWith('talkway:conversation')) sessionStorage.removeItem(key)"
    )

    failed = await reloaded_with_one_failure(page, "conversations?limit=1")

    await shows([page], "Hello")
    assert failed
