"""Finds the bare addresses in a text: those that start with `http://`, `https://` or `www.`."""

import re
from collections.abc import Callable

from linkify_it import LinkifyIt
from linkify_it.main import Match

_LONGEST = 4096
_SIGN = re.compile(r"://|www\.", re.IGNORECASE)
# The library would take other scripts' punctuation for a part of the address.
_WORD = re.compile(r"[^\s،؛؟۔、。，：；！？（）「」『』【】“”«»…]+")  # noqa: RUF001


class Links(LinkifyIt):  # type: ignore[misc]
    """Reads a word at a time, since one search of a long text would hold the GIL throughout."""

    def __init__(self, check_cost: Callable[[], None]) -> None:
        self._check_cost = check_cost
        www = {"validate": self._after_www, "normalize": self._add_scheme}
        # If it guessed, `main.py` and `README.md` would be links.
        super().__init__(
            {"www.": www, "ftp:": None, "//": None, "mailto:": None},
            {"fuzzy_link": False, "fuzzy_email": False},
        )

    def test(self, text: str) -> bool:
        return bool(_SIGN.search(text))

    pretest = test

    def match(self, text: str) -> list[Match]:
        found = []
        for word in _WORD.finditer(text):
            self._check_cost()
            if len(word[0]) <= _LONGEST and self.test(word[0]):
                for link in super().match(word[0]) or ():
                    link.index += word.start()
                    link.last_index += word.start()
                    found.append(link)
        return found

    def match_at_start(self, text: str) -> Match | None:
        word = _WORD.match(text)
        return super().match_at_start(word[0]) if word and len(word[0]) <= _LONGEST else None

    def _after_www(self, text: str, position: int) -> int:
        self._check_cost()
        length: int = self.test_schema_at(f"//{text[position:]}", "https:", 0)
        return max(0, length - len("//"))

    def _add_scheme(self, link: Match) -> None:
        link.url = f"https://{link.url}"
