"""The data that the nodes of an in-memory store share. Each method is one atomic step."""

import re
import time
from collections import Counter, defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from talkway_store import (
    NO_DRAFT,
    START,
    Append,
    Appended,
    Cursor,
    Deleted,
    Drafted,
    DraftMark,
    DraftOutcome,
    DraftWrite,
    Entry,
    Head,
    Job,
    Key,
    Listed,
    News,
    Piece,
    Tail,
)

UNREPLICATED_WRITES = 12
"""The most that a failover can lose."""
_TAIL_ENTRIES = 512
_TAIL_BYTES = 1 << 20
_NEWS_BYTES = 65_536


class Subscriber(Protocol):
    def hear(self, news: News) -> None: ...
    def receive(self, topic: str, message: bytes) -> None: ...


@dataclass(slots=True)
class Log:
    """A write replaces a collection and never changes one, so a shallow copy is a snapshot."""

    head: Head = Head(START, NO_DRAFT, False)  # noqa: RUF009
    entries: Sequence[Entry] = ()
    pieces: Sequence[Piece] = ()
    ids: dict[str, bytes] = field(default_factory=dict)
    blobs: dict[str, bytes] = field(default_factory=dict)
    deadlines: dict[str, int] = field(default_factory=dict)
    listings: dict[str, int] = field(default_factory=dict)
    jobs: dict[str, tuple[int, Job]] = field(default_factory=dict)
    """Each with the time at which it is due."""
    amounts: dict[tuple[str, str], int] = field(default_factory=dict)
    """Its part of the tenant's counters. Kept here, so that a failover loses it with its append."""
    overview: bytes = b""
    checkpoint: Entry | None = None
    reserved_by: Subscriber | None = None
    reserved_until: int = 0

    def holds(self, cursor: Cursor) -> bool:
        if not 0 < cursor.seq <= len(self.entries):
            return cursor == START
        return self.entries[cursor.seq - 1].cursor == cursor

    def admits(self, node: Subscriber) -> bool:
        return not self.head.deleted and (self.reserved_by is node or self.reserved_until <= now())

    def read(self, first: int, last: int, max_bytes: int, newest: bool) -> list[Entry]:
        wanted = self.entries[max(first, 1) - 1 : max(last, 0)]
        page: list[Entry] = []
        for entry in reversed(wanted) if newest else wanted:
            max_bytes -= len(entry.payload)
            if max_bytes < 0 and page:
                break
            page.append(entry)
        return page[::-1] if newest else page


_EMPTY, _TOMBSTONE = Log(), Log(Head(START, NO_DRAFT, True))


def now() -> int:
    return int(time.time() * 1000)


class Server:
    def __init__(self) -> None:
        self.exists = False
        self.logs: dict[Key, Log] = {}
        self.tombstones: set[Key] = set()
        self.tenants: set[str] = set()
        self.values: dict[tuple[str, str, str], bytes] = {}
        # Dicts and not sets, whose order would differ from one process to the next.
        self.watchers: defaultdict[Key, dict[Subscriber, None]] = defaultdict(dict)
        self.listeners: defaultdict[str, dict[Subscriber, None]] = defaultdict(dict)
        self.unreplicated: deque[tuple[Key, Log]] = deque(maxlen=UNREPLICATED_WRITES)
        """The newest writes, each with its log as it was before."""

    def find(self, key: Key) -> Log:
        return self.logs.get(key) or (_TOMBSTONE if key in self.tombstones else _EMPTY)

    def append(self, node: Subscriber, key: Key, change: Append) -> bool:
        log, expected, close = self.find(key), change.expected, change.close_draft
        if log.holds(Cursor(expected.seq + 1, change.tag)) and log.holds(expected):
            return True
        if not log.admits(node):
            return False
        if log.head.cursor != expected or (close and close.expected != log.head.draft):
            if change.reserve_ms and log.entries:
                log.reserved_by, log.reserved_until = node, now() + change.reserve_ms
            return False
        if not all(name in log.deadlines and log.deadlines[name] <= now() for name in change.due):
            return False
        numbered = enumerate(change.payloads, expected.seq + 1)
        added = [Entry(Cursor(seq, change.tag), payload) for seq, payload in numbered]
        self._write(key, _appended(log, key, change, added))
        small = sum(map(len, change.payloads)) <= _NEWS_BYTES
        self._spread(node, Appended(key, expected, added * small, close and close.mark_after))
        for topic, message in change.announcements:
            self.publish(topic, message)
        return True

    def tail(self, key: Key, after: Cursor, draft: DraftMark, ids: Sequence[str]) -> Tail:
        log = self.find(key)
        continues = log.holds(after)
        last = after.seq + _TAIL_ENTRIES if continues else 0
        entries = log.read(after.seq + 1, last, _TAIL_BYTES, False)
        pieces = [] if draft == log.head.draft else list(log.pieces)
        known = {name: log.ids[name] for name in ids if name in log.ids}
        return Tail(log.head, continues, entries, pieces, known)

    def write_draft(self, node: Subscriber, write: DraftWrite) -> DraftOutcome:
        key, fence, piece, after = write
        log = self.find(key)
        is_next = fence and log.head.draft == (fence, piece.first_chunk)
        if not (is_next and log.admits(node) and log.holds(after)):
            return DraftOutcome(False, log.head.draft, log.head.cursor.seq)
        head = Head(log.head.cursor, DraftMark(fence, piece.next_chunk), False)
        self._write(key, replace(log, head=head, pieces=[*log.pieces, piece]))
        self._spread(node, Drafted(key, head.cursor.seq, fence, piece))
        return DraftOutcome(True, head.draft, head.cursor.seq)

    def delete(
        self, node: Subscriber, key: Key, expected: Cursor | None, jobs: Mapping[str, bytes]
    ) -> bool:
        if key in self.tombstones:
            return True
        if expected not in (None, self.find(key).head.cursor):
            return False
        amounts = self.logs.pop(key, _EMPTY).amounts
        if jobs or amounts:
            self.logs[key] = Log(_TOMBSTONE.head, jobs=_due_now(key, jobs), amounts=amounts)
        self.tombstones.add(key)
        self.tenants.add(key.tenant)
        self._spread(node, Deleted(key))
        return True

    def due(self, limit: int) -> list[tuple[Key, str]]:
        moment = now()
        passed = sorted(
            (at, key, name)
            for key, log in self.logs.items()
            for name, at in log.deadlines.items()
            if at <= moment
        )
        return [(key, name) for _, key, name in passed[:limit]]

    def postpone(self, deadlines: Sequence[tuple[Key, str]], ms: int) -> None:
        for key, name in deadlines:
            if name in (log := self.find(key)).deadlines:
                log.deadlines = log.deadlines | {name: max(log.deadlines[name], now() + ms)}

    def take_jobs(self, limit: int, hold_ms: int) -> list[Job]:
        due = sorted(
            each for log in self.logs.values() for each in log.jobs.values() if each[0] <= now()
        )
        taken = [job._replace(attempt=job.attempt + 1) for _, job in due[:limit]]
        for job in taken:
            log = self.logs[job.key]
            log.jobs = log.jobs | {job.name: (now() + hold_ms, job)}
        return taken

    def retry_job(self, job: Job, after_ms: int) -> None:
        log = self.find(job.key)
        if job.name in log.jobs and log.jobs[job.name][1] == job:
            log.jobs = log.jobs | {job.name: (now() + after_ms, job)}

    def finish_job(self, job: Job) -> None:
        log = self.find(job.key)
        if job.name in log.jobs and log.jobs[job.name][1].payload == job.payload:
            log.jobs = {name: each for name, each in log.jobs.items() if name != job.name}

    def listed(self, tenant: str, name: str, below: tuple[int, str] | None) -> list[Listed]:
        rows = (
            Listed(log.listings[name], key.conversation, log.overview)
            for key, log in self.logs.items()
            if key.tenant == tenant and name in log.listings
        )
        return sorted((row for row in rows if below is None or row[:2] < below), reverse=True)

    def overviews(self, keys: Sequence[Key]) -> list[bytes | None]:
        return [log.overview if log.head.cursor.seq else None for log in map(self.find, keys)]

    def put_blob(self, key: Key, name: str, data: bytes) -> bool:
        log = self.find(key)
        if not log.head.deleted:
            self._write(key, replace(log, blobs=log.blobs | {name: data}))
        return not log.head.deleted

    def drop_blobs(self, key: Key, names: Sequence[str]) -> None:
        if log := self.logs.get(key):
            kept = {name: data for name, data in log.blobs.items() if name not in names}
            self._write(key, replace(log, blobs=kept))

    def drop_early_blobs(self, key: Key) -> None:
        if not self.find(key).entries and key not in self.tombstones:
            self.logs.pop(key, None)

    def put_value(self, tenant: str, table: str, name: str, value: bytes | None) -> None:
        self.values.pop((tenant, table, name), None)
        if value is not None:
            self.values[tenant, table, name] = value
            self.tenants.add(tenant)

    def put_amounts(self, tenant: str, table: str, amounts: Mapping[str, int], most: int) -> bool:
        new = {name: b"%d" % amount for name, amount in amounts.items()}
        if sum(map(int, (self.table(tenant, table) | new).values())) > most:
            return False
        for name, value in new.items():
            self.put_value(tenant, table, name, value)
        return True

    def table(self, tenant: str, table: str) -> dict[str, bytes]:
        return {at[2]: value for at, value in self.values.items() if at[:2] == (tenant, table)}

    def totals(self, tenant: str, table: str, names: Sequence[str] | None) -> dict[str, int]:
        stored = self.table(tenant, table).items()
        totals = Counter({n: int(v) for n, v in stored if re.fullmatch(rb"0|-?[1-9]\d*", v)})
        for key, log in self.logs.items():
            if key.tenant == tenant:
                totals.update({n: amount for (t, n), amount in log.amounts.items() if t == table})
        return {name: total for name, total in totals.items() if names is None or name in names}

    def drop_totals(self, tenant: str, table: str, names: Sequence[str] | None) -> None:
        def is_dropped(of_table: str, name: str) -> bool:
            return of_table == table and (names is None or name in names)

        for name in self.table(tenant, table):
            if is_dropped(table, name):
                self.put_value(tenant, table, name, None)
        # Also from the snapshots, since a failover here loses only writes to logs.
        for key, log in (*self.logs.items(), *self.unreplicated):
            if key.tenant == tenant:
                log.amounts = {at: n for at, n in log.amounts.items() if not is_dropped(*at)}

    def tables(self, tenant: str) -> list[str]:
        logs = (log for key, log in self.logs.items() if key.tenant == tenant)
        counted = {table for log in logs for table, _ in log.amounts}
        return sorted(counted | {table for owner, table, _ in self.values if owner == tenant})

    def watch(self, node: Subscriber, keys: Sequence[Key]) -> list[Head]:
        for key in keys:
            self.watchers[key][node] = None
        return [self.find(key).head for key in keys]

    def unwatch(self, node: Subscriber, keys: Sequence[Key]) -> None:
        for key in keys:
            self.watchers[key].pop(node, None)
            if not self.watchers[key]:
                del self.watchers[key]

    def publish(self, topic: str, message: bytes) -> None:
        for node in self.listeners.get(topic, ()):
            node.receive(topic, message)

    def _write(self, key: Key, log: Log) -> None:
        self.unreplicated.append((key, self.logs.get(key) or Log()))
        self.logs[key] = log
        self.tenants.add(key.tenant)

    def _spread(self, writer: Subscriber, news: News) -> None:
        for node in self.watchers.get(news.key, ()):
            if node is not writer:
                node.hear(news)


def _due_now(key: Key, jobs: Mapping[str, bytes]) -> dict[str, tuple[int, Job]]:
    return {name: (now(), Job(key, name, payload, 0)) for name, payload in jobs.items()}


def _appended(log: Log, key: Key, change: Append, added: list[Entry]) -> Log:
    entries, head, close = [*log.entries, *added], added[-1].cursor, change.close_draft
    for seq, payload in change.rewrites.items():
        entries[seq - 1] = Entry(entries[seq - 1].cursor, payload)
    amounts = Counter(log.amounts)
    amounts.update(change.amounts)
    return Log(
        head=Head(head, close.mark_after if close else log.head.draft, False),
        entries=entries,
        pieces=() if close else log.pieces,
        ids={**log.ids, **change.ids},
        blobs={name: data for name, data in log.blobs.items() if name not in change.drop_blobs},
        deadlines={n: max(at, log.deadlines.get(n, at)) for n, at in change.deadlines.items()},
        listings=dict(change.listings),
        jobs=log.jobs | _due_now(key, change.jobs),
        amounts=dict(amounts),
        overview=change.overview,
        checkpoint=log.checkpoint if change.checkpoint is None else Entry(head, change.checkpoint),
    )
