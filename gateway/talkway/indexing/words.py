"""Words as people type them, in any script. The index, a query and an excerpt all use these.

A change here leaves stored indexes out of step, so it needs a migration that builds them again.
"""

import unicodedata
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise

import regex

LONGEST_QUERY = 200
_STRETCH = 16_000
_STEM = 4
_EXCERPT, _LEAD = 160, 40

# U+02BC is a letter that is typed as an apostrophe.
_LETTER = r"[[\p{L}\p{N}]--\u02bc]"
# These leave no space between words, or in Korean none before a particle. So each character counts
# as a word, and what is typed in a row must be found in a row.
_SCRIPTS = ("Han", "Hiragana", "Katakana", "Hangul", "Thai", "Lao", "Khmer", "Myanmar")
_UNSPACED = "[[{}]&&{}]".format("".join(rf"\p{{scx={name}}}" for name in _SCRIPTS), _LETTER)
_SPACED = f"[{_LETTER}--{_UNSPACED}]"
_INVISIBLE = r"\xad\u200c\u200d"
_WORD = regex.compile(
    # Beside marks, a character may be followed by the rest of its syllable, or a narrow dakuten.
    rf"{_UNSPACED}[\p{{M}}\u1160-\u11ff\uff9e\uff9f]*|{_SPACED}[{_SPACED}\p{{M}}{_INVISIBLE}]*",
    regex.V1,
)
_ASCII_WORD = regex.compile(r"[0-9A-Za-z]+")
_IS_UNSPACED = regex.compile(_UNSPACED, regex.V1).match
_IS_MARKED = regex.compile(r"[\p{L}\p{M}]+").fullmatch
_BREAK = regex.compile(rf"[^\p{{L}}\p{{N}}\p{{M}}{_INVISIBLE}]|{_UNSPACED}", regex.V1)
# What people leave out: accents, the points of Hebrew and Arabic, the nukta, the tatweel and the
# okina. Other marks, such as the vowels of India's scripts, make another word.
_LEFT_OUT = regex.compile(
    r"[[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0670]&&\p{M}]"
    rf"|[\p{{ccc=Nukta}}\p{{Variation_Selector}}\u0640\u02bb{_INVISIBLE}]",
    regex.V1,
)
_OTHER_DIGIT = regex.compile(r"[\p{Nd}--0-9]", regex.V1)
_PLAIN_LETTERS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "þ": "th", "ħ": "h", "æ": "ae", "œ": "oe"}
    # A dotless i, and the letters that Arabic and Persian keyboards spell differently.
    | {"\u0131": "i", "\u06cc": "\u064a", "\u0649": "\u064a", "\u06a9": "\u0643"}
)

Phrase = Sequence[str]
"""Words that must follow each other, as do those of `A-20417` or of an email address."""


def folded(text: str) -> str:
    """Without letter case and accents."""
    if text.isascii():
        return text.lower()
    plain = unicodedata.normalize("NFKD", text).casefold()
    plain = _OTHER_DIGIT.sub(lambda digit: str(unicodedata.digit(digit[0], digit[0])), plain)
    return _LEFT_OUT.sub("", plain).translate(_PLAIN_LETTERS)


def phrases_of(query: str) -> list[Phrase]:
    """Only spaces divide them. No character of a query means anything else."""
    return [words for typed in query.split() if (words := _words(typed))]


def terms_of(text: str) -> set[str]:
    """Its words, and each pair with no space between: `A` and `17` alone are in too many texts.

    Unspaced words pair across a space too, since a line may break anywhere among them.
    """
    terms: set[str] = set()
    last = ""
    for typed in text.split():
        if typed.isascii() and typed.isalnum():
            terms.add(last := typed.lower())
        elif words := _words(typed):
            is_joined = _IS_UNSPACED(last) and _IS_UNSPACED(words[0])
            terms.update(words, map(" ".join, pairwise([last, *words] if is_joined else words)))
            last = words[-1]
    return terms


def with_stems(terms: set[str]) -> set[str]:
    """A word's stem is its start. That is crude, but needs no language."""
    words = (term for term in terms if len(term) >= _STEM and (term.isalpha() or _IS_MARKED(term)))
    return terms.union(f"~{word[:_STEM]}" for word in words)


def terms_wanted(query: str) -> set[str]:
    return {term for typed in query.split() for term in terms_of(typed)}


def stretches(text: str) -> Iterator[str]:
    """Bounded pieces, cut between words. They overlap, so that no phrase is lost at a cut."""

    def cut(at: int) -> int:
        found = _BREAK.search(text, at, at + LONGEST_QUERY)
        return found.start() if found else at

    for start in range(0, len(text), _STRETCH):
        yield text[start and cut(start) : cut(start + _STRETCH + 2 * LONGEST_QUERY)]


def excerpt(text: str, phrases: Sequence[Phrase]) -> str | None:
    """The text around the first of the phrases. None unless it has them all."""
    words, starts = _words(text), []
    for phrase in phrases:
        places = (at for at, word in enumerate(words) if word == phrase[0])
        at = next((at for at in places if words[at : at + len(phrase)] == phrase), None)
        if at is None:
            return None
        starts.append(at)
    typed = (each for each in _pattern_for(text).finditer(text) if folded(each[0]))
    found = list(islice(typed, min(starts) + 1))
    match_at = found[-1].start()
    if len(text) <= _EXCERPT or match_at <= _LEAD:
        start = 0
    else:
        start = next(each.start() for each in found if each.start() >= match_at - _LEAD)
    end = max(start + _EXCERPT, found[-1].end())
    return "…" * (start > 0) + " ".join(text[start:end].split()) + "…" * (end < len(text))


def _words(text: str) -> list[str]:
    typed = _pattern_for(text).findall(text)
    plain = {word: folded(word) for word in set(typed)}
    return [plain[word] for word in typed if plain[word]]  # Nothing is left of a row of tatweels.


def _pattern_for(text: str) -> regex.Pattern[str]:
    return _ASCII_WORD if text.isascii() else _WORD
