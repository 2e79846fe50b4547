"""Carries compactions out. Each is a task of its own, so that no run or socket ends it."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

import structlog

from talkway.agent.inputs.hosted import Hosted
from talkway.agent.inputs.loader import Loader, Snapshot
from talkway.agent.inputs.summarizer import Summarizer
from talkway.agent.providers import ProviderError
from talkway.base.clock import monotonic
from talkway.base.errors import as_refusal
from talkway.base.tasks import Tasks, through_outages
from talkway.context.planning import (
    SMALLEST_PREFIX_TOKENS,
    CompactionPlan,
    plan_hosted,
    plan_summary,
)
from talkway.context.selection import SelectedInput
from talkway.context.summarizing import SummaryError
from talkway.conversation.internal import EndCompaction, StartCompaction
from talkway.conversation.state import State
from talkway.hub import Hub, LiveConversation
from talkway_protocol.acks import CompactAck
from talkway_protocol.base import Failure, Usage
from talkway_protocol.context import CompactionFields, CompactionStatus
from talkway_protocol.errors import TalkwayError
from talkway_protocol.settings import CompactionMethod

log = structlog.get_logger()

NOTHING_TO_COMPACT = "nothing_to_compact"

_Work = Callable[[list[Usage]], Awaitable[CompactionFields]]
"""Gives the completed compaction, and notes what it spends on the way."""


class Compactor:
    def __init__(self, hub: Hub, loader: Loader, summarizer: Summarizer, hosted: Hosted) -> None:
        self._hub = hub
        self._loader = loader
        self._summarizer = summarizer
        self._hosted = hosted
        self._tasks = Tasks()

    async def stop(self) -> None:
        """What is still pending fails when its lease lapses."""
        await self._tasks.stop()

    async def plan(
        self, snapshot: Snapshot, selected: SelectedInput, method: CompactionMethod
    ) -> CompactionPlan | None:
        """None if there is too little to compact."""
        if method == "hosted-endpoint" and (plan := await asyncio.to_thread(plan_hosted, selected)):
            return plan
        base = selected.spec.base
        if base and base.provider_state:
            if method == "hosted-endpoint" and not selected.dropped:
                return None
            # A summariser can't build on an opaque item, so it reads what that stood for.
            selected = await self._loader.select(snapshot, "summary")
        return await asyncio.to_thread(plan_summary, selected)

    async def start(self, live: LiveConversation, snapshot: Snapshot, plan: CompactionPlan) -> str:
        """Returns its id. Refused with `busy` or `stale_input` if the log has overtaken `plan`."""
        return await self._start(
            live, snapshot, plan, lambda spent: self._do(snapshot, plan, spent)
        )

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

        await live.until(has_ended(await self._start(live, snapshot, plan, done)))

    def carry_out(self, live: LiveConversation, compaction: str) -> None:
        """For one that `compact` started, before anything was planned."""

        async def plan_and_do(spent: list[Usage]) -> CompactionFields:
            snapshot = Snapshot(log=live.log, state=live.state, rules=live.rules)
            method = self._hosted.method(snapshot)
            plan = await self.plan(snapshot, await self._loader.select(snapshot, method), method)
            if plan is None:
                raise _nothing_to_compact()
            return await self._do(snapshot, plan, spent)

        self._tasks.spawn(self._supervise(live, compaction, plan_and_do))

    async def _start(
        self, live: LiveConversation, snapshot: Snapshot, plan: CompactionPlan, work: _Work
    ) -> str:
        async def start() -> str:
            command = StartCompaction(plan.pending, read_at=snapshot.head)
            ack = await self._hub.submit(live.key, command)
            assert isinstance(ack, CompactAck)
            self._tasks.spawn(self._supervise(live, ack.compaction, work))
            return ack.compaction

        # Shielded, or a cancelled run could leave a pending compaction that nobody works on.
        return await asyncio.shield(self._tasks.spawn(start()))

    async def _supervise(self, live: LiveConversation, compaction: str, work: _Work) -> None:
        """Keeps the lease, and stops the work once the compaction has ended in any way."""
        with self._hub.holding(live.key), self._hub.renewing(live.key, compaction):
            working = self._tasks.spawn(self._conclude(live, compaction, work))
            ended = self._tasks.spawn(live.until(has_ended(compaction)))
            try:
                await asyncio.wait([working, ended], return_when=asyncio.FIRST_COMPLETED)
            finally:
                working.cancel()
                ended.cancel()

    async def _conclude(self, live: LiveConversation, compaction: str, work: _Work) -> None:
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
            await end(await work(spent))
        except Exception as error:
            failure = _failure(error)
            log.warning("compaction_failed", conversation=live.key.conversation, code=failure.code)
            with contextlib.suppress(TalkwayError):  # it has ended in another way
                await end(
                    pending.model_copy(update={"status": CompactionStatus.FAILED, "error": failure})
                )

    async def _do(
        self, snapshot: Snapshot, plan: CompactionPlan, spent: list[Usage]
    ) -> CompactionFields:
        if plan.pending.method == "hosted-endpoint":
            try:
                return await self._hosted.compact(snapshot, plan, spent)
            except ProviderError as error:
                if error.code == "hosted_unsupported":
                    self._hosted.refused(snapshot)
                elif error.code != "context_too_long":
                    raise
            readable = await self._loader.select(snapshot, "summary")
            if not (fallback := await asyncio.to_thread(plan_summary, readable)):
                raise _nothing_to_compact()
            plan = fallback
        summary = await self._summarizer.summarize(plan, spent)
        return await asyncio.to_thread(plan.summarized, summary)


def has_ended(compaction: str) -> Callable[[State], bool]:
    return lambda state: not state.pending_compaction or state.pending_compaction.id != compaction


def _nothing_to_compact() -> TalkwayError:
    message = f"Under {SMALLEST_PREFIX_TOKENS} tokens precede the recent messages."
    return TalkwayError(NOTHING_TO_COMPACT, message)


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
