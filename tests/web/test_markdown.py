import asyncio
import re

import pytest

from talkway.config.limits import Limits
from talkway.hub import Throttle
from talkway.web import markdown


def throttle():
    return Throttle(Limits(cpu_share=0.5))


def batch(*texts, plain=False):
    return markdown.Batch(texts=texts, plain=plain)


async def render(text, plain=False):
    [html] = await markdown.Renderer().render(batch(text, plain=plain), throttle())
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


@pytest.mark.parametrize("plain", [False, True], ids=["answer", "plain"])
@pytest.mark.parametrize(
    ("text", "addresses"),
    [
        ("See https://a.test/x, or http://b.test.", ["https://a.test/x", "http://b.test"]),
        ("(at https://a.test/Go_(game))!", ["https://a.test/Go_(game)"]),
        ('"www.shop.dev/a?b=1#c"; [WWW.b.test]', ["www.shop.dev/a?b=1#c", "WWW.b.test"]),
        ("https://a.test/__init__.py?", ["https://a.test/__init__.py"]),
        ("ב-https://a.test/x، و www.b.test/y؟", ["https://a.test/x", "www.b.test/y"]),
        ("见：https://a.test/x。好", ["https://a.test/x"]),
        ("https://xn--pple-43d.test/%E2%80%AEa", ["https://xn--pple-43d.test/%E2%80%AEa"]),
        ("main.py, a.com, awww.so, www. ada@a.test //a.test ftp://a.test http://", []),
        ("https://a.test/" + "x" * 5000, []),
    ],
    ids=lambda value: str(value)[:24],
)
async def test_a_bare_address_becomes_a_link_as_it_was_written(text, addresses, plain):
    links = re.findall(r'<a href="(.*?)" target="_blank".*?>(.*?)</a>', await render(text, plain))

    assert links == [(each if "://" in each else f"https://{each}", each) for each in addresses]


async def test_an_address_in_code_stays_text():
    assert "<a" not in await render("`https://a.test`\n\n```\nwww.a.test\n```")


async def test_plain_text_gains_nothing_but_links():
    html = await render("  # *a* <b> &amp; \\*\n\n- [x](www.a.test)  \n", plain=True)

    assert (
        re.sub("</?a.*?>", "", html) == "  # *a* &lt;b&gt; &amp;amp; \\*\n\n- [x](www.a.test)  \n"
    )


async def test_an_image_becomes_a_link():
    html = await render("![x](https://a.test/x.png)")

    assert "<img" not in html
    assert 'href="https://a.test/x.png"' in html


async def test_a_reference_cannot_multiply_its_address():
    text = f"[a]: https://a.test/{'x' * 1000}\n\n" + "[a] " * 1000

    assert len(await render(text)) < 2 * len(text)


@pytest.mark.parametrize(
    "text",
    [
        # Each short row is filled up to the width of the head.
        "|a" * 200 + "|\n" + "|-" * 200 + "|\n" + "|a\n" * 200,
        "*" * 100_000 + "a",
        "\n" * 100_000,
    ],
    ids=["cells", "marks", "lines"],
)
async def test_a_text_that_would_take_much_memory_is_given_up_while_the_others_render(text):
    longer = "a" * 200_000
    assert await markdown.Renderer().render(batch(text, longer), throttle()) == [
        None,
        f"<p>{longer}</p>\n",
    ]


@pytest.mark.parametrize("costly", ["[" * 15_000, ("www." * 1000 + " ") * 15], ids=["[", "www"])
async def test_texts_are_given_up_once_the_requests_time_is_used(monkeypatch, costly):
    monkeypatch.setattr(markdown, "CPU_BUDGET_S", 0.02)
    assert await markdown.Renderer().render(batch(costly, "*a*"), throttle()) == [
        None,
        "<p><em>a</em></p>\n",
    ]


async def test_a_caller_in_debt_waits_and_holds_no_other_up():
    renderer, ann = markdown.Renderer(), throttle()
    ann.charge(0.3)
    owing = [asyncio.create_task(renderer.render(batch("*a* " * 500), ann)) for _ in range(9)]
    await asyncio.sleep(0)

    assert await renderer.render(batch("a"), throttle()) == ["<p>a</p>\n"]
    assert not owing[-1].done()
    assert all(html for [html] in await asyncio.gather(*owing))
