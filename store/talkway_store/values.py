"""What goes into and comes out of a store. Payloads are bytes that it never decodes.

Times are milliseconds since the epoch, on the store's clock.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple


class StoreError(Exception):
    """The store can't be used as it is set up. The message says what to change."""


class NoStore(StoreError):
    """The address works, but no gateway has made a store there yet."""


class StoreUnavailable(StoreError):
    """The store is unreachable, read-only or full. A write may or may not have happened."""


class NoIndex(StoreError):
    """This store can't search. The message says what to set."""


class Key(NamedTuple):
    """Names a log. A tenant is any text with no NUL; a conversation matches `[A-Za-z0-9._:-]+`."""

    tenant: str
    conversation: str


class Cursor(NamedTuple):
    """A place in one history: a log that lost its tail and grew another has other tags."""

    seq: int
    tag: str
    """Random, alphanumeric, and the same for all entries of one append."""


START = Cursor(0, "")
"""The head of an empty log."""


class Entry(NamedTuple):
    cursor: Cursor
    payload: bytes


class DraftMark(NamedTuple):
    """How far the drafts under one fence have come."""

    fence: str
    """Empty while nobody may write."""
    next_chunk: int
    """Counts from 0 under each fence, and goes on when a draft is closed."""


NO_DRAFT = DraftMark("", 0)


class Piece(NamedTuple):
    """The chunks from `first_chunk` up to, but not including, `next_chunk`."""

    first_chunk: int
    next_chunk: int
    payload: bytes


class DraftWrite(NamedTuple):
    key: Key
    fence: str
    piece: Piece
    after: Cursor = START
    """The log must still hold it: losing the append that closed a draft opens that draft again."""


class DraftOutcome(NamedTuple):
    stored: bool
    mark: DraftMark
    """As it stands now. If the write expected it, the log is reserved or has lost `after`."""
    head_seq: int


class DraftClose(NamedTuple):
    """Empties the draft, if it is still at `expected`, and puts `fence` in force."""

    expected: DraftMark
    fence: str

    @property
    def mark_after(self) -> DraftMark:
        return self.expected if self.fence == self.expected.fence else DraftMark(self.fence, 0)


class Head(NamedTuple):
    cursor: Cursor
    draft: DraftMark
    deleted: bool

    @property
    def is_unwritten(self) -> bool:
        return self.cursor == START and not self.deleted


class Tail(NamedTuple):
    """One atomic look at a log."""

    head: Head
    continues: bool
    """Whether the reader's cursor is part of this log. If not, `entries` is empty."""
    entries: Sequence[Entry]
    """The next entries after the reader's cursor. A bounded page, which may stop short."""
    pieces: Sequence[Piece]
    """The whole open draft, unless the reader's mark is the current one."""
    ids: Mapping[str, bytes]
    """Those of the ids asked for that are known."""


class Job(NamedTuple):
    """Work that an append or a deletion left for after its commit."""

    key: Key
    name: str
    payload: bytes
    attempt: int
    """How often it has been taken, this time included."""


OVERVIEW_UNAVAILABLE = b""
"""Stands for an overview that only the archive has, while that is down.

It is no error, since a list must still show its live conversations.
"""


class Listed(NamedTuple):
    score: int
    conversation: str
    overview: bytes
    """It may be `OVERVIEW_UNAVAILABLE`."""


class Space(NamedTuple):
    """In bytes. A store that has used its capacity refuses every write."""

    used: int
    capacity: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Append:
    """One atomic write. Either all its conditions hold and all of it happens, or none."""

    expected: Cursor
    """Condition: the log's head."""
    tag: str
    payloads: Sequence[bytes]
    """At least one."""
    ids: Mapping[str, bytes] = field(default_factory=dict)
    """Added to the log's index of ids, or replaced there."""
    close_draft: DraftClose | None = None
    """Condition and effect. Without it the draft is neither checked nor changed."""
    new_ids: Sequence[str] = ()
    """Condition: the index has none of these. It also fails if part of the index is archived."""
    due: Sequence[str] = ()
    """Condition: each of these deadlines exists and has passed."""
    deadlines: Mapping[str, int] = field(default_factory=dict)
    """Replaces the log's deadlines, by name. One that already stands later stays later."""
    listings: Mapping[str, int] = field(default_factory=dict)
    """Replaces the tenant's lists that the log is on: its score in each, by the list's name."""
    narrowed: Sequence[str] = ()
    """The lists that are read with `among`. A store may index their ids."""
    overview: bytes = b""
    """What the lists show of it."""
    checkpoint: bytes | None = None
    """Replaces the checkpoint, at the new head."""
    announcements: Sequence[tuple[str, bytes]] = ()
    """Topics and messages to publish."""
    jobs: Mapping[str, bytes] = field(default_factory=dict)
    """New jobs by name, due at once. Each replaces any of the same name."""
    amounts: Mapping[tuple[str, str], int] = field(default_factory=dict)
    """Added to the tenant's counters, by table and name. They outlive the log. See `totals`."""
    rewrites: Mapping[int, bytes] = field(default_factory=dict)
    """New payloads for old entries, by `seq`. Their cursors stay."""
    drop_blobs: Sequence[str] = ()
    reserve_ms: int = 0
    """On a conflict, keeps other nodes' appends and drafts out this long, or until ours lands."""


class Cut(NamedTuple):
    """Lets a store leave out the end of a long payload, which the reader has no use for."""

    after: bytes
    """A payload that was cut ends with the first of these."""
    unless: Sequence[bytes]
    """It stays whole if any of these comes later."""


class Appended(NamedTuple):
    """News of an append."""

    key: Key
    after: Cursor
    entries: Sequence[Entry]
    """Empty if the append was too large to send along: go and read it."""
    closed_draft: DraftMark | None
    """The mark after the append, if it closed the draft."""


class Drafted(NamedTuple):
    """News of a stored piece."""

    key: Key
    head_seq: int
    fence: str
    piece: Piece


class Deleted(NamedTuple):
    key: Key


News = Appended | Drafted | Deleted
