"""How much may be uploaded: to one conversation, by one user, and to the store.

A user's uploads are in many conversations, so a ledger has the size of each. Erasing a file leaves
its entry, which `settle` removes before it can refuse anything. So every way to erase gives the
room back, also on a node of a release that knows no ledger.
"""

import hashlib
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager

import structlog

from talkway.base.blobs import BYTES, blob_name, call_of, parse_blob_name
from talkway.config.limits import KIB, Limits
from talkway_protocol.errors import TalkwayError
from talkway_store import Key, Store

log = structlog.get_logger()

_LEAST_BYTES = 256 * KIB
"""What a smaller file counts for, so that a quota bounds their number too."""
_STORE_SHARE = 0.8
"""Of the store's capacity. The rest is for text."""


def counted(size: int) -> int:
    return max(size, _LEAST_BYTES)


class Quotas:
    def __init__(self, store: Store, limits: Limits) -> None:
        self._store = store
        self._of_conversation = limits.conversation_file_bytes
        self._of_user = limits.user_quota
        self._arriving = 0
        """Bytes on their way from this node to the store."""

    async def require_room_in(self, key: Key, new_sizes: Sequence[int]) -> None:
        """Uploads that race can pass this quota by a file each."""
        [blobs] = await self._store.blob_sizes([key])
        stored = ((*parse_blob_name(name), size) for name, size in blobs.items())
        sizes = [size for file_id, blob, size in stored if blob == BYTES and not call_of(file_id)]
        if sum(map(counted, [*sizes, *new_sizes])) > self._of_conversation:
            message = f"A conversation's uploads may take {self._of_conversation} bytes together."
            raise TalkwayError("too_large", message)

    async def require_room_for(self, tenant: str, user: str, new_sizes: Sequence[int]) -> None:
        """Saves the work on files that `charge` would refuse."""
        await self._enter(tenant, user, {}, self._of_user - sum(map(counted, new_sizes)))

    async def charge(self, key: Key, user: str, sizes: Mapping[str, int]) -> None:
        """By file id. Only for stored files: `settle` would take any other for erased."""
        entries = {f"{key.conversation}/{id}": counted(size) for id, size in sizes.items()}
        await self._enter(key.tenant, user, entries, self._of_user)

    @asynccontextmanager
    async def room_in_store(self, key: Key, size: int) -> AsyncIterator[None]:
        self._arriving += size
        try:
            space = await self._store.space(key)
            # While it writes a file, Redis holds it twice.
            if space and space.used + 2 * self._arriving > space.capacity * _STORE_SHARE:
                log.warning("store_nearly_full", **space._asdict())
                message = "The store is too full for this file. Messages without files still work."
                raise TalkwayError("unavailable", message)
            yield
        finally:
            self._arriving -= size

    async def _enter(self, tenant: str, user: str, entries: Mapping[str, int], most: int) -> None:
        if await self._store.put_amounts(tenant, _ledger(user), entries, most):
            return
        await settle(self._store, tenant, user)
        if not await self._store.put_amounts(tenant, _ledger(user), entries, most):
            message = f"A user's uploads may take {self._of_user} bytes in all conversations."
            raise TalkwayError("too_large", message)


async def settle(store: Store, tenant: str, user: str) -> None:
    """Removes the entries of erased files from a user's ledger."""
    entries = [name.split("/") for name in await store.values(tenant, _ledger(user))]
    conversations = sorted({conversation for conversation, _ in entries})
    sizes = await store.blob_sizes([Key(tenant, each) for each in conversations])
    blobs = dict(zip(conversations, sizes, strict=True))
    for conversation, file_id in entries:
        if blob_name(file_id, BYTES) not in blobs[conversation]:
            await store.put_value(tenant, _ledger(user), f"{conversation}/{file_id}", None)


def _ledger(user: str) -> str:
    return f"uploads/{hashlib.sha256(user.encode()).hexdigest()[:32]}"
