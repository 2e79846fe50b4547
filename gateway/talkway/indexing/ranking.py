"""Orders a conversation's passages by how well they match a request. docs/recall.md has why."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Mapping
from statistics import fmean

from talkway.indexing.words import terms_of, with_stems
from talkway_store import Posting

SHARES = (0.4, 0.4, 0.2, 0.2, 0.1, 0.1)
"""The share of its score that a passage gives to its first, second and further neighbours."""

_LENGTH_WEIGHT = 0.16
"""As BM25's with k1 = 1.2 and b = 0.3, where a term counts once."""
_QUERY_CHARACTERS, _MOST_TERMS = 4000, 256


def both_ends(request: str, most: int) -> str:
    """A long request tends to have its question first or last."""
    return request if len(request) <= most else f"{request[: most // 2]} {request[-most // 2 :]}"


def terms_asked(request: str) -> list[str]:
    """Each costs a look into the index, so of a long request only its ends count."""
    characters = _QUERY_CHARACTERS
    while len(terms := with_stems(terms_of(both_ends(request, characters)))) > _MOST_TERMS:
        characters = characters * 3 // 4
    return sorted(terms)


def scored(by_term: Mapping[str, Collection[Posting]], passages: int) -> dict[Posting, float]:
    """IDF is squared, so that one rare word outweighs several that any question has."""
    sums = defaultdict[Posting, float](float)
    for postings in by_term.values():
        idf = math.log((max(passages, len(postings)) + 1) / (len(postings) + 0.5))
        for posting in postings:
            sums[posting] += idf**2
    usual = fmean([posting.size for posting in sums] or [1])
    return {p: total / (1 + _LENGTH_WEIGHT * (p.size / usual - 1)) for p, total in sums.items()}


def best(scores: Mapping[Posting, float], count: int) -> list[Posting]:
    """Of two that are equal, the newer comes first."""
    newest_first = sorted(scores, reverse=True)
    return sorted(newest_first, key=scores.__getitem__, reverse=True)[:count]


def shared(
    scores: Mapping[Posting, float], seeds: Collection[Posting], nearby: Collection[Posting]
) -> dict[Posting, float]:
    """An answer often lacks the words of its question, but stands near something that has them.

    The `seeds` share their scores, and `nearby` has the passages around each of them.
    """
    in_order = sorted({*seeds, *nearby})
    totals = defaultdict(float, scores)
    for seed in seeds:
        place = bisect_left(in_order, seed)
        earlier = in_order[max(place - len(SHARES), 0) : place]
        for side in (earlier[::-1], in_order[place + 1 : place + 1 + len(SHARES)]):
            for neighbour, share in zip(side, SHARES, strict=False):
                totals[neighbour] += scores[seed] * share
    return totals


def blended(*rankings: Mapping[Posting, float]) -> dict[Posting, float]:
    """Their scales differ, so the best of each counts as 1."""
    totals = defaultdict[Posting, float](float)
    for scores in rankings:
        top = max(scores.values(), default=0) or 1
        for posting, score in scores.items():
            totals[posting] += score / top
    return totals


def better_half(text: str, terms: Collection[str]) -> str:
    """For a passage that is too long for a small budget. The halves overlap."""
    third = len(text) // 3
    halves = text[: -third or None], text[third:]
    return max(halves, key=lambda h: sum(map(len, with_stems(terms_of(h)).intersection(terms))))
