"""Text files, in whichever charset."""

import codecs
import contextlib
import re

from .reading import BINARY, TEXT, Bounds, Reading, Refusal, clipped, of_text

_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_WESTERN = "cp1252"
_CODE_PAGES = (
    *(_WESTERN, "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp874"),
    *("cp932", "euc-jp", "gb18030", "cp949", "big5"),
)
CHARSETS = (*_UNICODE, *_CODE_PAGES)
"""Those that are told from the bytes: what Excel and Notepad save in."""

_PRIORS = {_WESTERN: 0.03, "cp932": 0.025}
"""Added to a guess's confidence. A few words fit many code pages, and these are the most common."""
_MEANT = {"iso8859-1": _WESTERN, "shift_jis": "cp932", "gb2312": "gb18030", "euc_kr": "cp949"}
"""Senders name these charsets, and use the characters that Windows added to them."""
_NO_CHARSETS = ("punycode", "idna", "unicode-escape", "raw-unicode-escape")
"""Python has these codecs too."""
_NOT_IN_PLAIN = re.compile(rb"[\0-\6\x10-\x19]|\x1b\$")
"""Logs hold other control characters, such as those of colours. `ESC $` starts ISO-2022-JP."""
_LEFT_OUT = "\n[… clipped here: the middle is too long to show …]\n"


def plain(data: bytes, bounds: Bounds) -> Reading | None:
    """Of a file that is UTF-8, which hardly any other file is by chance."""
    with contextlib.suppress(UnicodeError):
        if not _NOT_IN_PLAIN.search(data):
            return _of(data.decode(), bounds)
    return None


def read(data: bytes, declared: str, detected: str | None, bounds: Bounds) -> Reading:
    """`declared` decides only what the bytes leave open. Nothing is `detected` in a binary."""
    if reading := plain(data, bounds):
        return reading
    if detected in (*_CODE_PAGES, None) or b"\x1b$" in data:
        with contextlib.suppress(ValueError, LookupError):
            codec = codecs.lookup(declared).name
            if codec not in _NO_CHARSETS and (detected or codec.startswith(("utf-", "iso2022"))):
                text = data.decode(_MEANT.get(codec, codec))
                if "\0" not in text:
                    return _of(text, bounds)
    if detected is None:
        return Reading(BINARY)
    charset = detected if detected.startswith("utf-") else _code_page_of(data)
    text = data.decode(charset, errors="replace")
    if not (lost := text.count("\ufffd")):
        return _of(text, bounds)
    if lost > len(text) // 100:
        raise Refusal("invalid", f"This file isn't {charset} text throughout. Save it as UTF-8.")
    reading = _of(text, bounds)
    notice = f"The model gets \ufffd in place of what isn't {charset} text: {lost:,} characters."
    return reading._replace(notice=reading.notice or notice)


def _code_page_of(data: bytes) -> str:
    """Judged by the words that aren't ASCII, which a table's figures would drown."""
    import chardet

    words = dict.fromkeys(word[0] for word in re.finditer(rb"[@-\xff]{2,}", data))
    guesses = chardet.detect_all(
        b" ".join(word for word in words if not word.isascii()),
        ignore_threshold=True,
        include_encodings=_CODE_PAGES,
        empty_input_encoding=_WESTERN,
        compat_names=False,
    )
    best = max(guesses, key=lambda g: g["confidence"] + _PRIORS.get(g["encoding"] or "", 0))
    return best["encoding"] or _WESTERN


def _of(text: str, bounds: Bounds) -> Reading:
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if not text:
        raise Refusal("invalid", "The file is empty.")
    if len(text) <= bounds.characters:
        return of_text(TEXT, text)
    end = bounds.characters // 4  # A log has its news there.
    return of_text(TEXT, text[: 3 * end] + _LEFT_OUT + text[-end:], clipped(bounds))
