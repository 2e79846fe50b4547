"""The channels beside a conversation's own: compactions, presence and the inbox."""

from collections.abc import AsyncIterator

from talkway_client.session import Session
from talkway_client.subscription import DEFAULT_WAIT_S, Subscription
from talkway_client.wire import build
from talkway_protocol import frames
from talkway_protocol.commands import Typing
from talkway_protocol.context import Compaction, CompactionStatus
from talkway_protocol.frames import (
    Ack,
    CompactionEvent,
    InboxCount,
    InboxItem,
    Member,
    Overview,
    RecordFrame,
    Reset,
    ServerFrame,
    Synced,
)
from talkway_protocol.needs import needs_of
from talkway_protocol.records import Redaction
from talkway_protocol.state import scrubbed_compaction


class Compactions(Subscription[Reset | CompactionEvent | Synced]):
    """A conversation's compactions, without its messages."""

    def __init__(self, session: Session, conversation: str) -> None:
        super().__init__(session, f"conversations/{conversation}/compaction")
        self.by_id: dict[str, Compaction] = {}

    @property
    def in_progress(self) -> bool:
        return any(each.status is CompactionStatus.PENDING for each in self.by_id.values())

    async def outcome(self, compaction: str, *, timeout: float = DEFAULT_WAIT_S) -> Compaction:
        """Waits until it has completed or failed. After a TimeoutError it may still do either."""

        def ended() -> Compaction | None:
            found = self.by_id.get(compaction)
            return found if found and found.status is not CompactionStatus.PENDING else None

        return await self.until(ended, timeout=timeout)

    def _clear(self) -> None:
        self.by_id.clear()

    def _is_event(self, frame: ServerFrame) -> bool:
        return not isinstance(frame, RecordFrame)

    def _apply(self, frame: ServerFrame) -> None:
        match frame:
            case Reset():
                self._clear()
            case CompactionEvent():
                self.by_id[frame.compaction.id] = frame.compaction
            case RecordFrame(record=Redaction() as redaction):
                for key, compaction in self.by_id.items():
                    self.by_id[key] = scrubbed_compaction(compaction, redaction)
            case Synced() if frame.state:
                self.by_id.update({each.id: each for each in frame.state.compactions})


class Presence(Subscription[frames.Presence | Synced]):
    """Who is in a conversation. To subscribe is to be there."""

    def __init__(self, session: Session, conversation: str) -> None:
        super().__init__(session, f"conversations/{conversation}/presence")
        self._conversation = conversation
        self.members: list[Member] = []

    async def typing(self, typing: bool = True) -> None:
        """It shows for a few seconds, so repeat it while the person types."""
        command = build(Typing, conversation=self._conversation, typing=typing)
        await self._session.outbox.request(command, Ack)

    def _apply(self, frame: ServerFrame) -> None:
        if isinstance(frame, frames.Presence):
            self.members = frame.members
            self._replaying = False


class Inbox(Subscription[Reset | InboxItem | Synced]):
    """The conversations that need an operator or were active lately, with their open waits."""

    def __init__(self, session: Session) -> None:
        super().__init__(session, "inbox")
        self.by_id: dict[str, Overview] = {}
        self.has_more = False
        """Whether the first page left conversations out."""
        self.count = 0
        """How much waits for staff, also in conversations that `by_id` leaves out."""
        self.count_mine = 0
        """How much of that is in conversations that are assigned to this person."""
        # Another node's last overview of a conversation may arrive after its deletion.
        self._deleted: set[str] = set()

    @property
    def needing_attention(self) -> list[Overview]:
        """Those of `by_id` that wait for an operator or a person's reply, the longest first."""
        found = [
            each
            for each in self.by_id.values()
            if any(not need.wait or "operator" in need.wait.roles for need in needs_of(each))
        ]
        return sorted(found, key=lambda each: needs_of(each)[0].since)

    async def waiting(self, *, mine: bool = False) -> AsyncIterator[Overview]:
        """Every conversation that waits for staff, the longest first, fetched a page at a time."""
        query: dict[str, object] = {"mine": mine}
        while True:
            page = (await self._session.http.request("GET", "/v1/inbox", params=query)).json()
            for overview in page["conversations"]:
                yield Overview.model_validate(overview)
            if "next" not in page:
                return
            query["after"] = page["next"]

    def _is_event(self, frame: ServerFrame) -> bool:
        return not isinstance(frame, InboxCount)

    def _apply(self, frame: ServerFrame) -> None:
        match frame:
            case Reset():
                self.by_id.clear()
                self._deleted.clear()
                self.has_more = frame.more
            case InboxCount():
                self.count, self.count_mine = frame.waiting, frame.mine
            case InboxItem(overview=None):
                self.by_id.pop(frame.conversation, None)
                self._deleted.add(frame.conversation)
            case InboxItem(overview=Overview() as overview) if overview.id not in self._deleted:
                held = self.by_id.get(frame.conversation)
                if held is None or held.seq <= overview.seq:
                    self.by_id[frame.conversation] = overview
