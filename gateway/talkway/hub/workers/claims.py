"""A claim, as long as a worker's session holds it on this node."""

from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, suppress
from operator import isub

from talkway.base.clock import monotonic
from talkway.base.tasks import through_outages
from talkway.conversation.actor import Actor
from talkway.conversation.budgets import estimate, written_in
from talkway.conversation.calls import as_claimed
from talkway.conversation.claims import claim_lost, holds
from talkway.conversation.internal import FailRun
from talkway.conversation.state import WaitOutcome
from talkway.hub.commits.committer import Committers
from talkway.hub.node import Node
from talkway.hub.outlet import Frame, Outlet
from talkway.hub.workers.drafts import DraftWriter
from talkway.hub.workers.screened import ScreenedWriter
from talkway.hub.workers.tick import Tick
from talkway_protocol.acks import ClaimAck, EndedWait, UnfinishedCall
from talkway_protocol.base import Usage
from talkway_protocol.commands import FinishMessage
from talkway_protocol.errors import CloseCode, TalkwayError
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
        committers: Committers,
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
        self.written_at = monotonic()
        self.replaced_gap: TalkwayError | None = None
        """A gap in a draft that the worker has since sent whole, as `content`."""
        self.finishing: FinishMessage | None = None
        """The one that is under way."""
        self.finished: set[str] = set()
        """Under a hook, the ids of the stored ones, as a resend must not end a later sentence."""
        self._node = node
        self._committers = committers
        self._actor = actor
        self._outlet = outlet
        self._resources = ExitStack()
        self._resources.callback(on_end)
        self.live = self._resources.enter_context(node.conversations.holding(key))
        common = (self.live, claim, tick, node.rules.record_bytes, self.report)
        is_screened = node.ports.hooks.check("answer")
        self.screened = ScreenedWriter(*common, node.tasks, self._screen) if is_screened else None
        self.writer = self.screened or DraftWriter(*common)
        if self.live.loaded and not self.live.unknown and self._in_force():
            self._keep()
        node.tasks.spawn(self._pick_up())

    def report(self, error: TalkwayError) -> None:
        """Tells the worker that a chunk failed."""
        where = {"conversation": self.live.key.conversation, "claim": self.id}
        self._outlet.send(Frame(error.to_frame(None) | where))

    async def fail(self, error: TalkwayError, usage: Usage | None = None) -> None:
        """Ends the run, since a worker may ignore a refusal."""
        command = FailRun(self.id, error.as_failure(), usage)
        with suppress(TalkwayError):  # It has ended in another way.
            await through_outages(lambda: self._committers.submit_internal(self.live.key, command))

    async def refused_usage(self) -> Usage:
        """An answer that a hook refuses has been paid for, also the part that was never stored."""
        finishing = self.finishing
        if finishing and finishing.usage:
            return finishing.usage
        if finishing and finishing.content:
            return Usage(completion_tokens=estimate(written_in(finishing.content)))
        with suppress(TalkwayError):  # This copy may lack what another node has stored.
            await through_outages(self.live.sync)
        stored = written_in(self.live.draft.content())
        unstored = self.screened.unstored_texts if self.screened else []
        return Usage(completion_tokens=estimate([*stored, *unstored]))

    def end(self) -> None:
        self.ended = True
        self.writer.abort()
        self._resources.close()

    def recheck(self, actor: Actor | None = None) -> None:
        self._actor = actor or self._actor
        if self.live.unknown and not self.ended:
            # The worker can pick the claim up on a newer node, while its lease lasts.
            self._outlet.close(CloseCode.TRY_AGAIN, self.live.unknown.message)
            self.end()
        elif self.verified and not self.ended and not self._in_force():
            if not self.leaving:
                lost = ClaimLost(conversation=self.live.key.conversation, claim=self.id)
                self._outlet.send(Frame(lost))
            self._refuse()

    async def briefed(self, ack: ClaimAck) -> ClaimAck | None:
        """`ack` with what a worker needs to go on with the run. None if the claim has ended."""
        state, log = self.live.state, self.live.log
        if state.run is None or not self._in_force():
            return None
        released = state.run.checkpoint_seq and await log.at(state.run.checkpoint_seq)
        calls = [
            UnfinishedCall(
                **dict(as_claimed(state, call.record)), arguments_json=call.arguments_json
            )
            for call in state.run_calls
        ]
        return ClaimAck(
            seq=ack.seq,
            claim=ack.claim,
            attempt=ack.attempt,
            principal=state.run.principal,
            checkpoint=released.checkpoint if isinstance(released, RunReleased) else None,
            next_chunk=self.live.mark.next_chunk,
            messages=list(state.run.requests),
            steered=state.run.steered or None,
            calls=calls,
            resumes=[await self._ended_wait(outcome) for outcome in state.run.outcomes],
            by_sentence=True if self.screened else None,
            traceparent=state.run.trace.traceparent if state.run.trace else None,
        )

    async def _screen(self, text: str) -> str | None:
        live, author = self.live, self._actor.author
        try:
            return await self._node.ports.hooks.run(
                "answer", live.key, live.state.answering, author, text, live.state.run_trace
            )
        except TalkwayError as error:
            await self.fail(error, await self.refused_usage())
            return None

    async def _ended_wait(self, outcome: WaitOutcome) -> EndedWait:
        resume = await self.live.log.at(outcome.seq)
        assert isinstance(resume, Resume)
        return EndedWait(
            wait=resume.wait,
            external_id=outcome.external_id,
            call=outcome.call,
            decision=resume.decision,
            value=resume.value,
            reason=resume.reason,
        )

    def _in_force(self) -> bool:
        state = self.live.state
        tenant, conversation = self.live.key
        has_access = self._actor.serves(tenant) and self._actor.can_access(
            conversation, state.owner
        )
        return has_access and holds(state, self._actor, self.id) and self.id != self.live.void_claim

    async def _pick_up(self) -> None:
        async def sync_unless_ended() -> None:
            if not self.ended:
                await self.live.sync()

        if not self.verified and not self.ended:
            with suppress(TalkwayError):
                await through_outages(sync_unless_ended, _LONGEST_PAUSE_S)
            if self.live.unknown:
                self.recheck()
            elif self._in_force() and not self.ended:
                self._keep()
            else:
                self._refuse()
        # A worker that has reconnected may have little of its lease left.
        claim = self.live.state.claim
        if self.verified and claim and not _is_fresh(claim.at.timestamp(), self._node):
            await self._node.leases.renew(self.live.key, self.id)

    def _keep(self) -> None:
        self.verified = True
        self.live.watch(self.recheck)
        self._resources.callback(self.live.unwatch, self.recheck)
        self._resources.enter_context(
            self._node.leases.renewing(self.live.key, self.id, self._is_working)
        )
        worker = Counter([(self._actor.tenant, self.live.state.answering, self._actor.id)])
        self._node.claims += worker
        self._resources.callback(isub, self._node.claims, worker)
        self.writer.start()

    def _refuse(self) -> None:
        if self.writer.has_chunks:
            self.report(claim_lost())
        self.end()

    def _is_working(self) -> bool:
        if self.commands or any(call.stage == "started" for call in self.live.state.run_calls):
            return True
        return monotonic() - self.written_at < self._node.rules.idle.total_seconds()


def _is_fresh(claimed_at: float, node: Node) -> bool:
    return node.store.now() / 1000 - claimed_at < node.leases.interval_s
