"""Text files, in whichever charset."""

import contextlib
import re

from .reading import TEXT, Bounds, Reading, Refusal, clipped, of_text

_WESTERN = "cp1252"
_CHARSETS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *(_WESTERN, "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp874"),
    *("cp932", "euc-jp", "gb18030", "cp949", "big5"),
)
"""What Excel and Notepad save in."""
_NOT_IN_PLAIN = re.compile(rb"[\0-\6\x10-\x19]|\x1b\$")
"""Logs hold other control characters, such as those of colours. `ESC $` starts ISO-2022-JP."""
_LEFT_OUT = "\n[… clipped here: the middle is too long to show …]\n"


def plain(data: bytes, bounds: Bounds) -> Reading | None:
    """Of a file that is UTF-8, which hardly any other file is by chance."""
    with contextlib.suppress(UnicodeError):
        if not _NOT_IN_PLAIN.search(data):
            return _of(data.decode(), bounds)
    return None


def detect(data: bytes, declared: str) -> tuple[str | None, str | None]:
    """The media type and the charset, as far as the bytes show them."""
    import chardet.registry

    # A few words fit many code pages. The sender's then counts, or else the most common.
    named = chardet.registry.lookup_encoding(declared)
    head_starts = {_WESTERN: 0.02} | ({named: 1} if named and named != "iso8859-1" else {})
    guesses = chardet.detect_all(
        data,
        ignore_threshold=True,
        include_encodings=[*_CHARSETS, *head_starts],
        max_bytes=len(data),
        compat_names=False,
    )
    best = max(guesses, key=lambda g: g["confidence"] + head_starts.get(g["encoding"] or "", 0))
    return best["mime_type"], best["encoding"]


def read(data: bytes, charset: str, bounds: Bounds) -> Reading:
    try:
        return _of(data.decode(charset), bounds)
    except UnicodeError:
        message = f"This file isn't {charset} text throughout. Save it as UTF-8."
        raise Refusal("invalid", message) from None


def _of(text: str, bounds: Bounds) -> Reading:
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if not text:
        raise Refusal("invalid", "The file is empty.")
    if len(text) <= bounds.characters:
        return of_text(TEXT, text)
    end = bounds.characters // 4  # A log has its news there.
    return of_text(TEXT, text[: 3 * end] + _LEFT_OUT + text[-end:], clipped(bounds))
