"""Words as people type them, in any script. The index, a query and an excerpt all use these.

A change here leaves stored indexes out of step, so it needs a migration that builds them again.
"""

import unicodedata
from collections.abc import Iterator, Sequence
from itertools import pairwise

import regex

LONGEST_QUERY = 200
_STRETCH = 16_000
_EXCERPT, _LEAD = 160, 40

# These leave no space between words, or in Korean none before a particle. So each character counts
# as a word, and what is typed in a row must be found in a row.
_UNSPACED = "[[{}]&&[\\p{{L}}\\p{{N}}]]".format(
    "".join(
        f"\\p{{scx={script}}}"
        for script in ("Han", "Hiragana", "Katakana", "Hangul", "Thai", "Lao", "Khmer", "Myanmar")
    )
)
_WORD = regex.compile(
    rf"(?={_UNSPACED})\X"
    rf"|[[\p{{L}}\p{{N}}]--{_UNSPACED}][[\p{{L}}\p{{N}}\p{{M}}\xad]--{_UNSPACED}]*",
    regex.V1,
)
_ASCII_WORD = regex.compile(r"[0-9A-Za-z]+")
_IS_UNSPACED = regex.compile(_UNSPACED, regex.V1).match
_BREAK = regex.compile(rf"[^\p{{L}}\p{{N}}\p{{M}}]|{_UNSPACED}", regex.V1)
# The marks that people leave out. Those of kana and of India's scripts make another letter.
_ACCENTS = regex.compile(
    r"[[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0670]&&\p{M}]|[\xad\u0640\p{Variation_Selector}]",
    regex.V1,
)
_PLAIN_LETTERS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ħ": "h", "\u0131": "i", "æ": "ae", "œ": "oe"}
)

Phrase = Sequence[str]
"""Words that must follow each other, as do those of `A-20417` or of an email address."""


def folded(text: str) -> str:
    """Without letter case and accents."""
    if text.isascii():
        return text.lower()
    plain = unicodedata.normalize("NFKD", text).casefold()
    return _ACCENTS.sub("", plain).translate(_PLAIN_LETTERS)


def phrases_of(query: str) -> list[Phrase]:
    """Only spaces divide them. No character of a query means anything else."""
    return [words for typed in query.split() if (words := _words(typed))]


def terms_of(text: str) -> set[str]:
    """Its words, and each pair of unspaced ones, since one alone is in too many texts."""
    if text.isascii():
        return set(_ASCII_WORD.findall(text.lower()))
    words = _words(text)
    unspaced = {word for word in set(words) if _IS_UNSPACED(word)}
    return {*words, *(a + b for a, b in pairwise(words) if a in unspaced and b in unspaced)}


def stretches(text: str) -> Iterator[str]:
    """Bounded pieces, cut between words. They overlap, so that no phrase is lost at a cut."""

    def cut(at: int) -> int:
        found = _BREAK.search(text, at, at + LONGEST_QUERY)
        return found.start() if found else at

    for start in range(0, len(text), _STRETCH):
        yield text[start and cut(start) : cut(start + _STRETCH + 2 * LONGEST_QUERY)]


def excerpt(text: str, phrases: Sequence[Phrase]) -> str | None:
    """The text around the first of the phrases. None unless it has them all."""
    whole = folded(text)
    if not all(word in whole for phrase in phrases for word in phrase):
        return None
    found = list(_pattern_for(text).finditer(text))
    words, starts = [folded(each[0]) for each in found], []
    for phrase in phrases:
        places = (at for at, word in enumerate(words) if word == phrase[0])
        at = next((at for at in places if words[at : at + len(phrase)] == phrase), None)
        if at is None:
            return None
        starts.append(at)
    match_at = found[min(starts)].start()
    if len(text) <= _EXCERPT or match_at <= _LEAD:
        start = 0
    else:
        start = next(each.start() for each in found if each.start() >= match_at - _LEAD)
    end = max(start + _EXCERPT, found[min(starts)].end())
    return "…" * (start > 0) + " ".join(text[start:end].split()) + "…" * (end < len(text))


def _words(text: str) -> list[str]:
    typed = _pattern_for(text).findall(text)
    plain = {word: folded(word) for word in set(typed)}
    return [plain[word] for word in typed]


def _pattern_for(text: str) -> regex.Pattern[str]:
    return _ASCII_WORD if text.isascii() else _WORD
