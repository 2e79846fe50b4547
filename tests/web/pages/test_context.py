"""The console's context view, held against the requests that the model got."""

import re

import pytest
from playwright.async_api import expect

from harness.model import SUMMARY, Call, Hold, Say, refusal
from tests.context.talking import answers, compacting, fill, lookup, overflow, seqs, summaries
from tests.files.samples import PNG
from tests.files.uploading import upload
from tests.web.pages.site import gated_refund

pytestmark = pytest.mark.asyncio(loop_scope="session")

MARK = re.compile(r"«[\w-]+»")
BLOCK = re.compile(r'<talkway-data kind="([\w-]+)">\n.*?\n(.*?)\n</talkway-data>', re.DOTALL)
TITLES = {
    "memory": "Memory",
    "summary": "Summary",
    "carried": "Carried forward",
    "client-context": "Client context",
    "replaced-answer": "Tools that ran for a replaced answer",
}


def section(page, title):
    return page.locator(".account").get_by_label(title, exact=True)


async def context_view(site):
    page = await site.console()
    await page.get_by_role("tab", name="Context").click()
    await expect(section(page, "Shown verbatim").get_by_role("listitem").first).to_be_visible()
    return page


async def marks_in(page, title):
    """Those of the records that a section lists."""
    found = section(page, title)
    if not await found.count():
        return []
    await found.evaluate("it => it.open = true")
    await expect(found.get_by_role("listitem").first).to_be_attached()
    return MARK.findall("".join(await found.locator("li .text").all_text_contents()))


async def check_against(page, prompt, summarized=""):
    """The view has what the request had, in its order, and no more."""
    sent = dict(BLOCK.findall(prompt.text))
    for kind, title in TITLES.items():
        await expect(section(page, title)).to_have_count(int(kind in sent))
        if kind == "summary" and kind in sent:
            await expect(section(page, title)).to_contain_text(SUMMARY["goal"])
        elif kind in sent:
            text = await section(page, title).locator("pre").text_content()
            assert "".join(text.split()) == "".join(sent[kind].split())
    said = BLOCK.sub(lambda block: "" if block[1] in TITLES else block[0], prompt.text)
    shown = await marks_in(page, "Shown verbatim")
    assert [mark for mark in shown if "rule" not in mark] == MARK.findall(said)
    assert [mark for mark in shown if "rule" in mark] == MARK.findall(prompt.system)
    assert await marks_in(page, "Replaced by a summary") == MARK.findall(summarized)


async def with_memory(site, text="Gold plan"):
    async with site.node.http("shop", "app") as http:
        (await http.put("/v1/memory/customer:42/plan", json={"text": text})).raise_for_status()
    app = await site.node.connect("shop", "app")
    await app.ok("configure", settings={"memoryScopes": ["customer:42"]})
    return app


async def eventful(site, model):
    """A conversation in which each text has a mark, with all that can keep one from a model."""
    ada, olga = await site.node.join("ada"), await site.node.join("olga", "operator")
    await ada.ask("«first» is about ORD-4711")
    app = await with_memory(site)
    await app.ok("set-instructions", text="«old-rule»")
    await olga.ok("add-note", content="«note»")
    await ada.ask("«secret»", id="secret")
    await ada.ask("«typo»", id="typo")
    await ada.ask("«edit»", supersedes="typo")
    await olga.ok("redact", record="secret")
    await app.ok("set-instructions", text="«new-rule»")
    model.reply(Say("«poor-answer»"))
    model.reply(Say("«better-answer»"))
    again = await ada.ok("regenerate", run=(await ada.ask("«second»"))["run"])
    await ada.record("run-ended", run=again["run"])
    await fill(ada)
    await olga.ok("add-note", content="«late-note»")
    await ada.ask(overflow("«last»"), context={"page": "/cart"})
    return ada


@pytest.mark.parametrize(
    "context",
    [{"strategy": "none"}, {"strategy": "windowing", "max_messages": 4}, compacting()],
    ids=lambda context: context["strategy"],
)
async def test_the_view_matches_the_request(start, model, context):
    site = await start(lookup, context=context)
    ada = await eventful(site, model)
    page = await context_view(site)
    summarized = "".join(prompt.text for prompt in summaries(model))
    assert bool(summarized) == (context["strategy"] == "compaction")
    carried = dict(BLOCK.findall(model.prompts[-1].text)).get("carried", "")
    assert ("ORD-4711" in carried) == (context["strategy"] != "none")

    await check_against(page, answers(model)[-1], summarized)
    assert await marks_in(page, "Left out: private notes") == ["«note»", "«late-note»"]
    replaced = ["«old-rule»", "«typo»", "«poor-answer»"]
    assert await marks_in(page, "Left out: replaced or withdrawn") == replaced
    await expect(section(page, "Left out: erased").locator(".pill")).to_have_text("1")
    await expect(section(page, "Tools")).to_contain_text("lookup")

    # A later request refers to the texts of an earlier one, until they change.
    for number, plan in enumerate(["Gold plan", "Silver plan"]):
        await with_memory(site, plan)
        await ada.ask(f"«more-{number}»")
        await expect(section(page, "Shown verbatim")).to_contain_text(f"«more-{number}»")
        await check_against(page, answers(model)[-1], summarized)
    picker = page.get_by_label("Request", exact=True)
    await picker.select_option(index=len(answers(model)) - 2)
    await expect(section(page, "Memory")).to_contain_text("Gold plan")
    await picker.select_option(index=0)
    await expect(section(page, "Memory")).to_have_count(0)
    await check_against(page, answers(model)[0])


async def test_a_record_of_the_first_release_shows_what_it_can(start, model, monkeypatch):
    monkeypatch.setattr("talkway.agent.inputs.pipeline.with_blocks", lambda account, *_: account)
    site = await start(context=compacting())
    await eventful(site, model)
    page = await context_view(site)

    await expect(page.locator(".account")).to_contain_text("doesn't say what memory")
    await expect(section(page, "Summary")).to_contain_text(SUMMARY["goal"])
    carried = dict(BLOCK.findall(model.prompts[-1].text))["carried"]
    await expect(section(page, "Carried forward").locator("pre")).to_have_text(carried)
    read = MARK.findall("".join(prompt.text for prompt in summaries(model)))
    assert await marks_in(page, "Replaced by a summary") == read


async def test_a_redaction_takes_what_was_carried_out_of_the_view(start, model):
    site = await start(context={"max_messages": 1})
    ada, olga = await site.node.join("ada"), await site.node.join("olga", "operator")
    await ada.ask("My card is 4111-1111-1111", id="card")
    await ada.ask("Got it?")
    page = await context_view(site)
    await expect(section(page, "Carried forward")).to_contain_text("4111-1111-1111")

    await olga.ok("redact", record="card")
    await expect(section(page, "Carried forward")).to_contain_text("Its text was erased")
    assert "4111-" not in await page.content()
    assert "4111-" not in str(await site.node.records())


async def test_it_says_which_files_and_words_the_model_did_not_get(start, model):
    site = await start(model={"accepts_images": False})
    model.refuse(lambda prompt: "«poison»" in prompt.text and refusal("No."))
    ada = await site.node.join("ada")
    await ada.ask("«poison»")
    await ada.ask([await upload(site.node, PNG, "image/png", "photo.png")])
    await ada.ask([await upload(site.node, b"PK\3\4", "application/zip", "all.zip")])
    await ada.ask([await upload(site.node, b"Some words", "text/plain", "words.txt")])
    page = await context_view(site)

    prompt = model.prompts[-1]
    assert "Some words" in prompt.text
    assert not any(message.media for message in prompt.messages)
    await check_against(page, prompt)
    assert await marks_in(page, "Left out: refused by the provider") == ["«poison»"]
    await expect(page.locator(".record", has_text="User message")).to_contain_text(
        ["photo.pngFile not sent", "all.zipFile has no text", re.compile("words.txt$")]
    )


async def test_it_follows_tools_that_were_replaced_and_decisions_that_wait(start, model):
    refund, _ = gated_refund(blocking=False)
    site, hold = await start(refund, lookup), Hold()
    ada, olga = await site.node.join("ada"), await site.node.join("olga", "operator")
    model.reply(Call("lookup", {"tokens": 1}))
    again = await ada.ok("regenerate", run=(await ada.ask("«find»"))["run"])
    await ada.record("run-ended", run=again["run"])
    model.reply(Call("refund", {"cents": 10}))
    await ada.ask("«refund»")
    model.reply(hold, Call("lookup", {"tokens": 1}))
    model.reply(last := Hold())
    await ada.ok("send-message", content="«meanwhile»")
    await hold.reached.wait()
    wait = await olga.record("wait")
    await olga.ok("resume", wait=wait["id"], decision="deny", reason="«reason»")
    await ada.ok("send-message", content="«queued»")
    hold.release()
    await last.reached.wait()
    page = await context_view(site)

    assert "replaced-answer" in model.prompts[-1].text
    await check_against(page, model.prompts[-1])
    waiting = await marks_in(page, "Left out: waiting for a later turn")
    assert set(waiting) == {"«reason»", "«queued»"}


async def test_a_text_that_only_a_much_earlier_request_holds_is_shown(start):
    site = await start()
    ada = await site.node.join("ada")
    await ada.ok("append-message", content="Hello")
    await with_memory(site)
    for number in range(46):
        await ada.ask(f"Question {number}")

    page = await context_view(site)

    await expect(section(page, "Memory")).to_contain_text("Gold plan")


async def pad(peer):
    """More than a page loads."""
    for _ in range(250):
        await peer.ok("append-message", content="Nothing new.")


async def test_what_is_carried_is_put_together_from_earlier_requests(start, model):
    site = await start(context={"max_messages": 2})
    ada, olga = await site.node.join("ada"), await site.node.join("olga", "operator")
    await ada.ask(" ".join(f"ORD-{number}" for number in range(12)))
    for text in ("Well?", "And ORD-3 and ORD-77?", "Well?", "Well?"):
        await ada.ask(text)
    await pad(ada)
    await ada.ask("And now?")
    page = await context_view(site)

    carried = dict(BLOCK.findall(model.prompts[-1].text))["carried"]
    assert carried.endswith("ORD-11 ORD-3 ORD-77")
    assert "ORD-" not in str(olga.records("model-call")[-1])
    await expect(section(page, "Carried forward").locator("pre")).to_have_text(carried)


async def test_it_lists_what_was_recalled_however_old_until_that_is_erased(start, model):
    site = await start(context={"max_messages": 2, "recall_tokens": 2000})
    ada, olga = await site.node.join("ada"), await site.node.join("olga", "operator")
    await ada.ok("append-message", id="fact", content="«fact» We deploy on Thursday night.")
    await pad(ada)
    filler = "Lorem ipsum dolor. " * 600
    await ada.ok("append-message", content=f"«long» {filler} We deploy by hand. {filler}")
    await pad(ada)
    await ada.ask("When do we deploy?")
    page = await context_view(site)

    assert "Thursday night" in dict(BLOCK.findall(model.prompts[-1].text))["recalled"]
    recalled = section(page, "Recalled")
    await expect(recalled).to_contain_text("Thursday night")
    assert await marks_in(page, "Recalled") == ["«fact»", "«long»"]
    count = len(seqs(olga.records("model-call")[-1]["recalled"]))
    await expect(recalled.get_by_role("listitem")).to_have_count(count)
    in_part = recalled.get_by_role("listitem").filter(has_text="Only the matching passages")
    await expect(in_part).to_contain_text(["«long»"])

    await olga.ok("redact", record="fact")
    await expect(recalled).to_contain_text("Erased")
    assert "Thursday" not in await page.content()
