import re

import pytest
from playwright.async_api import expect

from harness.model import DEFAULT_ANSWER, SUMMARY, Call, Hold, HttpError, Say
from harness.waiting import eventually
from tests.web.pages.site import (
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


async def test_two_chat_tabs_and_two_consoles_share_an_approval_and_a_takeover(start, model):
    refund, paid = gated_refund(quorum=2)
    site, hold = await start(refund), Hold()
    model.reply(Say("Let me "), hold, Say("ask."), Call("refund", '{"cents":9007199254740993}'))
    model.reply(Say("Refunded."))
    chats = ada, _ = [await site.chat(), await site.chat()]
    consoles = olga, omar = [await site.console("olga"), await site.console("omar")]

    await write(ada, "My money?")
    await shows(chats + consoles, "My money?", "Let me")
    await expect(ada.get_by_role("img", name="Here now: Olga, Omar")).to_be_visible()
    hold.release()
    await expect(inbox(olga).get_by_label("Arguments")).to_have_text(
        '{ "cents": 9007199254740993 }'
    )
    await expect(inbox(olga)).to_contain_text(re.compile("0 of 2 approvals5.m left"))
    await expect(olga).to_have_title("(1) Talkway console")
    await button(inbox(olga), "Approve").press("Enter")
    await expect(inbox(omar)).to_contain_text("Approved by Olga1 of 2 approvals")
    await expect(button(inbox(olga), "Approve")).to_be_disabled()
    await expect(ada.get_by_label("Tool refund")).to_have_text("RefundWaitingWaiting for approval")
    await button(transcript(omar), "Approve").click()
    so_far = ["My money?", "Let me ask.", "Refunded."]
    await shows(chats + consoles, *so_far)
    call = olga.get_by_label("Tool refund")
    await expect(call.get_by_label("Result")).to_contain_text('"paid": 9007199254740993')
    await expect(olga.get_by_label("Recently decided")).to_contain_text("Approved by Omar")
    assert paid == [9007199254740993]

    await write(olga, "A regular.")
    await expect(omar.get_by_role("article", name="Internal note: Olga")).to_be_visible()
    await button(olga, "Take over").click()
    await expect(omar.get_by_text("Olga is handling")).to_be_visible()
    await expect(olga.get_by_role("radio", name="Reply")).to_be_checked()
    await write(ada, "Anyone?")
    await shows([olga], *so_far, "A regular.", "Anyone?")

    async def is_seen_typing():
        await box(olga).press("H")
        return await ada.get_by_text("Olga is typing…").is_visible()

    await eventually(is_seen_typing)
    await write(olga, "Here I am.")
    await expect(ada.get_by_role("article", name="Operator: Olga")).to_be_visible()
    await button(omar, "Hand back").click()
    await expect(transcript(ada)).to_contain_text("Omar handed back")
    assert len(model.prompts) == 2
    await write(ada, "Thanks")
    rest = ["Anyone?", "Here I am.", "Thanks", DEFAULT_ANSWER]
    await shows(chats, *so_far, *rest)
    await shows(consoles, *so_far, "A regular.", *rest)


async def test_the_inbox_and_the_list_follow_every_conversation(start, model):
    site, hold = await start(), Hold()
    app = await site.node.connect("shop", "app")
    await app.ok("create-conversation", conversation="oldest", owner="zoe", title="Long ago")
    for number in range(50):
        await app.ok("create-conversation", conversation=f"filler-{number}")
    page = await site.console(conversation="")
    listed = page.get_by_role("navigation", name="Conversations").get_by_role("link")
    await expect(listed).to_have_count(50)
    await button(page, "Load older").click()
    await expect(listed.last).to_contain_text("Long ago")
    await expect(button(page, "Load older")).to_have_count(0)

    model.reply(Say("Well, "), hold)
    mei = await site.node.join("u-5521", conversation="stuck", name="Mei")
    await mei.ok("send-message", content="A person, please")
    await mei.frame("delta")
    await app.ok("hand-over", conversation="stuck", to="human")
    await page.get_by_label("Filter conversations").fill(" MEI")
    await expect(listed).to_have_text([re.compile("Mei.*A person, please.*Escalated")])
    await button(page.get_by_role("article", name="Escalation in Mei"), "Take over").press("Enter")

    await shows([page], "A person, please", "Well,")
    await expect(listed).to_contain_text(["With Olga"])
    await expect(inbox(page)).to_contain_text("All caught up")
    assert (await mei.record("run-ended"))["outcome"] == "cancelled"

    async with site.node.http("shop", "app") as http:
        await http.delete("/v1/conversations/stuck")
    await expect(page.get_by_text("This conversation was deleted")).to_be_visible()
    await expect(listed).to_have_count(0)


async def test_the_context_and_causes_views_explain_an_answer(start, model):
    context = {"strategy": "compaction", "threshold_tokens": 2000, "keep_recent": 2}
    site, hold = await start(context=context), Hold()
    ada = await site.node.join("ada")
    long = "The second question. " + "It goes on. " * 250 + "It ends here."
    for question in ("The first question.", long, "The third question."):
        await ada.ask(question)
    chat, console = await site.chat(), await site.console()

    model.reply(hold, HttpError(401), json=True)
    await console.get_by_role("tab", name="Context").click()
    await button(console, "Compact now").click()
    compactions = console.get_by_role("article", name="Compaction")
    await expect(compactions).to_contain_text(["Pending"])
    await expect(transcript(chat)).to_contain_text("Summarising earlier messages…")
    hold.release()
    await expect(compactions).to_contain_text(["Failed"])
    await button(console, "Compact now").click()
    await expect(compactions).to_contain_text(["Completed", "Failed"])
    await expect(compactions.first).to_contain_text(SUMMARY["goal"])
    await write(chat, "The fourth question.")

    chart = console.get_by_role("figure")
    counts = [prompt.tokens for prompt in model.prompts if not prompt.wants_json][:3]
    bars = [f"Request {n}: {tokens} tokens" for n, tokens in enumerate(counts, 1)]
    await expect(chart.locator("rect")).to_have_text([*bars, re.compile("Request 4")])
    await expect(chart).to_contain_text("Threshold: 2,000")
    await expect(chart.locator("line.compacted")).to_have_count(1)
    shown = console.locator("details", has_text="Shown verbatim").locator(".record > span")
    await expect(shown).to_have_text(
        ["The third question.", DEFAULT_ANSWER, "The fourth question."]
    )
    await console.get_by_text("Replaced by a summary").click()
    await expect(console.locator(".account .record", has_text="The first")).to_be_visible()

    await console.get_by_role("tab", name="Transcript").click()
    await button(console, "What the model was shown").nth(1).click()
    await expect(shown).to_contain_text(["The first question.", DEFAULT_ANSWER, "The second"])
    await shown.last.click()
    await expect(console.locator(".account").get_by_text(long)).to_be_visible()

    await console.get_by_role("tab", name="Transcript").click()
    await button(console, "Causes of this turn").first.click()
    await expect(console.get_by_label("Records of the turn").get_by_role("listitem")).to_have_text(
        [
            "#2User messageThe first question.",
            "#3Run startedFor adafrom #2",
            "#4Run claimedAttempt 1from #3",
            re.compile("#5Model call.*from #3"),
            f"#6Assistant message{DEFAULT_ANSWER}from #3",
            re.compile("#7Run endedCompletedfrom #3"),
        ]
    )

    olga = await site.node.connect("olga", "operator")
    await olga.ok("redact", record=ada.records("user-message")[0]["id"])
    await expect(said(chat).first).to_have_text("This message was erased.")
    await console.get_by_role("tab", name="Context").click()
    await expect(console.get_by_role("tabpanel")).not_to_contain_text(SUMMARY["goal"])
    await expect(console.get_by_role("tabpanel")).not_to_contain_text("The first question.")
