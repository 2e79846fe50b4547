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
from talkway_client.wire import log
from talkway_protocol.acks import ClaimAck, WriteAck
from talkway_protocol.base import Failure
from talkway_protocol.commands import ClaimRun, EndRun, ReleaseRun
from talkway_protocol.current_span import as_current_span
from talkway_protocol.errors import TalkwayError
from talkway_protocol.frames import Offer, ServerFrame
from talkway_protocol.slots import Person, Slots

Turn = Callable[[Run], Awaitable[object]]
_RunKey = tuple[str | None, str, str]

_GATEWAYS_STOPS = ("claim_lost", "refused", "budget_exceeded", "too_many_handovers")
"""The gateway has stopped the run, and the worker is not at fault."""


class _Offers(Subscription[Offer]):
    def __init__(self, session: Session, agent: str) -> None:
        super().__init__(session, f"runs/{agent}")
        self.by_run: dict[_RunKey, Offer] = {}

    def _subscribed(self) -> None:
        self._replaying = False

    def _apply(self, frame: ServerFrame) -> None:
        self._replaying = False
        if isinstance(frame, Offer):
            self.by_run[_key(frame)] = frame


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
        self._working: dict[_RunKey, asyncio.Task[None]] = {}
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
                    self._working[_key(offer)] = asyncio.create_task(self._work(offer, person))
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
        for key in [key for key in self._offers.by_run if key not in self._working]:
            offer = self._offers.by_run.pop(key)
            # An older gateway names nobody, and each run then counts as another person's.
            person = Person(offer.tenant or "", offer.principal or offer.run)
            self._slots.add(person, offer.conversation, offer)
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
                log.warning("Left %s: %s", _described(offer), error)
        finally:
            del self._working[_key(offer)]
            self._slots.release(person)
            self._offers._notify()

    async def _claim_and_drive(self, offer: Offer) -> None:
        # An older gateway refuses `tenant`, and a reconnect may lead to one.
        own = self._session.connection.welcome.tenant or ""
        tenant = None if offer.tenant == own else offer.tenant
        conversation = Conversation(self._session, offer.conversation, tenant)
        # A run keeps its id through a handover, so an old offer could claim another agent's.
        agent = offer.agent if self._session.connection.is_past_first_release else None
        command = conversation._build(ClaimRun, run=offer.run, agent=agent)
        granted = await self._session.outbox.request(command, ClaimAck)
        if granted.principal is None:
            return  # A budget has failed the run, or the claim lapsed during a reconnect.
        claim = Claim(conversation, offer.run, granted, on_lost=self._working[_key(offer)].cancel)
        with contextlib.closing(claim), as_current_span(granted.traceparent):
            try:
                run = Run(
                    offer, conversation, claim, granted.principal, granted, self._tool_timeout
                )
                await self._drive(run, claim)
            except Exception as error:
                cause = _first_of(error)
                stop = cause.code if isinstance(cause, TalkwayError) else None
                if stop == "stale_input":  # The next claim takes the turn again.
                    await claim.request(ReleaseRun, WriteAck)
                    return
                if stop not in _GATEWAYS_STOPS:
                    log.exception("Failed %s", _described(offer))
                if stop != "claim_lost":
                    await claim.request(EndRun, WriteAck, outcome="failed", error=_failure(cause))

    async def _drive(self, run: Run, claim: Claim) -> None:
        while True:
            if self._tools is not None:
                await self._run_tools(run, self._tools)
            if run._must_wait:
                await run._release()
                return
            await run._begin_turn()
            await self._turn(run)
            if not await run._end_turn():
                await claim.request(EndRun, WriteAck, outcome="completed")
                return

    async def _run_tools(self, run: Run, tools: dict[str, Tool]) -> None:
        async with asyncio.TaskGroup() as group:
            for call in run.calls:
                if call.status == "ready":
                    group.create_task(run._run_tool(call, tools.get(call.name, _no_such_tool)))


async def _no_such_tool(call: Call, **_: object) -> None:
    raise LookupError(f"there is no tool named {call.name}")


def _key(offer: Offer) -> _RunKey:
    """A client chooses a regenerated run's id, so that alone may repeat."""
    return offer.tenant, offer.conversation, offer.run


def _described(offer: Offer) -> str:
    return f"run {offer.run} of {offer.conversation}" + (
        f" in {offer.tenant}" if offer.tenant else ""
    )


def _first_of(error: BaseException) -> BaseException:
    return _first_of(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _failure(error: BaseException) -> Failure:
    match error:
        case RunFailed() | TalkwayError():
            return Failure(code=error.code, message=error.message)
        case _:
            # An exception's text may hold anything, so users get none of it.
            detail = ascii(error)[:2000]
            return Failure(code="agent_error", message="The agent failed.", detail=detail)
