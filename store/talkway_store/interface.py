"""The contract of a store. One `Store` object is one node.

Any call may raise `StoreUnavailable`, and does so within a few seconds instead of hanging.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Protocol

from talkway_store.indexing import Match, Posting, Postings, Query, Scope, Unembedded
from talkway_store.values import (
    Append,
    Cursor,
    Cut,
    DraftMark,
    DraftOutcome,
    DraftWrite,
    Entry,
    Head,
    Job,
    Key,
    Listed,
    News,
    Space,
    Tail,
)


class Listener(Protocol):
    """Hears what happens elsewhere. Anything may be lost; nothing unconfirmed is heard."""

    def on_news(self, news: News) -> None:
        """Another node wrote to a log that this one watches."""

    def on_message(self, topic: str, message: bytes) -> None:
        """Some node, maybe this one, published on a topic that this one listens to."""

    def on_gap(self) -> None:
        """The connection broke or stalled and is back, so news and messages were probably lost."""


class Logs(Protocol):
    async def append(self, key: Key, change: Append) -> bool:
        """False if a condition failed, another node has reserved the log, or it was deleted.

        Safe to repeat: if this tag already follows `expected`, it is True and does nothing.
        """

    async def tail(
        self, key: Key, after: Cursor, draft: DraftMark, ids: Sequence[str] = ()
    ) -> Tail: ...

    async def read(
        self,
        key: Key,
        first: int,
        last: int,
        *,
        max_bytes: int,
        newest: bool = False,
        cut: Cut | None = None,
    ) -> list[Entry]:
        """The entries from `first` to `last`, oldest first.

        As many as fit in `max_bytes`, but one at least. `newest` keeps the end of the range.
        """

    async def pick(self, key: Key, seqs: Collection[int]) -> list[Entry]:
        """Those of these entries that exist, oldest first, in as few round trips as one `read`."""

    async def checkpoint(self, key: Key) -> Entry | None: ...

    async def all_ids(self, key: Key) -> dict[str, bytes]: ...

    async def write_drafts(self, writes: Sequence[DraftWrite]) -> list[DraftOutcome]:
        """Stores each piece that is the next one under the current fence. One for each key."""

    async def await_replicas(self, key: Key, cursor: Cursor) -> None:
        """Returns once the configured replicas have the log up to `cursor`, or raises."""

    async def delete(
        self, key: Key, *, expected: Cursor | None = None, jobs: Mapping[str, bytes] | None = None
    ) -> bool:
        """Erases all of a log, with its blobs and jobs, and leaves a mark that refuses writes.

        False if the head isn't `expected`. True if it was deleted before. `jobs` are due at once
        and outlive the log. Only the call that deletes stores them, and atomically.
        """


class Schedule(Protocol):
    def now(self) -> int:
        """The store's time, as last heard and carried forward by a monotonic clock."""

    async def due(self, limit: int) -> list[tuple[Key, str]]:
        """Deadlines that have passed, in any tenant. They stay until an append drops them."""

    async def postpone(self, deadlines: Sequence[tuple[Key, str]], ms: int) -> None:
        """Moves those that still exist to `ms` from now, unless they stand later."""

    async def take_jobs(self, limit: int, hold_ms: int) -> list[Job]:
        """Due jobs, each for one taker. One that isn't finished is due again after `hold_ms`."""

    async def retry_job(self, job: Job, after_ms: int) -> None:
        """Does nothing if the job has been finished, replaced or taken again since."""

    async def finish_job(self, job: Job) -> None:
        """Does nothing if another payload has replaced the job since."""


class Catalog(Protocol):
    async def tenants(self) -> list[str]:
        """Every tenant that has a log, a tombstone or a value."""

    async def listed(
        self,
        tenant: str,
        name: str,
        *,
        limit: int,
        below: tuple[int, str] | None = None,
        among: Sequence[str] | None = None,
    ) -> list[Listed]:
        """A page of a list, by falling (score, conversation), and all less than `below`.

        `among` keeps these conversations; each may end in `*`. Only the last page is short.
        """

    async def overviews(self, keys: Sequence[Key]) -> list[bytes | None]:
        """None for a log that is unwritten or deleted. Any may be `OVERVIEW_UNAVAILABLE`."""

    async def tombstones(self, tenant: str) -> list[str]:
        """The deleted conversations."""

    async def put_blob(self, key: Key, name: str, data: bytes) -> bool:
        """False if the log was deleted. The log need not exist yet."""

    async def get_blob(self, key: Key, name: str, *, ends: int | None = None) -> bytes | None:
        """With `ends`, it may leave out all but so many bytes at each end, and join the two."""

    async def blob_names(self, key: Key) -> list[str]: ...

    async def blob_sizes(self, keys: Sequence[Key]) -> list[dict[str, int]]:
        """For each log, the length of each blob by its name."""

    async def space(self, key: Key) -> Space | None:
        """Of the server that has this log. None if it has no limit, or doesn't tell."""

    async def drop_blobs(self, key: Key, names: Sequence[str]) -> None:
        """At least one name. Those that don't exist are passed over."""

    async def drop_early_blobs(self, key: Key) -> None:
        """Erases the blobs of a log that has no entry. Unlike `delete`, it leaves no mark."""

    async def put_value(self, tenant: str, table: str, name: str, value: bytes | None) -> None:
        """Sets one value in a small table that belongs to no log. None removes it."""

    async def put_amounts(
        self, tenant: str, table: str, amounts: Mapping[str, int], most: int
    ) -> bool:
        """Sets values, in decimal, in a table that holds only such. Atomic, and safe to repeat.

        False, and sets none, if the table would then add up to more than `most`.
        """

    async def values(self, tenant: str, table: str) -> Mapping[str, bytes]: ...

    async def totals(
        self, tenant: str, table: str, names: Sequence[str] | None = None
    ) -> dict[str, int]:
        """The counters that appends' `amounts` went to: all, or those of `names` that exist.

        A store may keep a counter in parts. `put_value`, with a decimal, and `values` reach only
        one of them, so restore a counter only where it doesn't exist, and read it only here.
        """

    async def drop_totals(
        self, tenant: str, table: str, names: Sequence[str] | None = None
    ) -> None:
        """Removes these counters, or the whole table. It works on a full store."""

    async def tables(self, tenant: str) -> list[str]:
        """Those that hold a value or a counter."""


class Bus(Protocol):
    async def watch(self, keys: Sequence[Key]) -> list[Head]:
        """Asks for news of these logs from now on, and returns their heads.

        Repeat it every few seconds: a store forgets a node that is silent for a minute.
        """

    async def unwatch(self, keys: Sequence[Key]) -> None:
        """Ends the news at once, also while the store is unreachable."""

    async def listen(self, topic: str) -> None:
        """Returns once messages on `topic` reach the listener. If it raises, they will later."""

    async def unlisten(self, topic: str) -> None: ...

    async def publish(self, topic: str, message: bytes) -> None: ...


class Index(Protocol):
    @property
    def has_index(self) -> bool:
        """Without one, all but `catch_up` and `lag_ms` raise `NoIndex`."""

    async def search(self, query: Query) -> list[Match]:
        """The newest first. Only the last page is short.

        The index lags, so it may name what has been erased, and an entry comes once for each part.
        """

    async def postings(self, scope: Scope, terms: Sequence[str]) -> Postings:
        """Its work is bounded by the number of terms, and not by the length of the log."""

    async def beside(self, scope: Scope, places: Sequence[Posting], reach: int) -> set[Posting]:
        """The `reach` passages before each of these, and as many after it."""

    async def take_unembedded(self, model: str, limit: int, hold_ms: int) -> list[Unembedded]:
        """Passages that `model` hasn't tried: first the newest of those that none has.

        No other call gets them for `hold_ms`.
        """

    async def put_vectors(self, model: str, made: Mapping[Unembedded, bytes | None]) -> None:
        """None settles a passage without one. Skips any that was removed or taken again since."""

    async def vectors(self, scope: Scope, model: str, limit: int) -> dict[Posting, bytes]:
        """Those that `model` has made, among the newest `limit` passages of the scope."""

    async def catch_up(self) -> bool:
        """Does a bounded share of the indexing and archiving. True if more is waiting.

        Nothing else drives them. Any number of nodes may call it at once.
        """

    async def lag_ms(self) -> int:
        """The age of the oldest append that the archive lacks. 0 with none, or no archive."""


class Store(Logs, Schedule, Catalog, Bus, Index, Protocol):
    async def open(self, listener: Listener | None = None, *, create: bool = True) -> list[str]:
        """Connects, and checks or writes the format version. Returns warnings on durability.

        Without `create`, a store that was never opened is refused: its address may be a mistake.
        Raises `StoreError` with one line that names the cause and holds no password.
        """

    async def ping(self) -> None: ...

    async def close(self) -> None: ...
