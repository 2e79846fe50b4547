"""Markdown while an answer is being written."""

import itertools
import json
import time

import pytest
from playwright.async_api import expect

from harness.waiting import eventually
from tests.web.pages.site import said, transcript

pytestmark = pytest.mark.asyncio(loop_scope="session")

ANSWER = """## Export

Open **Billing and *more***, then `a_b` at [the page](https://a.test/x) or www.b.test now:

1. Choose ~~all~~ one
   - of these

2. Run it:
   ```
   go now
   ```

| Plan | Price |
|---|--:|
| Basic | 10 |

```py
first = 1

last = 2
```

> Done
"""
# Notes each text that the answer comes to show. The page's patience with the gateway is made
# endless, or a slow machine would have it show the marks.
WATCH = """(log) => {
  window.seen = [];
  const [later, options] = [setTimeout, { subtree: true, childList: true, characterData: true }];
  window.setTimeout = (run, ms) => later(run, ms < 2000 || ms > 2250 ? ms : 1e9);
  const note = () => seen.push(log.querySelectorAll(".message > .body")[1]?.innerText ?? "");
  new MutationObserver(note).observe(log, options);
}"""


class Writer:
    """An agent that answers in an open chat, and what that page asks the gateway to render."""

    async def begin(self, site):
        self.agent, self.claim = await site.own_agent(await site.node.connect("ada"))
        self.page = await site.chat()
        self.shown = said(self.page).nth(1)
        self.asked = []
        self._chunks = itertools.count()
        self.page.on("request", self._note)
        return self

    async def write(self, *texts):
        draft = {"type": "write-draft", "conversation": "c", "claim": self.claim}
        for text in texts:
            await self.agent.send(draft | {"chunk": next(self._chunks), "text": text})
            await self.page.evaluate("new Promise(requestAnimationFrame)")

    async def finish(self, **fields):
        return (await self.agent.ok("finish-message", claim=self.claim, **fields))["message"]

    async def hold_rendering(self):
        held = []
        await self.page.route("**/web/markdown", lambda route: held.append(route))
        return held

    def _note(self, request):
        if request.url.endswith("/web/markdown"):
            self.asked.append(json.loads(request.post_data)["texts"])


async def test_no_mark_ever_shows_and_the_finished_answer_looks_as_its_draft_did(start):
    writer = await Writer().begin(await start())
    await transcript(writer.page).evaluate(WATCH)
    began = time.monotonic()
    await writer.write(*(ANSWER[at : at + 2] for at in range(0, len(ANSWER), 2)))
    await expect(writer.shown.locator("blockquote")).to_have_text("Done")
    assert len(writer.asked) <= 1 + 4 * (time.monotonic() - began)
    drafted = await writer.shown.inner_text(), (await writer.shown.bounding_box())["height"]

    await writer.finish()
    await expect(writer.shown.locator(".markdown:only-child")).to_be_visible()

    assert (await writer.shown.inner_text()).split() == drafted[0].split()
    assert (await writer.shown.bounding_box())["height"] == pytest.approx(drafted[1], abs=1)
    seen = list(itertools.dropwhile(lambda text: not text, await writer.page.evaluate("seen")))
    assert [text for text in seen if not text or set(text) & set("#*`~[]|>")] == []


async def test_words_and_code_need_no_request_and_a_finished_block_only_one(start):
    writer = await Writer().begin(await start())
    await writer.write("Plain ", "words.\n\nAnd ", "more.\n```\n", "a = *b\n", "c")
    await expect(writer.shown.locator("p, pre")).to_have_text(
        ["Plain words.", "And more.", "a = *b\nc"]
    )
    assert writer.asked == []

    await writer.write("\n```\n\nA **bo")
    await expect(writer.shown.locator("strong")).to_have_text("bo")
    await writer.write("ld** and")
    await expect(writer.shown).to_contain_text("A bold and")
    await writer.write(" so", " on.")
    await expect(writer.shown).to_contain_text("A bold and so on.")
    assert writer.asked == [["A **bo**", "```\na = *b\nc\n```\n\n"], ["A **bold** and"]]


async def test_a_tab_that_opens_in_mid_answer_shows_it_formatted(start):
    writer = await Writer().begin(await start())
    await writer.write("- *One*\n\nTwo\n\n" * 200 + "```\nthree")
    await expect(writer.shown.locator("pre")).to_have_text("three")
    await writer.page.reload()
    await expect(writer.shown.locator("li em")).to_have_count(200)
    await writer.write(" four")
    await expect(writer.shown.locator("pre")).to_have_text("three four")


async def test_text_is_not_held_back_for_long_when_rendering_fails(start):
    writer = await Writer().begin(await start())
    await writer.page.route("**/web/markdown", lambda route: route.fulfill(status=502))
    await writer.write("One.\n\nTwo ", "**three**")
    await expect(writer.shown).to_have_text("One.Two **three**")

    await writer.page.unroute("**/web/markdown")
    await writer.write(" four")
    await expect(writer.shown).to_have_text("One.Two three four")


async def test_the_draft_stays_until_its_record_is_rendered_but_not_after_a_redaction(start):
    site = await start()
    writer, olga = await Writer().begin(site), await site.node.connect("olga", "operator")
    await writer.write("A **secret**")
    await expect(writer.shown.locator("strong")).to_have_text("secret")
    held = await writer.hold_rendering()
    message = await writer.finish()
    await eventually(lambda: held)
    await expect(writer.page.locator(".draft")).to_have_count(0)
    await expect(writer.shown.locator("strong")).to_have_text("secret")

    await olga.ok("redact", record=message)
    await expect(writer.shown).to_have_text("This message was erased.")
    async with writer.page.expect_request_finished():
        await held[0].continue_()
    await expect(writer.page.get_by_text("secret")).to_have_count(0)


async def test_a_draft_goes_at_once_if_the_agent_finishes_with_other_words(start):
    writer = await Writer().begin(await start())
    await writer.write("Something rude")
    await expect(writer.shown).to_have_text("Something rude")
    await writer.hold_rendering()
    await writer.finish(content="Something kind")

    await expect(writer.shown).to_have_text("Something kind")
