"""The transcript: the log in the order in which people and models read it.

The log is in commit order. The transcript differs from it in four ways:

- A call sits under its message; its wait, start and result under the call; corrections, votes
  and the resume under the wait.
- A message that arrived during a run comes after that run, right before the one that answers it.
  If it steered the run, it comes where that took it.
- What was withdrawn, edited or regenerated is set aside. A regeneration replaces no one's message.
- A redacted record is blank, and so is whatever may repeat it.

Any newest stretch of a log can be projected. A record whose parent is older stands by itself.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice

from talkway_protocol.base import JsonObject
from talkway_protocol.erasure import cited_by, has_derived, quoted_by, scrubbed
from talkway_protocol.records import (
    Correction,
    MessageWithdrawn,
    Notice,
    OperatorMessage,
    Posted,
    Record,
    Redaction,
    Resume,
    RunEnded,
    RunStarted,
    RunSteered,
    ToolCall,
    ToolResult,
    ToolStarted,
    UserMessage,
    Vote,
    Wait,
)

# These don't follow from the dialogue, so an edit leaves them.
_OUTLASTS_EDITS = frozenset(
    {
        "conversation-created",
        "conversation-updated",
        "conversation-titled",
        "feedback",
        "system-instructions",
        "settings",
        "note",
        "notice",
        "redaction",
        "compaction-started",
        "compaction-completed",
        "compaction-failed",
    }
)
_OUTLASTS_REGENERATING = _OUTLASTS_EDITS | {"user-message"}


@dataclass(slots=True)
class Entry:
    record: Record
    children: list["Entry"] = field(default_factory=list)

    def walk(self) -> Iterator[Record]:
        """This record, then all that sit under it."""
        yield self.record
        for child in self.children:
            yield from child.walk()

    def to_wire(self) -> JsonObject:
        return {
            "record": self.record.to_wire(),
            "children": [child.to_wire() for child in self.children],
        }


class Transcript:
    """Takes records in commit order, each once."""

    def __init__(self, records: Iterable[Record] = ()) -> None:
        self.superseded: list[Entry] = []
        """What edits and regenerations replaced, and what was withdrawn."""
        self._placed: list[Entry] = []
        self._held: dict[str, Entry] = {}
        self._held_for: str | None = None
        self._replied_up_to = 0
        self._by_id: dict[str, Entry] = {}
        # So that a redaction costs what it erases, and not the length of the log.
        self._quoting: dict[str, list[Entry]] = {}
        self._with_derived: list[Entry] = []
        for record in records:
            self.add(record)

    @property
    def entries(self) -> list[Entry]:
        return [*self._placed, *self._held.values()]

    def get(self, record_id: str) -> Entry | None:
        return self._by_id.get(record_id)

    def records(self) -> list[Record]:
        """Every record, in reading order."""
        return [record for entry in self.entries for record in entry.walk()]

    def add(self, record: Record) -> None:
        entry = self._by_id[record.id] = Entry(record)
        for quoted in quoted_by(record) + cited_by(record):
            self._quoting.setdefault(quoted, []).append(entry)
        if has_derived(record):
            self._with_derived.append(entry)
        if isinstance(record, Redaction):
            self._erase(record)
        elif isinstance(record, UserMessage) and record.supersedes:
            self._supersede(record.supersedes, _OUTLASTS_EDITS)
        elif isinstance(record, RunStarted) and record.supersedes:
            self._supersede(record.supersedes, _OUTLASTS_REGENERATING)
        elif isinstance(record, MessageWithdrawn):
            self._withdraw(record)
        if parent := self.get(_parent_id(record) or ""):
            parent.children.append(entry)
        else:
            self._place(entry)

    def _erase(self, redaction: Redaction) -> None:
        affected = [self.get(redaction.record), *self._quoting.get(redaction.record, ())]
        later = []
        while self._with_derived and self._with_derived[-1].record.seq >= redaction.record_seq:
            later.append(self._with_derived.pop())
        for entry in filter(None, affected + later):
            entry.record = scrubbed(entry.record, redaction)
        # A summary that this redaction spares may go with the next.
        self._with_derived += (entry for entry in reversed(later) if has_derived(entry.record))

    def _place(self, entry: Entry) -> None:
        record = entry.record
        if isinstance(record, RunStarted):
            self._release(self._answered_by(record))
            self._held_for = record.id
        elif isinstance(record, RunSteered):
            for taken in filter(None, map(self.get, record.causes)):
                if not self._held.pop(taken.record.id, None):  # It took an older message's place.
                    self._placed = [each for each in self._placed if each is not taken]
                self._placed.append(taken)
            self._held_for = record.run
        elif isinstance(record, Posted) and record.during:
            self._held_for = record.during
            self._hold(entry)
            return
        elif self._held_for is None:
            # No run followed the last one, so nothing is waiting for its turn.
            self._release(len(self._held))
        elif isinstance(record, RunEnded):
            self._held_for = None
        elif record.kind == "note" and any(cause in self._held for cause in record.causes):
            self._hold(entry)
            return
        self._placed.append(entry)

    def _answered_by(self, run: RunStarted) -> int:
        """How many held entries come before `run`: all up to the first left for a later run."""
        # An operator's reply answers all that they had seen, and runs take messages in order.
        unmet = {cause for cause in run.causes if cause in self._held}
        for index, entry in enumerate(self._held.values()):
            record = entry.record
            asks = isinstance(record, UserMessage | Notice) and record.answer
            if asks and not unmet and record.seq > self._replied_up_to:
                return index
            unmet.discard(record.id)
        return len(self._held)

    def _hold(self, entry: Entry) -> None:
        record = entry.record
        self._held[record.id] = entry
        if isinstance(record, OperatorMessage):
            self._replied_up_to = max(self._replied_up_to, record.answers_up_to)

    def _release(self, count: int) -> None:
        oldest = list(islice(self._held, count))
        self._placed += map(self._held.pop, oldest)

    def _withdraw(self, withdrawal: MessageWithdrawn) -> None:
        if not (old := self.get(withdrawal.message)):
            return
        new = self._held.pop(withdrawal.replacement or "", None)

        def swapped(entries: Iterable[Entry]) -> list[Entry]:
            return list(filter(None, (new if entry is old else entry for entry in entries)))

        if withdrawal.message in self._held:
            self._held = {entry.record.id: entry for entry in swapped(self._held.values())}
        else:  # It was written while a person had the conversation.
            self._placed = swapped(self._placed)
        self.superseded.append(old)

    def _supersede(self, record_id: str, staying: frozenset[str]) -> None:
        self._release(len(self._held))
        first = self.get(record_id)
        tail: list[Entry] = []
        while self._placed and not (tail and tail[-1] is first):
            tail.append(self._placed.pop())
        for entry in reversed(tail):
            stays = entry.record.kind in staying
            (self._placed if stays else self.superseded).append(entry)


def _parent_id(record: Record) -> str | None:
    match record:
        case ToolCall():
            return record.causes[0] if record.causes else None
        case ToolStarted() | ToolResult() | Wait():
            return record.call
        case Correction() | Vote() | Resume():
            return record.wait
        case _:
            return None
