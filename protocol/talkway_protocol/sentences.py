"""Where an answer may be cut for a hook to check it: after a whole sentence or line."""

import re

# A full stop counts only once a space follows it, or "3.14" and an address would come apart.
_STOP = r"""[.!?…؟।]["'”\u2019»)\]*_]{0,3}"""
_END = re.compile(rf"{_STOP}\s+|[\n。\uff01\uff1f]\s*")
_OPEN_END = re.compile(rf"{_STOP}\Z")

LOOK_BACK = 4
"""How many of the characters before a cut can bear on it."""


def split_at_last_end(text: str) -> list[str]:
    """`text` as one chunk, or as two if a sentence ends inside it."""
    cut = _last_end(text)
    return [text[:cut], text[cut:]] if 0 < cut < len(text) else [text]


def ends_sentence(text: str) -> bool:
    return 0 < _last_end(text) == len(text)


def is_end_between(before: str, after: str) -> bool:
    return after[:1].isspace() and bool(_OPEN_END.search(before))


def _last_end(text: str) -> int:
    return max((end.end() for end in _END.finditer(text)), default=0)
