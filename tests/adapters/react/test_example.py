"""examples/react-chat in Chromium, and with it the React hook. An operator watches natively."""

import asyncio
import os
import subprocess
from urllib.parse import urlencode

import httpx
import pytest
from playwright.async_api import expect

from harness.gateway import NodeProcess, settings_for, token
from harness.model import DEFAULT_ANSWER, Call, Hold, HttpError, Say, said_to
from harness.peer import text_of
from harness.waiting import free_port
from tests.adapters.pages import EXAMPLE, VITE, build
from tests.adapters.scenes import BY_AN_OPERATOR, BY_THE_USER, MANUAL, PNG, ROLLBACK, slow_rollback
from tests.browsing import in_the_shared_loop

pytestmark = pytest.mark.asyncio(loop_scope="session")

SMALL_LIMITS = {"frame_bytes": 8192, "record_bytes": 2048, "open_wait_bytes": 2048}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    target = tmp_path_factory.mktemp("react-chat")
    build(EXAMPLE, target)
    return target


@pytest.fixture
def app(built, start_site, tabs):
    async def start_app(policy=None, **tables):
        origin, node, proxy = await start_site(built, policy, **tables)
        gateway = f"http://127.0.0.1:{proxy.port}"
        link = urlencode({"gateway": gateway, "conversation": "c", "token": token("ada")})
        page = await tabs.open(f"{origin}/#{link}")
        await loaded(page)
        return node, proxy, page

    yield start_app
    assert [url for url in tabs.requested if "ai-sdk" in url] == []


@in_the_shared_loop
async def behind_vite(built, tmp_path, model, tabs):
    """The example as its guide runs it, in front of a gateway that can be killed."""
    port = free_port()
    origin = f"http://127.0.0.1:{port}"
    tables = settings_for(tmp_path, model, runs={"lease_s": 1})
    with NodeProcess(tmp_path, tables) as node:
        await node.start()
        command = [VITE, "--host", "127.0.0.1", "--port", str(port), "--strictPort"]
        environment = os.environ | {"TALKWAY_URL": node.url}
        vite = await asyncio.create_subprocess_exec(
            *command, cwd=EXAMPLE, env=environment, stdin=subprocess.PIPE
        )
        try:
            async with httpx.AsyncClient(transport=httpx.AsyncHTTPTransport(retries=8)) as http:
                await http.get(origin)
            page = await tabs.open(f"{origin}/#conversation=c&token={token('ada')}")
            await loaded(page)
            yield node, page
        finally:
            vite.terminate()
            await vite.wait()


async def loaded(page):
    await expect(page.get_by_role("log")).to_have_attribute("aria-busy", "false")


async def go_offline(proxy, page):
    proxy.cut()
    await expect(page.get_by_role("status")).to_have_text("reconnecting")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def box(page):
    return page.get_by_label("Message", exact=True)


async def send(page, text, name="Send"):
    await box(page).fill(text)
    await button(page, name).click()


async def shows(page, *texts):
    await expect(page.locator("article p")).to_have_text(list(texts))


async def rests_with(page, *texts):
    await shows(page, *texts)
    await expect(button(page, "Stop")).to_be_disabled()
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
    await expect(page.get_by_role("article").last).to_contain_text("Stopped.")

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
    await go_offline(proxy, page)
    hold.release()
    await olga.until(lambda: olga.streamed == "Half more ")
    proxy.restore()
    await shows(page, "Go", "Half more")
    later.release()
    await rests_with(page, "Go", "Half more and whole.")

    await go_offline(proxy, page)
    await send(page, "Offline")
    proxy.restore()
    await rests_with(page, "Go", "Half more and whole.", "Offline", DEFAULT_ANSWER)
    assert [text_of(record) for record in olga.records("user-message")] == ["Go", "Offline"]
    await expect(page.get_by_role("alert")).to_have_count(0)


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

    await expect(page.get_by_role("alert")).to_have_text("The answer failed.")


async def test_a_killed_gateway_is_noticed_and_a_late_stop_cancels_no_other_run(behind_vite, model):
    model.reply(Say("It is Sun"), Hold())
    model.reply(Say("It is Monday."))
    model.reply(Say("Half "), Hold())
    model.reply(Say("Whole."))
    node, page = behind_vite
    await send(page, "Which day?")
    await shows(page, "Which day?", "It is Sun")
    node.kill()
    await expect(page.get_by_role("status")).to_have_text("reconnecting")
    await node.start()
    so_far = ["Which day?", "It is Sun", "It is Monday."]
    await rests_with(page, *so_far)
    await expect(page.locator(".interrupted + small")).to_have_text("Interrupted.")

    await send(page, "More")
    await shows(page, *so_far, "More", "Half")
    await page.context.set_offline(True)
    node.kill()
    await expect(page.get_by_role("status")).to_have_text("reconnecting")
    await button(page, "Stop").click()
    await node.start()
    olga = await node.join("olga", "operator")
    await olga.record("run-ended", nth=2)
    model.reply(Say("For Olga "), hold := Hold(), Say("alone."))
    await olga.ok("send-message", content="Mine")
    await hold.reached.wait()
    await page.context.set_offline(False)
    # This follows the Stop on the same socket.
    await send(page, "Back")
    await olga.record("user-message", nth=4)
    hold.release()
    assert (await olga.record("run-ended", nth=3))["outcome"] == "completed"


@pytest.mark.parametrize("stored", [False, True], ids=["unsent", "unconfirmed"])
async def test_a_stop_pressed_offline_ends_the_answer_to_the_pages_message(app, model, stored):
    model.reply(Hold())
    node, proxy, page = await app()
    olga = await node.join("olga", "operator")
    proxy.stall_replies() if stored else proxy.stall()
    await send(page, "Never mind")
    if stored:
        await olga.record("run-started")
    await go_offline(proxy, page)
    await button(page, "Stop").click()
    proxy.restore()
    assert (await olga.record("run-ended"))["outcome"] == "cancelled"


async def test_two_tabs_that_send_at_once_both_get_both_turns(app, model, tabs):
    model.reply(hold := Hold(), Say("First."))
    model.reply(Say("Second."))
    node, proxy, page = await app()
    olga, other = await node.join("olga", "operator"), await tabs.open(page.url)
    await loaded(other)
    proxy.stall()
    await asyncio.gather(send(page, "One"), send(other, "Two"))
    proxy.restore()
    await olga.record("user-message", nth=2)
    hold.release()
    first, second = map(text_of, olga.records("user-message"))
    for tab in (page, other):
        await rests_with(tab, first, "First.", second, "Second.")


async def test_a_reload_keeps_what_is_typed_and_sends_what_was_unsent_once(app):
    node, proxy, page = await app()
    olga = await node.join("olga", "operator")
    await go_offline(proxy, page)
    await send(page, "Unsent")
    await expect(page.get_by_role("article")).to_contain_text("Sends when you are online.")
    await box(page).fill("Half a thght")
    for _ in "ght":
        await box(page).press("ArrowLeft")
    await page.keyboard.type("ou")

    await page.reload()
    proxy.restore()

    await rests_with(page, "Unsent", DEFAULT_ANSWER)
    await expect(box(page)).to_have_value("Half a thought")
    assert [text_of(record) for record in olga.records("user-message")] == ["Unsent"]


async def test_a_refused_message_stays_unsent_until_it_is_put_back(app):
    node, _, page = await app(limits=SMALL_LIMITS)
    tab, long = await node.join("ada"), "y" * 3000
    await send(page, long)
    await expect(page.get_by_role("alert")).to_contain_text("Not sent.")
    await tab.ok("append-message", content="Later")
    await page.reload()
    await rests_with(page, long, "Later")
    await expect(page.get_by_role("alert")).to_contain_text("The limit is 2048.")

    await button(page, "Put back").click()
    await shows(page, "Later")
    await expect(box(page)).to_have_value(long)


async def test_an_edit_can_be_left_and_a_refused_one_stops_no_stream(app, model):
    model.reply(Say("Hello."))
    model.reply(Say("For Olga "), hold := Hold(), Say("too "), Hold())
    node, _, page = await app()
    olga = await node.join("olga", "operator")
    await send(page, "Hi")
    await rests_with(page, "Hi", "Hello.")
    await box(page).fill("Unfinished")
    for leave in (button(page, "Cancel").click, lambda: page.keyboard.press("Escape")):
        await button(page, "Edit").click()
        await expect(box(page)).to_have_value("Hi")
        await leave()
        await expect(box(page)).to_have_value("Unfinished")

    await button(page, "Edit").click()
    await olga.ok("send-message", content="Mine")
    await shows(page, "Hi", "Hello.", "Mine", "For Olga")
    await send(page, "Too late", "Save")
    await expect(page.get_by_role("alert")).to_contain_text("Not sent.")
    hold.release()
    await shows(page, "Hi", "Hello.", "Mine", "For Olga too", "Too late")
    await button(page, "Discard").click()
    await expect(page.get_by_role("alert")).to_have_count(0)


async def test_the_asking_tab_sends_while_an_approval_waits(app, model):
    model.reply(Say("Asking."), ROLLBACK)
    model.reply(Say("Done."))
    node, _, page = await app(BY_AN_OPERATOR)
    olga = await node.join("olga", "operator")
    await send(page, "Roll back")
    await expect(page.get_by_text("Waiting for a person")).to_be_visible()
    await send(page, "Any news?")
    await olga.record("user-message", nth=2)
    await olga.ok("resume", wait=(await olga.record("wait"))["id"], decision="approve")
    await rests_with(page, "Roll back", "Asking.", "Done.", "Any news?", DEFAULT_ANSWER)


async def test_a_double_click_counts_once_and_a_failure_outlasts_a_reload(app, model):
    model.reply(HttpError(401))
    model.reply(Say("So far "), Hold())
    node, _, page = await app()
    olga = await node.join("olga", "operator")
    await box(page).fill("Go")
    await button(page, "Send").dblclick()
    await olga.record("run-ended", outcome="failed")
    await page.reload()
    await expect(page.get_by_role("alert")).to_contain_text("The answer failed.")

    await button(page, "Regenerate").dblclick()
    await shows(page, "Go", "So far")
    await button(page, "Stop").dblclick()
    await rests_with(page, "Go", "So far")
    assert (len(olga.records("user-message")), len(olga.records("run-started"))) == (1, 2)


async def test_the_log_follows_only_a_reader_who_is_at_its_end(app, model):
    model.reply(Say("Line\n" * 30), hold := Hold(), Say("Line\n" * 30, "End."))
    node, _, page = await app(limits=SMALL_LIMITS)
    tab, lines = await node.join("ada"), [f"Line {n}" for n in range(300)]
    for line in lines:
        await tab.ok("append-message", content=line)
    await page.reload()
    log, said = page.get_by_role("log"), page.locator("article p")
    await expect(said.last).to_have_text(lines[-1])
    await send(page, "Go")
    await expect(said.last).to_have_text("Line " * 30)
    assert await log.evaluate("(it) => it.scrollHeight - it.clientHeight - it.scrollTop") < 2

    await log.evaluate("(it) => it.scrollTo(0, 0)")
    read = await said.first.element_handle()
    place = await read.bounding_box()
    hold.release()
    await expect(said.last).to_contain_text("End.")
    assert await read.bounding_box() == place
    shown = await said.count()
    await button(page, "Older messages").click()
    await expect(said).not_to_have_count(shown)
    assert (await read.bounding_box())["y"] == pytest.approx(place["y"], abs=1)


async def test_a_corrected_call_is_approved_as_shown_and_its_answer_rated(app, model, rollbacks):
    model.reply(ROLLBACK)
    approval = {"roles": ["user", "operator"], "quorum": 2, "editable": ["service"]}
    node, _, page = await app({"approval": approval})
    olga = await node.join("olga", "operator")
    await send(page, "Roll back")
    wait = await olga.record("wait")
    await olga.ok("resume", wait=wait["id"], decision="approve", argumentsJson='{"service":"web"}')
    await olga.ok("update-conversation", title="The outage")
    await expect(page.locator("code")).to_have_text('rollback {"service":"web"}')

    await button(page, "Approve").click()
    await button(page, "Helpful").click()

    await olga.record("feedback", rating="up")
    await page.reload()
    await expect(button(page, "Helpful")).to_have_attribute("aria-pressed", "true")
    await expect(page.get_by_role("heading", level=1)).to_have_text("The outage")
    assert rollbacks == ["web"]


async def test_queueing_withdrawing_and_steering(app, model, rollbacks):
    model.reply(Say("On production."), hold := Hold(), ROLLBACK)
    model.reply(Say("On staging."))
    _, _, page = await app({"visible": True})
    await send(page, "Go")
    await shows(page, "Go", "On production.")
    last = page.get_by_role("article").last
    await send(page, "Oops")
    await expect(last).to_contain_text("Waits for its turn.")
    await button(page, "Withdraw").click()
    await shows(page, "Go", "On production.")

    await send(page, "No, testing")
    await expect(last).to_contain_text("Waits for its turn.")
    await last.get_by_role("button", name="Edit").click()
    await expect(page.get_by_text("Saving replaces this message.")).to_be_visible()
    await send(page, "No, staging", "Save")
    await shows(page, "Go", "On production.", "No, staging")
    await last.filter(has_text="No, staging").get_by_role("button", name="Send now").click()
    await expect(last).to_contain_text("The assistant reads it next.")
    hold.release()

    await rests_with(page, "Go", "On production.", "No, staging", "On staging.")
    await expect(page.locator(".tool")).to_contain_text("sent a new message")
    assert rollbacks == []


async def test_an_approval_after_a_steer_with_progress_sources_and_a_notice(app, model):
    model.reply(Say("May I?"), ROLLBACK)
    rollback, done = slow_rollback()
    node, _, page = await app(BY_THE_USER | {"visible": True}, functions=[rollback])
    await send(page, "Go")
    await expect(button(page, "Approve")).to_be_visible()
    await send(page, "<b>Any news?</b>", "Steer")
    await expect(page.locator(".tool q")).to_have_text("<b>Any news?</b>")
    await button(page, "Approve").click()
    await expect(page.locator(".tool")).to_contain_text("2 of 3 hosts")
    await page.reload()
    await expect(page.locator(".tool")).to_contain_text("2 of 3 hosts")
    done.set()

    await rests_with(page, "Go", "May I?", "<b>Any news?</b>", DEFAULT_ANSWER)
    await expect(page.locator(".tool")).not_to_contain_text("hosts")
    await expect(page.get_by_role("link")).to_have_attribute("href", MANUAL)
    await (await node.connect("shop", "app")).ok("post-notice", content="It has left.")
    await expect(page.get_by_role("heading").last).to_have_text("Notice from shop")
