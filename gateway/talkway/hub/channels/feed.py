"""`conversations/{id}` and its `/compaction` channel: a replay from the store, then live frames."""

from collections.abc import Sequence

from talkway.base.errors import deleted_error
from talkway.conversation.actor import Actor
from talkway.conversation.published import state_seen_by
from talkway.hub.channels.base import Subscription
from talkway.hub.live.fanout import Filter
from talkway.hub.node import Node
from talkway.hub.outlet import Frame, Outlet
from talkway.hub.throttling import Throttle
from talkway_protocol.frames import DraftFrame, Reset, ResetReason, Synced
from talkway_protocol.visibility import all_seen_by
from talkway_store import START, Cursor, Entry, Key

_NEWEST_RECORDS = 200


class ConversationSubscription(Subscription):
    """Any subscription that is about one conversation, and keeps it live."""

    def __init__(
        self, node: Node, channel: str, actor: Actor, outlet: Outlet, conversation: str
    ) -> None:
        super().__init__(node, channel, actor, outlet)
        self.live = node.conversations.hold(Key(actor.tenant, conversation))

    async def open(self) -> None:
        await self.live.sync()
        self.authorize()

    def authorize(self) -> None:
        if self.live.deleted:
            raise deleted_error()
        self.actor.require_access(self.live.key.conversation, self.live.state.owner)

    def close(self) -> None:
        if not self.closed:
            self.node.conversations.release(self.live)
        super().close()


class Feed(ConversationSubscription):
    after: str | None = None
    """The cursor that the client asked to go on from."""
    _filter: Filter | None = None
    _sent: Cursor | None = None
    """How far the replay has come. None calls for a reset."""

    async def start_after(self, seq: int) -> None:
        """Opens it, and sends what follows the record at `seq`."""
        if not self.live.loaded:
            await self.open()
        self.after = self._new_filter().cursor_text(await self.live.log.cursor_at(seq))
        self.start()

    def differs_from(self, before: Actor) -> bool:
        return before.audience != self.actor.audience

    def follow_progress(self) -> None:
        self.node.progress.of(self.live)

    def detach(self) -> None:
        if self._filter:
            self.live.fanout.remove(self._filter, self)
        self._filter = self._sent = self.after = None

    async def replay(self, reason: ResetReason) -> None:
        if self._filter is None:
            self._filter = self._new_filter()
            self._sent = self._filter.parse_cursor(self.after) if self.after else None
        if self.after:  # If there is a reset all the same, the client's cursor is the cause.
            reason = "unknown-cursor"
        elif reason != "new":
            await self.live.sync()
        while True:
            await self._throttle.turn()
            if self._sent is None:
                await self._reset(self._filter, reason)
            await self.outlet.drain()
            if self._sent == self.live.head and self.live.loaded:
                self._go_live(self._filter)
                return
            if await self._send_next_page(self._filter):
                return

    @property
    def _throttle(self) -> Throttle:
        return self.node.throttles.of(self.actor, self.live.key.conversation)

    def _new_filter(self) -> Filter:
        return Filter(self.channel, self.actor.audience, self.channel.count("/") == 2)

    async def _reset(self, feed_filter: Filter, reason: ResetReason) -> None:
        head = self.live.head.seq
        entries = await self.live.log.entries(head - _NEWEST_RECORDS + 1, head, newest=True)
        self.authorize()
        more = bool(entries) and entries[0].cursor.seq > 1
        self.outlet.send(Frame(Reset(channel=self.channel, reason=reason, more=more)))
        self._sent = START
        await self._send_paced(feed_filter, entries)

    async def _send_next_page(self, feed_filter: Filter) -> bool:
        """True if that page was the last, and the feed is live."""
        assert self._sent
        # The head stands still meanwhile, or a busy conversation could outrun the replay for good.
        async with self.live.exclusive():
            tail = await self.node.store.tail(self.live.key, self._sent, self.live.mark)
            if tail.head != self.live.position or not self.live.loaded:
                await self.live.catch_up()
            self.authorize()
            entries = [entry for entry in tail.entries if entry.cursor.seq <= self.live.head.seq]
            if not tail.continues:
                self._sent = None
            elif entries and entries[-1].cursor == self.live.head:
                while entries and not self.outlet.congested:
                    self._send(feed_filter, entries.pop(0))
                if not entries:
                    self._go_live(feed_filter)
                    return True
        await self._send_paced(feed_filter, entries)
        return False

    async def _send_paced(self, feed_filter: Filter, entries: Sequence[Entry]) -> None:
        for entry in entries:
            await self.outlet.drain()
            await self._throttle.turn()
            self._send(feed_filter, entry)

    def _send(self, feed_filter: Filter, entry: Entry) -> None:
        with self._throttle.timed():
            record = self.live.log.parse(entry.payload)
            if record and (frame := feed_filter.frame(entry.cursor, record)):
                self.outlet.send(frame)
        self._sent = entry.cursor

    def _go_live(self, feed_filter: Filter) -> None:
        self.authorize()
        if self.live.unknown:
            raise self.live.unknown
        live, run = self.live, self.live.state.run
        content = all_seen_by(feed_filter.audience, live.draft.content())
        if run and run.claim and content and not feed_filter.only_compactions:
            message = run.claim.draft_id
            draft = DraftFrame(channel=self.channel, message=message, run=run.id, content=content)
            self.outlet.send(Frame(draft))
        board = self.node.progress.of(live)
        for call, text in board.latest() if board else ():
            if frame := feed_filter.progress(call, text):
                self.outlet.send(frame)
        with self._throttle.timed():
            state = state_seen_by(feed_filter.audience, live.state, live.rules)
            cursor = feed_filter.cursor_text(live.head)
            self.outlet.send(Frame(Synced(channel=self.channel, cursor=cursor, state=state)))
        live.fanout.add(feed_filter, self)
