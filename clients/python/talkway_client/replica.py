"""What a client holds of one conversation. It does no I/O."""

from dataclasses import dataclass
from io import StringIO

from talkway_protocol.base import Failure
from talkway_protocol.content import DraftPartType, ReasoningPart, SourcePart, TextPart, text_of
from talkway_protocol.errors import TalkwayError
from talkway_protocol.frames import (
    ConversationState,
    Delta,
    DraftFrame,
    Progress,
    RecordFrame,
    Reset,
    ServerFrame,
    Synced,
)
from talkway_protocol.records import (
    AssistantMessage,
    Correction,
    MessageWithdrawn,
    Record,
    RunEnded,
    RunOutcome,
    RunStarted,
    RunSteered,
    ToolCall,
    ToolResult,
    Wait,
)
from talkway_protocol.state import fold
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

    @property
    def sources(self) -> list[SourcePart]:
        parts = (part for message in self.messages for part in message.content)
        return [part for part in parts if isinstance(part, SourcePart)]


class Replica:
    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.state = ConversationState()
        self.drafts: dict[str, Draft] = {}
        self.progress: dict[str, str] = {}
        """By call."""
        self.more = False
        """Whether records older than `oldest_seq` exist."""
        self.oldest_seq: int | None = None
        self.newest_seq = 0
        # An approved client tool gets a second wait, and its call may be older than any page held.
        self._open_calls: dict[str, ToolCall] = {}
        self._rebuild([])

    def records(self) -> list[Record]:
        """In commit order. They are read through the transcript, which erases redacted ones."""
        return [entry.record for each in self._ids if (entry := self.transcript.get(each))]

    def apply(self, frame: ServerFrame) -> None:
        match frame:
            case Delta():
                self._draft(frame.message)._append(frame.part, frame.part_type, frame.text)
            case RecordFrame():
                self._follow(frame.record)
                if frame.editable:
                    self.state = self.state.model_copy(update={"editable": frame.editable})
            case Progress(text=""):
                self.progress.pop(frame.call, None)
            case Progress():
                self.progress[frame.call] = frame.text
            case DraftFrame():
                draft = self.drafts[frame.message] = Draft(frame.message, frame.run)
                for number, part in enumerate(frame.content):
                    if isinstance(part, TextPart | ReasoningPart):
                        draft._append(number, part.type, part.text)
            case Synced(state=ConversationState() as state):
                self.state = state
                self._open_calls |= {call.id: call for call in state.calls}
            case Reset():
                self.clear()
                self.more = frame.more

    def prepend(self, older: list[Record], oldest_seq: int | None, more: bool) -> None:
        self._rebuild(older + self.records())
        self.oldest_seq, self.more = oldest_seq or self.oldest_seq, more

    def run_for(self, record_id: str) -> str | None:
        """The newest run that answers this message, or the run with this id.

        For a message that was edited while it waited, it is the run of the edit.
        """
        return self._runs.get(self._edited(record_id))

    def gave_back(self, run: str, message: str) -> bool:
        """Whether a run that has ended took this message and wrote nothing more."""
        return self._edited(message) in self._unanswered.get(run, ())

    def messages(self, run: str) -> list[AssistantMessage]:
        found = map(self._find, self._messages.get(run, []))
        return [record for record in found if isinstance(record, AssistantMessage)]

    def answer(self, run: str) -> Answer | None:
        end = self._find(self._ends[run]) if run in self._ends else None
        if not isinstance(end, RunEnded):
            return None
        return Answer(end.run, end.outcome, self.messages(end.run), end.error)

    def is_corrected(self, wait: str) -> bool:
        """Whether a correction of this wait is here, though the wait may have ended since."""
        entry = self.transcript.get(wait)
        held = [*self.state.corrections, *(entry.walk() if entry else ())]
        return any(isinstance(each, Correction) and each.wait == wait for each in held)

    def _edited(self, message: str) -> str:
        while message in self._withdrawn:
            if not (edit := self._withdrawn[message]):
                raise TalkwayError("withdrawn", "the message was withdrawn, and gets no answer")
            message = edit
        return message

    def _find(self, record_id: str) -> Record | None:
        entry = self.transcript.get(record_id)
        return entry.record if entry else self._open_calls.get(record_id)

    def _follow(self, record: Record) -> None:
        self._add(record)
        self.oldest_seq = self.oldest_seq or record.seq
        self.newest_seq = record.seq
        self.state = fold(self.state, record, self._find)
        self.drafts.pop(record.id, None)
        if record.kind in ("run-ended", "run-released"):
            self.drafts.clear()
            self.progress.clear()
        elif isinstance(record, ToolResult):
            # From here on the call can be redacted.
            self._open_calls.pop(record.call, None)
            self.progress.pop(record.call, None)

    def _draft(self, message: str) -> Draft:
        if message not in self.drafts:
            self.drafts[message] = Draft(message, self.state.run.id if self.state.run else "")
        return self.drafts[message]

    def _rebuild(self, records: list[Record]) -> None:
        self.transcript = Transcript()
        # Only ids, so that the transcript has the one copy of each record, and erases it.
        self._ids: list[str] = []
        self._runs: dict[str, str] = {}
        self._messages: dict[str, list[str]] = {}
        self._ends: dict[str, str] = {}
        self._withdrawn: dict[str, str | None] = {}
        self._unanswered: dict[str, list[str]] = {}
        for record in records:
            self._add(record)

    def _add(self, record: Record) -> None:
        self.transcript.add(record)
        self._ids.append(record.id)
        match record:
            case RunStarted():
                self._runs.update(dict.fromkeys([record.id, *record.causes], record.id))
            case RunSteered():
                self._runs.update(dict.fromkeys(record.causes, record.run))
                self._unanswered.setdefault(record.run, []).extend(record.causes)
            case MessageWithdrawn():
                self._withdrawn[record.message] = record.replacement
            case AssistantMessage():
                self._messages.setdefault(record.run, []).append(record.id)
                if record.status in ("complete", "truncated"):
                    self._unanswered.pop(record.run, None)
            case Wait():
                self._unanswered.pop(record.run, None)
            case RunEnded():
                if record.outcome != "completed":
                    self._unanswered.pop(record.run, None)
                for message in self._unanswered.get(record.run, ()):
                    self._runs.pop(message, None)
                self._runs[record.run] = record.run
                self._ends[record.run] = record.id


class Reading:
    """How far someone has read a run, so that they get each character once, across replays."""

    def __init__(self, replica: Replica, run: str) -> None:
        self._replica = replica
        self._run = run
        self._read: dict[str, int] = {}
        self._finished: set[str] = set()

    def take(self) -> str:
        fresh = ""
        for message in self._replica.messages(self._run):
            if message.id not in self._finished:
                self._finished.add(message.id)
                unread = text_of(message.content)[self._read.get(message.id, 0) :]
                fresh += self._mark(message.id, unread)
        for draft in self._replica.drafts.values():
            if draft.run == self._run:
                fresh += self._mark(draft.id, draft._text_after(self._read.get(draft.id, 0)))
        return fresh

    def _mark(self, message: str, text: str) -> str:
        if not text:
            return ""
        gap = BETWEEN_MESSAGES if self._read and message not in self._read else ""
        self._read[message] = self._read.get(message, 0) + len(text)
        return gap + text
