"""`conversations/{id}` and its `/compaction` channel: a replay from the store, then live frames."""

from collections.abc import Sequence

from talkway.conversation.actor import Actor
from talkway.conversation.views import state_seen_by
from talkway.conversation.visibility import content_seen_by
from talkway.hub.channels.base import Subscription
from talkway.hub.fanout import View
from talkway.hub.live import deleted_error
from talkway.hub.log import PAGE_BYTES, record_of
from talkway.hub.node import Node
from talkway.hub.outlet import Frame, Outlet
from talkway_protocol.frames import DraftFrame, Reset, ResetReason, Synced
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
        self.actor.require_reach(self.live.key.conversation, self.live.state.owner)

    def close(self) -> None:
        if not self.closed:
            self.node.conversations.release(self.live)
        super().close()


class Feed(ConversationSubscription):
    after: str | None = None
    """The cursor that the client asked to go on from."""
    _view: View | None = None
    _sent: Cursor | None = None
    """How far the replay has come. None calls for a reset."""

    def differs_from(self, before: Actor) -> bool:
        return before.audience != self.actor.audience

    def detach(self) -> None:
        if self._view:
            self.live.fanout.remove(self._view, self)
        self._view = self._sent = self.after = None

    async def replay(self, reason: ResetReason) -> None:
        if self._view is None:
            only_compactions = self.channel.count("/") == 2
            self._view = View(self.channel, self.actor.audience, only_compactions)
            self._sent = self._view.parse_cursor(self.after) if self.after else None
        if self.after:
            reason = "unknown-cursor"
        elif reason != "new":
            await self.live.sync()
        while True:
            if self._sent is None:
                await self._reset(self._view, reason)
            await self.outlet.drain()
            if self._sent == self.live.head and self.live.loaded:
                self._go_live(self._view)
                return
            if await self._send_next_page(self._view):
                return

    async def _reset(self, view: View, reason: ResetReason) -> None:
        head = self.live.head.seq
        entries = await self.live.log.entries(head - _NEWEST_RECORDS + 1, head, True, PAGE_BYTES)
        self.authorize()
        more = bool(entries) and entries[0].cursor.seq > 1
        self.outlet.send(Frame(Reset(channel=self.channel, reason=reason, more=more)))
        self._sent = START
        await self._send_paced(view, entries)

    async def _send_next_page(self, view: View) -> bool:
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
                    self._send(view, entries.pop(0))
                if not entries:
                    self._go_live(view)
                    return True
        await self._send_paced(view, entries)
        return False

    async def _send_paced(self, view: View, entries: Sequence[Entry]) -> None:
        for entry in entries:
            await self.outlet.drain()
            self._send(view, entry)

    def _send(self, view: View, entry: Entry) -> None:
        if frame := view.frame(entry.cursor, record_of(entry)):
            self.outlet.send(frame)
        self._sent = entry.cursor

    def _go_live(self, view: View) -> None:
        self.authorize()
        live, run = self.live, self.live.state.run
        content = content_seen_by(view.audience, live.draft.content())
        if run and run.claim and content and not view.only_compactions:
            message = run.claim.draft_id
            draft = DraftFrame(channel=self.channel, message=message, run=run.id, content=content)
            self.outlet.send(Frame(draft))
        state = state_seen_by(view.audience, live.state, self.node.rules)
        cursor = view.cursor_text(live.head)
        self.outlet.send(Frame(Synced(channel=self.channel, cursor=cursor, state=state)))
        live.fanout.add(view, self)
