"""Charges for commands that are costly to decide, such as an answer that a schema must check."""

import asyncio

from talkway.conversation.rules import Rules
from talkway.conversation.state import State
from talkway.hub.commits.queue import Submission
from talkway.hub.commits.steps import Step
from talkway.hub.live.conversation import LiveConversation
from talkway.hub.throttling import SERVICES, SLICE_S, Throttle

_FORGIVEN_S = 1
"""Reads keep a client slightly in debt, and must not starve the same person's commands."""


class Debts(Step):
    """The step in which a command waits, outside the lock, for its sender's throttle."""

    def charge(self, submission: Submission, cpu_s: float) -> None:
        # The limit on commands a second pays for the ordinary ones.
        if cpu_s > SLICE_S and (throttle := self._throttle_of(submission)):
            throttle.charge(cpu_s)

    def applies(self, submission: Submission, state: State, rules: Rules) -> bool:
        return self._wait_s(submission) > _FORGIVEN_S

    async def run(self, submission: Submission, live: LiveConversation) -> None:
        await asyncio.sleep(self._wait_s(submission))

    def _wait_s(self, submission: Submission) -> float:
        return throttle.wait_s if (throttle := self._throttle_of(submission)) else 0

    def _throttle_of(self, submission: Submission) -> Throttle | None:
        actor = submission.actor
        return self.node.throttles.of(actor) if actor and actor.role not in SERVICES else None
