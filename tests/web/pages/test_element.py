"""`<talkway-chat>` on a site of another origin."""

import asyncio

import pytest
from playwright.async_api import expect
from starlette.responses import HTMLResponse, PlainTextResponse

from harness.browser import accessibility_faults
from harness.gateway import token
from harness.model import DEFAULT_ANSWER, Call, Hold, Say
from harness.serving import serving
from harness.waiting import eventually, free_port
from tests.web.pages.site import (
    DESKTOP,
    PHONE,
    attach,
    behind_a_proxy,
    box,
    button,
    connection,
    gated_refund,
    held_deploy,
    own_site,
    said,
    shows,
    transcript,
    write,
)

pytestmark = pytest.mark.asyncio(loop_scope="session")

INLINE = '<talkway-chat token-url="/my/token" conversation="c"></talkway-chat>'
LAUNCHER = INLINE.replace("></", " launcher></")


@pytest.fixture
def embed(start, stack, tabs):
    """Gives the gateway's `Site`, and a tab on a site that has this HTML."""

    async def embed(html, *functions, device=DESKTOP, **routes):
        port = free_port()
        origins = {"allowed_origins": [f"http://127.0.0.1:{port}"]}
        site = await start(*functions, server=origins)
        url = await stack.enter_async_context(
            serving(own_site(site.url, html, **routes), port=port)
        )
        return site, await tabs.open(url, reduced_motion="reduce", **device)

    return embed


async def assign(page, **properties):
    await page.locator("talkway-chat").evaluate(
        "(it, all) => void Object.assign(it, all)", properties
    )


async def assign_function(page, jwt):
    await page.locator("talkway-chat").evaluate(
        "(it, jwt) => void (it.token = async () => jwt)", jwt
    )


async def test_two_lines_give_the_whole_chat_whatever_the_sites_styles(embed, model):
    refund, paid = gated_refund(roles=["user"], allow_self=True)
    hostile = "<style>main { font-size: 40px } button, p { display: none !important }</style>"
    model.reply(Say("It is **late**."), Call("refund", {"cents": 5}))
    _, page = await embed(hostile + '<talkway-chat token-url="/my/token"></talkway-chat>', refund)

    await expect(connection(page)).to_have_text("Connected")
    await attach(page, "order.txt")
    await expect(button(page, "Send")).to_be_enabled()
    await write(page, "Refund this")
    await expect(said(page).locator("strong")).to_have_css("font-size", "15px")
    assert await accessibility_faults(page) == {}
    await button(page, "Approve").click()
    await expect(said(page).last).to_have_text(DEFAULT_ANSWER)
    await box(page).fill("Half a thought")
    await page.reload()

    await expect(said(page)).to_have_count(3)
    await expect(box(page)).to_have_value("Half a thought")
    assert paid == [5]
    assert "order A-17" in model.prompts[0].messages[-1].text


async def test_it_renews_its_token_and_waits_while_the_visitor_is_signed_out(embed):
    given, visitor = [], {"sub": "ada"}

    def tokens(_):
        if not visitor:
            return HTMLResponse("<h1>Log in</h1>")
        given.append(token(visitor["sub"], lifetime_s=4))
        return PlainTextResponse(given[-1] + "\r\n")

    _, page = await embed(INLINE, tokens=tokens)
    await eventually(lambda: len(given) > 3)
    await write(page, "Still here")
    await shows([page], "Still here", DEFAULT_ANSWER)

    await box(page).fill("Half a thought")
    visitor.clear()
    await expect(page.get_by_text("Sign in to chat")).to_be_visible()
    await expect(page.get_by_text("Still here")).to_be_hidden()
    await box(page).click(force=True)
    await page.keyboard.type("Bob here\n")
    await expect(box(page)).to_be_visible()
    visitor["sub"] = "ada"

    await expect(page.get_by_text("Sign in to chat")).to_be_hidden()
    await shows([page], "Still here", DEFAULT_ANSWER)
    await expect(box(page)).to_have_value("Half a thought")


async def test_the_token_property_signs_in_and_out_and_shows_nobody_anothers_words(embed):
    _, page = await embed("<talkway-chat></talkway-chat>")
    await expect(page.get_by_text("Sign in to chat")).to_be_visible()

    await assign(page, token=token("ada"))
    await write(page, "Ada's")
    await shows([page], "Ada's", DEFAULT_ANSWER)
    await box(page).fill("Ada's draft")
    await assign(page, token=token("bob"))
    await expect(page.get_by_text("How can we help?")).to_be_visible()
    await expect(box(page)).to_have_value("")
    await assign(page, token=None)
    await expect(page.get_by_text("Sign in to chat")).to_be_visible()

    await assign_function(page, token("ada"))
    await shows([page], "Ada's", DEFAULT_ANSWER)
    await expect(box(page)).to_have_value("Ada's draft")
    await assign_function(page, token("bob"))
    await expect(page.get_by_text("How can we help?")).to_be_visible()
    await assign_function(page, None)
    await expect(page.get_by_text("Sign in to chat")).to_be_visible()


async def test_a_token_that_was_on_its_way_does_not_replace_a_newer_one(embed):
    asked, may_answer = asyncio.Event(), asyncio.Event()

    async def tokens(_):
        asked.set()
        await may_answer.wait()
        return PlainTextResponse(token("ada"))

    site, page = await embed(INLINE, tokens=tokens)
    await asked.wait()
    await assign(page, token=token("bob"))
    may_answer.set()
    await write(page, "Bob's")

    await shows([page], "Bob's", DEFAULT_ANSWER)
    assert (await site.node.records("c"))[0]["owner"] == "bob"


@pytest.mark.parametrize("body", ["await new Promise(() => {})", "throw new Error()", "return"])
async def test_a_new_function_that_names_nobody_hides_the_chat(embed, body):
    _, page = await embed("<talkway-chat></talkway-chat>")
    await assign(page, token=token("ada"))
    await write(page, "Ada's")
    await shows([page], "Ada's", DEFAULT_ANSWER)

    await page.evaluate(f"""() => void (document.querySelector("talkway-chat").token =
        async () => {{ if (window.jwt) return jwt; {body} }})""")

    await expect(page.get_by_text("Ada's")).to_have_count(0)
    await page.evaluate("(jwt) => void (window.jwt = jwt)", token("ada"))
    if "Promise" not in body:
        await shows([page], "Ada's", DEFAULT_ANSWER)


async def test_a_function_that_hangs_does_not_hold_up_the_next_token(embed):
    _, page = await embed("<talkway-chat></talkway-chat>")
    await page.evaluate(
        """(jwt) => { const tokens = [jwt]; document.querySelector("talkway-chat").token =
        () => tokens.pop() ?? new Promise(() => {}) }""",
        token("ada", lifetime_s=4),
    )
    await expect(connection(page)).to_contain_text("Reconnecting")
    await page.evaluate("dispatchEvent(new Event('online'))")

    await assign(page, token=token("ada"))

    await expect(connection(page)).to_have_text("Connected")


async def test_a_replaced_function_that_fails_late_changes_nothing(embed):
    _, page = await embed("<talkway-chat></talkway-chat>")
    await assign(page, token=token("ada"))
    await expect(connection(page)).to_have_text("Connected")
    first_box = await box(page).element_handle()

    await page.evaluate(
        """async (jwt) => {
        const chat = document.querySelector("talkway-chat");
        const fail = await new Promise((asked) => {
            chat.token = () => new Promise((_, reject) => asked(reject));
        });
        chat.token = jwt;
        fail(new Error("Aborted"));
        }""",
        token("ada", name="Ada"),
    )

    await write(page, "Hello")
    await shows([page], "Hello", DEFAULT_ANSWER)
    assert await first_box.evaluate("(box) => box.isConnected")


async def test_each_of_many_new_functions_is_asked_once(embed):
    _, page = await embed("<talkway-chat></talkway-chat>")
    await assign(page, token=token("ada"))
    await expect(connection(page)).to_have_text("Connected")

    calls = await page.evaluate(
        """async (jwt) => {
        const chat = document.querySelector("talkway-chat");
        const { promise, resolve } = Promise.withResolvers();
        const calls = Array(10).fill(0);
        for (const render of calls.keys()) {
            chat.token = () => (calls[render]++, promise);
            await new Promise((next) => setTimeout(next));
        }
        resolve(jwt);
        return calls;
        }""",
        token("ada"),
    )

    assert calls == [1] * 10
    await write(page, "Hello")
    await shows([page], "Hello", DEFAULT_ANSWER)


async def test_signing_in_waits_for_no_retry(embed):
    _, page = await embed(INLINE, tokens=lambda _: PlainTextResponse("Who?", 401))
    await page.clock.install()
    await page.clock.pause_at(await page.evaluate("Date.now() / 1000 + 60"))
    await page.reload()
    await expect(page.get_by_text("Sign in to chat")).to_be_visible()

    async with page.expect_websocket():
        await assign(page, token=token("ada"))


async def test_a_new_token_in_an_outage_hides_the_chat_only_from_someone_else(start, stack, tabs):
    site = await start()
    proxy = await behind_a_proxy(site, stack)
    url = await stack.enter_async_context(serving(own_site(site.url, "<talkway-chat/>")))
    page = await tabs.open(url)
    await assign(page, token=token("ada"))
    await write(page, "Ada's")
    await shows([page], "Ada's", DEFAULT_ANSWER)
    proxy.cut()
    await expect(connection(page)).to_contain_text("Reconnecting")

    await assign(page, token=token("ada", name="Ada"))
    await write(page, "Offline")
    await shows([page], "Ada's", DEFAULT_ANSWER, "Offline")
    await assign(page, token=token("bob"))
    await expect(box(page)).to_be_hidden()


async def test_a_token_that_the_gateway_refuses_is_explained_and_can_be_replaced(embed):
    _, page = await embed("<talkway-chat></talkway-chat>")
    async with page.expect_console_message(lambda it: it.text.startswith("talkway-chat:")):
        await assign(page, token=token("ada") + "x")
    await expect(page.get_by_text("Sign in to chat")).to_be_visible()

    await assign(page, token=token("ada"))

    await expect(page.get_by_text("Sign in to chat")).to_be_hidden()
    await expect(connection(page)).to_have_text("Connected")


async def test_the_sites_shortcuts_take_nothing_that_is_typed(embed):
    shortcut = "<script>onkeydown = (event) => event.key !== '/'</script>"
    _, page = await embed(INLINE + shortcut)
    await box(page).press_sequentially("3/4")
    await expect(box(page)).to_have_value("3/4")


async def test_the_site_chooses_the_conversation_and_hears_when_the_customer_does(embed):
    site, page = await embed(INLINE)
    await (await site.node.connect("ada")).ok("append-message", conversation="d", content="Other")
    await page.evaluate(
        "addEventListener('conversationchange', (it) => (window.heard = it.detail))"
    )

    await assign(page, conversation="d")
    await shows([page], "Other")
    await button(page, "New chat").click()
    await write(page, "Fresh")
    await shows([page], "Fresh", DEFAULT_ANSWER)
    # As a framework does when it moves a component.
    await page.locator("talkway-chat").evaluate("(it) => document.body.append(it)")

    await shows([page], "Fresh", DEFAULT_ANSWER)
    assert len(await site.node.records(await page.evaluate("heard"))) > 2


@pytest.mark.parametrize("device", [DESKTOP, PHONE], ids=["desktop", "phone"])
async def test_the_bubble_opens_and_shuts_and_counts_what_came_meanwhile(embed, model, device):
    model.reply(hold := Hold(), Say("Here."))
    _, page = await embed(LAUNCHER, device=device)
    await expect(button(page, "Open the chat")).to_be_in_viewport(ratio=1)
    await expect(box(page)).to_be_hidden()

    await button(page, "Open the chat").click()
    await write(page, "Anyone?")
    await expect(page.get_by_role("region", name="Chat")).to_be_in_viewport(ratio=1)
    await expect(button(page, "Stop")).to_be_visible()
    assert await accessibility_faults(page) == {}
    await page.keyboard.press("Escape")
    await expect(button(page, "Open the chat")).to_be_focused()
    hold.release()
    await expect(button(page, "Open the chat. New messages: 1")).to_be_visible()
    await page.reload()
    await button(page, "Open the chat. New messages: 1").click()

    await shows([page], "Anyone?", "Here.")
    await button(page, "Close the chat").click()
    await expect(button(page, "Open the chat")).to_be_visible()


async def test_the_bubble_counts_whatever_another_tab_reads(embed, tabs, model):
    model.reply(hold := Hold(), Say("Here."))
    _, page = await embed(LAUNCHER)
    await button(page, "Open the chat").click()
    await write(page, "Anyone?")
    await expect(button(page, "Stop")).to_be_visible()
    await page.keyboard.press("Escape")
    other = await tabs.open(page.url, beside=page)
    await assign(other, conversation="other", open=True)
    await write(other, "Something else")
    await shows([other], "Something else", DEFAULT_ANSWER)

    hold.release()

    await expect(button(page, "Open the chat. New messages: 1")).to_be_visible()


async def test_variables_theme_it_and_its_words_are_replaced_as_text(embed):
    style = (
        "<style>talkway-chat { --talkway-brand: rgb(1, 99, 3); --talkway-height: 321px }</style>"
    )
    words = '{message: "Nachricht", send: "Senden", welcomeTitle: "<b>Hallo</b>"}'
    early = f'<script>document.querySelector("talkway-chat").words = {words}</script>'
    _, page = await embed(style + INLINE + early)

    await expect(transcript(page)).to_contain_text("<b>Hallo</b>")
    await page.get_by_role("textbox", name="Nachricht").fill("Hallo")
    await expect(button(page, "Senden")).to_have_css("background-color", "rgb(1, 99, 3)")
    assert (await page.locator("talkway-chat").bounding_box())["height"] == 321


async def test_a_customer_rates_and_renames_and_escape_closes_one_thing_at_a_time(embed):
    site, page = await embed(LAUNCHER)
    await button(page, "Open the chat").click()
    await write(page, "Hi")
    await button(page, "Helpful").click()
    await button(page, "Add a comment").click()
    await expect(page.get_by_role("textbox", name="Comment")).to_be_focused()
    await page.keyboard.press("Escape")
    await expect(button(page, "Add a comment")).to_be_visible()

    await button(page, "Conversation options").click()
    await page.get_by_role("textbox", name="Title").fill("Greeting")
    await page.keyboard.press("Enter")

    await expect(page.get_by_role("heading", name="Greeting")).to_be_visible()
    await expect(button(page, "Conversation options")).to_be_focused()
    assert (await site.node.get("/v1/conversations/c"))["title"] == "Greeting"


async def test_it_steers_a_folded_run_and_its_bubble_counts_only_what_can_be_read(embed, model):
    deploy, started, finish = held_deploy(visible=True)
    for hold in (False, False, True):
        model.reply(Call("deploy", {"hold": hold}))
    model.reply(Call("deploy", {"cluster": "staging"}))
    site, page = await embed(LAUNCHER, deploy, device=PHONE)
    await button(page, "Open the chat").tap()
    await write(page, "Deploy")
    await expect(page.locator(".fold")).to_have_text("3 stepsNow: Deploy 3 of 10 hosts")

    await box(page).fill("No, staging")
    await button(page, "Send now").tap()
    await expect(transcript(page)).to_contain_text("Sent, not read yet")
    await page.locator(".shut").tap()
    finish.set()
    await expect(button(page, "Open the chat. New messages: 1")).to_be_visible()
    await (await site.node.connect("bot", "agent")).ok("post-notice", content="It is live.")

    await button(page, "Open the chat. New messages: 2").tap()
    await expect(page.get_by_role("article").last).to_have_accessible_name("Notice")
    assert started == ["production"] * 3 + ["staging"]
