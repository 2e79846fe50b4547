"""Notes who has uploaded to a conversation before its first record.

Such a conversation is on no list, so erasing, retention and export find its files by these notes.
"""

import hashlib
from dataclasses import dataclass, field

import orjson

from talkway_store import Key, Store

_TABLE = "early-uploaders"
"""Has a note for each conversation and uploader."""
_LAST_UPLOADERS = "early-uploads"
"""Has a note for each conversation. Nodes of release 0.1 know only this one."""


@dataclass(slots=True)
class EarlyUploads:
    uploaders: set[str] = field(default_factory=set)
    at: int = 0
    """Of the newest."""
    notes: list[tuple[str, str]] = field(default_factory=list)
    """The table and name of each."""


async def note(store: Store, key: Key, uploader: str) -> None:
    name = f"{key.conversation}/{hashlib.sha256(uploader.encode()).hexdigest()[:16]}"
    value = orjson.dumps([uploader, store.now()])
    await store.put_value(key.tenant, _TABLE, name, value)
    await store.put_value(key.tenant, _LAST_UPLOADERS, key.conversation, value)


async def noted(store: Store, tenant: str) -> dict[Key, EarlyUploads]:
    found: dict[Key, EarlyUploads] = {}
    for table, name, value in await _notes(store, tenant):
        uploader, at = orjson.loads(value)
        uploads = found.setdefault(Key(tenant, name.partition("/")[0]), EarlyUploads())
        uploads.uploaders.add(uploader)
        uploads.at = max(uploads.at, at)
        uploads.notes.append((table, name))
    return found


async def notes_of(store: Store, tenant: str, uploader: str) -> list[tuple[str, str, bytes]]:
    """The table, name and value of each."""
    return sorted(
        (table, name, value)
        for table, name, value in await _notes(store, tenant)
        if orjson.loads(value)[0] == uploader
    )


async def forget(store: Store, tenant: str, uploads: EarlyUploads) -> None:
    for table, name in uploads.notes:
        await store.put_value(tenant, table, name, None)


async def _notes(store: Store, tenant: str) -> list[tuple[str, str, bytes]]:
    return [
        (table, name, value)
        for table in (_TABLE, _LAST_UPLOADERS)
        for name, value in (await store.values(tenant, table)).items()
    ]
