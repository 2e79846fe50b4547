"""What may come back of the records that an input leaves out, and in what words."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC
from itertools import groupby

from talkway.context.counting import Counter
from talkway.context.groups import Group
from talkway.context.labels import as_json, data_turn, defused, is_labelled
from talkway.context.selection import Recall, SelectedInput
from talkway.conversation.lookups import Found
from talkway_protocol.content import TextPart
from talkway_protocol.erasure import quoted_by
from talkway_protocol.model_input import ToolTurn, UserTurn
from talkway_protocol.records import AssistantMessage, Record, ToolResult

_LONGEST_NAME = 80
_GAP = "…"
_ENTRY_TOKENS = 20
"""What a result takes for a quote beside its author and text."""


@dataclass(frozen=True, slots=True)
class Reach:
    """Which records may come back, unless they have been replaced or erased."""

    before: int
    barred: frozenset[int]
    seen: str = ""
    """What the input has of its clipped records. Their other passages may come back."""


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


def request_of(selected: SelectedInput) -> list[Group]:
    """Outside a run, the latest message stands for it."""
    latest = selected.dialogue.latest_message
    if selected.spec.run:
        ids = {group.record.id for group in selected.dialogue.request}
    else:
        ids = {latest.id} if latest else set()
    return [group for group in selected.shown if group.record.id in ids]


def words_of(request: Iterable[Group]) -> str:
    """Without its files' texts, which would drown the question."""
    turns = (turn for group in request for turn in group.turns if isinstance(turn, UserTurn))
    parts = (part for turn in turns for part in turn.content if isinstance(part, TextPart))
    return "\n".join(
        part.text.split("\n", 2)[2].rpartition("\n")[0] if is_labelled(part) else part.text
        for part in parts
        if not is_labelled(part, "file")
    )


def reach_of_input(selected: SelectedInput, request: Sequence[Group]) -> Reach | None:
    """None if nothing is left out. It ends at the request, so a run's steps all get the same."""
    newest = max(group.record.seq for group in request)
    clipped = [g for g in selected.shown if "clipped" in g.trimmed and g.record.seq <= newest]
    whole = {group.record.id for group in selected.shown if group not in clipped}
    shown, left = set[int](), set[int]()
    for group in selected.dialogue.groups:
        (shown if group.record.id in whole else left).update(group.seqs)
    if not left and selected.records[0].seq == 1:
        return None
    before = min(max(min(shown, default=1), max(left, default=0) + 1), newest + 1)
    return Reach(before, _barred(selected) | shown, "\n".join(_texts(clipped)))


def reach_of_lookup(selected: SelectedInput) -> Reach:
    """All but the request, which would match its own words best."""
    asked = {g.record.seq for g in request_of(selected) if "clipped" not in g.trimmed}
    return Reach(selected.records[-1].seq + 1, _barred(selected) | asked)


def is_seen(text: str, reach: Reach) -> bool:
    return defused(text) in reach.seen


def tokens_in_input(quote: Quote, days: set[str], counter: Counter) -> int:
    """What it adds to a block that has quotes of these days. Without any, the label counts too."""
    label = 0 if days else counter.turns([data_turn("recalled", "")])
    heading = 0 if quote.day in days else counter.text(_heading(quote.day)) + 1
    return label + heading + counter.text(defused(_line([quote])) + "\n")


def tokens_in_result(quote: Quote, _: set[str], counter: Counter) -> int:
    return _ENTRY_TOKENS + counter.text(as_json([quote.author, defused(quote.text)]))


def as_recall(quotes: Sequence[Quote]) -> Recall:
    if not quotes:
        return Recall()
    lines = []
    for day, runs in groupby(_runs(quotes), lambda run: run[0].day):
        lines += [_heading(day), *map(_line, runs)]
    return Recall(
        turns=[data_turn("recalled", "\n".join(lines))],
        seqs=sorted({quote.record.seq for quote in quotes}),
        in_part=sorted({quote.record.seq for quote in quotes if not quote.is_whole}),
    )


def as_found(quotes: Sequence[Quote]) -> Found:
    """It names each record that it may repeat, so that the redaction of any erases it."""
    entries = [
        {"date": run[0].day, "author": run[0].author, "text": _text(run)} for run in _runs(quotes)
    ]
    quoted = (id for quote in quotes for id in (quote.record.id, *quoted_by(quote.record)))
    return Found(entries, list(dict.fromkeys(quoted)))


def _barred(selected: SelectedInput) -> frozenset[int]:
    """What isn't for the model or not yet, and what its provider has refused."""
    refused = {item.seq for item in selected.spec.learned.withheld}
    groups = (group for group in selected.dialogue.groups if group.record.seq in refused)
    return frozenset(selected.dialogue.unshown).union(*(group.seqs for group in groups))


def _texts(groups: Iterable[Group]) -> Iterator[str]:
    for turn in (turn for group in groups for turn in group.turns):
        if isinstance(turn, ToolTurn):
            yield turn.text
        elif turn.role != "opaque":
            yield from (part.text for part in turn.content if isinstance(part, TextPart))


def _runs(quotes: Iterable[Quote]) -> list[list[Quote]]:
    """In the log's order, with the passages together that follow each other in one text."""
    runs: list[list[Quote]] = []
    for quote in sorted(quotes, key=lambda quote: (quote.record.seq, quote.part)):
        if runs and (runs[-1][-1].record.seq, runs[-1][-1].part + 1) == (
            quote.record.seq,
            quote.part,
        ):
            runs[-1].append(quote)
        else:
            runs.append([quote])
    return runs


def _text(run: Sequence[Quote]) -> str:
    text = "".join(quote.text for quote in run).strip()
    return text if run[0].is_whole else f"{_GAP} {text} {_GAP}"


def _heading(day: str) -> str:
    return f"[{day}]"


def _line(run: Sequence[Quote]) -> str:
    """Further lines are indented, so that none can pass for another author's."""
    return f"{run[0].author}: " + "\n  ".join(_text(run).splitlines())


def _one_line(name: str) -> str:
    return " ".join(name.split())[:_LONGEST_NAME]
