"""What a client holds of one conversation. It does no I/O."""

from dataclasses import dataclass
from io import StringIO

from talkway_client.state import follow
from talkway_protocol.base import Failure
from talkway_protocol.content import DraftPartType, ReasoningPart, TextPart, text_of
from talkway_protocol.frames import (
    ConversationState,
    Delta,
    DraftFrame,
    RecordFrame,
    Reset,
    ServerFrame,
    Synced,
)
from talkway_protocol.records import AssistantMessage, Record, RunEnded, RunOutcome, RunStarted
from talkway_protocol.transcript import Transcript

BETWEEN_MESSAGES = "\n\n"


class Draft:
    """A message that is being written. The `assistant-message` with its id will replace it."""

    def __init__(self, message: str, run: str) -> None:
        self.id = message
        self.run = run
        self._parts: dict[int, tuple[DraftPartType, list[str]]] = {}
        self._text = StringIO(newline="")

    @property
    def content(self) -> list[TextPart | ReasoningPart]:
        return [
            (TextPart if part_type == "text" else ReasoningPart)(text="".join(pieces))
            for part_type, pieces in self._parts.values()
        ]

    @property
    def text(self) -> str:
        return self._text.getvalue()

    def _text_after(self, length: int) -> str:
        end = self._text.tell()
        self._text.seek(min(length, end))
        return self._text.read()

    def _append(self, part: int, part_type: DraftPartType, text: str) -> None:
        self._parts.setdefault(part, (part_type, []))[1].append(text)
        if part_type == "text":
            self._text.write(text)


@dataclass(frozen=True, slots=True)
class Answer:
    """A run that has ended."""

    run: str
    outcome: RunOutcome
    messages: list[AssistantMessage]
    error: Failure | None = None

    @property
    def text(self) -> str:
        """What the agent said, without partial text that a later attempt replaced."""
        kept = [each for each in self.messages[:-1] if each.status != "interrupted"]
        texts = [text_of(message.content) for message in kept + self.messages[-1:]]
        return BETWEEN_MESSAGES.join(filter(None, texts))


class View:
    def __init__(self) -> None:
        self.state = ConversationState()
        self.drafts: dict[str, Draft] = {}
        self.more = False
        """Whether records older than `oldest_seq` exist."""
        self.oldest_seq: int | None = None
        self.newest_seq = 0
        self._rebuild([])

    def records(self) -> list[Record]:
        """In commit order. They are read through the transcript, which erases redacted ones."""
        return [entry.record for each in self._ids if (entry := self.transcript.get(each))]

    def apply(self, frame: ServerFrame) -> None:
        match frame:
            case Delta():
                self._draft(frame.message)._append(frame.part, frame.part_type, frame.text)
            case RecordFrame(record=record):
                self._add(record)
                self.oldest_seq = self.oldest_seq or record.seq
                self.newest_seq = record.seq
                self.state = follow(self.state, record, self.transcript)
                self.drafts.pop(record.id, None)
                if record.kind in ("run-ended", "run-released"):
                    self.drafts.clear()
            case DraftFrame():
                draft = self.drafts[frame.message] = Draft(frame.message, frame.run)
                for number, part in enumerate(frame.content):
                    if isinstance(part, TextPart | ReasoningPart):
                        draft._append(number, part.type, part.text)
            case Synced(state=ConversationState() as state):
                self.state = state
            case Reset():
                self.state, self.more = ConversationState(), frame.more
                self.oldest_seq, self.newest_seq = None, 0
                self.drafts.clear()
                self._rebuild([])

    def prepend(self, older: list[Record], oldest_seq: int | None, more: bool) -> None:
        self._rebuild(older + self.records())
        self.oldest_seq, self.more = oldest_seq or self.oldest_seq, more

    def run_for(self, record_id: str) -> str | None:
        """The newest run that answers this message, or the run with this id."""
        return self._runs.get(record_id)

    def messages(self, run: str) -> list[AssistantMessage]:
        entries = [self.transcript.get(each) for each in self._messages.get(run, [])]
        return [e.record for e in entries if e and isinstance(e.record, AssistantMessage)]

    def answer(self, run: str | None) -> Answer | None:
        if run is None or (end := self._ends.get(run)) is None:
            return None
        return Answer(run, end.outcome, self.messages(run), end.error)

    def _draft(self, message: str) -> Draft:
        if message not in self.drafts:
            self.drafts[message] = Draft(message, self.state.run.id if self.state.run else "")
        return self.drafts[message]

    def _rebuild(self, records: list[Record]) -> None:
        self.transcript = Transcript()
        self._ids: list[str] = []
        self._runs: dict[str, str] = {}
        self._messages: dict[str, list[str]] = {}
        self._ends: dict[str, RunEnded] = {}
        for record in records:
            self._add(record)

    def _add(self, record: Record) -> None:
        self.transcript.add(record)
        self._ids.append(record.id)
        match record:
            case RunStarted():
                self._runs.update(dict.fromkeys([record.id, *record.causes], record.id))
            case AssistantMessage():
                self._messages.setdefault(record.run, []).append(record.id)
            case RunEnded():
                self._runs[record.run] = record.run
                self._ends[record.run] = record


class Reading:
    """How far someone has read a run, so that they get each character once, across replays."""

    def __init__(self, view: View, run: str) -> None:
        self._view = view
        self._run = run
        self._read: dict[str, int] = {}
        self._finished: set[str] = set()

    def take(self) -> str:
        fresh = ""
        for message in self._view.messages(self._run):
            if message.id not in self._finished:
                self._finished.add(message.id)
                unread = text_of(message.content)[self._read.get(message.id, 0) :]
                fresh += self._mark(message.id, unread)
        for draft in self._view.drafts.values():
            if draft.run == self._run:
                fresh += self._mark(draft.id, draft._text_after(self._read.get(draft.id, 0)))
        return fresh

    def _mark(self, message: str, text: str) -> str:
        if not text:
            return ""
        gap = BETWEEN_MESSAGES if self._read and message not in self._read else ""
        self._read[message] = self._read.get(message, 0) + len(text)
        return gap + text
