import json

import pytest
from playwright.async_api import expect

from harness.model import SUMMARY, Call, Say, Think
from tests.web.pages.site import button, gated_refund, inbox, shows, transcript, write

pytestmark = pytest.mark.asyncio(loop_scope="session")


def markup(field):
    return f"'><img class=injected src=x onerror=alert(1)><script>alert(1)</script>{field}"


async def all_stay_text(page, *fields):
    for field in fields:
        await expect(page.locator("body")).to_contain_text(markup(field))
    await expect(page.locator(".injected, body script")).to_have_count(0)


async def test_markup_in_what_people_and_models_write_stays_text(start, model, tabs):
    refund, _ = gated_refund()
    site = await start(refund, context={"strategy": "compaction", "keep_recent": 0})
    app = await site.node.connect("shop", "app")
    await app.ok("create-conversation", owner="ada", title=markup("title"))
    await app.ok("set-instructions", text=markup("instructions"))
    await app.ok("append-message", content="Enough to be worth a summary. " * 100)
    answer = f"{markup('answer')} ![far](http://127.0.0.1:9/x.png) [go](javascript:alert(1)) *em*"
    arguments = {"cents": 1, "memo": markup("memo") + "\u202e"}
    model.reply(Think(markup("reasoning")), Say(answer), Call("refund", arguments))
    model.reply(Say(json.dumps(SUMMARY | {"goal": markup("summary")})), json=True)
    chat = await site.chat(name=markup("user"))
    console = await site.console(name=markup("operator"))

    file = {"name": "<img class=injected>.svg", "mimeType": "image/svg+xml", "buffer": b"<svg/>"}
    await chat.locator("input[type=file]").set_input_files(file)
    await expect(button(chat, "Send")).to_be_enabled()
    await write(chat, markup("message") + " **plain**")
    await expect(inbox(console)).to_contain_text(markup("memo") + "\\u202e")
    await write(console, markup("note"))
    await inbox(console).get_by_label("Reason").fill(markup("why"))
    await button(inbox(console), "Approve").press("Enter")
    await expect(console.get_by_label("Result")).to_contain_text(markup("memo"))
    await expect(button(console, "Stop")).to_be_hidden()
    await button(console, "Take over").click()
    await expect(console.get_by_role("radio", name="Reply")).to_be_checked()
    await write(console, markup("reply"))

    public = ["title", "message", "answer", "operator", "reply"]
    private = ["user", "instructions", "reasoning", "memo", "note", "why"]
    for page in (chat, console):
        await expect(transcript(page).locator("em")).to_have_text("em")
        await expect(transcript(page)).to_contain_text("**plain**")
        await expect(transcript(page)).to_contain_text(file["name"])
        await expect(transcript(page).locator("img, a[href^=javascript]")).to_have_count(0)
    await all_stay_text(chat, *public)
    await all_stay_text(console, *public, *private)
    for field in private[1:]:
        await expect(chat.locator("body")).not_to_contain_text(markup(field))
    await console.get_by_role("tab", name="Causes").click()
    await all_stay_text(console, "message", "answer")
    await console.get_by_role("tab", name="Context").click()
    await button(console, "Compact now").click()
    await all_stay_text(console, "summary", "message")
    assert not [url for url in tabs.requested if "x.png" in url]


async def test_markup_from_your_own_agent_stays_text_and_the_policy_backs_that_up(start, tabs):
    site = await start()
    agent, claim = await site.own_agent(await site.node.connect("ada"))
    page = await site.chat()
    await agent.send(
        {"type": "write-draft", "conversation": "c", "claim": claim}
        | {"chunk": 0, "text": markup("draft")}
    )
    await shows([page], "Hello", markup("draft"))
    parts = [
        {"type": "text", "text": markup("draft")},
        {"type": "data", "name": markup("name"), "data": markup("data")},
        {"type": "source", "url": "https://a.test/", "title": markup("source")},
    ]
    await agent.ok("finish-message", claim=claim, content=parts)
    field = {"title": markup("label"), "description": markup("hint"), "enum": [markup("choice")]}
    question = {"reason": "input", "prompt": markup("prompt"), "schema": field, "roles": ["user"]}
    await agent.ok("open-wait", claim=claim, **question)
    await all_stay_text(
        page, "draft", "name", "data", "source", "prompt", "label", "hint", "choice"
    )
    await page.get_by_role("combobox").select_option(index=1)
    await button(page, "Send answer").click()
    await agent.record("resume")
    error = {"code": "broken", "message": markup("error")}
    await agent.ok("end-run", claim=claim, outcome="failed", error=error)
    await all_stay_text(page, "choice", "error")

    assert tabs.faults == []
    with pytest.raises(Exception, match="TrustedHTML"):
        await page.evaluate("() => (document.body.innerHTML = '<b>')")
    await tabs.close()
    tabs.faults.clear()
