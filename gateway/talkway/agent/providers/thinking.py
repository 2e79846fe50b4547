"""Tells reasoning from the answer where a server sends both as text, as in `<think>…</think>`."""

from collections.abc import Iterator

from talkway.agent.providers.interface import Token

_TAGS = {"<think>": "</think>", "<thought>": "</thought>", "[THINK]": "[/THINK]"}


class ThinkingSplitter:
    """Only a tag that opens the answer counts. Anywhere else it is text that the model quotes."""

    def __init__(self) -> None:
        self._state = "start"
        self._closing = ""
        self._held = ""
        """What may turn out to be the start of a tag."""

    @property
    def is_in_text(self) -> bool:
        """Whether all that follows is the answer, as it comes."""
        return self._state == "text"

    def feed(self, text: str) -> Iterator[Token]:
        text, self._held = self._held + text, ""
        if self._state == "start":
            text = self._open(text)
        if self._state == "thinking":
            thought, closed, text = text.partition(self._closing)
            if closed:
                self._state = "after"
            else:
                thought = self._hold_back(thought)
            if thought:
                yield Token("reasoning", thought)
        if self._state == "after" and (text := text.lstrip()):
            self._state = "text"
        if text:
            yield Token("text", text)

    def flush(self) -> Iterator[Token]:
        held, self._held = self._held, ""
        if held:
            yield Token("reasoning" if self._state == "thinking" else "text", held)

    def _open(self, text: str) -> str:
        start = text.lstrip()
        for opening, closing in _TAGS.items():
            if start.startswith(opening):
                self._state, self._closing = "thinking", closing
                return start.removeprefix(opening)
        if len(text) < 100 and any(opening.startswith(start) for opening in _TAGS):
            self._held = text
            return ""
        self._state = "text"
        return text

    def _hold_back(self, thought: str) -> str:
        start = thought.rfind(self._closing[0])
        if start < 0 or not self._closing.startswith(thought[start:]):
            return thought
        self._held = thought[start:]
        return thought[:start]
