"""Turns a conversation's records and tokens into frames, once for each audience."""

from typing import Literal, NamedTuple, Protocol

from talkway.conversation.actor import Audience
from talkway.conversation.draft import Draft, Fragment
from talkway.conversation.state import Claim
from talkway.conversation.visibility import compaction_seen_by, seen_by, sees_reasoning
from talkway.hub.outlet import DeltaFrame, Frame, Outlet
from talkway_protocol.frames import CompactionEvent, RecordFrame
from talkway_protocol.records import CompactionRecord, ConversationCreated, Record
from talkway_store import Cursor

_EVENTS: dict[str, Literal["CompactionStarted", "CompactionCompleted", "CompactionFailed"]] = {
    "compaction-started": "CompactionStarted",
    "compaction-completed": "CompactionCompleted",
    "compaction-failed": "CompactionFailed",
}


class View(NamedTuple):
    """One way of seeing a log. All subscribers with the same view get the same frames."""

    channel: str
    audience: Audience
    only_compactions: bool

    def cursor_text(self, cursor: Cursor) -> str:
        # It names the audience: a cursor of another has passed over other records.
        return f"{self.audience[0]}.{cursor.seq}.{cursor.tag}"

    def parse_cursor(self, text: str) -> Cursor | None:
        audience, _, position = text.partition(".")
        seq, _, tag = position.partition(".")
        is_number = seq.isascii() and seq.isdigit() and len(seq) < 15
        return Cursor(int(seq), tag) if audience == self.audience[0] and is_number else None

    def frame(self, cursor: Cursor, record: Record) -> Frame | None:
        if not self.only_compactions:
            if (seen := seen_by(self.audience, record)) is None:
                return None
            text = self.cursor_text(cursor)
            return Frame(RecordFrame(channel=self.channel, cursor=text, record=seen))
        if not isinstance(record, CompactionRecord):
            return None
        event = CompactionEvent(
            channel=self.channel,
            cursor=self.cursor_text(cursor),
            event=_EVENTS[record.kind],
            compaction=compaction_seen_by(self.audience, record.as_compaction()),
        )
        return Frame(event)


class Subscriber(Protocol):
    outlet: Outlet

    def recheck(self) -> bool: ...
    def restart(self, reason: Literal["store-changed"]) -> None: ...
    def end(self, reason: str) -> None: ...


class Fanout:
    __slots__ = ("_groups",)

    def __init__(self) -> None:
        self._groups: dict[View, set[Subscriber]] = {}

    def add(self, view: View, subscriber: Subscriber) -> None:
        self._groups.setdefault(view, set()).add(subscriber)

    def remove(self, view: View, subscriber: Subscriber) -> None:
        if group := self._groups.get(view):
            group.discard(subscriber)
            if not group:
                del self._groups[view]

    def publish_record(self, cursor: Cursor, record: Record) -> None:
        if isinstance(record, ConversationCreated):
            for subscriber in self._everyone():
                subscriber.recheck()
        for view, group in self._groups.items():
            if frame := view.frame(cursor, record):
                for subscriber in group:
                    subscriber.outlet.send(frame)

    def publish_fragment(self, claim: Claim, draft: Draft, fragment: Fragment) -> None:
        """`fragment` is the end of `draft`."""
        part_type, text = fragment
        if part_type == "cut":
            return
        frames: dict[int, Frame] = {}
        for view, group in self._groups.items():
            everything = sees_reasoning(view.audience)
            if view.only_compactions or not (everything or part_type == "text"):
                continue
            part = (len(draft.parts) if everything else draft.text_parts) - 1
            if (frame := frames.get(part)) is None:
                frame = DeltaFrame(view.channel, claim.draft_id, part, part_type, text)
                frames[part] = frame
            for subscriber in group:
                subscriber.outlet.send(frame)

    def restart(self) -> None:
        for subscriber in self._everyone():
            subscriber.restart("store-changed")

    def end(self, reason: str) -> None:
        for subscriber in self._everyone():
            subscriber.end(reason)

    def _everyone(self) -> list[Subscriber]:
        return [subscriber for group in self._groups.values() for subscriber in group]
