"""What a search index holds and answers. Only an `Indexer` knows what the payloads say."""

from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from typing import NamedTuple, Protocol

from talkway_store.values import Entry, Key

ReadBlob = Callable[[str], Awaitable[bytes | None]]
"""Gives one of a log's blobs by its name."""


class Passage(NamedTuple):
    """A stretch of text. A query matches it if it has all the query's terms."""

    readers: int
    """A bit for each kind of reader that may find it."""
    terms: Collection[str]
    part: int = 0
    """Comes back in a match, so that nobody has to look through all of a long text."""


class Description(NamedTuple):
    """Of one entry."""

    kind: str
    at: int
    """Orders the matches, and tells how long a log has been at rest."""
    passages: Sequence[Passage] = ()


class Heading(NamedTuple):
    """Of a whole log. A match of its passage has the `seq` 0."""

    owner: str
    at: int
    passage: Passage


class Indexer(Protocol):
    async def describe(self, payload: bytes, read_blob: ReadBlob) -> Description: ...

    def heading(self, overview: bytes) -> Heading: ...

    async def overview(self, key: Key, entries: AsyncIterator[Entry]) -> bytes:
        """What the last append of these entries stored, worked out again. Empty if it can't be."""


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
