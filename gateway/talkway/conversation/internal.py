"""Commands that the gateway gives itself. They are decided like any other, off the wire."""

from dataclasses import dataclass

from talkway_protocol.base import Author, Failure, Usage
from talkway_protocol.context import CompactionFields, InputAccount
from talkway_protocol.traces import Trace


@dataclass(frozen=True, slots=True)
class Expire:
    """Ends what is overdue: waits, replaced calls, a stale compaction."""


@dataclass(frozen=True, slots=True)
class Lapse:
    """Acts on a deadline. Its append checks that nobody has postponed it meanwhile."""

    deadline: str


@dataclass(frozen=True, slots=True)
class RecordModelCall:
    claim: str
    account: InputAccount
    read_at: int
    """The head at which its input was read."""
    peek: bool = False


@dataclass(frozen=True, slots=True)
class TakeSteering:
    """Comes right before an input is built."""

    claim: str


@dataclass(frozen=True, slots=True)
class StartCompaction:
    fields: CompactionFields
    read_at: int
    """The head at which it was planned."""
    asker: Author | None = None
    """Who sent the `compact` of which this is a later piece."""
    trace: Trace | None = None
    """With traces on, its span if it is part of nothing else. The hub fills it in."""


@dataclass(frozen=True, slots=True)
class EndCompaction:
    compaction: str
    fields: CompactionFields
    """Its `status` says whether it completed or failed."""


@dataclass(frozen=True, slots=True)
class FailRun:
    """Whatever its worker does."""

    claim: str
    error: Failure
    usage: Usage | None = None
    """Of the generation that it ends, if more is known than the draft shows."""


@dataclass(frozen=True, slots=True)
class SetTitle:
    title: str | None
    usage: Usage
    read_at: int
    """The head at which its messages were read."""


InternalCommand = (
    Expire
    | Lapse
    | RecordModelCall
    | TakeSteering
    | StartCompaction
    | EndCompaction
    | FailRun
    | SetTitle
)
