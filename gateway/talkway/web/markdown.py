"""Turns what models and people write into HTML that is safe for a page, at a bounded cost."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar
from weakref import WeakValueDictionary

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_core import StateCore
from markdown_it.rules_inline import StateInline
from pydantic import BaseModel, Field, ValidationError

from talkway.hub import SLICE_S, Throttle
from talkway.web.links import Links
from talkway_protocol.errors import TalkwayError

MAX_BODY_BYTES = 512 * 1024
MAX_TEXTS = 50
CPU_BUDGET_S = 1.0
"""For one request. A few kilobytes of tables or brackets can otherwise take minutes."""

_THREADS = 8
_MARKS = (*"\n|*_~`[<&\\", "://", "www.")
_MOST_MARKS = 20_000
"""In one text. Each may become a few tokens, and a token takes 400 bytes."""
_MOST_TOKENS = 30_000


class Batch(BaseModel, extra="forbid"):
    texts: list[str] = Field(max_length=MAX_TEXTS, fail_fast=True)
    plain: bool = False
    """For what people write, in which only addresses become links."""


def batch_in(body: bytes) -> Batch:
    try:
        return Batch.model_validate_json(body)
    except ValidationError:
        message = f'The body must be {{"texts": […]}}, with up to {MAX_TEXTS} strings.'
        raise TalkwayError("invalid", message) from None


class _TooCostly(Exception):
    pass


class _Pace:
    """Keeps a thread within its caller's share. While it has the GIL, the event loop waits."""

    def __init__(self, throttle: Throttle) -> None:
        self._throttle = throttle
        self._charged_until = time.thread_time()
        self._deadline = self._charged_until + CPU_BUDGET_S

    def check(self) -> None:
        now = time.thread_time()
        if now - self._charged_until >= SLICE_S:
            self.charge()
            time.sleep(self._throttle.wait_s)
        if now > self._deadline:
            raise _TooCostly

    def charge(self) -> None:
        began, self._charged_until = self._charged_until, time.thread_time()
        self._throttle.charge(self._charged_until - began)


_pace: ContextVar[_Pace] = ContextVar("pace")
"""That of the request which this thread works on."""


def _check_cost(state: StateBlock | StateInline, *_: object) -> bool:
    """A parser rule that matches nothing. It runs before each block, row and inline token."""
    _pace.get().check()
    if len(state.tokens) > _MOST_TOKENS:  # A table's short rows are filled up.
        raise _TooCostly
    return False


def _fit_for_page(state: StateCore) -> None:
    for token in state.tokens:
        # The pages' policy forbids `style`, which is how table cells get their alignment.
        if style := token.attrs.pop("style", None):
            token.attrs["class"] = str(style).replace("text-align:", "align-")
        # A model begins at any level, and a screen reader expects none to be skipped.
        if token.type == "heading_open":
            token.attrs["aria-level"] = 2
        for child in token.children or ():
            if child.type == "link_open":
                child.attrs.update(target="_blank", rel="noopener noreferrer nofollow")


class _Markdown(MarkdownIt):
    def __init__(self, preset: str, *rules: str) -> None:
        super().__init__(preset, {"html": False, "linkify": True, "breaks": True})
        self.linkify = Links(lambda: _pace.get().check())
        self.enable(["linkify", *rules])
        # An image is left as a link. A reference could repeat a long address without bound.
        self.disable(["image", "reference"])
        # With `alt`, it is also asked whether each line ends a paragraph or a table.
        self.block.ruler.before("table", "cost", _check_cost, {"alt": ["paragraph", "blockquote"]})
        self.inline.ruler.before("text", "cost", _check_cost)
        self.core.ruler.push("fit-for-page", _fit_for_page)

    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(("https://", "http://", "mailto:"))

    def normalizeLinkText(self, link: str) -> str:
        """As it was written. Decoded, an address could look like another."""
        return link


class Renderer:
    """The parser can't be paused on the event loop, so it runs in threads of its own."""

    def __init__(self) -> None:
        self._markdown = _Markdown("commonmark", "table", "strikethrough")
        self._plain = _Markdown("zero")
        self._threads = ThreadPoolExecutor(_THREADS, "markdown")
        self._turns: WeakValueDictionary[Throttle, asyncio.Lock] = WeakValueDictionary()

    async def render(self, batch: Batch, throttle: Throttle) -> list[str | None]:
        """The HTML of each text, or None for those that cost too much."""
        async with self._turns.setdefault(throttle, asyncio.Lock()):  # One thread for a caller
            loop = asyncio.get_running_loop()
            return await loop.run_in_executor(self._threads, self._render_all, batch, throttle)

    def _render_all(self, batch: Batch, throttle: Throttle) -> list[str | None]:
        _pace.set(pace := _Pace(throttle))
        render = self._plain.renderInline if batch.plain else self._markdown.render
        html: list[str | None] = [None] * len(batch.texts)
        # Shortest first, so that one huge answer doesn't use up the others' time.
        for index, text in sorted(enumerate(batch.texts), key=lambda each: len(each[1])):
            with suppress(_TooCostly):
                pace.check()
                if sum(map(text.count, _MARKS)) <= _MOST_MARKS:
                    html[index] = render(text)
        pace.charge()
        return html
