"""The commands that wait on this node for one conversation's next append."""

import asyncio
from dataclasses import dataclass, field

from talkway.conversation.actor import Actor
from talkway.conversation.decide import AnyCommand
from talkway_protocol.base import JsonObject
from talkway_protocol.commands import Cancel, Redact, ResumeWait

_LARGEST_BATCH = 64


@dataclass(slots=True, eq=False)
class Submission:
    command: AnyCommand
    actor: Actor | None = None
    lane: object = field(default_factory=object)
    """Submissions of one lane, such as a socket, are decided in order."""
    fingerprint: str = ""
    outcome: asyncio.Future[JsonObject] = field(default_factory=asyncio.Future)
    preparing: bool = False
    """Something slow must finish first, and its lane waits with it."""
    admitted: bool = False
    held_at: int | None = None
    """The head at which a cause was last missing. Its lane goes on without it."""
    hold_timer: asyncio.TimerHandle | None = None
    hold_is_over: bool = False
    conflicts: int = 0

    def finish(self, outcome: JsonObject | Exception) -> None:
        if self.hold_timer:
            self.hold_timer.cancel()
        if self.outcome.done():
            return
        if isinstance(outcome, Exception):
            self.outcome.set_exception(outcome)
        else:
            self.outcome.set_result(outcome)


def overtakes(submission: Submission) -> bool:
    """A stop button or an approval must not wait behind, say, a compaction."""
    return isinstance(submission.command, Cancel | ResumeWait)


def next_batch(queue: list[Submission], head_seq: int) -> list[Submission]:
    ready: list[Submission] = []
    slow_lanes = set()
    for submission in queue:
        if submission.preparing:
            slow_lanes.add(submission.lane)
        elif submission.held_at == head_seq and not submission.hold_is_over:
            continue
        elif submission.lane not in slow_lanes or overtakes(submission):
            # A redaction rewrites stored records, so none may be on their way beside it.
            if isinstance(submission.command, Redact):
                return ready or [submission]
            ready.append(submission)
    return ready[:_LARGEST_BATCH]
