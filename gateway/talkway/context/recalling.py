"""What may come back of the records that an input leaves out, and in what words."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC
from itertools import groupby
from typing import NamedTuple

from talkway.context.counting import Counter
from talkway.context.groups import Group
from talkway.context.labels import as_json, data_in, data_turn, defused, is_labelled
from talkway.context.selection import Recall, SelectedInput
from talkway.conversation.lookups import Found
from talkway_protocol.content import FilePart, TextPart
from talkway_protocol.erasure import quoted_by
from talkway_protocol.model_input import ToolTurn, UserTurn
from talkway_protocol.records import (
    AssistantMessage,
    Notice,
    Posted,
    Record,
    ToolResult,
    UserMessage,
)

_LONGEST_NAME = 80
_ENTRY_TOKENS = 20
"""What each quote adds to a result of `search_history`, beside its author and text."""


@dataclass(frozen=True, slots=True)
class Reach:
    """Which records may come back, unless they have been replaced or erased."""

    before: int
    barred: frozenset[int]
    """Only those below `before` whose `seq` isn't here."""
    seen: Mapping[int, str] = field(default_factory=dict)
    """What the input has of its clipped records, by `seq`. Their other passages may come back."""
    files: frozenset[str] = frozenset()
    """The ids of the files that the input has whole. No record brings these back."""

    def has(self, seq: int, file_id: str | None, text: str) -> bool:
        return file_id in self.files or defused(text) in self.seen.get(seq, "")


@dataclass(frozen=True, slots=True, kw_only=True)
class Quote:
    record: Record
    part: int
    text: str
    is_whole: bool
    """Whether it is all of its message's words, of its file or of its result."""
    source: str | None = None
    """The name of the file or the tool."""

    @property
    def day(self) -> str:
        """With the weekday, since people say "on Thursday"."""
        return f"{self.record.at.astimezone(UTC):%a %Y-%m-%d}"

    @property
    def author(self) -> str:
        record, author = self.record, self.record.author
        if isinstance(record, ToolResult):
            outcome = "" if record.status == "ok" else f", {record.status}"
            return f"result of {_one_line(self.source or 'a tool')}{outcome}"
        if isinstance(record, AssistantMessage):
            return "assistant"
        # The role comes first, so that no name can pass for another's.
        person = f"{author.role} {as_json(_one_line(author.name or author.id))}"
        return f"{person}, in the file {as_json(_one_line(self.source))}" if self.source else person


class _Excerpt(NamedTuple):
    """One quote, or several that follow each other in one text."""

    day: str
    author: str
    text: str


def request_of(selected: SelectedInput) -> list[Group]:
    """Outside a run, the latest message or notice stands for it."""
    if not selected.spec.run:
        return [g for g in selected.shown if isinstance(g.record, UserMessage | Notice)][-1:]
    ids = {group.record.id for group in selected.dialogue.request}
    return [group for group in selected.shown if group.record.id in ids]


def words_of(request: Iterable[Group]) -> str:
    """Without its files' texts, which would drown the question."""
    turns = (turn for group in request for turn in group.turns if isinstance(turn, UserTurn))
    parts = (part for turn in turns for part in turn.content if isinstance(part, TextPart))
    asked = (part for part in parts if not is_labelled(part, "file"))
    return "\n".join(data_in(part) if is_labelled(part) else part.text for part in asked)


def room_in(selected: SelectedInput, counted: int) -> int:
    """The tokens for recall, in an input that takes `counted` without it."""
    aim = min(selected.spec.aim, selected.spec.learned.shrunk_to or selected.spec.aim)
    return min(selected.recall_room, min(aim, selected.estimator.countable(aim)) - counted)


def reach_of_input(selected: SelectedInput) -> Reach | None:
    """None if nothing is left out, or nothing is asked."""
    if not (request := request_of(selected)):
        return None
    # Nothing that the run itself adds is recalled, so that all its steps get the same block.
    run = [record for record in selected.records if record.id == selected.spec.run]
    asked_at = max(record.seq for record in [*run, *(group.record for group in request)])
    clipped = [g for g in selected.shown if "clipped" in g.trimmed and g.record.seq <= asked_at]
    whole = {group.record.id: group for group in selected.shown if group not in clipped}
    shown = {seq for group in whole.values() for seq in group.seqs}
    left = {seq for group in selected.dialogue.groups for seq in group.seqs} - shown
    if not left and selected.records[0].seq == 1:
        return None
    # From here on the input has everything. So the index needn't have the newest records.
    whole_from = max(min(shown, default=1), max(left, default=0) + 1)
    return Reach(
        before=min(whole_from, asked_at + 1),
        barred=_barred(selected) | shown,
        seen={seq: text for g in clipped for text in ["\n".join(_texts(g))] for seq in g.seqs},
        files=_files(whole.values()) - _files(clipped),
    )


def reach_of_lookup(selected: SelectedInput) -> Reach:
    """All but the request, which would match its own words best."""
    asked = {g.record.seq for g in request_of(selected) if "clipped" not in g.trimmed}
    return Reach(selected.records[-1].seq + 1, _barred(selected) | asked)


def tokens_in_input(quote: Quote, days: set[str], counter: Counter) -> int:
    """What it adds to a block that has quotes of these days. Without any, the label counts too."""
    label = 0 if days else counter.turns([data_turn("recalled", "")])
    heading = 0 if quote.day in days else counter.text(_heading(quote.day)) + 1
    # Not stripped, since that space stays if the quote is joined to its neighbours.
    line = _line(quote.author, quote.text if quote.is_whole else _marked(quote.text))
    return label + heading + counter.text(defused(line) + "\n")


def tokens_in_result(quote: Quote, _: set[str], counter: Counter) -> int:
    return _ENTRY_TOKENS + counter.text(as_json([quote.author, defused(quote.text)]))


def as_recall(quotes: Sequence[Quote]) -> Recall:
    if not quotes:
        return Recall()
    lines = []
    for day, excerpts in groupby(_excerpts(quotes), lambda excerpt: excerpt.day):
        lines += [_heading(day), *(_line(each.author, each.text) for each in excerpts)]
    return Recall(
        turns=[data_turn("recalled", "\n".join(lines))],
        seqs=sorted({quote.record.seq for quote in quotes}),
        in_part=sorted({quote.record.seq for quote in quotes if not quote.is_whole}),
    )


def as_found(quotes: Sequence[Quote]) -> Found:
    """It names each record that it may repeat, so that the redaction of any erases it."""
    entries = [{"date": day, "author": by, "text": text} for day, by, text in _excerpts(quotes)]
    quoted = (id for quote in quotes for id in (quote.record.id, *quoted_by(quote.record)))
    return Found(entries, list(dict.fromkeys(quoted)))


def _barred(selected: SelectedInput) -> frozenset[int]:
    """Records that the model must not see, waiting messages, and what its provider has refused."""
    refused = {item.seq for item in selected.spec.learned.withheld}
    groups = (group for group in selected.dialogue.groups if group.record.seq in refused)
    return frozenset(selected.dialogue.unshown).union(refused, *(g.seqs for g in groups))


def _files(groups: Iterable[Group]) -> frozenset[str]:
    parts = (part for g in groups if isinstance(g.record, Posted) for part in g.record.content)
    return frozenset(part.file_id for part in parts if isinstance(part, FilePart))


def _texts(group: Group) -> Iterator[str]:
    for turn in group.turns:
        if isinstance(turn, ToolTurn):
            yield turn.text
        elif turn.role != "opaque":
            yield from (part.text for part in turn.content if isinstance(part, TextPart))


def _excerpts(quotes: Iterable[Quote]) -> Iterator[_Excerpt]:
    """In the log's order."""
    in_order = sorted(quotes, key=lambda quote: (quote.record.seq, quote.part))
    # Consecutive parts keep the same distance from their index.
    for _, pairs in groupby(enumerate(in_order), lambda p: (p[1].record.seq, p[1].part - p[0])):
        first, *rest = (quote for _, quote in pairs)
        text = "".join(quote.text for quote in (first, *rest)).strip()
        yield _Excerpt(first.day, first.author, text if first.is_whole else _marked(text))


def _marked(passage: str) -> str:
    return f"… {passage} …"


def _heading(day: str) -> str:
    return f"[{day}]"


def _line(author: str, text: str) -> str:
    """Further lines are indented, so that none can pass for another author's."""
    return f"{author}: " + "\n  ".join(text.splitlines())


def _one_line(name: str) -> str:
    return " ".join(name.split())[:_LONGEST_NAME]
