"""Turns finished answers into HTML that is safe to put into a page, at a bounded cost."""

import asyncio
import time

from markdown_it import MarkdownIt
from markdown_it.ruler import StateBase
from markdown_it.rules_core import StateCore
from pydantic import BaseModel, Field, ValidationError

from talkway_protocol.errors import TalkwayError

MAX_BODY_BYTES = 512 * 1024
MAX_TEXTS = 50
MAX_WAITING = 64
MAX_WAITING_PER_CALLER = 4
CPU_BUDGET_S = 1.0
"""For one request. A few kilobytes of tables or brackets can otherwise take minutes."""


class _Batch(BaseModel, extra="forbid"):
    texts: list[str] = Field(max_length=MAX_TEXTS)


def texts_in(body: bytes) -> list[str]:
    try:
        return _Batch.model_validate_json(body).texts
    except ValidationError:
        message = f'The body must be {{"texts": […]}}, with up to {MAX_TEXTS} strings.'
        raise TalkwayError("invalid", message) from None


class _OverBudget(Exception):
    pass


def _check_budget(state: StateBase, *_: object) -> bool:
    """A parser rule that matches nothing. It runs before each block and each inline token."""
    if time.thread_time() > state.env["deadline"]:
        raise _OverBudget
    return False


def _fit_for_page(state: StateCore) -> None:
    for token in state.tokens:
        # The pages' policy forbids `style`, which is how table cells get their alignment.
        if style := token.attrs.pop("style", None):
            token.attrs["class"] = str(style).replace("text-align:", "align-")
        for child in token.children or ():
            if child.type == "link_open":
                child.attrs.update(target="_blank", rel="noopener noreferrer nofollow")


class _Markdown(MarkdownIt):
    def __init__(self) -> None:
        super().__init__("commonmark", {"html": False, "breaks": True})
        self.enable(["table", "strikethrough"])
        # An image is left as a link. A reference could repeat a long address without bound.
        self.disable(["image", "reference"])
        self.block.ruler.before("table", "budget", _check_budget)
        self.inline.ruler.before("text", "budget", _check_budget)
        self.core.ruler.push("fit-for-page", _fit_for_page)

    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(("https://", "http://", "mailto:"))


class Renderer:
    """Renders one batch at a time, off the event loop."""

    def __init__(self) -> None:
        self._markdown = _Markdown()
        self._turn = asyncio.Lock()
        self._callers: list[str] = []

    async def render(self, texts: list[str], caller: str) -> list[str | None]:
        """The HTML of each text, or None for those that the budget didn't reach."""
        if (
            len(self._callers) >= MAX_WAITING
            or self._callers.count(caller) >= MAX_WAITING_PER_CALLER
        ):
            raise TalkwayError("rate_limited", "Too many answers are waiting to be rendered.")
        self._callers.append(caller)
        try:
            async with self._turn:
                return await asyncio.to_thread(self._render_all, texts)
        finally:
            self._callers.remove(caller)

    def _render_all(self, texts: list[str]) -> list[str | None]:
        deadline = time.thread_time() + CPU_BUDGET_S
        html: list[str | None] = [None] * len(texts)
        # Shortest first, so that one huge answer doesn't use up the others' time.
        for index in sorted(range(len(texts)), key=lambda index: len(texts[index])):
            try:
                html[index] = self._markdown.render(texts[index], {"deadline": deadline})
            except _OverBudget:
                break
        return html
