"""A session's commands as a worker. The built-in agent and a user's own both come through here."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from functools import partial

from talkway.base.clock import monotonic
from talkway.conversation.actor import AGENTS, Actor
from talkway.conversation.claims import claim_lost, holds
from talkway.hub.commits.committer import Committers
from talkway.hub.node import Node
from talkway.hub.outlet import Frame, Outlet
from talkway.hub.workers.claims import HeldClaim
from talkway.hub.workers.drafts import Barrier, Tick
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
        self._tick = tick
        self._actor = actor
        self._outlet = outlet
        self._lane = lane
        self._held: dict[tuple[str, str], HeldClaim] = {}
        self._closed = False

    def write_draft(
        self, conversation: str, claim: str, chunk: int, part_type: DraftPartType, text: str
    ) -> None:
        held = self._held.get((conversation, claim)) or self._hold(conversation, claim)
        held.written_at = monotonic()
        held.writer.write(chunk, part_type, text)

    def continue_draft(
        self, conversation: str, claim: str, chunk: int, part_type: DraftPartType, text: str
    ) -> bool:
        """`write_draft`, only where nothing can refuse it. False if it hasn't been taken."""
        held = self._held.get((conversation, claim))
        if held is None or not held.writer.expects(chunk):
            return False
        self.write_draft(conversation, claim, chunk, part_type, text)
        return True

    def claim(self, command: c.ClaimRun) -> Awaitable[Ack]:
        return self._briefed(command, self._committers.submit(self._actor, command, self._lane))

    def write(self, command: ClaimedWrite) -> Awaitable[Ack]:
        held = self._hold(command.conversation, command.claim)
        closes_draft = isinstance(command, c.FinishMessage | c.ReleaseRun | c.EndRun)
        barrier = held.writer.barrier() if closes_draft else None
        is_behind = barrier and (not barrier.done() or held.writer.gap)
        flush = partial(_flush, command, held, barrier) if barrier and is_behind else None
        held.commands += 1
        held.leaving |= isinstance(command, c.ReleaseRun | c.EndRun)
        ack = self._committers.submit(self._actor, command, self._lane, flush)
        return self._written(command, held, barrier, ack)

    async def model_input(self, command: c.GetModelInput) -> ModelInputAck:
        held = self._hold(command.conversation, command.claim)
        held.commands += 1
        try:
            with self._node.conversations.holding(held.live.key) as live:
                await live.sync()
                self._actor.require_access(command.conversation, live.state.owner)
                if not holds(live.state, self._actor, command.claim):
                    raise claim_lost()
                inputs = self._node.ports.inputs
                return ModelInputAck(input=await inputs.model_input(live, command.claim))
        finally:
            self._finished_command(held)

    def change_actor(self, actor: Actor) -> None:
        self._actor = actor
        for held in list(self._held.values()):
            held.recheck(actor)

    async def flush(self) -> None:
        """Returns once every chunk that came so far is stored or refused."""
        barriers = [(held, held.writer.barrier()) for held in self._held.values()]
        try:
            for _, barrier in barriers:
                await _stored(barrier)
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

    def _hold(self, conversation: str, claim: str) -> HeldClaim:
        name = (conversation, claim)
        if name not in self._held:
            self._actor.require_role(AGENTS, "Writing under a claim")
            if self._closed:
                raise TalkwayError("unavailable", "The worker's connection has closed.")
            unverified = sum(not held.verified for held in self._held.values())
            if unverified >= self._node.limits.unanswered_commands:
                raise TalkwayError("rate_limited", "Too many claims are being picked up.")
            key = Key(self._actor.tenant, conversation)
            self._held[name] = HeldClaim(
                self._node,
                self._tick,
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
        held = self._hold(command.conversation, ack.claim)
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
            return ack
        finally:
            if barrier:
                held.writer.lift(barrier)
            if isinstance(command, c.ReleaseRun | c.EndRun):
                held.leaving = False
            self._finished_command(held)

    def _finished_command(self, held: HeldClaim) -> None:
        held.commands -= 1
        held.written_at = monotonic()


async def _flush(command: ClaimedWrite, held: HeldClaim, barrier: Barrier) -> None:
    await _stored(barrier)
    if not (gap := held.writer.gap):
        return
    if isinstance(command, c.FinishMessage):
        if command.content is None:
            raise gap
        held.replaced_gap = gap
    elif isinstance(command, c.EndRun) and command.outcome == "completed":
        await held.live.sync()
        # What is left of a draft would be stored as a complete message.
        if gap is not held.replaced_gap or held.live.draft.parts:
            raise gap


async def _stored(barrier: Barrier) -> None:
    await asyncio.wait([barrier], timeout=_FLUSH_TIMEOUT_S)
    if not barrier.done():
        raise TalkwayError("unavailable", "The draft isn't stored yet. Resend with the same id.")
