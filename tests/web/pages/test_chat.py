import base64
import re

import pytest
from playwright.async_api import expect

from harness.model import DEFAULT_ANSWER, Hold, HttpError, Length, Say
from harness.waiting import eventually
from tests.web.pages.site import attach, box, button, said, shows, transcript, write

pytestmark = pytest.mark.asyncio(loop_scope="session")

PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)


async def test_a_reload_in_mid_answer_carries_on_and_no_address_holds_the_token(start, model, tabs):
    site, hold = await start(), Hold()
    model.reply(Say("It is **"), hold, Say("fine**."))
    page = await site.chat()

    await box(page).fill("Two")
    await box(page).press("Shift+Enter")
    await page.keyboard.type("lines\n")
    await shows([page], "Two\nlines", "It is")
    await box(page).fill("Half a thought")
    await page.reload()
    await shows([page], "Two\nlines", "It is")
    hold.release()

    await shows([page], "Two\nlines", "It is fine.")
    await expect(said(page).locator("strong")).to_have_text("fine")
    await expect(box(page)).to_have_value("Half a thought")
    assert model.prompts[0].messages[-1].text == "Two\nlines"
    assert page.url == f"{site.url}/chat#conversation=c"
    assert {url.split("/")[2] for url in tabs.requested} == {site.url.split("/")[2]}
    assert not [url for url in tabs.requested if "eyJ" in url.partition("#")[0]]


@pytest.mark.parametrize(
    ("step", "says"),
    [
        (Length(), "finish this answer|reached its output limit"),
        (Say(""), "This answer has no text."),
    ],
)
async def test_an_answer_without_text_says_so_and_can_be_redone(start, model, step, says):
    site = await start()
    model.reply(step)
    model.reply(Say("Paris."))
    pages = chat, _ = await site.chat(), await site.console()

    await write(chat, "France?")
    for page in pages:
        await expect(transcript(page)).to_contain_text(re.compile(says))
    await chat.get_by_role("button", name=re.compile("Regenerate|Try again")).click()
    await shows(pages, "France?", "Paris.")


async def test_stop_regenerate_and_edit_show_alike_on_both_pages(start, model):
    site, hold = await start(), Hold()
    model.reply(Say("Half of "), hold)
    model.reply(HttpError(400))
    model.reply(Say("Paris."))
    model.reply(Say("Lyon."))
    model.reply(Say("Rome."))
    model.reply(Say("Milan."))
    pages = chat, console = await site.chat(), await site.console()

    await write(chat, "France?")
    await shows(pages, "France?", "Half of")
    await button(chat, "Stop").click()
    await eventually(hold.closed.is_set)
    await expect(transcript(chat)).to_contain_text("The answer was stopped.")
    await shows(pages, "France?", "Half of")

    await button(chat, "Try again").click()
    await expect(transcript(chat)).to_contain_text("The answer failed.")
    await button(chat, "Try again").click()
    await shows(pages, "France?", "Paris.")
    await button(console, "Regenerate").click()
    await shows(pages, "France?", "Lyon.")

    await box(chat).fill("For later")
    await button(chat, "Edit").click()
    await expect(box(chat)).to_have_value("France?")
    await write(chat, "Italy?")
    await shows(pages, "Italy?", "Rome.")
    await expect(box(chat)).to_have_value("For later")
    assert [message.text for message in model.prompts[-1].messages] == ["Italy?"]

    await console.get_by_role("radio", name="Ask the agent").click()
    await write(console, "And the north?")
    await shows(pages, "Italy?", "Rome.", "And the north?", "Milan.")
    await expect(button(chat, "Edit")).to_have_count(0)
    await button(console, "Edit").click()
    await write(console, "And the south?")
    await shows(pages, "Italy?", "Rome.", "And the south?", DEFAULT_ANSWER)


async def test_a_regeneration_keeps_an_appended_message_and_the_buttons_follow(start, model):
    site = await start()
    model.reply(Say("Which order?"))
    model.reply(Say("It left today."))
    pages = chat, tab = [await site.chat(), await site.chat()]
    viewer, ada = await site.chat(role="viewer"), await site.node.join("ada")

    async def offered(edits, regenerations):
        await chat.reload()
        for page in pages:
            await expect(said(page).first).to_be_visible()
            await expect(button(page, "Edit")).to_have_count(edits)
            await expect(button(page, "Regenerate")).to_have_count(regenerations)

    await write(chat, "Where is it?")
    await shows(pages, "Where is it?", "Which order?")
    await ada.ok("append-message", content="My order is 4711")
    await offered(edits=2, regenerations=1)

    await button(tab, "Regenerate").click()
    await shows([*pages, viewer], "Where is it?", "My order is 4711", "It left today.")
    assert "My order is 4711" in " ".join(message.text for message in model.prompts[-1].messages)
    await offered(edits=2, regenerations=1)
    only_the_pager = transcript(viewer).get_by_role("button", name="version")
    await expect(only_the_pager).to_have_count(2)
    await expect(transcript(viewer).get_by_role("button")).to_have_count(2)

    olga = await site.node.connect("olga", "operator")
    await olga.ok("append-message", content="Olga joins")
    await offered(edits=0, regenerations=0)
    await write(tab, "Thanks")
    await offered(edits=1, regenerations=1)


async def test_attachments_arrive_and_what_is_too_large_is_refused_without_loss(start, model):
    site = await start(limits={"file_bytes": 1024, "record_bytes": 4096})
    page = await site.chat()
    files = [
        {"name": "dot.png", "mimeType": "image/png", "buffer": PIXEL},
        {"name": "Ünï & co.txt", "mimeType": "text/plain", "buffer": b"order A-17"},
        {"name": "large.txt", "mimeType": "text/plain", "buffer": b"x" * 1025},
    ]

    async with page.expect_file_chooser() as choosing:
        await button(page, "Attach files").click()
    await (await choosing.value).set_files(files)
    await expect(page.get_by_text("large.txt is over the limit of 1 KB.")).to_be_visible()
    await button(page, "Send").click()

    await expect(said(page).last).to_have_text(DEFAULT_ANSWER)
    await expect(page.get_by_role("img", name="dot.png")).to_have_js_property("naturalWidth", 1)
    assert "order A-17" in model.prompts[0].messages[-1].text
    async with page.expect_download() as downloading:
        await page.get_by_role("button", name="Ünï & co.txt").click()
    download = await downloading.value
    assert (await download.path()).read_bytes() == b"order A-17"

    await write(page, "y" * 5000)
    await expect(transcript(page).get_by_role("alert")).to_contain_text("Not sent.")
    await page.reload()
    await expect(page.locator(".failed > .body")).to_have_text("y" * 5000)
    await button(page, "Discard").click()
    await expect(said(page)).to_have_count(2)


async def test_a_customer_reads_what_to_do_and_an_operator_what_went_wrong(start, model):
    site = await start()
    model.reply(HttpError(401))
    chat, console = await site.chat(), await site.console()

    await write(chat, "Hello")
    await expect(transcript(console)).to_contain_text("API key")
    await expect(transcript(chat)).to_contain_text("Try again, or ask in another way.")
    await expect(transcript(chat)).not_to_contain_text("API")

    for name, content, says in [
        ("scan.pdf", b"%PDF-1.7 cut off", "It may be damaged or have a password."),
        ("empty.txt", b"", "empty.txt is empty. Choose another file."),
    ]:
        await attach(chat, name, content)
        await expect(chat.locator(".box").get_by_role("alert")).to_contain_text(says)
        await expect(chat.locator(".box .chip")).to_have_count(0)


async def test_a_question_is_a_form_whose_answer_has_the_schemas_types(start):
    site = await start()
    agent, claim = await site.own_agent(await site.node.connect("ada"))
    properties = {
        "postCode": {"type": "string", "pattern": "^[0-9]+$"},
        "floor": {"type": "integer"},
        "lift": {"type": "boolean"},
        "slot": {"enum": ["morning", "evening"]},
        "extras": {"type": "array", "items": {"enum": ["call ahead", "unpack"]}},
        "remark": {"type": "string"},
    }
    schema = {"type": "object", "properties": properties, "required": ["postCode", "floor"]}
    question = {"reason": "input", "prompt": "Where to?", "schema": schema, "roles": ["user"]}
    await agent.ok("open-wait", claim=claim, **question)
    page = await site.chat()

    await page.get_by_label("Post code").fill("none")
    await page.get_by_label("Floor").fill("0")
    await page.get_by_label("Lift").select_option("No")
    await page.get_by_label("Slot").select_option("evening")
    await page.get_by_label("unpack").check()
    await button(page, "Send answer").click()
    await expect(transcript(page)).to_contain_text("Write it like 123.")
    await page.get_by_label("Post code").fill("0150")
    await page.get_by_label("Post code").press("Enter")

    value = {"postCode": "0150", "floor": 0, "lift": False, "slot": "evening", "extras": ["unpack"]}
    assert (await agent.record("resume"))["value"] == value
    await expect(transcript(page)).to_contain_text("Answered by Ada")
    await expect(button(page, "Send answer")).to_have_count(0)


async def test_scrolling_up_loads_older_messages_and_the_view_holds_still(start, model):
    site, hold = await start(), Hold()
    ada = await site.node.connect("ada")
    texts = [f"Message {number}" for number in range(250)]
    for text in texts:
        await ada.post("append-message", content=text)
    model.reply(Say("Start"), hold, Say("\n\nMore" * 30 + "\n\nEnd"))
    await ada.ok("send-message", content="Go on")
    page = await site.chat()
    await expect(said(page).last).to_have_text("Start")
    await expect(said(page).last).to_be_in_viewport()
    held = await said(page).count()
    assert held < len(texts)

    oldest = page.get_by_text(await said(page).first.text_content(), exact=True)
    top = await oldest.evaluate("(it) => (it.scrollIntoView(), it.getBoundingClientRect().y)")
    await expect(said(page)).not_to_have_count(held)
    hold.release()
    await expect(said(page).last.locator(".markdown")).to_contain_text("End")
    assert (await oldest.bounding_box())["y"] == pytest.approx(top, abs=2)

    async def is_at_the_start():
        await transcript(page).press("Home")
        return await said(page).first.text_content() == texts[0]

    await eventually(is_at_the_start)
    assert (await said(page).all_text_contents())[:-2] == texts
    await button(page, "Jump to the newest message").click()
    await expect(page.get_by_text("End", exact=True)).to_be_in_viewport()


async def test_a_page_without_the_right_token_says_why(start, tabs):
    site = await start()
    await (await site.node.connect("ada")).ok("append-message", content="Mine")
    link = f"{site.url}/chat#conversation=c&token="
    page = await tabs.open(f"{site.url}/chat")
    await expect(page.get_by_role("main")).to_contain_text("needs a link with a token")

    await page.goto(link + site.node.token("ada", lifetime_s=-600))
    await expect(page.get_by_role("main")).to_contain_text("This link no longer works")
    await page.goto(link + site.node.token("eve"))
    await expect(page.get_by_role("main")).to_contain_text("This cannot be opened")
    await page.goto(link + site.node.token("vic", "viewer", conversations=["c"]))
    await shows([page], "Mine")
    await expect(box(page)).to_have_count(0)
