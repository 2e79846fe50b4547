"""Finds records by their words.

The index only proposes. Each match is read from the store and tried again as its reader sees it
now, so an index that lags shows nothing that was erased, and nothing of a former owner's.
"""

import asyncio
from collections import defaultdict
from collections.abc import Container, Sequence
from functools import partial

from talkway.base.errors import UnknownRecord
from talkway.conversation.actor import Actor
from talkway.hub import Log, Throttle, directory
from talkway.indexing.indexer import READERS, Owned, texts_of
from talkway.indexing.texts import Titled, owner_text, searchable
from talkway.indexing.words import Phrase, excerpt, phrases_of, terms_wanted
from talkway_protocol.errors import TalkwayError
from talkway_protocol.records import Record
from talkway_protocol.search import SearchPage, SearchResult
from talkway_store import Key, Match, NoIndex, Query, Store

_MOST_TRIED = 500
"""After so many matches a search returns a short page with a `next`, to bound its time."""
_EVERY_PART = range(1 << 31)
_READ_AT_ONCE = 4
"""So that one search leaves the store's connections to others."""


async def search(
    store: Store,
    actor: Actor,
    throttle: Throttle,
    text: str,
    *,
    conversation: str | None,
    limit: int,
    before: int | None,
) -> SearchPage:
    """The newest first."""
    verifier = _Verifier(store, actor, throttle, phrases_of(text))
    query = Query(
        actor.tenant,
        # Even a query with no word goes to the store, which refuses if it has no index.
        terms_wanted(text) or {""},
        READERS[actor.audience],
        limit + 1,
        before,
        owner=actor.id if actor.audience == "user" and actor.conversations is None else None,
        among=actor.conversations,
    )
    if conversation:
        # A forbidden one gets no matches and no error, so nobody learns that it exists.
        among = [conversation] if actor.can_access(conversation, None) else []
        query = query._replace(among=among)
    results: list[SearchResult] = []
    for _ in range(0, _MOST_TRIED, query.limit):
        try:
            matches = await store.search(query)
        except NoIndex as error:
            raise TalkwayError("no_search", str(error)) from None
        is_full = len(matches) == query.limit
        for match, result in await verifier.results(matches, is_cut=is_full):
            if result and len(results) == limit:
                return SearchPage(results=results, next=str(query.below))
            query = query._replace(below=match.place)
            if result:
                results.append(result)
        if not is_full:
            return SearchPage(results=results)
    return SearchPage(results=results, next=str(query.below))


class _Verifier:
    """Reads each match's record, and checks it against the query and the reader's access."""

    def __init__(
        self, store: Store, actor: Actor, throttle: Throttle, phrases: Sequence[Phrase]
    ) -> None:
        self._store = store
        self._actor = actor
        self._throttle = throttle
        self._phrases = phrases
        self._reading = asyncio.Semaphore(_READ_AT_ONCE)

    async def results(
        self, matches: Sequence[Match], *, is_cut: bool
    ) -> list[tuple[Match, SearchResult | None]]:
        """One for each record. If the matches are cut off, the last may have more parts."""
        parts = defaultdict[Match, set[int]](set)
        for match in matches:
            parts[match._replace(part=0)].add(match.part)
        keys = [Key(self._actor.tenant, match.conversation) for match in parts]
        overviews = await directory.require_overviews(self._store, keys)
        results = await asyncio.gather(*map(self._result, keys, parts, parts.values(), overviews))
        if is_cut and results[-1] is None:
            results[-1] = await self._result(keys[-1], matches[-1], _EVERY_PART, overviews[-1])
        return list(zip(parts, results, strict=True))

    async def _result(
        self, key: Key, match: Match, parts: Container[int], overview: bytes | None
    ) -> SearchResult | None:
        owned = overview and Owned.model_validate_json(overview)
        if not (owned and self._phrases and self._actor.can_access(key.conversation, owned.owner)):
            return None
        async with self._reading:
            try:
                record = await Log(self._store, key).at(match.seq or 1)
            except UnknownRecord:
                return None
            if record is None:
                return None
            shown = await self._excerpt(key, record, parts, owned)
        if match.seq == 0:
            # The owner matched. If the first record does too, it has a match of its own.
            owner = owner_text(owned.owner, owned.owner_name)
            shown = None if shown else excerpt(owner, self._phrases)
        if shown is None:
            return None
        return SearchResult(
            conversation=key.conversation, record=record.id, seq=record.seq, excerpt=shown
        )

    async def _excerpt(
        self, key: Key, record: Record, parts: Container[int], owned: Owned
    ) -> str | None:
        if isinstance(record, Titled) and record.title != owned.title:
            return None
        seen = await self._throttle.run(partial(searchable, self._actor.audience, record))
        async for part, text in texts_of(seen, partial(self._read_blob, key)):
            find = partial(excerpt, text, self._phrases)
            if part in parts and (shown := await self._throttle.run(find)):
                return shown
        return None

    async def _read_blob(self, key: Key, name: str) -> bytes | None:
        data = await self._store.get_blob(key, name)
        self._throttle.charge_transfer(len(data or b""))
        return data
