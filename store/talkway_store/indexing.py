"""What a search index holds and answers. Only an `Indexer` knows what the payloads say."""

from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping, Sequence
from typing import NamedTuple, Protocol

from talkway_store.values import START, Cursor, Entry, Key

ReadBlob = Callable[[str], Awaitable[bytes | None]]
"""Gives one of a log's blobs by its name."""
ReadEntries = Callable[[int, int], Awaitable[Sequence[Entry]]]
"""Gives a log's entries from one `seq` to another. Of many, it gives the newest."""


class Passage(NamedTuple):
    """A stretch of text. A query matches it if it has all the query's terms."""

    readers: int
    """A bit for each kind of reader that may find it."""
    terms: Collection[str]
    part: int = 0
    """Comes back in a match, so that nobody has to look through all of a long text."""
    size: int = 0
    """Of its text, in bytes. Comes back in a posting."""
    wants_vector: bool = False
    """True for at most one passage of each part, since the part names its vector."""


class Description(NamedTuple):
    """What the index and the archive need to know of one entry."""

    kind: str
    at: int
    """Orders the matches, and tells how long a log has been at rest."""
    passages: Sequence[Passage] = ()
    replaces: Sequence[tuple[int, int]] = ()
    """The earlier entries that it sets aside, each range as its first and last `seq`."""


class Heading(NamedTuple):
    """What the index knows of a log as a whole. A match of its passage has the `seq` 0."""

    owner: str
    at: int
    passage: Passage


class Indexer(Protocol):
    async def describe(
        self, payload: bytes, read_blob: ReadBlob, read_entries: ReadEntries
    ) -> Description: ...

    def heading(self, overview: bytes) -> Heading: ...

    async def overview(self, key: Key, entries: AsyncIterator[Entry]) -> bytes:
        """What the last append of these entries stored, worked out again. Empty if it can't be."""


class Readable(Protocol):
    """The part of a store that an indexer needs."""

    async def get_blob(self, key: Key, name: str) -> bytes | None: ...

    async def read(
        self, key: Key, first: int, last: int, *, max_bytes: int, newest: bool = False
    ) -> list[Entry]: ...


class Query(NamedTuple):
    tenant: str
    terms: Collection[str]
    """At least one."""
    reader: int
    """One bit of `Passage.readers`."""
    limit: int
    below: int | None = None
    """Keeps the matches whose `place` is less."""
    owner: str | None = None
    among: Sequence[str] | None = None
    """Keeps these conversations; each may end in `*`."""


class Match(NamedTuple):
    place: int
    """Grows with the entry's time."""
    conversation: str
    seq: int
    part: int


class Scope(NamedTuple):
    """Some of one log's passages."""

    key: Key
    readers: int
    """Those that have any of these bits."""
    before: int
    """Those of the entries below this `seq`."""


class Posting(NamedTuple):
    """Names a passage of a log. They sort in the log's order."""

    seq: int
    part: int
    size: int


class Unembedded(NamedTuple):
    """A passage that wants a vector, and that one node holds while it makes that."""

    key: Key
    log: int
    """The log's id in the index."""
    seq: int
    part: int
    is_replaced: bool
    held_until: int = 0
    """When the node's hold ends. It is also the fencing token for storing the vector."""


class Postings(NamedTuple):
    through: Cursor = START
    """The index knows the log up to here. After a failover, the log may not have this cursor."""
    passages: int = 0
    """How many the scope has. Past a thousand it is an estimate."""
    by_term: Mapping[str, Sequence[Posting]] = {}
    """The passages that have each term. In a long log, common terms are absent or cut short."""
    replaced: Sequence[tuple[int, int]] = ()
    """All of the log's `Description.replaces`."""
