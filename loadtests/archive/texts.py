"""Texts whose words are as common or as rare as those of a real language."""

import random
from collections.abc import Sequence
from itertools import accumulate, islice, product
from typing import NamedTuple

_COMMONEST = "the to and you of is it for a that in your my with this on have not we can order"
# No hexadecimal consonant, so that no word is also a part of a UUID.
_SYLLABLES = ["".join(pair) for pair in product("ghklmnprstvz", "aeiou")]
_GIVEN = ("Ada", "Björn", "Chloé", "Dmitri", "Emma", "Farid", "Grace", "Ines", "José", "Olga")
_FAMILY = ("Smith", "Müller", "Okafor", "Nguyen", "Rossi", "Kowalski", "Haddad", "Jensen")
_MAILBOXES = ("ada", "chris", "emma", "farid", "grace", "info", "olga", "office")
_DOMAINS = ("example.com", "example.org", "mail.example.net")


class Vocabulary:
    """By Zipf's law, the nth word is used an nth as often as the first."""

    def __init__(self, words: Sequence[str]) -> None:
        self.words = words
        self._weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))

    def draw(self, rng: random.Random, count: int) -> list[str]:
        return rng.choices(self.words, cum_weights=self._weights, k=count)


def _latin_words(count: int) -> list[str]:
    made_up = ("".join(parts) for size in (2, 3) for parts in product(_SYLLABLES, repeat=size))
    return list(dict.fromkeys([*_COMMONEST.split(), *islice(made_up, count)]))


def _chinese_words(count: int) -> list[str]:
    """No character both begins and ends a word, so neighbours never spell a third."""
    pairs = random.Random(0).sample(range(1000 * 1000), count)
    return [chr(0x4E00 + pair // 1000) + chr(0x6000 + pair % 1000) for pair in pairs]


LATIN = Vocabulary(_latin_words(100_000))
CHINESE = Vocabulary(_chinese_words(10_000))


class Text(NamedTuple):
    written: str
    words: list[str]
    """What a search finds it by. An order number or an email address is one."""


def prose(rng: random.Random, count: int, *, chinese: bool = False) -> Text:
    words = (CHINESE if chinese else LATIN).draw(rng, count)
    return Text("".join(words) + "。" if chinese else " ".join(words).capitalize() + ".", words)


def with_details(rng: random.Random, text: Text) -> Text:
    """Now and then it gets an order number or an email address."""
    details = []
    if rng.random() < 0.1:
        details.append(f"{rng.choice('ABC')}-{rng.randrange(10_000, 100_000)}")
    if rng.random() < 0.03:
        mailbox = f"{rng.choice(_MAILBOXES)}.smith{rng.randrange(1000)}"
        details.append(f"{mailbox}@{rng.choice(_DOMAINS)}")
    return Text(" ".join([text.written, *details]), text.words + details)


def person(rng: random.Random) -> str:
    return f"{rng.choice(_GIVEN)} {rng.choice(_FAMILY)}"
