"""The commands that wait on this node for one conversation's next append."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from talkway.conversation.actor import Actor
from talkway.conversation.decide import AnyCommand
from talkway.conversation.lookups import Lookups
from talkway.conversation.schemas import Check, Finding
from talkway.hub.commits.redaction import RedactionScan
from talkway_protocol.commands import Cancel, Redact, ResumeWait
from talkway_protocol.frames import Ack

_LARGEST_BATCH = 64

Flush = Callable[[], Awaitable[AnyCommand]]
"""Waits until the worker's earlier chunks are stored, and returns the command to go on with."""


@dataclass(slots=True, eq=False)
class Submission:
    command: AnyCommand
    actor: Actor | None = None
    lane: object = field(default_factory=object)
    """Submissions of one lane, such as a socket, are decided in order."""
    fingerprint: str = ""
    flush: Flush | None = None
    outcome: asyncio.Future[Ack] = field(default_factory=asyncio.Future)
    conflicts: int = 0

    in_step: bool = False
    """One of its steps is under way, and its lane waits with it."""
    passed: dict[object, int] = field(default_factory=dict)
    """Each step that it has taken, and the log's newest redaction at the time."""
    scan: RedactionScan | None = None
    findings: dict[Check, Finding] = field(default_factory=dict)
    lookups: Lookups = field(default_factory=dict)

    held_at: int | None = None
    """The head at which a cause was last missing. Its lane goes on without it."""
    hold_timer: asyncio.TimerHandle | None = None
    hold_is_over: bool = False

    @property
    def overtakes(self) -> bool:
        """A stop button or an approval must not wait behind, say, a compaction."""
        return isinstance(self.command, Cancel | ResumeWait)

    def finish(self, outcome: Ack | Exception) -> None:
        if self.hold_timer:
            self.hold_timer.cancel()
        if self.outcome.done():
            return
        if isinstance(outcome, Exception):
            self.outcome.set_exception(outcome)
        else:
            self.outcome.set_result(outcome)


def next_batch(queue: list[Submission], head_seq: int) -> list[Submission]:
    ready: list[Submission] = []
    slow_lanes = set()
    for submission in queue:
        if submission.in_step:
            slow_lanes.add(submission.lane)
        elif submission.held_at == head_seq and not submission.hold_is_over:
            continue
        elif submission.lane not in slow_lanes or submission.overtakes:
            # A redaction rewrites stored records, so none may be on their way beside it.
            if isinstance(submission.command, Redact):
                return ready or [submission]
            ready.append(submission)
    return ready[:_LARGEST_BATCH]
