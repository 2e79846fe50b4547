"""What a Python tool says beside its result, in the gateway and in a worker alike."""

from collections.abc import Callable, Generator

from talkway_protocol.commands import (
    LONGEST_PROGRESS,
    LONGEST_TITLE,
    LONGEST_URL,
    MAX_SOURCES,
    Source,
)


class Noted:
    """It has been done already, so a plain function can drop this and a coroutine may await it."""

    def __await__(self) -> Generator[None, None, None]:
        yield  # Other tasks get a turn, as in `asyncio.sleep(0)`.


class Sources:
    """Those of one call. A tool has had its effect by then, so no citation ever fails it."""

    def __init__(self) -> None:
        self._by_url: dict[str, Source] = {}

    def cite(self, url: str, title: str | None = None) -> Noted:
        """An address that is empty or too long is left out, and so are those past the limit."""
        url = _storable(url, LONGEST_URL + 1)
        if 0 < len(url) <= LONGEST_URL and len(self._by_url) < MAX_SOURCES:
            words = _storable(title or "", LONGEST_TITLE)
            self._by_url.setdefault(url, Source(url=url, title=words or None))
        return Noted()

    def cited(self) -> list[Source] | None:
        return list(self._by_url.values()) or None


class Progress:
    """One call's. Only the newest text is sent, so a tool may set it as often as it likes."""

    def __init__(self, wake: Callable[[], object]) -> None:
        """`wake` is called, on the tool's thread, when there is something to `take`."""
        self._wake = wake
        self._text: str | None = None
        self._is_due = False

    def set(self, text: str) -> Noted:
        self._text = _storable(text, LONGEST_PROGRESS)
        self.repeat()
        return Noted()

    def repeat(self) -> None:
        if self._text is not None and not self._is_due:
            self._is_due = True
            self._wake()

    def take(self) -> str:
        self._is_due = False
        return self._text or ""


def _storable(text: object, characters: int) -> str:
    return str(text).strip()[:characters].replace("\0", "").encode(errors="replace").decode()
