"""A session's commands as a worker. The built-in agent and a user's own both come through here."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from functools import partial

from talkway.base.clock import monotonic
from talkway.conversation.actor import AGENTS, Actor
from talkway.conversation.calls import require_running
from talkway.conversation.claims import claim_lost, holds
from talkway.conversation.screening import without_provider_state
from talkway.hub.commits.committer import Committers
from talkway.hub.live.conversation import LiveConversation
from talkway.hub.node import Node
from talkway.hub.outlet import Frame, Outlet
from talkway.hub.workers.claims import HeldClaim
from talkway.hub.workers.drafts import Barrier, Ending
from talkway.hub.workers.tick import Tick
from talkway_protocol import commands as c
from talkway_protocol.acks import ClaimAck, ModelInputAck
from talkway_protocol.content import DraftPartType
from talkway_protocol.errors import TalkwayError
from talkway_protocol.frames import Ack, ClaimLost
from talkway_store import Key

ClaimedWrite = c.FinishMessage | c.StartTool | c.ReportResult | c.OpenWait | c.ReleaseRun | c.EndRun

_FLUSH_TIMEOUT_S = 10


class Worker:
    def __init__(
        self,
        node: Node,
        committers: Committers,
        tick: Tick,
        actor: Actor,
        outlet: Outlet,
        lane: object,
    ) -> None:
        self._node = node
        self._committers = committers
        self.tick = tick
        self._actor = actor
        self._outlet = outlet
        self._lane = lane
        self._held: dict[tuple[str | None, str, str], HeldClaim] = {}
        """By tenant, conversation and claim. The token's own tenant is None."""
        self._closed = False
        self._monotonic = asyncio.get_running_loop().time
        """Finding the loop takes a system call, which is too much for each token."""

    def write_draft(
        self,
        conversation: str,
        claim: str,
        chunk: int,
        part_type: DraftPartType,
        text: str,
        tenant: str | None = None,
    ) -> None:
        held = self._held.get((tenant, conversation, claim)) or self._hold(
            tenant, conversation, claim
        )
        held.written_at = self._monotonic()
        held.writer.write(chunk, part_type, text)

    def continue_draft(
        self,
        conversation: str,
        claim: str,
        chunk: int,
        part_type: DraftPartType,
        text: str,
        tenant: str | None = None,
    ) -> bool:
        """`write_draft`, only where nothing can refuse it. False if it hasn't been taken."""
        held = self._held.get((tenant, conversation, claim))
        if held is None or not held.writer.expects(chunk):
            return False
        self.write_draft(conversation, claim, chunk, part_type, text, tenant)
        return True

    def claim(self, command: c.ClaimRun) -> Awaitable[Ack]:
        return self._briefed(command, self._committers.submit(self._actor, command, self._lane))

    def write(self, command: ClaimedWrite) -> Awaitable[Ack]:
        held = self._hold(command.tenant, command.conversation, command.claim)
        closes_draft = isinstance(command, c.FinishMessage | c.ReleaseRun | c.EndRun)
        closes_draft &= command.id not in held.finished
        barrier = held.writer.barrier(_ending_of(command)) if closes_draft else None
        is_behind = barrier and (not barrier.done() or held.writer.gap or held.screened)
        flush = partial(_flush, command, held, barrier) if barrier and is_behind else None
        held.commands += 1
        if isinstance(command, c.FinishMessage) and barrier:
            held.finishing = command
        held.leaving |= _gives_up_claim(command)
        ack = self._committers.submit(self._actor, command, self._lane, flush)
        return self._written(command, held, barrier, ack)

    async def model_input(self, command: c.GetModelInput) -> ModelInputAck:
        held = self._hold(command.tenant, command.conversation, command.claim)
        held.commands += 1
        try:
            with self._node.conversations.holding(held.live.key) as live:
                await live.sync()
                self._require_claim(live, command)
                return await self._node.ports.inputs.model_input(live, command)
        except TalkwayError as error:
            if error.code == "budget_exceeded":
                await held.fail(error)
            raise
        finally:
            self._finished_command(held)

    async def report_progress(self, command: c.ReportProgress) -> Ack:
        key = self._hold(command.tenant, command.conversation, command.claim).live.key
        with self._node.conversations.holding(key) as live:
            call = live.state.calls.get(command.call)
            if not (call and call.has_started and holds(live.state, self._actor, command.claim)):
                await live.sync()  # It may have been started through another node.
            self._require_claim(live, command)
            require_running(live.state, command.call)
            self.show_progress(live, command.claim, command.call, command.text)
        return Ack()

    def show_progress(self, live: LiveConversation, claim: str, call: str, text: str) -> None:
        """`report_progress` for a worker in this process. What comes too late is dropped."""
        is_open = holds(live.state, self._actor, claim) and call in live.state.calls
        if is_open and (board := self._node.progress.of(live)):
            board.report(call, text)

    def change_actor(self, actor: Actor) -> None:
        self._actor = actor
        for held in list(self._held.values()):
            held.recheck(actor)

    async def flush(self) -> None:
        """Returns once every chunk that came so far is stored. Raises if one is missing."""
        barriers = [(held, held.writer.barrier()) for held in self._held.values()]
        try:
            for _, barrier in barriers:
                await _stored(barrier)
            for held, _ in barriers:
                if held.writer.gap:
                    raise held.writer.gap
        finally:
            for held, barrier in barriers:
                held.writer.lift(barrier)

    async def close(self) -> None:
        """Stops renewing. The worker has until its leases lapse to pick its claims up again."""
        self._closed = True
        with suppress(TalkwayError):
            await self.flush()
        for held in list(self._held.values()):
            held.end()

    def _require_claim(self, live: LiveConversation, command: c.ClaimedCommand) -> None:
        self._actor.require_access(command.conversation, live.state.owner)
        if not holds(live.state, self._actor, command.claim):
            raise claim_lost()

    def _hold(self, tenant: str | None, conversation: str, claim: str) -> HeldClaim:
        key = Key(self._actor.acting_for(tenant).tenant, conversation)
        name = (None if key.tenant == self._actor.tenant else tenant, conversation, claim)
        if name not in self._held:
            self._actor.require_role(AGENTS, "Writing under a claim")
            if self._closed:
                raise TalkwayError("unavailable", "The worker's connection has closed.")
            unverified = sum(not held.verified for held in self._held.values())
            if unverified >= self._node.limits.unanswered_commands:
                raise TalkwayError("rate_limited", "Too many claims are being picked up.")
            self._held[name] = HeldClaim(
                self._node,
                self._committers,
                self.tick,
                self._actor,
                self._outlet,
                key,
                claim,
                on_end=lambda: self._held.pop(name),
            )
        return self._held[name]

    async def _briefed(self, command: c.ClaimRun, pending: Awaitable[Ack]) -> Ack:
        ack = await pending
        assert isinstance(ack, ClaimAck)
        held = self._hold(command.tenant, command.conversation, ack.claim)
        if not (briefed := await held.briefed(ack)):
            # A resend, and the claim has ended since. The worker hears so after its `ack`.
            lost = Frame(ClaimLost(conversation=command.conversation, claim=held.id))
            asyncio.get_running_loop().call_soon(self._outlet.send, lost)
            held.end()
        return briefed or ack

    async def _written(
        self,
        command: ClaimedWrite,
        held: HeldClaim,
        barrier: Barrier | None,
        pending: Awaitable[Ack],
    ) -> Ack:
        try:
            ack = await pending
            if isinstance(command, c.StartTool):
                # Else a failover could forget the start, and the tool would run again.
                await self._node.store.await_replicas(held.live.key, held.live.head)
            if isinstance(command, c.FinishMessage) and barrier and held.screened:
                held.finished.add(command.id)
                held.screened.begin_message()
            return ack
        except TalkwayError as error:
            if error.code == "refused":
                await held.fail(error, await held.refused_usage() if held.finishing else None)
            raise
        finally:
            if held.finishing is command:
                held.finishing = None
            if barrier:
                held.writer.lift(barrier)
            if _gives_up_claim(command):
                held.leaving = False
            self._finished_command(held)

    def _finished_command(self, held: HeldClaim) -> None:
        held.commands -= 1
        held.written_at = monotonic()


def _gives_up_claim(command: ClaimedWrite) -> bool:
    if isinstance(command, c.FinishMessage):
        return command._ends_run
    return isinstance(command, c.ReleaseRun | c.EndRun)


def _ending_of(command: ClaimedWrite) -> Ending:
    if isinstance(command, c.FinishMessage):
        return command.status
    is_last = isinstance(command, c.EndRun) and command.outcome == "completed"
    return "complete" if is_last else "interrupted"


async def _flush(command: ClaimedWrite, held: HeldClaim, barrier: Barrier) -> ClaimedWrite:
    await _stored(barrier)
    if gap := held.writer.gap:
        await _refuse_if_cut(command, held, gap)
    if isinstance(command, c.FinishMessage) and command.provider_state and held.screened:
        is_as_written = await held.screened.is_as_written(command.status)
        return command if is_as_written else without_provider_state(command)
    return command


async def _refuse_if_cut(command: ClaimedWrite, held: HeldClaim, gap: TalkwayError) -> None:
    if isinstance(command, c.FinishMessage):
        if command.content is None:
            raise gap
        held.replaced_gap = gap
    elif _ending_of(command) == "complete":
        await held.live.sync()
        # What is left of a draft would be stored as a complete message.
        if gap is not held.replaced_gap or held.live.draft.parts:
            raise gap


async def _stored(barrier: Barrier) -> None:
    await asyncio.wait([barrier], timeout=_FLUSH_TIMEOUT_S)
    if not barrier.done():
        raise TalkwayError("unavailable", "The draft isn't stored yet. Resend with the same id.")
