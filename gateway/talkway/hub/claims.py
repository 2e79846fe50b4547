"""A claim, as long as a worker's session holds it on this node."""

import time
from collections.abc import Callable
from contextlib import ExitStack, suppress

from talkway.conversation.actor import Actor
from talkway.conversation.calls import as_claimed
from talkway.conversation.claims import claim_lost, holds
from talkway.conversation.state import WaitOutcome
from talkway.hub.drafts import DraftWriter, Tick
from talkway.hub.node import Node
from talkway.hub.outages import through_outages
from talkway.hub.outlet import Frame, Outlet
from talkway_protocol.base import JsonObject
from talkway_protocol.errors import TalkwayError
from talkway_protocol.frames import ClaimLost
from talkway_protocol.records import Resume, RunReleased
from talkway_store import Key

_LONGEST_PAUSE_S = 0.25
"""A lease runs down meanwhile."""


class HeldClaim:
    """Renews the lease, carries the draft, and tells the worker when the claim is lost."""

    def __init__(
        self,
        node: Node,
        tick: Tick,
        actor: Actor,
        outlet: Outlet,
        key: Key,
        claim: str,
        on_end: Callable[[], object],
    ) -> None:
        self.id = claim
        self.verified = False
        self.ended = False
        self.leaving = False
        """The worker is giving it up, so its end is no news."""
        self.commands = 0
        """How many of the worker's commands are under way."""
        self.written_at = time.monotonic()
        self._node = node
        self._actor = actor
        self._outlet = outlet
        self._resources = ExitStack()
        self._resources.callback(on_end)
        self.live = self._resources.enter_context(node.conversations.holding(key))
        self.writer = DraftWriter(self.live, claim, tick, node.rules.record_bytes, self.report)
        if self.live.loaded and self._in_force():
            self._keep()
        node.tasks.spawn(self._pick_up())

    def report(self, error: TalkwayError) -> None:
        """Tells the worker that a chunk failed."""
        where = {"conversation": self.live.key.conversation, "claim": self.id}
        self._outlet.send(Frame(error.to_frame(None) | where))

    def end(self) -> None:
        self.ended = True
        self.writer.abort()
        self._resources.close()

    def recheck(self, actor: Actor | None = None) -> None:
        self._actor = actor or self._actor
        if self.verified and not self.ended and not self._in_force():
            if not self.leaving:
                lost = ClaimLost(conversation=self.live.key.conversation, claim=self.id)
                self._outlet.send(Frame(lost))
            self._refuse()

    async def briefing(self) -> JsonObject:
        """What a worker must know to go on with the run, wherever it last stopped."""
        state, log = self.live.state, self.live.log
        if state.run is None or not self._in_force():
            return {}
        released = state.run.checkpoint_seq and await log.at(state.run.checkpoint_seq)
        return {
            "principal": state.run.principal,
            "checkpoint": released.checkpoint if isinstance(released, RunReleased) else None,
            "nextChunk": self.live.mark.next_chunk,
            "messages": state.run.requests,
            "calls": [
                as_claimed(state, call.record).to_wire()
                | {"argumentsJson": call.record.arguments_json}
                for call in state.run_calls
            ],
            "resumes": [await self._told(outcome) for outcome in state.run.outcomes],
        }

    async def _told(self, outcome: WaitOutcome) -> JsonObject:
        resume = await self.live.log.at(outcome.seq)
        assert isinstance(resume, Resume)
        told = resume.model_dump(include={"wait", "decision", "value", "reason"})
        told |= {"call": outcome.call, "externalId": outcome.external_id}
        return {name: value for name, value in told.items() if value is not None}

    def _in_force(self) -> bool:
        state = self.live.state
        reached = self._actor.reaches(self.live.key.conversation, state.owner)
        return reached and holds(state, self._actor, self.id) and self.id != self.live.void_claim

    async def _pick_up(self) -> None:
        async def sync_unless_ended() -> None:
            if not self.ended:
                await self.live.sync()

        if not self.verified and not self.ended:
            with suppress(TalkwayError):
                await through_outages(sync_unless_ended, _LONGEST_PAUSE_S)
            if self._in_force() and not self.ended:
                self._keep()
            else:
                self._refuse()
        # A worker that has reconnected may have little of its lease left.
        claim = self.live.state.claim
        if self.verified and claim and not _is_fresh(claim.at.timestamp(), self._node):
            await self._node.leases.renew(self.live.key, self.id)

    def _keep(self) -> None:
        self.verified = True
        self.live.watchers.add(self.recheck)
        self._resources.callback(self.live.watchers.discard, self.recheck)
        self._resources.enter_context(
            self._node.leases.keeping(self.live.key, self.id, self._is_working)
        )
        self.writer.start()

    def _refuse(self) -> None:
        if self.writer.has_chunks:
            self.report(claim_lost())
        self.end()

    def _is_working(self) -> bool:
        if self.commands or any(c.started_under == self.id for c in self.live.state.run_calls):
            return True
        return time.monotonic() - self.written_at < self._node.rules.idle.total_seconds()


def _is_fresh(claimed_at: float, node: Node) -> bool:
    return node.store.now() / 1000 - claimed_at < node.leases.interval_s
