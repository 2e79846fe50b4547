"""Turns a conversation's records and tokens into frames, once for each audience."""

from itertools import chain
from typing import Literal, NamedTuple, Protocol

from talkway.base.errors import UnknownRecord
from talkway.conversation.draft import Draft, Fragment
from talkway.conversation.edits import editable
from talkway.conversation.state import Claim, State
from talkway.hub.outlet import DeltaFrame, Frame, Outlet
from talkway_protocol.content import ReasoningPart
from talkway_protocol.frames import CompactionEvent, Editable, Progress, RecordFrame
from talkway_protocol.privacy import Audience
from talkway_protocol.records import CompactionRecord, Record, Redaction, ToolCall, ToolStarted
from talkway_protocol.visibility import masked, seen_by
from talkway_store import Cursor

_EVENTS: dict[str, Literal["CompactionStarted", "CompactionCompleted", "CompactionFailed"]] = {
    "compaction-started": "CompactionStarted",
    "compaction-completed": "CompactionCompleted",
    "compaction-failed": "CompactionFailed",
}


class Filter(NamedTuple):
    """What a feed shows of a log. All subscribers with the same filter get the same frames."""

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

    def frame(self, cursor: Cursor, record: Record, edits: Editable | None = None) -> Frame | None:
        # Whoever holds a summary must hear that it was erased.
        if not self.only_compactions or isinstance(record, Redaction):
            if (seen := seen_by(self.audience, record)) is None:
                return None
            text = self.cursor_text(cursor)
            return Frame(
                RecordFrame(channel=self.channel, cursor=text, record=seen, editable=edits)
            )
        if not isinstance(record, CompactionRecord):
            return None
        event = CompactionEvent(
            channel=self.channel,
            cursor=self.cursor_text(cursor),
            event=_EVENTS[record.kind],
            compaction=masked(self.audience, record.as_compaction()),
        )
        return Frame(event)

    def progress(self, call: ToolCall, text: str) -> Frame | None:
        """For those who will see the call's result."""
        if self.only_compactions or (self.audience == "user" and not call.visible):
            return None
        return Frame(Progress(channel=self.channel, call=call.id, text=text))


class Subscriber(Protocol):
    outlet: Outlet

    def recheck(self) -> bool: ...
    def follow_progress(self) -> None: ...
    def restart(self, reason: Literal["store-changed"]) -> None: ...
    def end(self, reason: str) -> None: ...
    def send_away(self, unknown: UnknownRecord) -> None: ...


class Fanout:
    __slots__ = ("_groups",)

    def __init__(self) -> None:
        self._groups: dict[Filter, dict[Subscriber, None]] = {}

    def add(self, feed_filter: Filter, subscriber: Subscriber) -> None:
        self._groups.setdefault(feed_filter, {})[subscriber] = None

    def remove(self, feed_filter: Filter, subscriber: Subscriber) -> None:
        if group := self._groups.get(feed_filter):
            group.pop(subscriber, None)
            if not group:
                del self._groups[feed_filter]

    def publish_record(self, cursor: Cursor, record: Record, before: State, after: State) -> None:
        if not self._groups:
            return
        if before.owner != after.owner:
            for subscriber in self._everyone():
                subscriber.recheck()
        if isinstance(record, ToolStarted):
            # They share what it sets up, so one is enough.
            next(chain.from_iterable(self._groups.values())).follow_progress()
        edits = editable(after)
        changed = None if edits == editable(before) else edits
        for feed_filter, group in self._groups.items():
            if frame := feed_filter.frame(cursor, record, changed):
                for subscriber in group:
                    subscriber.outlet.send(frame)

    def publish_progress(self, call: ToolCall, text: str) -> None:
        for feed_filter, group in self._groups.items():
            if frame := feed_filter.progress(call, text):
                for subscriber in group:
                    subscriber.outlet.send(frame)

    def publish_fragment(self, claim: Claim, draft: Draft, fragment: Fragment) -> None:
        """`fragment` is the end of `draft`."""
        part_type, text = fragment
        if part_type == "cut":
            return
        frames: dict[int, Frame] = {}
        for feed_filter, group in self._groups.items():
            everything = feed_filter.audience in ReasoningPart.audiences
            if feed_filter.only_compactions or not (everything or part_type == "text"):
                continue
            part = (len(draft.parts) if everything else draft.text_parts) - 1
            if (frame := frames.get(part)) is None:
                frame = DeltaFrame(feed_filter.channel, claim.draft_id, part, part_type, text)
                frames[part] = frame
            for subscriber in group:
                subscriber.outlet.send(frame)

    def restart(self) -> None:
        for subscriber in self._everyone():
            subscriber.restart("store-changed")

    def end(self, reason: str) -> None:
        for subscriber in self._everyone():
            subscriber.end(reason)

    def send_away(self, unknown: UnknownRecord) -> None:
        for subscriber in self._everyone():
            subscriber.send_away(unknown)

    def _everyone(self) -> list[Subscriber]:
        return [subscriber for group in self._groups.values() for subscriber in group]
