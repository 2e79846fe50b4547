"""The data that the nodes of an in-memory store share. Each method is one atomic step."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count

from loadtests.simulate.log import Log, Notes, Subscriber, now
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
    Tail,
)
from talkway_store.archive.tier import Archived, Identity

_UNREPLICATED_WRITES = 400
"""A failover can lose none but these."""
_TAIL_ENTRIES = 512
_TAIL_BYTES = 1 << 20
_NEWS_BYTES = 65_536


_EMPTY, _TOMBSTONE = Log(), Log(Head(START, NO_DRAFT, True))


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
        self.unreplicated: deque[tuple[Key, Log]] = deque(maxlen=_UNREPLICATED_WRITES)
        """The newest writes, each with its log as it was before."""
        self.identity = Identity("", "", is_restoring=False, is_empty=True, beat=0)
        self.tables_behind: dict[tuple[str, str, str | None], int] = {}
        """The values that the archive may lack, each with a number for its last change."""
        self._table_changes = count()

    def find(self, key: Key) -> Log:
        return self.logs.get(key) or (_TOMBSTONE if key in self.tombstones else _EMPTY)

    def append(self, node: Subscriber, key: Key, change: Append) -> bool:
        log, expected, close = self.find(key), change.expected, change.close_draft
        if log.is_stub or expected.seq < log.base.seq:
            raise Archived
        if log.holds(Cursor(expected.seq + 1, change.tag)) and log.holds(expected):
            return True
        if not log.admits(node):
            return False
        if log.head.cursor != expected or (close and close.expected != log.head.draft):
            if change.reserve_ms and log.head.cursor.seq:
                log.reserved_by, log.reserved_until = node, now() + change.reserve_ms
            return False
        if any(log.base.seq or name in log.ids for name in change.new_ids):
            return False
        if not all(name in log.deadlines and log.deadlines[name] <= now() for name in change.due):
            return False
        numbered = enumerate(change.payloads, expected.seq + 1)
        added = [Entry(Cursor(seq, change.tag), payload) for seq, payload in numbered]
        log = _appended(log, key, change, added)
        self.write(key, self._noted(log, list(change.ids), change.rewrites, change.drop_blobs))
        for table, name in change.amounts:
            self._note_table(key.tenant, table, name)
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
        self.write(key, replace(log, head=head, pieces=[*log.pieces, piece]))
        self._spread(node, Drafted(key, head.cursor.seq, fence, piece))
        return DraftOutcome(True, head.draft, head.cursor.seq)

    def delete(
        self, node: Subscriber, key: Key, expected: Cursor | None, jobs: Mapping[str, bytes]
    ) -> bool:
        if key in self.tombstones:
            return True
        if expected not in (None, self.find(key).head.cursor):
            return False
        log = self._noted(self.logs.pop(key, _EMPTY))
        notes = log.notes and Notes(log.notes.since, log.notes.stamp)
        if jobs or log.amounts or notes:
            due = _due_now(key, jobs)
            self.logs[key] = Log(_TOMBSTONE.head, jobs=due, amounts=log.amounts, notes=notes)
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
            self.logs[job.key] = self._noted(log)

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
            self.write(key, self._noted(replace(log, blobs=log.blobs | {name: data})))
        return not log.head.deleted

    def drop_blobs(self, key: Key, names: Sequence[str]) -> None:
        if not (log := self.find(key)).head.deleted and (log.blobs or self.identity.archive):
            kept = {name: data for name, data in log.blobs.items() if name not in names}
            self.write(key, self._noted(replace(log, blobs=kept), dropped=names))

    def drop_early_blobs(self, key: Key) -> None:
        if not self.find(key).head.cursor.seq and key not in self.tombstones:
            self.logs.pop(key, None)

    def put_value(self, tenant: str, table: str, name: str, value: bytes | None) -> None:
        self.values.pop((tenant, table, name), None)
        self._note_table(tenant, table, name)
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
        for name in [None] if names is None else names:
            self._note_table(tenant, table, name)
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

    def write(self, key: Key, log: Log) -> None:
        self.unreplicated.append((key, self.logs.get(key) or Log()))
        self.logs[key] = log
        self.tenants.add(key.tenant)

    def _noted(
        self,
        log: Log,
        ids: Sequence[str] = (),
        rewrites: Mapping[int, bytes] | None = None,
        dropped: Sequence[str] = (),
    ) -> Log:
        return log.noted(ids, rewrites, dropped) if self.identity.archive else log

    def _note_table(self, tenant: str, table: str, name: str | None) -> None:
        if self.identity.archive:
            self.tables_behind[tenant, table, name] = next(self._table_changes)

    def _spread(self, writer: Subscriber, news: News) -> None:
        for node in self.watchers.get(news.key, ()):
            if node is not writer:
                node.hear(news)


def _due_now(key: Key, jobs: Mapping[str, bytes]) -> dict[str, tuple[int, Job]]:
    return {name: (now(), Job(key, name, payload, 0)) for name, payload in jobs.items()}


def _appended(log: Log, key: Key, change: Append, added: list[Entry]) -> Log:
    head, close = added[-1].cursor, change.close_draft
    amounts = Counter(log.amounts)
    amounts.update(change.amounts)
    return replace(
        log,
        head=Head(head, close.mark_after if close else log.head.draft, False),
        entries=_rewritten(log.entries, change.rewrites) + added,
        written=_rewritten(log.written, change.rewrites) + added,
        pieces=() if close else log.pieces,
        ids={**log.ids, **change.ids},
        blobs={name: data for name, data in log.blobs.items() if name not in change.drop_blobs},
        deadlines={n: max(at, log.deadlines.get(n, at)) for n, at in change.deadlines.items()},
        listings=dict(change.listings),
        narrowed=change.narrowed,
        jobs=log.jobs | _due_now(key, change.jobs),
        amounts=dict(amounts),
        overview=change.overview,
        written_overview=change.overview,
        checkpoint=log.checkpoint if change.checkpoint is None else Entry(head, change.checkpoint),
        reserved_by=None,
        reserved_until=0,
    )


def _rewritten(entries: Sequence[Entry], rewrites: Mapping[int, bytes]) -> list[Entry]:
    if not rewrites:
        return list(entries)
    return [Entry(cursor, rewrites.get(cursor.seq, payload)) for cursor, payload in entries]
