"""What comes of reading a file."""

from collections.abc import Iterable
from typing import NamedTuple

BINARY = "application/octet-stream"
PDF = "application/pdf"
TEXT = "text/plain"

_LEFT_OUT = "\n[… clipped here: the rest is too long to show …]\n"


class Bounds(NamedTuple):
    characters: int
    pages: int


class Reading(NamedTuple):
    media_type: str
    """As the bytes show it. `TEXT` and `BINARY` leave open which kind of text or binary."""
    content: bytes = b""
    """A document's text in UTF-8, or the copy of a picture that can't be sent as it is."""
    notice: str | None = None
    """What of the file is missing from `content`."""


class Refusal(Exception):
    """Its arguments are an error's code and message."""


def too_large(what: str) -> Refusal:
    return Refusal("too_large", f"This {what} unpacks to more than can be read.")


def encrypted(what: str) -> Refusal:
    return Refusal("invalid", f"This {what} is encrypted. Upload a copy without a password.")


def of_lines(media_type: str, lines: Iterable[str], bounds: Bounds) -> Reading:
    """Stops taking lines once it has enough."""
    taken, characters = [], 0
    for line in lines:
        taken.append(line)
        characters += len(line) + 1
        if characters > bounds.characters:
            text = "\n".join(taken)[: bounds.characters] + _LEFT_OUT
            return of_text(media_type, text, clipped(bounds))
    return of_text(media_type, "\n".join(taken).strip())


def of_text(media_type: str, text: str, notice: str | None = None) -> Reading:
    return Reading(media_type, text.replace("\0", "").encode(errors="replace"), notice)


def clipped(bounds: Bounds) -> str:
    return f"The text is clipped: the model gets {bounds.characters:,} characters of it at most."
