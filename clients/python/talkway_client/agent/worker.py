"""Takes offers, and drives each run that it wins.

claim ──> run the ready tools ──> anything waits for people? ── yes ──> release
                 ^                            │ no
                 └── it called or asked ── one turn ── it did neither ──> end
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterable

from talkway_client.agent.claim import Claim
from talkway_client.agent.run import Run
from talkway_client.agent.tools import Call, Tool
from talkway_client.conversation import Conversation
from talkway_client.errors import RunFailed
from talkway_client.session import Session
from talkway_client.subscription import Subscription
from talkway_client.wire import build, log
from talkway_protocol.acks import ClaimAck, WriteAck
from talkway_protocol.base import Failure
from talkway_protocol.commands import ClaimRun, EndRun
from talkway_protocol.errors import TalkwayError
from talkway_protocol.frames import Offer, ServerFrame
from talkway_protocol.slots import Person, Slots

Turn = Callable[[Run], Awaitable[object]]


class _Offers(Subscription[Offer]):
    def __init__(self, session: Session, agent: str) -> None:
        super().__init__(session, f"runs/{agent}")
        self.by_run: dict[str, Offer] = {}

    def _subscribed(self) -> None:
        self._replaying = False

    def _apply(self, frame: ServerFrame) -> None:
        self._replaying = False
        if isinstance(frame, Offer):
            self.by_run[frame.run] = frame


class Worker:
    def __init__(
        self,
        session: Session,
        agent: str,
        turn: Turn,
        tools: Iterable[Tool] | None,
        concurrency: int,
        tool_timeout: float,
    ) -> None:
        if concurrency < 1:
            raise ValueError("concurrency must be 1 or more")
        self._session = session
        self._turn = turn
        self._tools = None if tools is None else {tool.__name__: tool for tool in tools}
        self._slots: Slots[Offer] = Slots(concurrency)
        self._tool_timeout = tool_timeout
        self._offers = _Offers(session, agent)
        self._working: dict[str, asyncio.Task[None]] = {}
        self._stopping = False

    async def serve(self) -> None:
        """Answers runs until `stop`. If it is cancelled, other workers get the runs in hand."""
        if self._offers.channel in self._session.receivers:
            raise RuntimeError(f"this client has a worker on {self._offers.channel} already")
        try:
            async with await self._offers._open():
                while isinstance(
                    taken := await self._offers.until(self._next, timeout=None), tuple
                ):
                    person, offer = taken
                    self._working[offer.run] = asyncio.create_task(self._work(offer, person))
            if self._working:
                await asyncio.wait(self._working.values())
        finally:
            await self._abandon()

    def stop(self) -> None:
        """Takes no more runs. `serve` returns when those in hand have ended or wait for people."""
        self._stopping = True
        self._offers._notify()

    def _next(self) -> tuple[Person, Offer] | bool:
        if self._stopping:
            return True
        # A run can be offered again before the task that released it is done.
        for run in [run for run in self._offers.by_run if run not in self._working]:
            offer = self._offers.by_run.pop(run)
            # An older gateway names nobody, and each run then counts as another person's.
            self._slots.add(Person("", offer.principal or run), offer.conversation, offer)
        return self._slots.take() or False

    async def _abandon(self) -> None:
        if tasks := list(self._working.values()):
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            # The gateway would renew their leases for as long as this socket lives.
            self._session.connection.drop()

    async def _work(self, offer: Offer, person: Person) -> None:
        try:
            await self._claim_and_drive(offer)
        except TalkwayError as error:
            if error.code not in ("run_taken", "run_ended", "claim_lost", "closed"):
                log.warning("Left run %s of %s: %s", offer.run, offer.conversation, error)
        finally:
            del self._working[offer.run]
            self._slots.release(person)
            self._offers._notify()

    async def _claim_and_drive(self, offer: Offer) -> None:
        command = build(ClaimRun, conversation=offer.conversation, run=offer.run)
        granted = await self._session.outbox.request(command, ClaimAck)
        if granted.principal is None:
            return  # The ack came only after a reconnect, and the claim has lapsed meanwhile.
        claim = Claim(self._session, offer, granted, on_lost=self._working[offer.run].cancel)
        with contextlib.closing(claim):
            try:
                conversation = Conversation(self._session, offer.conversation)
                run = Run(
                    offer.run, conversation, claim, granted.principal, granted, self._tool_timeout
                )
                await self._drive(run, claim)
            except Exception as error:
                if not (isinstance(error, TalkwayError) and error.code == "claim_lost"):
                    log.exception("Run %s of %s failed", offer.run, offer.conversation)
                    await claim.request(EndRun, WriteAck, outcome="failed", error=_failure(error))

    async def _drive(self, run: Run, claim: Claim) -> None:
        while True:
            if self._tools is not None:
                await self._run_tools(run, self._tools)
            if run._must_wait:
                await run._release()
                return
            await self._turn(run)
            if not await run._end_turn():
                await claim.request(EndRun, WriteAck, outcome="completed")
                return

    async def _run_tools(self, run: Run, tools: dict[str, Tool]) -> None:
        async with asyncio.TaskGroup() as group:
            for call in run.calls:
                if call.status == "ready":
                    group.create_task(run.execute(call, tools.get(call.name, _no_such_tool)))


async def _no_such_tool(call: Call, **_: object) -> None:
    raise LookupError(f"there is no tool named {call.name}")


def _failure(error: BaseException) -> Failure:
    match error:
        case BaseExceptionGroup():
            return _failure(error.exceptions[0])
        case RunFailed() | TalkwayError():
            return Failure(code=error.code, message=error.message)
        case _:
            # An exception's text may hold anything, so users get none of it.
            detail = ascii(error)[:2000]
            return Failure(code="agent_error", message="The agent failed.", detail=detail)
