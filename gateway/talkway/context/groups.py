"""The transcript as groups of turns. A group is shown whole or left out whole."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile

from talkway.context.calls import Calls, input_call
from talkway.context.counting import CLIP_MARK, Counter, clip_characters
from talkway.context.labels import as_json, data_turn, defused, labelled
from talkway.context.results import spilled_to
from talkway.context.spec import InputSpec
from talkway.conversation.lookups import is_lookup
from talkway_protocol.content import FilePart, PersonPart, ReasoningPart, TextPart
from talkway_protocol.model_input import AssistantTurn, Turn, UserTurn
from talkway_protocol.records import (
    AssistantMessage,
    Handover,
    Notice,
    OperatorMessage,
    Posted,
    Record,
    Resume,
    RunStarted,
    RunSteered,
    SystemInstructions,
    ToolCall,
    ToolResult,
    UserMessage,
    Wait,
)
from talkway_protocol.settings import SelectiveExclusionConfig
from talkway_protocol.transcript import Entry, Transcript

_NO_EXCLUSION = SelectiveExclusionConfig()
# A provider refuses to go on with a turn whose signature was erased. A user's turn starts another.
AFTER_A_LOST_SIGNATURE = data_turn("notice", "Some earlier content was erased. Go on from here.")


@dataclass(slots=True, eq=False)
class Group:
    record: Record
    """The one that gives it its place."""
    seqs: list[int]
    turns: list[Turn]
    is_message: bool = False
    """Whether `maxMessages` and `keepRecent` count it."""
    decisions: list[str] = field(default_factory=list)
    trimmed: set[str] = field(default_factory=set)
    """Why parts of it are missing."""
    is_refused: bool = False
    """The provider objects to it, so its turns no longer show it."""
    identifiers: list[str] | None = field(default=None, init=False)
    """What would be carried of it, once that has been looked for."""
    _counted: tuple[Counter, int] | None = field(default=None, init=False)

    def tokens(self, counter: Counter) -> int:
        if not self._counted or self._counted[0] is not counter:
            self._counted = counter, counter.turns(self.turns)
        return self._counted[1]


Steps = Mapping[str, tuple[object, Group]]
"""The active run's answers by id: all that each was made from, and its group."""


@dataclass(slots=True)
class Dialogue:
    groups: list[Group] = field(default_factory=list)
    request: list[Group] = field(default_factory=list)
    """Those that the run answers."""
    unshown: dict[int, str] = field(default_factory=dict)
    """The records that are in no group though someone wrote them: why, by `seq`."""
    latest_message: UserMessage | None = None
    """The user's newest that isn't waiting. It alone gives client context."""
    follows_notice: bool = False
    """A notice has asked for an answer since, so no client context is current."""
    steps: dict[str, tuple[object, Group]] = field(default_factory=dict)


def read_dialogue(
    records: Sequence[Record], spec: InputSpec, known: Steps | None = None
) -> Dialogue:
    """A step that is `known` from an earlier reading isn't made again: results can be large."""
    return _Reader(Transcript(records), spec, known or {}).read()


class _Reader:
    def __init__(self, transcript: Transcript, spec: InputSpec, known: Steps) -> None:
        self._transcript = transcript
        self._known = known
        self._spec = spec
        self._dialogue = Dialogue()
        self._messages: set[str] = set()
        """The ids of the people's messages that have a group so far."""
        replaced = [record for entry in transcript.superseded for record in entry.walk()]
        records = [*spec.older.values(), *replaced, *transcript.records()]
        self._calls = Calls(records, spec.file_texts)
        heads = (entry.record for entry in transcript.entries)
        self._last_words = {r.run: r.id for r in heads if isinstance(r, AssistantMessage)}
        run = transcript.get(spec.run or "")
        self._request_ids = {run.record.id, *run.record.causes} if run else set()
        for entry in transcript.entries:
            if isinstance(entry.record, RunSteered) and entry.record.run == spec.run:
                self._request_ids.update(entry.record.causes)
        self._waiting = self._find_waiting()
        self._newest_mentions = self._find_newest_mentions()

    def read(self) -> Dialogue:
        dialogue = self._dialogue
        for entry in self._transcript.entries:
            record = entry.record
            if record.id in self._waiting:
                self._leave_out(entry, "waiting")
                continue
            if isinstance(record, UserMessage) and not self._keeps_context(record):
                dialogue.latest_message, dialogue.follows_notice = record, False
            elif isinstance(record, Notice) and record.answer:
                dialogue.latest_message, dialogue.follows_notice = None, True
            elif isinstance(record, RunStarted):
                self._bring_forward(record)
            self._add(entry)
        for entry in self._transcript.superseded:
            self._leave_out(entry, "superseded")
            self._report_tools(entry)
        dialogue.request = [g for g in dialogue.groups if g.record.id in self._request_ids]
        return dialogue

    def _keeps_context(self, message: UserMessage) -> bool:
        """An "any news?" must not take the order's id away in the middle of the task."""
        latest = self._dialogue.latest_message
        is_bare = bool(message.steers) and message.context is None
        return is_bare and latest is not None and {latest.id, message.id} <= self._request_ids

    def _find_waiting(self) -> set[str]:
        """The messages that a later run is the first to see."""
        waiting, run_has_started = set(), False
        for entry in self._transcript.entries:
            record = entry.record
            run_has_started |= record.id == self._spec.run
            is_later = run_has_started and record.id not in self._request_ids
            if isinstance(record, Posted) and (is_later or record.id in self._spec.waiting):
                waiting.add(record.id)
            elif isinstance(record, RunStarted) and record.id == self._spec.run:
                waiting |= self._find_appended_by_others(record)
        return waiting

    def _find_appended_by_others(self, run: RunStarted) -> set[str]:
        """Behind the run's requests they would be the last word, with another's authority.

        An app's are shown, since it may act for anyone.
        """
        newest_first = (entry.record for entry in reversed(self._transcript.entries))
        behind = takewhile(lambda record: record.id not in run.causes, newest_first)
        # A decision sits under its call, so only its `seq` says what came after it.
        causes = map(self._find, run.causes)
        since = min((each.seq if isinstance(each, Resume) else 0 for each in causes), default=0)
        return {
            record.id
            for record in behind
            if isinstance(record, UserMessage) and not record.answer and record.seq > since
            if record.author.role != "app"
            if (record.author.id, record.author.role) != (run.principal.id, run.principal.role)
        }

    def _find(self, record_id: str) -> Record | None:
        entry = self._transcript.get(record_id)
        return entry.record if entry else self._spec.older.get(record_id)

    def _find_newest_mentions(self) -> dict[str, tuple[str, int]]:
        """The message and part that last name each file, among those that aren't waiting."""
        mentions = {}
        for entry in self._transcript.entries:
            record = entry.record
            if isinstance(record, Posted) and record.id not in self._waiting:
                for index, part in enumerate(record.content):
                    if isinstance(part, FilePart):
                        mentions[part.file_id] = (record.id, index)
        return mentions

    def _add(self, entry: Entry) -> None:
        record = entry.record
        group = Group(record, [each.seq for each in entry.walk()], [])
        match record:
            case UserMessage() | Notice() | OperatorMessage():
                self._fill_with_person(group, record)
            case AssistantMessage() if record.run == self._spec.run:
                group = self._step(group, record, entry)
            case AssistantMessage():
                self._fill_with_answer(group, record, entry)
            case Wait(call=None):
                group.turns.append(data_turn("question", self._calls.question(record)))
                self._note_decisions(group, list(entry.walk()))
            case RunStarted():
                self._fill_with_late_decisions(group, record)
            case SystemInstructions() if record.seq != self._spec.instructions_seq:
                self._leave_out(entry, "superseded")
            case Handover(agent=str()):
                reason = f" The reason given: {as_json(record.reason)}" if record.reason else ""
                group.turns.append(data_turn("handover", f"It went to {record.agent}.{reason}"))
            case _ if record.kind in ("note", "feedback"):
                self._leave_out(entry, "not-for-model")
        if group.turns:
            self._dialogue.groups.append(group)
        elif group.is_message:
            self._leave_out(entry, _why_empty(group))

    def _fill_with_person(self, group: Group, message: Posted) -> None:
        group.is_message = True
        exclusion = self._exclusion(message.id in self._request_ids)
        parts: list[PersonPart] = []
        for index, part in enumerate(message.content):
            if isinstance(part, TextPart):
                if part.text.strip():
                    parts.append(_said(part, message))
            elif exclusion.exclude_images if part.type == "image" else exclusion.exclude_files:
                group.trimmed.add("excluded")
            else:
                parts.append(self._attachment(part, (message.id, index), group))
        if parts and not isinstance(message, UserMessage) and not _has_text(message):
            parts.insert(0, _said(TextPart(text="(Attachments only.)"), message))
        if parts:
            group.turns.append(UserTurn(content=parts))
            self._messages.add(message.id)

    def _attachment(self, part: FilePart, mention: tuple[str, int], group: Group) -> PersonPart:
        if part.type != "file":
            return part
        if not (text := self._spec.file_texts.get(part.file_id)):
            text = "[It has no text to show.]"
            group.trimmed.add("no-text")
        # Or one upload, named a thousand times, would be a thousand times the work.
        if mention != self._newest_mentions[part.file_id]:
            text = "[Its text is shown where it is attached again.]"
        shown = clip_characters(text, self._spec.most_characters)
        if CLIP_MARK in shown:
            group.trimmed.add("clipped")
        return labelled("file", f"{as_json(part.name)}, {part.media_type}:\n{shown}")

    def _step(self, group: Group, message: AssistantMessage, entry: Entry) -> Group:
        records = list(entry.walk())
        spilled = (spilled_to(each) for each in records if isinstance(each, ToolResult))
        made_from = records, [self._spec.file_texts.get(name) for name in spilled if name]
        if (known := self._known.get(message.id)) and known[0] == made_from:
            group = known[1]
        else:
            self._fill_with_answer(group, message, entry)
        self._dialogue.steps[message.id] = made_from, group
        return group

    def _fill_with_answer(self, group: Group, message: AssistantMessage, entry: Entry) -> None:
        group.is_message = True
        calls = [child.record for child in entry.children if isinstance(child.record, ToolCall)]
        in_progress = message.run == self._spec.run
        is_last_word = not in_progress and self._last_words[message.run] == message.id
        if message.status == "interrupted" and not is_last_word:
            return
        exclusion = self._exclusion(in_progress)
        content = [
            part
            for part in message.content
            if isinstance(part, TextPart | ReasoningPart) and part.text.strip()
        ]
        state = message.provider_state
        if exclusion.exclude_reasoning:
            said = [part for part in content if isinstance(part, TextPart)]
            if len(said) < len(content):
                group.trimmed.add("excluded")
            # The provider refuses a turn in progress without its signature.
            content, state = [*said], state if in_progress else None
        if not calls and not any(isinstance(part, TextPart) for part in content):
            return
        if calls and exclusion.exclude_tool_results:
            group.trimmed.add("excluded")
        with_result = not exclusion.exclude_tool_results
        group.turns = [
            AssistantTurn(
                content=content,
                calls=[input_call(call) for call in calls],
                provider_state=state or None,
            ),
            *(self._calls.answer(call, with_result=with_result) for call in calls),
        ]
        if calls and in_progress and (state == {} or message.redacted):
            group.turns.append(AFTER_A_LOST_SIGNATURE)
        self._note_decisions(group, list(entry.walk()))

    def _fill_with_late_decisions(self, group: Group, run: RunStarted) -> None:
        """A run that a non-blocking approval started begins with the outcome of that call."""
        with_result = not self._exclusion(run.id == self._spec.run).exclude_tool_results
        for cause in run.causes:
            resume = self._find(cause)
            if not isinstance(resume, Resume) or not (call := self._calls.call_decided_by(resume)):
                continue
            self._note_decisions(group, [resume])
            lines = [
                self._calls.decision(resume),
                self._calls.report(call, with_result=with_result),
            ]
            group.turns.append(data_turn("decision", "\n".join(filter(None, lines))))
            if self._transcript.get(cause):  # Otherwise it is older than the records at hand.
                group.seqs.append(resume.seq)
            if result := self._calls.result(call):
                group.seqs.append(result.seq)

    def _report_tools(self, replaced: Entry) -> None:
        """An answer can be replaced, but not what its tools did."""
        calls = [r for r in replaced.walk() if isinstance(r, ToolCall) and self._calls.ran(r)]
        # A lookup did nothing, and its result may repeat what has been replaced with it.
        calls = [call for call in calls if not is_lookup(self._calls.result(call))]
        # A call stands by itself only if its message is older than any input reaches.
        if not calls or isinstance(replaced.record, ToolCall):
            return
        with_result = not self._exclusion(False).exclude_tool_results
        reports = "\n".join(self._calls.report(call, with_result=with_result) for call in calls)
        group = Group(replaced.record, [], [data_turn("replaced-answer", reports)])
        run = self._transcript.get(calls[0].run)
        answered = run.record.causes if run else []
        groups = self._dialogue.groups
        place = len(groups)
        while place and (
            groups[place - 1].record.seq > group.record.seq
            or groups[place - 1].record.id in answered
        ):
            place -= 1
        groups.insert(place, group)

    def _bring_forward(self, run: RunStarted) -> None:
        """Moves a request behind any answer that was given to another while it waited."""
        groups = self._dialogue.groups
        start, unseen = len(groups), self._messages.intersection(run.causes)
        while unseen:
            start -= 1
            unseen.discard(groups[start].record.id)
        tail = groups[start:]
        answers = [i for i, group in enumerate(tail) if isinstance(group.record, AssistantMessage)]
        if answers:
            passed = tail[: answers[-1] + 1]
            passed.sort(key=lambda group: group.record.id in run.causes)
            groups[start : start + len(passed)] = passed

    def _note_decisions(self, group: Group, records: Sequence[Record]) -> None:
        lines = (self._calls.decision(each) for each in records if isinstance(each, Resume))
        group.decisions += filter(None, lines)

    def _exclusion(self, of_current_run: bool) -> SelectiveExclusionConfig:
        config = self._spec.settings.selective_exclusion_config
        return _NO_EXCLUSION if of_current_run and config.except_current_run else config

    def _leave_out(self, entry: Entry, reason: str) -> None:
        self._dialogue.unshown.update((record.seq, reason) for record in entry.walk())


def _said(part: TextPart, message: Posted) -> TextPart:
    if isinstance(message, Notice):
        return labelled("posted", part.text)
    if isinstance(message, OperatorMessage):
        return labelled("colleague", part.text)
    return TextPart(text=defused(part.text))


def _has_text(message: Posted) -> bool:
    return any(isinstance(part, TextPart) and part.text.strip() for part in message.content)


def _why_empty(group: Group) -> str:
    if group.record.redacted:
        return "redacted"
    if isinstance(group.record, AssistantMessage) and group.record.status == "interrupted":
        return "interrupted"
    return "excluded" if group.trimmed else "empty"
