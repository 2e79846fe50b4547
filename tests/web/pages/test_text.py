"""How text looks: its direction, its links and its tables."""

import pytest
from playwright.async_api import expect

from harness.browser import accessibility_faults
from harness.model import Hold, Say
from tests.web.pages.site import PHONE, button, said, transcript, write

pytestmark = pytest.mark.asyncio(loop_scope="session")

HEBREW, ARABIC, ENGLISH = "iPhone שלי לא עובד", "WiFi لا يعمل اليوم", "So שלום means peace here"
WORDS_FROM_THE_LEFT = """(element, words) => {
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT), left = new Map();
  while (walker.nextNode()) {
    for (const { 0: word, index } of walker.currentNode.data.matchAll(/\\S+/g)) {
      const range = new Range();
      range.setStart(walker.currentNode, index);
      range.setEnd(walker.currentNode, index + word.length);
      left.set(word, range.getBoundingClientRect().left);
    }
  }
  return words.sort((a, b) => left.get(a) - left.get(b));
}"""


async def reads(element, text, direction):
    """By where the browser has put the glyphs."""
    words = text.split()
    await expect(element).to_contain_text(words[-1])
    shown = await element.evaluate(WORDS_FROM_THE_LEFT, words)
    assert shown == (words[::-1] if direction == "rtl" else words)


async def test_each_line_of_a_persons_message_reads_its_own_way(start):
    site = await start()
    pages = chat, _ = await site.chat(), await site.console()
    await write(chat, f"{HEBREW}\n{ENGLISH}\n{ARABIC} www.a.test")

    for page in pages:
        await expect(said(page).first.get_by_role("link")).to_be_visible()
        await reads(said(page).first, HEBREW, "rtl")
        await reads(said(page).first, ENGLISH, "ltr")
        await reads(said(page).first, f"{ARABIC} www.a.test", "rtl")


async def test_an_answers_blocks_read_the_right_way_while_it_streams_and_after(start, model):
    site, hold = await start(), Hold()
    blocks = [
        f"# {ARABIC}",
        f"{ENGLISH}\n{HEBREW}",
        f"- {HEBREW}\n- {ENGLISH}\n- {ARABIC} `--force a=1;`",
        f"> {HEBREW}",
        f"| דגם | תקלה |\n|---|---|\n| 15 | {HEBREW} |",
        "```\nשלום = hello;\n```",
        HEBREW,
    ]
    model.reply(Say("\n\n".join(blocks)), hold)
    page = await site.chat()
    await write(page, "?")

    for stage in (".stream", ".markdown:only-child"):
        answer = transcript(page).locator(stage)
        await reads(answer.locator("pre + p"), HEBREW, "rtl")
        await reads(answer.locator("h1"), ARABIC, "rtl")
        for mixed in (answer.locator("h1 + p"), answer.locator("ul")):
            await reads(mixed, HEBREW, "rtl")
            await reads(mixed, ENGLISH, "ltr")
        await reads(answer.locator("li code"), "--force a=1;", "ltr")
        await reads(answer.locator("blockquote"), HEBREW, "rtl")
        await reads(answer.locator("thead"), "דגם תקלה", "rtl")
        await reads(answer.locator("tbody"), f"15 {HEBREW}", "rtl")
        await reads(answer.locator("pre"), "שלום = hello;", "ltr")
        item, whole = [await answer.locator(each).first.bounding_box() for each in ("li", "ul")]
        assert item["x"] == whole["x"], "The bullets are on the right."
        hold.release()


async def test_bare_addresses_are_links_whoever_writes_them(start, model):
    site = await start()
    model.reply(Say("Try https://a.test/help_(me), or (www.b.test)."))
    pages = chat, console = await site.chat(), await site.console()
    asked = "Is **http://c.test/?a=1&b=<i>** down? See main.py"
    await write(chat, asked)
    await expect(said(console).last).to_contain_text("www.b.test")
    await button(console, "Take over").click()
    await expect(console.get_by_role("radio", name="Reply")).to_be_checked()
    await write(console, "See www.d.test/x.")

    wanted = [
        "http://c.test/?a=1&b=",
        "https://a.test/help_(me)",
        "https://www.b.test",
        "https://www.d.test/x",
    ]
    for page in pages:
        links = said(page).get_by_role("link")
        await expect(links).to_have_count(len(wanted))
        assert await links.evaluate_all("(all) => all.map((a) => a.getAttribute('href'))") == wanted
        await expect(said(page).first).to_have_text(asked)
    assert await accessibility_faults(chat) == {}


async def test_a_wide_table_scrolls_within_its_message_on_a_phone(start, model):
    site = await start()
    cells = ["2026-01-05", "Internationalisation", "$1,200 a month", "It has many words " * 4] * 2
    row = f"| {' | '.join(cells)} |\n"
    model.reply(Say(f"{row}{'|---' * len(cells)}|\n{row}\n```\n{'wide ' * 40}\n```"))
    page = await site.chat(device=PHONE)
    await page.get_by_role("textbox").fill("Prices?")
    await button(page, "Send").click()
    table = transcript(page).locator(".markdown:only-child").get_by_role("table")
    await expect(table).to_be_visible()

    lines = await table.get_by_role("cell").evaluate_all("""(cells) => cells.map((cell) => {
      const range = new Range();
      range.selectNodeContents(cell);
      return range.getClientRects().length;
    })""")
    assert lines[:3] == [1, 1, 1]
    assert lines[3] <= 4
    assert await transcript(page).evaluate("(log) => log.scrollWidth <= log.clientWidth")
    await table.press("ArrowRight")
    await page.wait_for_function("(it) => it.scrollLeft > 0", arg=await table.element_handle())
    assert await accessibility_faults(page) == {}


async def test_an_attachment_says_when_the_model_cannot_read_it(start):
    site = await start()
    page = await site.chat()
    file = {"name": "plan.dwg", "mimeType": "application/acad", "buffer": bytes(range(256))}
    await page.locator("input[type=file]").set_input_files(file)
    await button(page, "Send").click()

    await expect(said(page).first).to_contain_text("can't read")
