"""What a live store must offer to have an archive under it.

The live store holds the newest part of each log, and the archive all of it but the last seconds.
The cursor that divides them is the log's *base*: `START` while the live store has the whole log.
A *stub* is what stays of a log that has left, whose base is its head.

Every write goes to the live store, which notes that the log is *behind*. That includes an erasure
of what has left: until the archive has carried it out, readers are told to apply it.
"""

from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from typing import NamedTuple, Protocol

from talkway_store.interface import Store
from talkway_store.values import START, Cursor, Cut, DraftMark, Entry, Key, StoreUnavailable, Tail


class Archived(StoreUnavailable):
    """A call to the live store needs something that has left it. Nothing was written."""

    def __init__(self) -> None:
        super().__init__("This conversation is in the archive: set archive.url.")


class Lower(NamedTuple):
    """The part of a log that has left."""

    base: Cursor
    rewrites: Mapping[int, bytes]
    """New payloads for entries up to `base`, which the archive may not have yet."""


class Extent(NamedTuple):
    """Where a log's parts are."""

    head: Cursor
    deleted: bool
    base: Cursor
    blobs: Mapping[str, int]
    """The sizes of those that the live store has, from before there was an archive."""
    dropped: Collection[str]
    """The blobs that are erased, and that the archive may still have."""


class Position(NamedTuple):
    """How far the archive has a log."""

    head: Cursor = START
    """It has all that goes with the entries up to here."""
    staged: Cursor = START
    """It has the entries up to here. A long log arrives in pages."""


class Summary(NamedTuple):
    """A log's places in the live store's lists and schedules."""

    listings: Mapping[str, int]
    narrowed: Sequence[str]
    deadlines: Mapping[str, int]
    jobs: Mapping[str, bytes]
    fence: str


class Ending(NamedTuple):
    """What goes with the entries, once they reach the head."""

    stamp: int
    """Changes with each write to the log."""
    summary: Summary
    ids: Mapping[str, bytes]
    """All that the live store has if `after` is the base, else at least those not confirmed."""
    rewrites: Mapping[int, bytes]
    """The present payload of each entry that was rewritten since the last confirmation."""
    overview: bytes
    """Empty if the live store doesn't have it."""
    checkpoint: Entry | None
    """Left out if it is no newer than the position's head."""
    blobs: Sequence[str]
    dropped: Sequence[str]
    """Both as in `Extent`."""


class Changes(NamedTuple):
    """One atomic look at what the archive lacks of a log."""

    deleted: bool
    base: Cursor
    rewound: bool
    """The archive must forget all after `base`. That is so if the live store doesn't hold the
    staged cursor, or if the position's head is past `base` and before the last confirmation."""
    entries: Sequence[Entry]
    """A bounded page. It follows `base` if `rewound`, and else the staged cursor."""
    ending: Ending | None
    """None if the page stops short of the head. A deleted log has one, for its jobs."""


class Receipt(NamedTuple):
    """The archive has committed a log up to an `Ending`."""

    key: Key
    head: Cursor
    stamp: int
    active_at: int
    """The log has been at rest since then."""
    blobs: Collection[str]
    """Those that it has taken over or dropped. The live store forgets both."""


class Whole(NamedTuple):
    """All of a short log."""

    entries: Sequence[Entry]
    ids: Mapping[str, bytes]
    checkpoint: Entry | None


class Stub(NamedTuple):
    key: Key
    head: Cursor
    overview: bytes
    summary: Summary


class TableChange(NamedTuple):
    tenant: str
    table: str
    name: str | None
    """None stands for the whole table."""
    values: Mapping[str, bytes]
    """Those that exist now. A counter is its total, in decimal."""
    receipt: object
    """What `confirm_tables` needs."""


class Identity(NamedTuple):
    store: str
    """Empty until `pair`. Random."""
    archive: str
    """The id of the archive that it is paired with, or is being restored from. Else empty."""
    is_restoring: bool
    is_empty: bool
    beat: int
    """The last time that `beat` stored in all parts of the store, or 0. It never falls."""


class Tier(Store, Protocol):
    """Once paired, it notes every change. Its other calls raise `Archived` where they need what
    has left, and so does `append` for a stub, or if `expected` is before the base."""

    # Pairing. These work before `open`.

    async def identity(self) -> Identity: ...

    async def name(self, store: str) -> str:
        """Gives the store this id unless it has one. Returns the one that it has."""

    async def pair(self, archive: str, *, restored: bool = False) -> None:
        """From now on it notes changes, and a node with no archive can't open it.

        Unless it was `restored`, all that it holds is `unnoted`.
        """

    async def begin_restore(self, archive: str) -> None:
        """Only `pair` ends it."""

    def require(self, archive: str) -> None:
        """From now on this node's calls fail unless the store is paired with that archive."""

    async def beat(self) -> int:
        """Stores the time, and returns it."""

    def unnoted(self) -> AsyncIterator[None]:
        """Notes all that was stored before `pair`, a bounded share for each step.

        It has no step once some node has taken it to its end.
        """

    # Reading

    async def upper_tail(
        self, key: Key, after: Cursor, draft: DraftMark, ids: Sequence[str]
    ) -> tuple[Tail, Lower]:
        """As `tail`. No cursor before the base continues, and ids that have left are unknown."""

    async def upper_read(
        self,
        key: Key,
        first: int,
        last: int,
        *,
        max_bytes: int,
        newest: bool,
        cut: Cut | None = None,
    ) -> tuple[list[Entry], Lower]:
        """As `read`, for the part of the range after the base."""

    async def upper_pick(self, key: Key, seqs: Collection[int]) -> tuple[list[Entry], Lower]:
        """As `pick`, for those after the base."""

    async def upper_checkpoint(self, key: Key) -> tuple[Entry | None, Cursor]:
        """With the base."""

    async def upper_ids(self, key: Key) -> dict[str, bytes]: ...

    async def upper_blob(self, key: Key, name: str) -> bytes | None: ...

    async def extents(self, keys: Sequence[Key]) -> list[Extent]: ...

    # Copying

    async def take_behind(self, limit: int, hold_ms: int) -> tuple[list[Key], int]:
        """Logs that are behind, each for one taker until `confirm`, `release` or `hold_ms`.

        Also the age of the oldest change that isn't confirmed, or 0.
        """

    async def release(self, keys: Sequence[Key]) -> None: ...

    async def mark_behind(self, keys: Sequence[Key]) -> None: ...

    async def changes(self, positions: Mapping[Key, Position]) -> dict[Key, Changes]:
        """It leaves out the logs that aren't behind, and others to bound its size."""

    async def confirm(self, receipts: Sequence[Receipt]) -> None:
        """Forgets the notes up to each head, if the log holds it. With the same stamp, the log
        is no longer behind, and begins its rest."""

    async def table_changes(self, limit: int) -> list[TableChange]: ...

    async def confirm_tables(self, changes: Sequence[TableChange]) -> None:
        """One that has changed again stays behind."""

    # Leaving and coming back

    async def take_resting(self, idle_ms: int, limit: int, hold_ms: int) -> list[Key]:
        """Logs that have rested this long, held as by `take_behind`."""

    async def evict(self, heads: Mapping[Key, Cursor], idle_ms: int) -> None:
        """Leaves a stub of each that is still at rest, and has no fence in force.

        `heads` are the archive's. A log with another head falls behind instead.
        """

    async def bring_back(
        self, key: Key, head: Cursor, overview: bytes, whole: Whole | None
    ) -> None:
        """Lets a stub take appends. Does nothing unless the log is a stub with this head."""

    async def put_stubs(self, stubs: Sequence[Stub]) -> None:
        """For a restore. Safe to repeat."""
