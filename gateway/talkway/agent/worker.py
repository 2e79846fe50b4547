"""The built-in agent: a worker like any other, whose session has no socket."""

import asyncio
from functools import partial

from talkway.agent.claimed import Claimed
from talkway.agent.run import Runner
from talkway.base.ids import random_id
from talkway.base.tasks import Tasks, through_outages
from talkway.base.traces import carrying
from talkway.conversation.actor import Actor
from talkway.conversation.rules import BUILT_IN_WORKER
from talkway.hub import Frame, Hub, NoOutlet, Session
from talkway_protocol.acks import ClaimAck
from talkway_protocol.commands import ClaimRun, ReleaseRun
from talkway_protocol.frames import ClaimLost
from talkway_protocol.slots import Person, Slots
from talkway_store import Key

_RELEASE_S = 3


class _Stop(NoOutlet):
    """Cancels the work on a claim when the hub says that it is lost."""

    work: asyncio.Task[None] | None = None

    def send(self, frame: Frame) -> None:
        if isinstance(frame.body, ClaimLost):
            self.stop()

    def close(self, code: int, reason: str = "") -> None:
        self.stop()

    def stop(self) -> None:
        if self.work:
            self.work.cancel()


class BuiltInAgent:
    def __init__(self, hub: Hub, tasks: Tasks, runner: Runner, max_concurrent: int) -> None:
        self._hub = hub
        self._tasks = tasks
        self._runner = runner
        self._slots: Slots[tuple[Key, str]] = Slots(max_concurrent)
        self._claiming: set[tuple[Key, str]] = set()
        self._runs: dict[asyncio.Task[None], _Stop] = {}
        self._draining = False

    @property
    def active_runs(self) -> int:
        return len(self._runs)

    @property
    def takes_runs(self) -> bool:
        return not self._draining

    def offer(self, key: Key, run: str, principal: str) -> None:
        if (key, run) not in self._claiming:
            self._slots.add(Person(key.tenant, principal), key.conversation, (key, run))
            self._fill_slots()

    async def drain(self, patience_s: float) -> None:
        """Lets each run finish its step and pass on. After `patience_s` the step is cut short."""
        self._draining = True
        if self._runs:
            await asyncio.wait(self._runs, timeout=patience_s)
        for stop in self._runs.values():
            stop.stop()
        if self._runs:
            await asyncio.wait(self._runs, timeout=_RELEASE_S)

    def _fill_slots(self) -> None:
        while not self._draining and (taken := self._slots.take()):
            person, (key, run) = taken
            self._claiming.add((key, run))
            stop = _Stop()
            with carrying(None):  # The offer may come from another conversation's commit.
                task = self._tasks.spawn(self._take(key, run, stop))
            self._runs[task] = stop
            task.add_done_callback(partial(self._free_slot, person))

    def _free_slot(self, person: Person, task: asyncio.Task[None]) -> None:
        del self._runs[task]
        self._slots.release(person)
        if not task.cancelled():  # Else the node is stopping.
            self._fill_slots()

    async def _take(self, key: Key, run: str, stop: _Stop) -> None:
        session = self._hub.session(
            Actor(id=BUILT_IN_WORKER, role="agent", tenant=key.tenant), stop
        )
        try:
            with self._hub.holding(key) as live:
                claimed = Claimed(session, live, await self._claim(session, key, run))
                await self._work(claimed, stop)
        finally:
            session.close()

    async def _claim(self, session: Session, key: Key, run: str) -> ClaimAck:
        command = ClaimRun(id=random_id(), conversation=key.conversation, run=run)
        try:
            ack = await through_outages(lambda: session.call(command))
        finally:
            self._claiming.discard((key, run))
        assert isinstance(ack, ClaimAck)
        return ack

    async def _work(self, claimed: Claimed, stop: _Stop) -> None:
        work = self._runner.advance(claimed, must_pause=lambda: self._draining)
        stop.work = self._tasks.spawn(work)
        await asyncio.wait([stop.work])
        claim = claimed.live.state.claim
        cut_short = stop.work.cancelled() and claim and claim.id == claimed.id
        if cut_short or claimed.id == claimed.live.void_claim:
            await claimed.send(ReleaseRun)
