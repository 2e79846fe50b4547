"""Finds all of a tenant's conversations in a store, also those that only have files so far."""

from collections.abc import AsyncIterator

from talkway.files import early
from talkway.hub import directory, head_of
from talkway_store import Key, Listed, Store

_PAGE = 200
_PASSES = 3
_SLACK_MS = 10_000
"""A conversation's score is the time of its newest decision, which is stored a little later."""


async def walk(
    store: Store, tenant: str, name: str, below: directory.Place | None = None
) -> AsyncIterator[Listed]:
    while page := await store.listed(tenant, name, limit=_PAGE, below=below):
        for item in page:
            yield item
        below = (page[-1].score, page[-1].conversation)


async def conversations(store: Store, tenant: str, owner: str | None = None) -> list[Key]:
    name = directory.ALL if owner is None else directory.owned_by(owner)
    found: set[Key] = set()
    since = 0
    # A write moves a conversation to the top of its list, past a reader on its way down.
    for _ in range(_PASSES):
        began = store.now() - _SLACK_MS
        async for item in walk(store, tenant, name):
            if item.score < since:
                break
            found.add(Key(tenant, item.conversation))
        since = began
    for key, uploads in (await early.noted(store, tenant)).items():
        if owner in (None, *uploads.uploaders) and (await head_of(store, key)).is_unwritten:
            found.add(key)
    return sorted(found)
