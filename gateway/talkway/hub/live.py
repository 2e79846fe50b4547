"""One node's copy of a conversation in use. It only ever holds what the store has confirmed."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager

import orjson

from talkway.conversation.draft import Draft
from talkway.conversation.fold import fold
from talkway.conversation.state import State, from_checkpoint
from talkway.hub.fanout import Fanout
from talkway.hub.log import Log, record_of
from talkway.hub.tasks import Tasks
from talkway_protocol.errors import TalkwayError
from talkway_protocol.records import Record
from talkway_store import (
    NO_DRAFT,
    START,
    Appended,
    Cursor,
    Deleted,
    Drafted,
    DraftMark,
    Head,
    Key,
    News,
    Piece,
    Store,
    Tail,
)


def deleted_error() -> TalkwayError:
    return TalkwayError("deleted", "This conversation has been deleted.")


class LiveConversation:
    """News keeps it current while it fits; anything that doesn't sends it back to the store."""

    def __init__(self, key: Key, store: Store, tasks: Tasks) -> None:
        self.key = key
        self.log = Log(store, key)
        self.head = START
        self.state = State()
        self.mark = NO_DRAFT
        self.draft = Draft()
        self.loaded = False
        self.deleted = False
        self.void_claim: str | None = None
        """The store has lost writes under this claim, so its worker's picture may be wrong."""
        self.fanout = Fanout()
        self.watchers: set[Callable[[], None]] = set()
        """Called after the state has changed, or the conversation was deleted."""
        self.holders = 0
        """The registry keeps it while there are any."""
        self._store = store
        self._tasks = tasks
        self._lock = asyncio.Lock()
        self._unheard: list[News] = []
        self._watched_head = START
        self._looks_begun = 0
        self._look_finished = 0
        self._sync_planned = False

    @property
    def position(self) -> Head:
        return Head(self.head, self.mark, self.deleted)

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
        begun = self._looks_begun
        async with self.exclusive():
            if self._look_finished <= begun:
                await self.catch_up()

    def sync_soon(self) -> None:
        if not self._sync_planned:
            self._sync_planned = True
            self._tasks.spawn(self._planned_sync())

    async def until(self, condition: Callable[[State], object]) -> None:
        """Returns once `condition` holds. Bound it with a timeout."""
        changed = asyncio.Event()
        self.watchers.add(changed.set)
        try:
            while not condition(self.state):
                if self.deleted:
                    raise deleted_error()
                await changed.wait()
                changed.clear()
        finally:
            self.watchers.discard(changed.set)

    def hear(self, news: News) -> None:
        if self._lock.locked():
            self._unheard.append(news)
        else:
            self._apply_news(news)

    async def catch_up(self, ids: Sequence[str] = ()) -> Mapping[str, bytes]:
        """Under `exclusive`: reaches the store's head, and looks `ids` up at that head."""
        look = self._looks_begun = self._looks_begun + 1
        while True:
            if not self.loaded:
                await self._start_from_checkpoint()
            tail = await self._store.tail(self.key, self.head, self.mark, ids)
            if tail.head.deleted:
                self._apply_deletion()
                raise deleted_error()
            for entry in tail.entries:
                self._apply_record(entry.cursor, record_of(entry))
            if not tail.continues:
                self.loaded = False
                self._apply_loss()
            elif self.head == tail.head.cursor:
                break
        self._apply_open_draft(tail)
        self._look_finished = look
        if self.head != self._watched_head:
            self._changed()
        return tail.ids

    def apply_append(
        self, records: Sequence[tuple[Cursor, Record]], closed_draft: DraftMark | None
    ) -> None:
        for cursor, record in records:
            self._apply_record(cursor, record)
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

    def _apply_news(self, news: News) -> None:
        if not self.loaded or self.deleted:
            return
        match news:
            case Drafted(_, head_seq, fence, piece):
                if head_seq <= self.head.seq and self.mark == (fence, piece.first_chunk):
                    self._apply_piece(piece)
                    self.mark = DraftMark(fence, piece.next_chunk)
                elif fence != self.mark.fence or piece.next_chunk > self.mark.next_chunk:
                    self.sync_soon()
            case Appended(_, after, entries, closed_draft):
                if entries and after == self.head:
                    self.apply_append([(e.cursor, record_of(e)) for e in entries], closed_draft)
                elif not entries or entries[-1].cursor != self.head:
                    self.sync_soon()
            case Deleted():
                self._apply_deletion()

    def _apply_record(self, cursor: Cursor, record: Record) -> None:
        claim = self.state.claim
        self.head, self.state = cursor, fold(self.state, record)
        if self.state.claim != claim:
            # The mark too: if catching up breaks off here, late news must not fit the next draft.
            self.mark, self.draft = NO_DRAFT, Draft()
        self.fanout.publish_record(cursor, record)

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
        for fragment in orjson.loads(piece.payload):
            self.draft.add(fragment)
            self.fanout.publish_fragment(claim, self.draft, fragment)

    def _apply_loss(self) -> None:
        self.fanout.restart()
        if claim := self.state.claim:
            self.void_claim = claim.id
            self._changed()

    def _apply_deletion(self) -> None:
        self.deleted = True
        self.state, self.draft = State(), Draft()
        self.fanout.end("deleted")
        self._changed()

    def _changed(self) -> None:
        self._watched_head = self.head
        for watcher in list(self.watchers):
            watcher()


_EMPTY = (START, State())
