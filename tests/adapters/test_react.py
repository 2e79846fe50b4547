"""examples/react-chat in Chromium, and with it the React hook. An operator watches natively."""

import contextlib
import subprocess
from urllib.parse import urlencode, urlsplit

import pytest
from playwright.async_api import expect
from starlette.staticfiles import StaticFiles

from tests.adapters.scenes import BY_THE_USER, PNG, ROLLBACK
from tests.support import node as npm
from tests.support.browser import chromium
from tests.support.gateway import token
from tests.support.model import DEFAULT_ANSWER, Call, Hold, Say, said_to
from tests.support.peer import text_of
from tests.support.programs import program
from tests.support.proxy import Proxy
from tests.support.serving import serving

EXAMPLE = npm.ROOT / "examples/react-chat"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    target = tmp_path_factory.mktemp("react-chat")
    build = [program("npm"), "run", "build", "--", "--outDir", target]
    npm.install(EXAMPLE)
    subprocess.run(build, cwd=EXAMPLE, check=True)
    return target


@pytest.fixture
async def app(built, start):
    """Starts a gateway behind a faulty proxy, and the app on an origin of its own."""

    async def start_app(policy=None, **tables):
        site = await stack.enter_async_context(
            serving(StaticFiles(directory=built, html=True), lifespan="off")
        )
        node = await start(policy, server={"allowed_origins": [site]}, **tables)
        proxy = await stack.enter_async_context(Proxy(urlsplit(node.url).port))
        gateway = f"http://127.0.0.1:{proxy.port}"
        link = urlencode({"gateway": gateway, "conversation": "c", "token": token("ada")})
        page = await tabs.open(f"{site}/#{link}")
        await expect(page.get_by_role("log")).to_have_attribute("aria-busy", "false")
        return node, proxy, page

    async with contextlib.AsyncExitStack() as stack:
        tabs = await stack.enter_async_context(chromium())
        yield start_app
        assert tabs.faults == []


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


async def send(page, text, name="Send"):
    await page.get_by_label("Message").fill(text)
    await button(page, name).click()


async def shows(page, *texts):
    await expect(page.locator("article p")).to_have_text(list(texts))


async def rests_with(page, *texts):
    await shows(page, *texts)
    await expect(button(page, "Regenerate")).to_be_visible()
    await shows(page, *texts)


async def test_other_people_arrive_live_and_stop_is_real(app, model):
    model.reply(Say("For the tab "), for_the_tab := Hold(), Say("too."))
    model.reply(Say("So far "), stopped := Hold())
    node, _, page = await app()
    tab, olga = await node.join("ada"), await node.join("olga", "operator", name="Olga")
    await tab.ok("send-message", content="From a tab")
    await shows(page, "From a tab", "For the tab")
    await olga.ok("append-message", content="Olga joins")
    await shows(page, "From a tab", "For the tab", "Olga joins")
    await page.reload()
    await shows(page, "From a tab", "For the tab", "Olga joins")
    for_the_tab.release()
    so_far = ["From a tab", "For the tab too.", "Olga joins"]
    await rests_with(page, *so_far)

    await send(page, "Count")
    await shows(page, *so_far, "Count", "So far")
    await button(page, "Stop").click()
    await olga.record("run-ended", outcome="cancelled")
    await stopped.closed.wait()

    await olga.ok("add-note", content="Never shown")
    await olga.ok("hand-over", to="human")
    await send(page, "Anyone?")
    await olga.record("user-message", nth=4)
    await olga.ok("reply", content="<b>Here</b>")
    await rests_with(page, *so_far, "Count", "So far", "Anyone?", "<b>Here</b>")
    await expect(page.get_by_role("heading").last).to_have_text("Olga")


async def test_attaching_editing_approving_and_a_tool_in_the_page(app, model, rollbacks):
    model.reply(Say("A picture."))
    model.reply(Say("An edit."))
    model.reply(Say("Once more."))
    model.reply(ROLLBACK, Call("locate"))
    _, _, page = await app(BY_THE_USER)
    image = {"name": "dot.png", "mimeType": "image/png", "buffer": PNG}
    await page.get_by_label("Attach").set_input_files(image)
    await send(page, "Look")
    await rests_with(page, "Look", "A picture.")
    await page.reload()
    await expect(page.get_by_alt_text("dot.png")).to_have_js_property("naturalWidth", 1)

    await button(page, "Edit").click()
    await send(page, "Look again", "Save")
    await rests_with(page, "Look again", "An edit.")
    await button(page, "Regenerate").click()
    await rests_with(page, "Look again", "Once more.")

    await send(page, "Roll back")
    await button(page, "Approve").click()
    await rests_with(page, "Look again", "Once more.", "Roll back", DEFAULT_ANSWER)
    await expect(page.locator(".tool small")).to_have_text(["done", "done"])
    assert rollbacks == ["secret-api"]
    assert "timeZone" in " ".join(said_to(model))


async def test_a_cut_connection_loses_and_repeats_nothing(app, model):
    model.reply(Say("Half "), hold := Hold(), Say("more "), later := Hold(), Say("and whole."))
    node, proxy, page = await app()
    olga = await node.join("olga", "operator")
    await send(page, "Go")
    await shows(page, "Go", "Half")
    proxy.cut()
    await expect(page.get_by_role("status")).to_have_text("reconnecting")
    hold.release()
    await olga.until(lambda: olga.streamed == "Half more ")
    proxy.restore()
    await shows(page, "Go", "Half more")
    later.release()
    await rests_with(page, "Go", "Half more and whole.")

    proxy.cut()
    async with page.expect_event("requestfailed", lambda request: "chat" in request.url):
        await send(page, "Offline")
    proxy.restore()
    await rests_with(page, "Go", "Half more and whole.", "Offline", DEFAULT_ANSWER)
    assert [text_of(record) for record in olga.records("user-message")] == ["Go", "Offline"]
    await expect(page.get_by_role("alert")).to_have_count(0)


async def test_older_pages_load_and_a_refused_message_stays(app):
    limits = {"frame_bytes": 8192, "record_bytes": 2048, "open_wait_bytes": 2048}
    node, _, page = await app(limits=limits)
    tab, lines = await node.join("ada"), [f"{n} " + "x" * 1000 for n in range(9)]
    for line in lines:
        await tab.ok("append-message", content=line)
    await expect(page.locator("article p").last).to_have_text(lines[-1])
    await button(page, "Older messages").click()
    await shows(page, *lines)

    await send(page, "y" * 3000)
    await expect(page.get_by_role("alert")).to_contain_text("The limit is 2048.")
    await tab.ok("append-message", content="Later")
    await shows(page, *lines, "Later", "y" * 3000)


@pytest.mark.parametrize("offline", [False, True], ids=["live", "offline"])
async def test_what_is_erased_leaves_the_page_also_while_an_answer_streams(app, model, offline):
    model.reply(Say("Noted."))
    model.reply(Say("So far "), hold := Hold(), Say("so good."))
    node, proxy, page = await app()
    olga = await node.join("olga", "operator")
    await send(page, "My card is 4111")
    await rests_with(page, "My card is 4111", "Noted.")
    await send(page, "Go on")
    await shows(page, "My card is 4111", "Noted.", "Go on", "So far")

    if offline:
        proxy.cut()
    await olga.ok("redact", record=(await olga.record("user-message"))["id"])
    proxy.restore()
    await shows(page, "", "Noted.", "Go on", "So far")
    await expect(page.get_by_role("article").first).to_contain_text("This message was erased.")
    hold.release()
    await rests_with(page, "", "Noted.", "Go on", "So far so good.")

    if offline:
        proxy.cut()
    async with node.http("shop", "app") as http:
        await http.delete("/v1/conversations/c")
    proxy.restore()
    await expect(page.get_by_role("alert")).to_contain_text("deleted")
    await shows(page)


async def test_a_failures_words_leave_the_page_when_they_are_erased(app):
    node, _, page = await app()
    shop = await node.join("shop", "app")
    await shop.ok("create-conversation", owner="ada", agent="own")
    await send(page, "Pay")
    agent = await node.join("bot", "agent")
    claim = (await agent.ok("claim-run", run=(await shop.record("run-started"))["id"]))["claim"]
    error = {"code": "declined", "message": "Card 4111 was declined."}
    await agent.ok("end-run", claim=claim, outcome="failed", error=error)
    await expect(page.get_by_role("alert")).to_contain_text("4111")

    await shop.ok("redact", record=(await shop.record("run-ended"))["id"])

    await expect(page.get_by_role("alert")).to_have_count(0)
