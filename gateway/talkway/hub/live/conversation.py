"""One node's copy of a conversation in use. It only ever holds what the store has confirmed."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager

import orjson
import structlog
from pydantic import ValidationError

from talkway.base.errors import UnknownRecord, deleted_error
from talkway.base.tasks import Tasks
from talkway.conversation.draft import Draft
from talkway.conversation.fold import fold, skip
from talkway.conversation.state import State, from_checkpoint
from talkway.hub.live.fanout import Fanout
from talkway.hub.live.log import Log, RecordPage, parse_record
from talkway.hub.live.tenants import Tenants
from talkway.hub.throttling import Throttle
from talkway_protocol.privacy import Audience
from talkway_protocol.records import Record, Redaction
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
    Key,
    News,
    Piece,
    Store,
    Tail,
)

log = structlog.get_logger()


class LiveConversation:
    """News keeps it current while it fits; anything that doesn't sends it back to the store."""

    def __init__(self, key: Key, store: Store, tasks: Tasks, tenants: Tenants) -> None:
        self.key = key
        self.rules = tenants.deployment
        """Its tenant's, as of the last catch-up."""
        self.log = Log(store, key, on_unknown=self._stop_for_good)
        self.head = START
        self.state = State()
        self.mark = NO_DRAFT
        self.draft = Draft()
        self.loaded = False
        self.deleted = False
        self.unknown: UnknownRecord | None = None
        """Set while the log has a record that this release can neither read nor skip."""
        self.void_claim: str | None = None
        """The store has lost writes under this claim, so its worker's picture may be wrong."""
        self.reads_first = False
        """Set once a commit that skipped its first read has failed. Clients' commands then read."""
        self.fanout = Fanout()
        self.holders = 0
        """The registry keeps it while there are any."""
        self._store = store
        self._tasks = tasks
        self._tenants = tenants
        self._lock = asyncio.Lock()
        self._unheard: list[News] = []
        self._written = NO_DRAFT
        self._watched_head = START
        self._watchers: dict[Callable[[], object], None] = {}
        self._catch_ups = 0
        self._last_complete_catch_up = 0
        self._sync_planned = False
        self._has_passed_unknown = False

    @property
    def position(self) -> Head:
        return Head(self.head, self.mark, self.deleted)

    @property
    def is_settled(self) -> bool:
        """Whether it has caught up, and knows of nothing that it has missed since."""
        has_caught_up = self.loaded and self._last_complete_catch_up == self._catch_ups
        is_behind = self._sync_planned or _is_past(self._written, self.mark)
        return has_caught_up and not (is_behind or self.deleted or self.unknown)

    @asynccontextmanager
    async def exclusive(self) -> AsyncIterator[None]:
        """Holds news back, so that the state stands still across an await."""
        async with self._lock:
            try:
                yield
            finally:
                unheard, self._unheard = self._unheard, []
                for news in unheard:
                    self._apply_news(news)

    async def sync(self) -> None:
        """Catches up with all that was stored before this call. Callers share a round trip."""
        begun = self._catch_ups
        async with self.exclusive():
            if self._last_complete_catch_up <= begun:
                await self.catch_up()

    def sync_soon(self) -> None:
        if not self._sync_planned:
            self._sync_planned = True
            self._tasks.spawn(self._planned_sync())

    def watch(self, watcher: Callable[[], object]) -> None:
        """It is called after any change of the state, of `deleted` or of `unknown`."""
        self._watchers[watcher] = None

    def unwatch(self, watcher: Callable[[], object]) -> None:
        self._watchers.pop(watcher, None)

    async def history(
        self,
        audience: Audience,
        throttle: Throttle,
        *,
        limit: int,
        max_bytes: int,
        before: int | None = None,
        after: int | None = None,
    ) -> RecordPage:
        """The newest records that `audience` sees, or with `after` the oldest."""
        last = self.head.seq if before is None else min(before - 1, self.head.seq)
        return await self.log.page(
            audience,
            throttle,
            (after or 0) + 1,
            last,
            limit=limit,
            max_bytes=max_bytes,
            newest=after is None,
        )

    async def until(self, condition: Callable[[State], object]) -> None:
        """Returns once `condition` holds. Bound it with a timeout."""
        changed = asyncio.Event()
        self.watch(changed.set)
        try:
            while not condition(self.state):
                if error := deleted_error() if self.deleted else self.unknown:
                    raise error
                await changed.wait()
                changed.clear()
        finally:
            self.unwatch(changed.set)

    def hear(self, news: News) -> None:
        if self._lock.locked():
            self._unheard.append(news)
        else:
            self._apply_news(news)

    def note_written(self, write: DraftWrite, outcome: DraftOutcome) -> None:
        """The store has told a writer here how long the draft is. This copy may lag."""
        claim, mark = self.state.claim, outcome.mark
        if claim and claim.id == mark.fence and not _is_past(self._written, mark):
            self._written = mark
        if not outcome.stored:
            self.sync_soon()
        elif self._lock.locked() or self.deleted or self.unknown or not self.loaded:
            self.hear(Drafted(self.key, outcome.head_seq, mark.fence, write.piece))
        else:
            self._apply_drafted(outcome.head_seq, mark, write.piece)

    async def catch_up(self, ids: Sequence[str] = ()) -> Mapping[str, bytes]:
        """Under `exclusive`: reads to the store's head, and looks `ids` up at that head."""
        number = self._catch_ups = self._catch_ups + 1
        self.rules = await self._tenants.rules(self.key.tenant)
        written = self._written  # A later one may be ahead of the tail with nothing lost.
        while True:
            if not self.loaded:
                await self._start_from_checkpoint()
            tail = await self._store.tail(self.key, self.head, self.mark, ids)
            if tail.head.deleted:
                self._apply_deletion()
                raise deleted_error()
            if self.unknown and self._has_passed_unknown:
                raise UnknownRecord(self.unknown.cause)
            if unknown := self._apply_entries(tail.entries):
                raise unknown
            if not tail.continues:
                self.loaded = False
                self._apply_loss()
            elif self.head == tail.head.cursor:
                break
        self._apply_open_draft(tail)
        if _is_past(written, self.mark):
            self._make_claim_void()
        self.unknown, self._last_complete_catch_up = None, number
        if self.head != self._watched_head:
            self._changed()
        return tail.ids

    def apply_append(
        self, records: Sequence[Record], states: Sequence[State], append: Append
    ) -> None:
        """Under `exclusive`: this node has just stored these, each of which leads to its state."""
        for record, payload, state in zip(records, append.payloads, states, strict=True):
            self._apply_record(Cursor(record.seq, append.tag), record, payload, state)
        self._end_append(append.close_draft.mark_after if append.close_draft else None)

    def _end_append(self, closed_draft: DraftMark | None) -> None:
        self.mark = closed_draft or self.mark
        self._changed()

    async def _planned_sync(self) -> None:
        async with self.exclusive():
            self._sync_planned = False
            await self.catch_up()

    async def _start_from_checkpoint(self) -> None:
        await self._store.watch([self.key])
        checkpoint = await self._store.checkpoint(self.key)
        state = checkpoint and from_checkpoint(checkpoint.payload)
        self.head, self.state = (checkpoint.cursor, state) if checkpoint and state else _EMPTY
        self.mark, self.draft, self.loaded = NO_DRAFT, Draft(), True
        self.log.drop_cache()  # The store may have lost what it holds.

    def _apply_news(self, news: News) -> None:
        if not self.loaded or self.deleted or (self.unknown and not isinstance(news, Deleted)):
            return
        match news:
            case Drafted(_, head_seq, fence, piece):
                self._apply_drafted(head_seq, DraftMark(fence, piece.next_chunk), piece)
            case Appended(_, after, entries, closed_draft):
                if entries and after == self.head:
                    if not self._apply_entries(entries):
                        self._end_append(closed_draft)
                elif not entries or entries[-1].cursor != self.head:
                    self.sync_soon()
            case Deleted():
                self._apply_deletion()

    def _apply_drafted(self, head_seq: int, mark: DraftMark, piece: Piece) -> None:
        """`mark` is the draft's with this piece."""
        if head_seq <= self.head.seq and self.mark == (mark.fence, piece.first_chunk):
            self._apply_piece(piece)
            self.mark = mark
        elif mark.fence != self.mark.fence or mark.next_chunk > self.mark.next_chunk:
            self.sync_soon()

    def _apply_entries(self, entries: Sequence[Entry]) -> UnknownRecord | None:
        """Returns what it stopped at, if anything."""
        try:
            for cursor, payload in entries:
                if record := parse_record(payload):
                    self._apply_record(cursor, record, payload, _fold(self.state, record))
                else:
                    self.head, self.state = cursor, skip(self.state)
        except UnknownRecord as error:
            return self._stop_at(error)
        return None

    def _stop_for_good(self, unknown: UnknownRecord) -> None:
        """A read has met one that a checkpoint took this copy past."""
        self._has_passed_unknown = True
        self._stop_at(unknown)

    def _stop_at(self, unknown: UnknownRecord) -> UnknownRecord:
        if self.unknown is None:
            log.warning("unknown_record", conversation=self.key.conversation)
        self.unknown = unknown
        self.fanout.send_away(unknown)
        self._changed()
        return unknown

    def _apply_record(self, cursor: Cursor, record: Record, payload: bytes, state: State) -> None:
        before, self.head, self.state = self.state, cursor, state
        if isinstance(record, Redaction):
            self.log.drop_cache()
        elif self.log.cache:
            self.log.cache.add(record, payload)
        if self.state.claim != before.claim:
            # The mark too: if catching up breaks off here, late news must not fit the next draft.
            self.mark, self.draft = NO_DRAFT, Draft()
        self.fanout.publish_record(cursor, record, before, self.state)

    def _apply_open_draft(self, tail: Tail) -> None:
        mark, pieces = tail.head.draft, tail.pieces
        if mark == self.mark:
            return
        if self.draft.parts:
            unseen = [piece for piece in pieces if piece.first_chunk >= self.mark.next_chunk]
            if unseen and unseen[0].first_chunk == self.mark.next_chunk:
                pieces = unseen
            else:
                # The store has lost text that subscribers were shown.
                self._apply_loss()
                self.draft = Draft()
        for piece in pieces:
            self._apply_piece(piece)
        self.mark = mark

    def _apply_piece(self, piece: Piece) -> None:
        claim = self.state.claim
        assert claim
        self.draft.is_begun = True
        for fragment in orjson.loads(piece.payload):
            self.draft.add(fragment)
            self.fanout.publish_fragment(claim, self.draft, fragment)

    def _apply_loss(self) -> None:
        self.fanout.restart()
        self._make_claim_void()

    def _make_claim_void(self) -> None:
        if claim := self.state.claim:
            self.void_claim = claim.id
            self._changed()

    def _apply_deletion(self) -> None:
        self.deleted = True
        self.log.drop_cache()
        self.state, self.draft = State(), Draft()
        self.fanout.end("deleted")
        self._changed()

    def _changed(self) -> None:
        self._watched_head = self.head
        for watcher in list(self._watchers):
            watcher()


def _fold(state: State, record: Record) -> State:
    try:
        return fold(state, record)
    except ValidationError as error:  # A setting has a value of a newer release.
        raise UnknownRecord(error) from None


def _is_past(mark: DraftMark, other: DraftMark) -> bool:
    return mark.fence == other.fence and mark.next_chunk > other.next_chunk


_EMPTY = (START, State())
