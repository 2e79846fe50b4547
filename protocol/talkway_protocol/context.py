"""Compactions, and the account of what a model was shown."""

from enum import StrEnum
from typing import Literal

from talkway_protocol.base import Classified, Failure, JsonObject, Usage, WireModel
from talkway_protocol.privacy import Derived, Kept, Opaque
from talkway_protocol.settings import CompactionMethod, CompactionMode

SeqRange = tuple[int, int]
"""The first and last `seq` of a stretch of records."""


class CompactionStatus(StrEnum):
    PENDING = "COMPACTION_STATUS_PENDING"
    COMPLETED = "COMPACTION_STATUS_COMPLETED"
    FAILED = "COMPACTION_STATUS_FAILED"


class Summary(WireModel):
    goal: str
    """What the user wants now, and what counts as done."""
    state: list[str]
    """Stable facts, ids, preferences and constraints."""
    decisions: list[str]
    """What was settled."""
    actions: list[str]
    """Finished tool calls and their side effects."""
    evidence: list[str]
    """Citations, file names, request and object ids."""
    blockers: list[str]
    """Open questions, failed calls and safety constraints."""
    next_step: str
    """What to do next."""


class CarriedEarlier(WireModel):
    """What an earlier `model-call` carried, without what the later one lists itself."""

    seq: int
    decisions: int = 0
    """How many of the newest are still carried."""
    identifiers: int = 0


class Carried(WireModel):
    """What code, not a model, keeps of the records that left the input. Oldest first."""

    decisions: list[str] = []
    identifiers: list[str] = []
    earlier: CarriedEarlier | None = None
    """In a `model-call`, what comes before both lists and isn't stored again."""
    texts: dict[str, str] | None = None
    """In a `model-call`, those of its `blocks`, by kind. In here, every release erases them."""


class CompactionFields(Classified):
    """A compaction as it stands. Each of its log records repeats these."""

    status: Kept[CompactionStatus]
    mode: Kept[CompactionMode]
    method: Kept[CompactionMethod]
    through: Kept[str | None] = None
    """The last record covered, by its place in the transcript."""
    through_seq: Kept[int] = 0
    """The highest `seq` covered."""
    read_from_seq: Kept[int] = 1
    """The lowest `seq` not covered. A message that waited can put it below `through_seq`."""
    uncovered: Kept[list[SeqRange] | None] = None
    """The messages below `through_seq` that the transcript has after `through`."""
    seen_seq: Kept[int | None] = None
    """The highest `seq` that its outcome may repeat. Without it, that is any earlier record."""
    partial: Kept[Literal[True] | None] = None
    """It is one piece of a longer history. The next compaction goes on from it."""
    piece_tokens: Kept[int | None] = None
    """The gateway's count of the messages that it reads."""
    piece_limit: Kept[int | None] = None
    """The most tokens that the next piece may read, since a larger one took too long."""
    tokens_before: Kept[int | None] = None
    tokens_after: Kept[int | None] = None
    duration_ms: Kept[int | None] = None
    usage: Kept[Usage | None] = None
    """The summariser's."""
    error: Kept[Failure | None] = None
    summary: Derived[Summary | None] = None
    carried: Derived[Carried | None] = None
    provider_state: Opaque[JsonObject | None] = None
    """The opaque outcome of a hosted compaction. It reaches no client."""


class Compaction(CompactionFields):
    id: Kept[str]
    record: Kept[str | None] = None
    """The id of its newest record."""


class Estimate(Classified):
    tokens: Kept[int]
    method: Kept[Literal["usage+tiktoken", "usage+bytes", "tiktoken", "bytes"]]
    counted: Kept[int] = 0
    """The count before reported usage corrected it."""
    basis: Kept[str] = ""
    """Stands for the model, instructions, tools, settings, summary and way of counting.

    A call's usage corrects later estimates only while this stays the same.
    """


class Omission(Classified):
    reason: Kept[str]
    """Such as `window`, `waiting`, `superseded` or `not-for-model`."""
    ranges: Kept[list[SeqRange]]


class InputItem(Classified):
    """A piece of a model's input."""

    kind: Kept[str]
    """One of `text`, `file`, `media`, `context`, `answer`, `result`, `signature` and `data`."""
    seq: Kept[int] = 0
    """Of its message. Memory, a summary and what is carried are `data`, with 0."""
    index: Kept[int] = 0
    """Which part or result of the message. For `data`, its length."""


class InputBlock(Classified):
    """A piece of a model's input that no record holds."""

    kind: Kept[str]
    """Such as `instructions`, `tools`, `memory`, `summary`, `carried` or `client-context`."""
    text_seq: Kept[int | None] = None
    """Of an earlier `model-call` that has its text in `carried`. Without it, this one has.

    The kind `carried` has no text of its own if that is just the decisions and identifiers.
    """
    shortened: Kept[Literal[True] | None] = None
    """The model got more than there was room to record."""


class InputAccount(Classified):
    """Where each record went. `shown`, `summarized` and `omitted` hold every `seq` once.

    A record that says nothing, such as `run-claimed`, counts with the message before it.
    `summarized` is all that a summary follows, with the notes and the like that it never read.
    """

    model: Kept[str | None] = None
    shown: Kept[list[SeqRange]] = []
    summarized: Kept[list[SeqRange]] = []
    compaction: Kept[str | None] = None
    """The compaction whose summary stood in for `summarized`."""
    omitted: Kept[list[Omission]] = []
    trimmed: Kept[list[Omission]] = []
    """Stretches within which shown records lost a part, by exclusion, clipping or a refusal."""
    recalled: Kept[list[SeqRange] | None] = None
    """The records that came back as data, for matching the request. Each keeps its place above."""
    recalled_in_part: Kept[list[SeqRange] | None] = None
    """Those of `recalled` that are long, and of which only the matching passages came back."""
    carried: Derived[Carried | None] = None
    """What code keeps of the records that the window left out."""
    blocks: Kept[list[InputBlock] | None] = None
    """What else the model got. The first release didn't record it."""
    read_from_seq: Kept[int] = 1
    """The lowest `seq` that had not left the window. `carried` stands for all below it."""
    estimate: Kept[Estimate | None] = None
    threshold_tokens: Kept[int | None] = None
    window_tokens: Kept[int | None] = None
    shrunk_to_tokens: Kept[int | None] = None
    """What the input is cut down to, since the provider has found one too long."""
    media_bytes: Kept[int | None] = None
    """What pictures and sounds are cut down to, since it has found a request too large."""
    withheld: Kept[list[InputItem] | None] = None
    """What the provider has refused. It stays out of later inputs to the same model."""
