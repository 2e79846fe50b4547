"""Asks the search index which passages of a conversation match a text.

The index lags, so the newest records are matched from the log, by the same rules.
"""

import asyncio
from bisect import bisect
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import TypeVar

from talkway.context.recalling import Reach
from talkway.hub import Log
from talkway.indexing import ranking
from talkway.indexing.passages import FileText, Origin, passages_of
from talkway.indexing.replacing import replaced_by
from talkway.indexing.words import terms_of, with_stems
from talkway_protocol.context import SeqRange
from talkway_protocol.records import Record
from talkway_store import Posting, Scope, StoreUnavailable

_T = TypeVar("_T")

_PATIENCE_S = 2
_RANKED_A_SEED = 6
"""A ranking keeps this many passages for each seed."""
_MOST_UNINDEXED_RECORDS = 2000
_MOST_UNINDEXED_PASSAGES = 10_000


@dataclass(frozen=True, slots=True, kw_only=True)
class Search:
    log: Log
    newest: Sequence[Record]
    """The end of the log, which has been read already."""
    file_text: FileText
    reach: Reach
    origins: Origin
    terms: Sequence[str]
    seeds: int
    """This many of the best matches give a share of their scores to their neighbours."""
    nearest: Callable[[Scope], Coroutine[None, None, Mapping[Posting, float]]] | None
    """Scores passages by their meaning. It doesn't raise in an outage."""


async def matches(search: Search) -> list[Posting]:
    """The best first. Raises `StoreUnavailable` if the index is down, slow or far behind."""
    scope = Scope(search.log.key, int(search.origins), search.reach.before)
    comparing = asyncio.create_task(search.nearest(scope)) if search.nearest else None
    try:
        by_words, is_eligible = await _by_words(search, scope)
        by_meaning = await comparing if comparing else {}
    finally:
        if comparing:
            comparing.cancel()
    rankings = (
        {p: s for p, s in each.items() if is_eligible(p.seq)} for each in (by_words, by_meaning)
    )
    return ranking.best(ranking.blended(*rankings), search.seeds * _RANKED_A_SEED)


async def _by_words(
    search: Search, scope: Scope
) -> tuple[Mapping[Posting, float], Callable[[int], bool]]:
    """The scores, and which records may come back."""
    log, reach = search.log, search.reach
    found = await in_time(log.store.postings(scope, search.terms))
    if await log.cursor_at(found.through.seq) != found.through:
        raise StoreUnavailable("The index has records that a failover has lost.")
    unindexed = await _records_after(found.through.seq, search)
    read_entries = partial(log.entries, newest=True)
    replaced = [each for record in unindexed for each in await replaced_by(record, read_entries)]
    is_replaced = _within([*found.replaced, *replaced])

    def is_eligible(seq: int) -> bool:
        return seq < reach.before and seq not in reach.barred and not is_replaced(seq)

    # The index leaves out the terms that it finds common, but an empty one can't tell.
    indexed = found.by_term if found.passages else dict.fromkeys(search.terms, ())
    by_term = {
        term: [p for p in postings if is_eligible(p.seq)] for term, postings in indexed.items()
    }
    fresh = await _add_postings(by_term, [r for r in unindexed if is_eligible(r.seq)], search)
    scores = ranking.scored(by_term, found.passages + len(fresh))
    if not (ranked := ranking.best(scores, search.seeds * _RANKED_A_SEED)):
        return {}, is_eligible
    scores, seeds = {posting: scores[posting] for posting in ranked}, ranked[: search.seeds]
    scope = scope._replace(before=min(reach.before, found.through.seq + 1))
    nearby = await in_time(log.store.beside(scope, seeds, len(ranking.SHARES)))
    return ranking.shared(scores, seeds, [*nearby, *fresh]), is_eligible


async def in_time(reply: Awaitable[_T]) -> _T:
    """The index's reply. A turn goes on without recall rather than wait long for it."""
    try:
        async with asyncio.timeout(_PATIENCE_S):
            return await reply
    except TimeoutError:
        raise StoreUnavailable(f"The index didn't answer within {_PATIENCE_S} s.") from None


async def _records_after(seq: int, search: Search) -> list[Record]:
    """Also those that may not come back, since any may be an edit that replaces older ones."""
    first_at_hand = search.newest[0].seq
    if first_at_hand - seq > _MOST_UNINDEXED_RECORDS:
        raise StoreUnavailable("The index is far behind this conversation.")
    between = [record async for record in search.log.scan(seq + 1, first_at_hand - 1)]
    return between + [record for record in search.newest if record.seq > seq]


async def _add_postings(
    by_term: dict[str, list[Posting]], records: Sequence[Record], search: Search
) -> list[Posting]:
    """Returns all the passages of these records, whether they match or not."""
    postings: list[Posting] = []
    for record in reversed(records):
        async for part, _, text in passages_of(record, search.file_text, search.origins):
            if len(postings) == _MOST_UNINDEXED_PASSAGES:
                return postings
            postings.append(Posting(record.seq, part, len(text.encode())))
            for term in with_stems(terms_of(text)) & by_term.keys():
                by_term[term].append(postings[-1])
            await asyncio.sleep(0)
    return postings


def _within(ranges: Iterable[SeqRange]) -> Callable[[int], bool]:
    """A test for a `seq` by binary search, since there may be thousands. They may overlap."""
    in_order = sorted(ranges)
    firsts = [first for first, _ in in_order]
    furthest = [0, *accumulate((last for _, last in in_order), max)]
    return lambda seq: furthest[bisect(firsts, seq)] >= seq
