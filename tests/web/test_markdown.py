import asyncio

import pytest

from talkway.web import markdown
from talkway_protocol.errors import TalkwayError


async def render(text):
    [html] = await markdown.Renderer().render([text], "ann")
    return html


async def test_lists_code_tables_and_links_render():
    html = await render("- **a**\n\n```\n<b>\n```\n\n| n |\n|--:|\n| 1 |\n\n[x](https://a.test)")

    assert "<li><strong>a</strong></li>" in html
    assert "<pre><code>&lt;b&gt;\n</code></pre>" in html
    assert '<td class="align-right">1</td>' in html
    assert '<a href="https://a.test" target="_blank" rel="noopener noreferrer nofollow">' in html


@pytest.mark.parametrize(
    "text",
    [
        "<script>alert(1)</script>",
        "a <img src=x onerror=alert(1)>",
        "[x](javascript:alert(1))",
        "[x]( JaVaScRiPt&#58;alert(1))",
        "<javascript:alert(1)>",
        "[x](data:text/html,a)",
        "[x](/console#token=other)",
        "![x](data:image/png;base64,AAAA)",
    ],
)
async def test_html_and_unsafe_links_stay_text(text):
    assert "<" not in (await render(text)).removeprefix("<p>").removesuffix("</p>\n")


async def test_an_image_becomes_a_link():
    html = await render("![x](https://a.test/x.png)")

    assert "<img" not in html
    assert 'href="https://a.test/x.png"' in html


async def test_a_reference_cannot_multiply_its_address():
    text = f"[a]: https://a.test/{'x' * 1000}\n\n" + "[a] " * 1000

    assert len(await render(text)) < 2 * len(text)


async def test_a_costly_text_is_given_up_while_the_others_render_and_the_loop_runs(monkeypatch):
    monkeypatch.setattr(markdown, "CPU_BUDGET_S", 0.2)
    # Each short row is filled up to the width of the head.
    tables = ("|a" * 200 + "|\n" + "|-" * 200 + "|\n" + "|a\n" * 200 + "\n") * 200
    rendering = asyncio.create_task(markdown.Renderer().render([tables, "*a*"], "ann"))
    await asyncio.sleep(0)

    assert not rendering.done()
    assert await rendering == [None, "<p><em>a</em></p>\n"]


async def test_one_caller_cannot_fill_the_queue():
    renderer = markdown.Renderer()
    callers = ["ann"] * (markdown.MAX_WAITING_PER_CALLER + 1) + ["bob"]

    batches = (renderer.render(["a"], caller) for caller in callers)
    *accepted, refused, other = await asyncio.gather(*batches, return_exceptions=True)

    assert isinstance(refused, TalkwayError)
    assert refused.code == "rate_limited"
    assert all(html == ["<p>a</p>\n"] for html in [*accepted, other])
    assert await renderer.render(["a"], "ann") == other
