"""How long each kind of search takes. Every page is compared with what the corpus has."""

import random
import time
from collections.abc import Callable
from functools import cache
from itertools import islice
from typing import NamedTuple

import httpx

from harness.gateway import NodeProcess, token
from loadtests import rig
from loadtests.archive.corpus import Corpus, Place
from loadtests.archive.texts import CHINESE, LATIN

_MOST_MS = 100
_PAGE = 20


class _Search(NamedTuple):
    words: list[str]
    page: int = 1
    owner: str | None = None
    conversation: str | None = None


async def measure(node: NodeProcess, corpus: Corpus, each: int) -> bool:
    """One at a time, with the kinds taking turns."""
    kinds, oracle = _kinds(corpus), _Oracle(corpus)
    timings = {kind: list[float]() for kind in kinds}
    results = dict.fromkeys(kinds, 0)
    async with httpx.AsyncClient(base_url=node.url, timeout=60, verify=False) as http:
        for number in range(each):
            for kind, draw in kinds.items():
                search = draw()
                # Another operator each time, so that no client's rate or CPU limit adds up.
                took_ms, found = await _ask(http, search, f"{kind} {number}")
                assert found == (expected := oracle.page(search)), (search, found, expected)
                timings[kind].append(took_ms)
                results[kind] += len(found)
    print(f"{'Search':<32}{'p50, ms':>9}{'p99, ms':>9}{'Results':>9}")
    for kind, own in timings.items():
        assert bool(results[kind]) == (kind != "no match"), f"{kind}: the corpus is too small"
        print(f"{_row(kind, own)}{results[kind] / each:>9.1f}")
    every = [took_ms for own in timings.values() for took_ms in own]
    print(f"{_row(f'all {len(every):,}', every)}  (target: p99 {_MOST_MS} ms)")
    return rig.percentile(every, 99) <= _MOST_MS


def _kinds(corpus: Corpus) -> dict[str, Callable[[], _Search]]:
    rng = random.Random(2)

    def used(words: list[str]) -> list[str]:
        return [word for word in words if word in corpus.places]

    def one_of(words: list[str]) -> Callable[[], _Search]:
        return lambda: _Search([rng.choice(words)])

    def in_chat(*, as_owner: bool) -> _Search:
        chat, words = rng.choice(corpus.chats), [rng.choice(common)]
        return _Search(words, owner=chat.owner) if as_owner else _Search(words, 1, None, chat.id)

    common = used(LATIN.words[:8])
    return {
        "a very common word": one_of(common),
        "two common words": lambda: _Search(rng.sample(common, 2)),
        "a middling word": one_of(used(LATIN.words[100:3000])),
        "a rare word": one_of(used(LATIN.words[50_000:])),
        "an order number": one_of(sorted(word for word in corpus.places if "-" in word)),
        "an email address": one_of(sorted(word for word in corpus.places if "@" in word)),
        "Chinese": one_of(used(CHINESE.words[:1000])),
        "no match": lambda: _Search([f"unused{rng.randrange(1_000_000)}"]),
        "a second page": lambda: _Search([rng.choice(common)], page=2),
        "a user's, a common word": lambda: in_chat(as_owner=True),
        "one conversation, a common word": lambda: in_chat(as_owner=False),
    }


async def _ask(
    http: httpx.AsyncClient, search: _Search, operator: str
) -> tuple[float, list[tuple[str, int]]]:
    """Only the last page is timed."""
    bearer = token(search.owner) if search.owner else token(operator, "operator")
    headers = {"Authorization": f"Bearer {bearer}"}
    params = {"q": " ".join(search.words), "limit": _PAGE}
    if search.conversation:
        params["conversation"] = search.conversation
    for _ in range(search.page):
        began = time.perf_counter()
        response = await http.get("/v1/search", params=params, headers=headers)
        took_ms = (time.perf_counter() - began) * 1000
        page = response.raise_for_status().json()
        params["before"] = page.get("next")
    for result in page["results"]:
        shown = result["excerpt"].lower()
        assert any(word.lower() in shown for word in search.words), (search, result)
    return took_ms, [(result["conversation"], result["seq"]) for result in page["results"]]


class _Oracle:
    def __init__(self, corpus: Corpus) -> None:
        def places(word: str) -> list[Place]:
            return corpus.places.get(word, [])

        self._newest_first = cache(lambda word: sorted(places(word), reverse=True))
        self._having = cache(lambda word: set(places(word)))

    def page(self, search: _Search) -> list[tuple[str, int]]:
        (first, *others), page, owner, conversation = search
        places = iter(self._newest_first(first))
        if owner or conversation:
            places = (p for p in places if p.owner == owner or p.conversation == conversation)
        found = (p for p in places if all(p in self._having(word) for word in others))
        return [(p.conversation, p.seq) for p in islice(found, (page - 1) * _PAGE, page * _PAGE)]


def _row(name: str, timings: list[float]) -> str:
    return f"{name:<32}{rig.percentile(timings, 50):>9.1f}{rig.percentile(timings, 99):>9.1f}"
