"""All that the in-memory server has of one conversation."""

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from talkway_store import NO_DRAFT, START, Cursor, Entry, Head, Job, News, Piece


class Subscriber(Protocol):
    def hear(self, news: News) -> None: ...
    def receive(self, topic: str, message: bytes) -> None: ...


@dataclass(frozen=True, slots=True)
class Notes:
    """What the archive may lack. They exist for as long as the log is behind."""

    since: int
    stamp: int = 0
    ids: Mapping[str, int] = field(default_factory=dict)
    """Each with the head after its append, so that a confirmation knows what it covers."""
    rewrites: Mapping[int, tuple[int, bytes]] = field(default_factory=dict)
    """Likewise, and with the new payload."""
    dropped: Sequence[str] = ()


@dataclass(slots=True)
class Log:
    """A write replaces a collection and never changes one, so a shallow copy is a snapshot."""

    head: Head = Head(START, NO_DRAFT, False)  # noqa: RUF009
    base: Cursor = START
    entries: Sequence[Entry] = ()
    """Those after the base."""
    written: Sequence[Entry] = ()
    """All of them, as the appends left them. Only the checker may read this."""
    pieces: Sequence[Piece] = ()
    ids: dict[str, bytes] = field(default_factory=dict)
    blobs: dict[str, bytes] = field(default_factory=dict)
    deadlines: dict[str, int] = field(default_factory=dict)
    listings: dict[str, int] = field(default_factory=dict)
    narrowed: Sequence[str] = ()
    jobs: dict[str, tuple[int, Job]] = field(default_factory=dict)
    """Each with the time at which it is due."""
    amounts: dict[tuple[str, str], int] = field(default_factory=dict)
    """Its part of the tenant's counters. Kept here, so that a failover loses it with its append."""
    overview: bytes = b""
    written_overview: bytes = b""
    """As `written`, since a stub may lack its overview."""
    checkpoint: Entry | None = None
    reserved_by: Subscriber | None = None
    reserved_until: int = 0
    notes: Notes | None = None
    confirmed: int = 0
    """The `seq` that the archive last confirmed."""
    resting_since: int | None = None
    is_stub: bool = False
    held_until: int = 0

    def holds(self, cursor: Cursor) -> bool:
        if not self.base.seq < cursor.seq <= self.head.cursor.seq:
            return cursor == self.base
        return self.entries[cursor.seq - self.base.seq - 1].cursor == cursor

    def admits(self, node: Subscriber) -> bool:
        return not self.head.deleted and (self.reserved_by is node or self.reserved_until <= now())

    def read(self, first: int, last: int, max_bytes: int, newest: bool) -> list[Entry]:
        wanted = self.entries[max(first - self.base.seq, 1) - 1 : max(last - self.base.seq, 0)]
        page: list[Entry] = []
        for entry in reversed(wanted) if newest else wanted:
            max_bytes -= len(entry.payload)
            if max_bytes < 0 and page:
                break
            page.append(entry)
        return page[::-1] if newest else page

    def pick(self, seqs: Collection[int]) -> list[Entry]:
        return [entry for seq in sorted(set(seqs)) for entry in self.read(seq, seq, 0, False)]

    def noted(
        self,
        ids: Sequence[str] = (),
        rewrites: Mapping[int, bytes] | None = None,
        dropped: Sequence[str] = (),
    ) -> "Log":
        """Behind by one more write. That also wakes a stub."""
        old, seq = self.notes or Notes(now()), self.head.cursor.seq
        notes = Notes(
            old.since,
            old.stamp + 1,
            {**old.ids, **dict.fromkeys(ids, seq)},
            {**old.rewrites, **{at: (seq, new) for at, new in (rewrites or {}).items()}},
            list(dict.fromkeys([*old.dropped, *dropped])),
        )
        return replace(self, notes=notes, is_stub=False)


def now() -> int:
    return int(time.time() * 1000)
