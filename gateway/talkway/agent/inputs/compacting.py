"""Carries compactions out, in tasks of their own, so that no run or socket ends them.

A long history is compacted in pieces from its oldest end. Each is stored as a compaction that the
next builds on, so a failure loses one at most.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import structlog

from talkway.agent.inputs.backlog import Backlog
from talkway.agent.inputs.hosted import Hosted
from talkway.agent.inputs.loader import Loader, Snapshot
from talkway.agent.inputs.summarizer import Summarizer
from talkway.agent.providers import ProviderError
from talkway.base.clock import monotonic
from talkway.base.errors import as_refusal
from talkway.base.tasks import Tasks, through_outages
from talkway.base.traces import carrying
from talkway.context.planning import (
    SMALLEST_PREFIX_TOKENS,
    CompactionPlan,
    first_recent_seq,
    plan_hosted,
    plan_summary,
)
from talkway.context.selection import SelectedInput
from talkway.context.summarizing import SummaryError
from talkway.conversation.compactions import learned_limit, too_slow, unsized_stales
from talkway.conversation.internal import EndCompaction, StartCompaction
from talkway.conversation.state import State
from talkway.hub import Hub, LiveConversation
from talkway_protocol.acks import CompactAck
from talkway_protocol.base import Author, Failure, Usage
from talkway_protocol.context import CompactionFields, CompactionStatus
from talkway_protocol.errors import TalkwayError
from talkway_protocol.settings import CompactionMethod, ContextStrategy
from talkway_store import Key

log = structlog.get_logger()

OVERTAKEN = ("busy", "stale_input")
"""The refusals after which a compaction is planned again."""
_NOTHING_TO_COMPACT = "nothing_to_compact"
_REVISED = ("superseded", "redacted")

_Work = Callable[[list[Usage]], Awaitable[CompactionFields]]
"""Gives the completed compaction, and notes what it spends on the way."""


class _Piece(NamedTuple):
    """A pending compaction."""

    compaction: str
    work: _Work


@dataclass(slots=True)
class _Job:
    """What lasts from one piece to the next."""

    live: LiveConversation
    snapshot: Snapshot
    method: CompactionMethod
    asker: Author | None = None
    backlog: Backlog | None = None
    """Set once the history has turned out longer than a window."""
    largest: int | None = None
    planned: CompactionFields | None = None
    """The newest piece. Its record may differ, if it was stored before it was planned."""
    has_pieces: bool = False

    def now(self) -> Snapshot:
        return replace(self.snapshot, state=self.live.state, rules=self.live.rules, unsent=())


class Compactor:
    def __init__(self, hub: Hub, loader: Loader, summarizer: Summarizer, hosted: Hosted) -> None:
        self._hub = hub
        self._loader = loader
        self._summarizer = summarizer
        self._hosted = hosted
        self._tasks = Tasks()
        self._jobs: dict[Key, asyncio.Task[None]] = {}

    async def stop(self) -> None:
        """What is still pending fails when its lease lapses."""
        await self._tasks.stop()

    def under_way(self, key: Key) -> asyncio.Task[None] | None:
        """Also between two pieces, when the log has none pending."""
        task = self._jobs.get(key)
        return task if task and not task.done() else None

    async def compact(
        self,
        live: LiveConversation,
        snapshot: Snapshot,
        selected: SelectedInput,
        method: CompactionMethod,
    ) -> asyncio.Task[None] | None:
        """None if there is too little to compact. The task raises if a piece fails.

        Refused with one of `OVERTAKEN` if the log has overtaken `selected`.
        """
        job = _Job(live, replace(snapshot, learned=selected.spec.learned), method)
        if selected.has_backlog:  # Even to plan takes a while then, and a turn may not wait.
            return self._spawn(job, None)
        if not (plan := await self._plan(job, snapshot, selected)):
            return None
        return await self._begin(job, snapshot, plan, partial(self._do, job, snapshot, plan))

    async def record(
        self,
        live: LiveConversation,
        snapshot: Snapshot,
        plan: CompactionPlan,
        outcome: CompactionFields,
    ) -> None:
        """Stores a compaction that the provider has made by itself."""

        async def done(spent: list[Usage]) -> CompactionFields:
            return outcome

        job = _Job(live, snapshot, outcome.method)
        await asyncio.shield(await self._begin(job, snapshot, plan, done))

    def carry_out(self, live: LiveConversation, compaction: str, asker: Author) -> None:
        """For one that `compact` started, before anything was planned."""
        snapshot = Snapshot(log=live.log, state=live.state, rules=live.rules)
        job = _Job(live, snapshot, self._hosted.method(snapshot), asker)

        async def plan_and_do(spent: list[Usage]) -> CompactionFields:
            if not (plan := await self._plan(job, snapshot)):
                raise _nothing_to_compact()
            return await self._do(job, snapshot, plan, spent)

        self._spawn(job, _Piece(compaction, plan_and_do))

    async def _begin(
        self, job: _Job, snapshot: Snapshot, plan: CompactionPlan, work: _Work
    ) -> asyncio.Task[None]:
        async def begin() -> asyncio.Task[None]:
            return self._spawn(job, _Piece(await self._start(job, snapshot, plan), work))

        # Shielded, or a cancelled run could leave a pending compaction that nobody works on.
        return await asyncio.shield(self._tasks.spawn(begin()))

    def _spawn(self, job: _Job, first: _Piece | None) -> asyncio.Task[None]:
        def forget(task: asyncio.Task[None]) -> None:
            if self._jobs.get(job.live.key) is task:
                del self._jobs[job.live.key]

        task = self._jobs[job.live.key] = self._tasks.spawn(self._work_through(job, first))
        task.add_done_callback(forget)
        return task

    async def _work_through(self, job: _Job, first: _Piece | None) -> None:
        live = job.live
        with self._hub.holding(live.key):
            piece = first or await self._next(job)
            while piece:
                await self._supervise(job, *piece)
                await live.until(has_ended(piece.compaction))
                ended = _outcome(live.state, piece.compaction)
                goes_on = bool(ended and ended.partial and not ended.error)
                if ended and ended.error and ended.error.code in _REVISED:
                    # The recent messages may be others now.
                    goes_on, job.backlog = job.has_pieces or bool(job.backlog), None
                piece = await self._next(job) if goes_on else None

    async def _next(self, job: _Job) -> _Piece | None:
        """None if too little is left, or another has taken over."""
        while not job.live.state.pending_compaction:
            snapshot = job.now()
            compacts = snapshot.settings.context_strategy is ContextStrategy.COMPACTION
            if not (compacts and (plan := await self._plan(job, snapshot))):
                break
            try:
                compaction = await self._start(job, snapshot, plan)
            except TalkwayError as error:
                if error.code not in OVERTAKEN:
                    raise
            else:
                return _Piece(compaction, partial(self._do, job, snapshot, plan))
        return None

    async def _plan(
        self, job: _Job, snapshot: Snapshot, selected: SelectedInput | None = None
    ) -> CompactionPlan | None:
        """The next piece. None if there is too little to compact."""
        if not (whole := await self._plan_whole(job, snapshot, selected)):
            return None
        is_summary = whole.pending.method == "summary"
        room = self._summarizer.room_for(whole, job.largest) if is_summary else None
        recent = snapshot.state.shared.compactions
        plan = await asyncio.to_thread(
            whole.first_piece, room, learned_limit(recent), unsized_stales(recent)
        )
        job.planned, job.has_pieces = plan.pending, job.has_pieces or bool(plan.pending.partial)
        return plan

    async def _plan_whole(
        self, job: _Job, snapshot: Snapshot, selected: SelectedInput | None
    ) -> CompactionPlan | None:
        if job.method != "hosted-endpoint" or self._hosted.method(snapshot) != job.method:
            job.method = "summary"
        selected = selected or await self._select(job, snapshot)
        is_hosted = job.method == "hosted-endpoint"
        if is_hosted and (plan := await asyncio.to_thread(plan_hosted, selected)):
            return plan
        base = selected.spec.base
        if base and base.provider_state:
            if is_hosted and not (selected.dropped or selected.spec.stretch_end):
                return None
            # A summariser can't build on an opaque item, so it reads what that stood for.
            job.method = "summary"
            selected = await self._select(job, snapshot)
        return await asyncio.to_thread(plan_summary, selected)

    async def _select(self, job: _Job, snapshot: Snapshot) -> SelectedInput:
        if not job.backlog:
            selected = await self._loader.select(snapshot, job.method)
            if not selected.has_backlog:
                return selected
            job.backlog = Backlog(first_recent_seq(selected))
        return await self._loader.select_oldest(snapshot, job.method, job.backlog)

    async def _start(self, job: _Job, snapshot: Snapshot, plan: CompactionPlan) -> str:
        command = StartCompaction(plan.pending, read_at=snapshot.head, asker=job.asker)
        ack = await self._hub.submit(job.live.key, command)
        assert isinstance(ack, CompactAck)
        return ack.compaction

    async def _supervise(self, job: _Job, compaction: str, work: _Work) -> None:
        """Keeps the lease, and stops the work once the compaction has ended in any way."""
        live = job.live
        with self._hub.renewing(live.key, compaction):
            working = self._tasks.spawn(self._conclude(job, compaction, work))
            ended = self._tasks.spawn(live.until(has_ended(compaction)))
            try:
                await asyncio.wait([working, ended], return_when=asyncio.FIRST_COMPLETED)
            finally:
                working.cancel()
                ended.cancel()

    async def _conclude(self, job: _Job, compaction: str, work: _Work) -> None:
        live = job.live
        pending, began = live.state.pending_compaction, monotonic()
        if pending is None or pending.id != compaction:
            return
        spent: list[Usage] = []

        async def end(fields: CompactionFields) -> None:
            duration_ms = round((monotonic() - began) * 1000)
            fields = fields.model_copy(update={"duration_ms": duration_ms, "usage": _total(spent)})
            command = EndCompaction(compaction, fields)
            await through_outages(lambda: self._hub.submit(live.key, command))

        try:
            with carrying(live.state.compaction_trace):
                await end(await work(spent))
        except Exception as error:
            failure = _failure(error)
            log.warning("compaction_failed", conversation=live.key.conversation, code=failure.code)
            sizes = (job.planned or pending).model_dump(include={"piece_tokens", "piece_limit"})
            failed = pending.model_copy(
                update={"status": CompactionStatus.FAILED, "error": failure, **sizes}
            )
            with contextlib.suppress(TalkwayError):  # it has ended in another way
                await end(too_slow(failed) if _has_timed_out(error) else failed)

    async def _do(
        self, job: _Job, snapshot: Snapshot, plan: CompactionPlan, spent: list[Usage]
    ) -> CompactionFields:
        if plan.pending.method == "hosted-endpoint":
            try:
                return await self._hosted.compact(snapshot, plan, spent)
            except ProviderError as error:
                if error.code == "hosted_unsupported":
                    self._hosted.refused(snapshot)
                elif error.code != "context_too_long":
                    raise
            job.method = "summary"
            if not (fallback := await self._plan(job, snapshot)):
                raise _nothing_to_compact()
            plan = fallback
        done = await self._summarizer.summarize(plan, job.largest, spent)
        job.largest = done.largest
        return await asyncio.to_thread(lambda: plan.up_to(done.groups).summarized(done.summary))


def has_ended(compaction: str) -> Callable[[State], bool]:
    return lambda state: not state.pending_compaction or state.pending_compaction.id != compaction


def _outcome(state: State, compaction: str) -> CompactionFields | None:
    """Raises if it has failed in a way that a waiting turn must hear of."""
    ended = next((each for each in state.shared.compactions if each.id == compaction), None)
    error = ended and ended.error
    # After an edit or a redaction the input is another, and may need no compaction.
    if error and error.code not in (*_REVISED, _NOTHING_TO_COMPACT):
        message = f"The conversation couldn't be compacted. {error.message}"
        raise TalkwayError("compaction_failed", message, compaction=compaction)
    return ended


def _has_timed_out(error: Exception) -> bool:
    """Its code is that of any outage, which says nothing about the size of a piece."""
    return isinstance(error, ProviderError) and isinstance(error.__context__, TimeoutError)


def _nothing_to_compact() -> TalkwayError:
    message = f"Under {SMALLEST_PREFIX_TOKENS} tokens precede the recent messages."
    return TalkwayError(_NOTHING_TO_COMPACT, message)


def _failure(error: Exception) -> Failure:
    if isinstance(error, ProviderError):
        return Failure(code=error.code, message=error.message, detail=error.detail)
    if isinstance(error, SummaryError):
        return Failure(code="bad_summary", message=str(error))
    refusal = as_refusal(error)
    return Failure(code=refusal.code, message=refusal.message)


def _total(spent: list[Usage]) -> Usage | None:
    if not spent:
        return None
    return Usage(
        prompt_tokens=sum(usage.prompt_tokens for usage in spent),
        completion_tokens=sum(usage.completion_tokens for usage in spent),
        cached_tokens=sum(usage.cached_tokens or 0 for usage in spent) or None,
    )
