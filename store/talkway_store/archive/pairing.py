"""Makes sure that a live store and an archive belong together, and restores one from the other.

Each keeps the other's id. Without that, a wrong URL would mix two deployments' conversations, and
a gateway on an emptied Redis would write new logs over the archived ones.
"""

import asyncio
import secrets
from collections.abc import AsyncIterator

import structlog

from talkway_store.archive.connection import NOT_ITS_ARCHIVE, Connection
from talkway_store.archive.schema import Label
from talkway_store.archive.tier import Identity, Stub, Tier
from talkway_store.archive.writes import decode_summary
from talkway_store.sql.steps import Steps, T, once, rows_of
from talkway_store.values import Cursor, Key, StoreError, StoreUnavailable

log = structlog.get_logger()

BEAT_MS = 2000
"""How often each node stores a heartbeat, which is the present time, in both."""
_MOST_LOST_MS = 60_000
"""A failover loses less. A Redis that lacks more has come from a backup."""
_LISTENING_S = 2 * BEAT_MS / 1000
"""How long a restore watches the archive for the heartbeat of a running gateway."""
_ROWS_AT_ONCE = 200

_ANOTHER_STORES = (
    "The archive belongs to another store. Check `store`, redis.prefix and archive.url: "
    "each Redis needs an archive of its own."
)
_OLDER = (
    "This Redis is older than its archive, as one from a backup would be. "
    "Empty it, and run `talkway restore`."
)


class Unpaired(Exception):
    """The live store may no longer write to the archive. The message says why."""


async def pair(live: Tier, archive: Connection, *, create: bool) -> None:
    """Pairs the two if neither has a partner, and `create` allows it."""
    try:
        label = await archive.open()
    except StoreUnavailable as error:
        identity = await live.identity()
        if not (create and identity.archive) or identity.is_restoring:
            raise
        # Live conversations must not depend on the archive, even at a restart.
        archive.unchecked_id, archive.is_down = identity.archive, True
        live.require(identity.archive)
        log.warning("archive_down", advice=str(error))
        return
    identity = await live.identity()  # After the label, since a beat reaches the live store first.
    _require_partners(identity, label)
    if not identity.archive:
        if not create:
            return
        store = await live.name(secrets.token_hex(8))
        claim = (
            "UPDATE talkway_archive SET store = $1, beat = 0 WHERE store IN ($1, $2) RETURNING 1"
        )
        if not await archive.write(rows_of(once(claim, store, label.store))):
            raise StoreError(_ANOTHER_STORES)
        await live.beat()
        await live.pair(label.id)
    live.require(label.id)


def fenced(identity: Identity, steps: Steps[T]) -> Steps[T]:
    """Runs `steps` only if the live store is still the archive's partner, and is up to date.

    A copy cuts the archive back to what the live store holds. So a store from before a restore, or
    one that has come back from an old snapshot, would destroy history.
    """
    [(store, beat)] = yield once("SELECT store, beat FROM talkway_archive")
    if store != identity.store:
        raise Unpaired(_ANOTHER_STORES)
    if _is_older(identity, beat):
        raise Unpaired(_OLDER)
    return (yield from steps)


def _is_older(identity: Identity, archives_beat: int) -> bool:
    return archives_beat - identity.beat > _MOST_LOST_MS


def _require_partners(identity: Identity, label: Label) -> None:
    if identity.is_restoring:
        raise StoreError("This Redis is only partly restored. Run `talkway restore` to its end.")
    if identity.archive not in ("", label.id):
        raise StoreError(_ANOTHER_STORES if label.store else NOT_ITS_ARCHIVE)
    if identity.archive and _is_older(identity, label.beat):
        raise StoreError(_OLDER)
    if label.store in ("", identity.store) or (identity.is_empty and label.is_empty):
        return
    if not identity.is_empty:
        raise StoreError(_ANOTHER_STORES)
    raise StoreError(
        "This Redis is empty, and the archive is not. If Redis has lost its data, run "
        "`talkway restore`. If not, check `store`, redis.prefix and archive.url."
    )


async def restore(live: Tier, archive: Connection) -> AsyncIterator[int]:
    """Yields how many more conversations it has restored. Safe to repeat after a failure.

    The live store is paired last. Until then no gateway starts on it, and a running one gets
    `unavailable`.
    """
    label, identity = await archive.open(), await live.identity()
    if label.is_empty:
        raise StoreError("The archive has nothing to restore. Check archive.url.")
    if not (identity.is_empty or (identity.is_restoring and identity.archive == label.id)):
        raise StoreError(
            "This Redis isn't empty, and nothing was changed. Restore into an empty one."
        )
    if live.now() - label.beat < _MOST_LOST_MS:
        await asyncio.sleep(_LISTENING_S)
        if (await archive.open()).beat != label.beat:
            raise StoreError(
                "A gateway on another Redis is using this archive, and nothing was changed. "
                "Stop it first. To rehearse a restore, use a copy of the archive."
            )
    await live.begin_restore(label.id)
    store = await live.name(secrets.token_hex(8))
    await archive.write(rows_of(once("UPDATE talkway_archive SET store = $1, beat = 0", store)))
    async for count in _restore_logs(live, archive):
        yield count
    await _restore_values(live, archive)
    await live.beat()
    await live.pair(label.id, restored=True)


async def _restore_logs(live: Tier, archive: Connection) -> AsyncIterator[int]:
    query = (
        "SELECT id, tenant, conversation, deleted, seq, tag, overview, summary FROM talkway_logs"
        f" WHERE id > $1 AND (seq > 0 OR deleted) ORDER BY id LIMIT {_ROWS_AT_ONCE}"
    )
    last = 0
    while rows := await archive.read(rows_of(once(query, last))):
        stubs = []
        for _, tenant, conversation, deleted, seq, tag, overview, text in rows:
            key, summary = Key(tenant, conversation), decode_summary(text)
            if deleted:
                await live.delete(key, jobs=summary.jobs)
            else:
                stubs.append(Stub(key, Cursor(seq, tag), overview or b"", summary))
        await live.put_stubs(stubs)
        last = rows[-1][0]
        yield len(stubs)


async def _restore_values(live: Tier, archive: Connection) -> None:
    query = (
        "SELECT * FROM talkway_values WHERE (tenant, table_name, name) > ($1, $2, $3)"
        f" ORDER BY tenant, table_name, name LIMIT {_ROWS_AT_ONCE}"
    )
    last = ("", "", "")
    while rows := await archive.read(rows_of(once(query, *last))):
        await asyncio.gather(*(live.put_value(*row) for row in rows))
        last = tuple(rows[-1][:3])
