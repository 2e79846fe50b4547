"""Runs compactions and stores them, in tasks of their own, so that no run or socket ends them.

A long history is compacted in pieces from its oldest end. Each is stored as a compaction that the
next builds on, so a failure loses one at most.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import structlog

from talkway.agent.inputs.compaction_job import NOTHING_TO_COMPACT, CompactionJob
from talkway.agent.inputs.hosted import Hosted
from talkway.agent.inputs.loader import Loader, Snapshot
from talkway.agent.inputs.summarizer import Summarizer
from talkway.agent.providers import ProviderError, ProviderTimeout
from talkway.base.clock import monotonic
from talkway.base.errors import as_refusal
from talkway.base.tasks import Tasks, through_outages
from talkway.base.traces import carrying
from talkway.context.planning import CompactionPlan
from talkway.context.selection import SelectedInput
from talkway.context.summarizing import SummaryError
from talkway.conversation.compactions import too_slow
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
_REVISED = ("superseded", "redacted")
"""The failures of a compaction that an edit or a redaction has ended."""

_Work = Callable[[list[Usage]], Awaitable[CompactionFields]]
"""Gives the completed compaction, and notes what it spends on the way."""


class _Piece(NamedTuple):
    """A pending compaction."""

    compaction: str
    work: _Work


class Compactor:
    def __init__(self, hub: Hub, loader: Loader, summarizer: Summarizer, hosted: Hosted) -> None:
        self._hub = hub
        self._hosted = hosted
        self._new_job = partial(CompactionJob, loader, summarizer, hosted)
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
        job = self._new_job(live, replace(snapshot, learned=selected.spec.learned), method)
        if selected.has_backlog:  # Planning is then slow too, so it goes into the task.
            return self._spawn(job, None)
        if not (plan := await job.plan(snapshot, selected)):
            return None
        return await self._begin(job, snapshot, plan, partial(job.compact, snapshot, plan))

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

        job = self._new_job(live, snapshot, outcome.method)
        await asyncio.shield(await self._begin(job, snapshot, plan, done))

    def carry_out(self, live: LiveConversation, compaction: str, asker: Author) -> None:
        """For one that the command `compact` has stored as pending, with no plan yet."""
        snapshot = Snapshot.of(live)
        job = self._new_job(live, snapshot, self._hosted.method(snapshot), asker)
        self._spawn(job, _Piece(compaction, partial(job.compact, snapshot, None)))

    async def _begin(
        self, job: CompactionJob, snapshot: Snapshot, plan: CompactionPlan, work: _Work
    ) -> asyncio.Task[None]:
        async def begin() -> asyncio.Task[None]:
            return self._spawn(job, _Piece(await self._start(job, snapshot, plan), work))

        # Shielded, or a cancelled run could leave a pending compaction that nobody works on.
        return await asyncio.shield(self._tasks.spawn(begin()))

    def _spawn(self, job: CompactionJob, first: _Piece | None) -> asyncio.Task[None]:
        def forget(task: asyncio.Task[None]) -> None:
            if self._jobs.get(job.live.key) is task:
                del self._jobs[job.live.key]

        task = self._jobs[job.live.key] = self._tasks.spawn(self._work_through(job, first))
        task.add_done_callback(forget)
        return task

    async def _work_through(self, job: CompactionJob, first: _Piece | None) -> None:
        live = job.live
        with self._hub.holding(live.key):
            piece = first or await self._next(job)
            while piece:
                await self._supervise(job, *piece)
                await live.until(has_ended(piece.compaction))
                ended = _outcome(live.state, piece.compaction)
                goes_on = bool(ended and ended.partial and not ended.error)
                if ended and ended.error and ended.error.code in _REVISED:
                    goes_on = job.is_long
                    job.note_revision()
                piece = await self._next(job) if goes_on else None

    async def _next(self, job: CompactionJob) -> _Piece | None:
        """Starts the next piece. None if too little is left, or another compaction is pending."""
        while not job.live.state.pending_compaction:
            snapshot = job.current_snapshot()
            compacts = snapshot.settings.context_strategy is ContextStrategy.COMPACTION
            if not (compacts and (plan := await job.plan(snapshot))):
                break
            try:
                compaction = await self._start(job, snapshot, plan)
            except TalkwayError as error:
                if error.code not in OVERTAKEN:
                    raise
            else:
                return _Piece(compaction, partial(job.compact, snapshot, plan))
        return None

    async def _start(self, job: CompactionJob, snapshot: Snapshot, plan: CompactionPlan) -> str:
        command = StartCompaction(plan.pending, read_at=snapshot.head, asker=job.asker)
        ack = await self._hub.submit(job.live.key, command)
        assert isinstance(ack, CompactAck)
        return ack.compaction

    async def _supervise(self, job: CompactionJob, compaction: str, work: _Work) -> None:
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

    async def _conclude(self, job: CompactionJob, compaction: str, work: _Work) -> None:
        """Does the work, and stores its outcome or its failure."""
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
                await end(too_slow(failed) if isinstance(error, ProviderTimeout) else failed)


def has_ended(compaction: str) -> Callable[[State], bool]:
    return lambda state: not state.pending_compaction or state.pending_compaction.id != compaction


def _outcome(state: State, compaction: str) -> CompactionFields | None:
    """Raises if it has failed in a way that a waiting turn must hear of."""
    ended = next((each for each in state.shared.compactions if each.id == compaction), None)
    error = ended and ended.error
    # After an edit or a redaction the input is another, and may need no compaction.
    if error and error.code not in (*_REVISED, NOTHING_TO_COMPACT):
        message = f"The conversation couldn't be compacted. {error.message}"
        raise TalkwayError("compaction_failed", message, compaction=compaction)
    return ended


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
