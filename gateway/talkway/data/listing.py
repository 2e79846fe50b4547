"""Finds all of a tenant's conversations in a store, also those that only have files so far."""

from collections.abc import AsyncIterator
from typing import NamedTuple

import orjson

from talkway.hub import directory
from talkway_store import NO_DRAFT, START, Head, Key, Listed, Store

EARLY_UPLOADS = "early-uploads"
"""A table of the conversations that had a file before their first record, and so are on no list."""

_PAGE = 200
_PASSES = 3
_SLACK_MS = 10_000
"""A conversation's score is the time of its newest decision, which is stored a little later."""


class EarlyUpload(NamedTuple):
    uploader: str
    at: int


async def note_early_upload(store: Store, key: Key, uploader: str) -> None:
    entry = orjson.dumps([uploader, store.now()])
    await store.put_value(key.tenant, EARLY_UPLOADS, key.conversation, entry)


async def early_uploads(store: Store, tenant: str) -> dict[Key, EarlyUpload]:
    entries = (await store.values(tenant, EARLY_UPLOADS)).items()
    return {Key(tenant, name): EarlyUpload(*orjson.loads(entry)) for name, entry in entries}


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
    for key, upload in (await early_uploads(store, tenant)).items():
        if owner in (None, upload.uploader) and is_unwritten(await head_of(store, key)):
            found.add(key)
    return sorted(found)


async def head_of(store: Store, key: Key) -> Head:
    # No log has this cursor, so the store sends no entries along.
    return (await store.tail(key, START._replace(seq=1), NO_DRAFT)).head


def is_unwritten(head: Head) -> bool:
    return head.cursor == START and not head.deleted
