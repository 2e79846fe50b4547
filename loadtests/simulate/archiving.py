"""The in-memory server's steps for an archive. Each does what its script in Redis does.

All that they keep of a log is in its `Log`, so a failover undoes them in step with its appends.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from loadtests.simulate.log import Log, Notes, now
from loadtests.simulate.server import Server
from talkway_store import START, Cursor, Key
from talkway_store.archive.tier import (
    Changes,
    Ending,
    Extent,
    Lower,
    Position,
    Receipt,
    Summary,
    TableChange,
    Whole,
)

_PAGE_ENTRIES = 64
"""Far fewer than in Redis, so that these short logs arrive in pages too."""
_PAGE_BYTES = 1 << 20
_STUB_OVERVIEW_BYTES = 360
"""Some overviews have more, and then only the archive has them."""


def lower(log: Log) -> Lower:
    rewrites = log.notes.rewrites.items() if log.notes else ()
    return Lower(log.base, {seq: new for seq, (_, new) in rewrites if seq <= log.base.seq})


def extent(log: Log) -> Extent:
    sizes = {name: len(data) for name, data in log.blobs.items()}
    dropped = log.notes.dropped if log.notes else ()
    return Extent(log.head.cursor, log.head.deleted, log.base, sizes, dropped)


def take_behind(server: Server, limit: int, hold_ms: int) -> tuple[list[Key], int]:
    return _take(server, lambda log: log.notes.since if log.notes else None, 0, limit, hold_ms)


def take_resting(server: Server, idle_ms: int, limit: int, hold_ms: int) -> list[Key]:
    return _take(server, lambda log: log.resting_since, idle_ms, limit, hold_ms)[0]


def _take(
    server: Server, since: Callable[[Log], int | None], age_ms: int, limit: int, hold_ms: int
) -> tuple[list[Key], int]:
    times = ((since(log), key) for key, log in server.logs.items())
    due = sorted((at, key) for at, key in times if at is not None and at <= now() - age_ms)
    keys = [key for _, key in due if server.logs[key].held_until <= now()][:limit]
    for key in keys:
        server.logs[key].held_until = now() + hold_ms
    return keys, now() - due[0][0] if due else 0


def release(server: Server, keys: Sequence[Key]) -> None:
    for log in filter(None, map(server.logs.get, keys)):
        log.held_until = 0


def mark_behind(server: Server, keys: Sequence[Key]) -> None:
    for key in keys:
        server.write(key, server.find(key).noted())


def changes(server: Server, positions: Mapping[Key, Position]) -> dict[Key, Changes]:
    logs = ((key, server.find(key)) for key in positions)
    return {key: _changes(log, log.notes, positions[key]) for key, log in logs if log.notes}


def _changes(log: Log, notes: Notes, position: Position) -> Changes:
    base = log.base
    rewound = not log.holds(position.staged) or base.seq < position.head.seq < log.confirmed
    archived, staged = (base, base) if rewound else position
    entries = log.read(staged.seq + 1, staged.seq + _PAGE_ENTRIES, _PAGE_BYTES, False)
    if staged.seq + len(entries) < log.head.cursor.seq:
        return Changes(False, base, rewound, entries, None)
    jobs = {name: job.payload for name, (_, job) in log.jobs.items()}
    is_newer = log.checkpoint and log.checkpoint.cursor.seq > archived.seq
    ending = Ending(
        notes.stamp,
        Summary(log.listings, log.narrowed, log.deadlines, jobs, log.head.draft.fence),
        log.ids if archived.seq <= base.seq else {name: log.ids[name] for name in notes.ids},
        {seq: new for seq, (_, new) in notes.rewrites.items()},
        log.overview,
        log.checkpoint if is_newer else None,
        list(log.blobs),
        notes.dropped,
    )
    return Changes(log.head.deleted, base, rewound, entries, ending)


def confirm(server: Server, receipts: Sequence[Receipt]) -> None:
    release(server, [receipt.key for receipt in receipts])
    for receipt in receipts:
        log = server.find(receipt.key)
        if log.notes and log.holds(receipt.head):
            server.write(receipt.key, _confirmed(log, log.notes, receipt))


def _confirmed(log: Log, notes: Notes, receipt: Receipt) -> Log:
    seq = receipt.head.seq
    blobs = {name: data for name, data in log.blobs.items() if name not in receipt.blobs}
    dropped = [name for name in notes.dropped if name not in receipt.blobs]
    log = replace(log, blobs=blobs, confirmed=seq or log.confirmed)
    if (receipt.stamp, receipt.head) == (notes.stamp, log.head.cursor) and not (blobs or dropped):
        resting_since = min(receipt.active_at, now()) if seq else log.resting_since
        return replace(log, notes=None, resting_since=resting_since)
    ids = {name: at for name, at in notes.ids.items() if at > seq}
    rewrites = {old: note for old, note in notes.rewrites.items() if note[0] > seq}
    return replace(log, notes=Notes(now(), notes.stamp, ids, rewrites, dropped))


def table_changes(server: Server, limit: int) -> list[TableChange]:
    found = []
    for (tenant, table, name), stamp in list(server.tables_behind.items())[:limit]:
        totals = server.totals(tenant, table, None if name is None else [name])
        stored = server.table(tenant, table) | {n: b"%d" % total for n, total in totals.items()}
        own = {each: value for each, value in stored.items() if name in (None, each)}
        found.append(TableChange(tenant, table, name, own, stamp))
    return found


def confirm_tables(server: Server, confirmed: Sequence[TableChange]) -> None:
    for change in confirmed:
        if server.tables_behind.get(change[:3]) == change.receipt:
            del server.tables_behind[change[:3]]


def evict(server: Server, heads: Mapping[Key, Cursor], idle_ms: int) -> None:
    release(server, list(heads))
    for key, head in heads.items():
        log = server.find(key)
        if log.resting_since is not None and log.resting_since <= now() - idle_ms:
            server.write(key, _evicted(replace(log, resting_since=None), head))


def _evicted(log: Log, head: Cursor) -> Log:
    if log.notes or log.head.draft.fence or log.is_stub:
        return log  # Its next confirmation lets it rest again.
    if log.head.cursor != head or log.blobs:
        return log.noted()
    overview = log.overview if len(log.overview) <= _STUB_OVERVIEW_BYTES else b""
    log = replace(log, entries=(), ids={}, checkpoint=None, overview=overview)
    return replace(log, base=head, is_stub=True, confirmed=0)


def bring_back(
    server: Server, key: Key, head: Cursor, overview: bytes, whole: Whole | None
) -> None:
    log = server.find(key)
    if log.is_stub and log.head.cursor == head:
        log = replace(
            log, is_stub=False, overview=overview, confirmed=head.seq, resting_since=now()
        )
        if whole:
            entries, ids, checkpoint = whole
            log = replace(log, base=START, entries=entries, ids=dict(ids), checkpoint=checkpoint)
        server.write(key, log)
