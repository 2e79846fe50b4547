"""Plans a history's compaction piece by piece, and has a model do each piece. It stores nothing."""

import asyncio
from dataclasses import dataclass, replace

from talkway.agent.inputs.backlog import Backlog
from talkway.agent.inputs.hosted import Hosted
from talkway.agent.inputs.loader import Loader, Snapshot
from talkway.agent.inputs.summarizer import Summarizer
from talkway.agent.providers import ProviderError
from talkway.context.planning import (
    SMALLEST_PREFIX_TOKENS,
    CompactionPlan,
    first_recent_seq,
    plan_hosted,
    plan_summary,
)
from talkway.context.selection import SelectedInput
from talkway.conversation.compactions import learned_limit, unsized_stales
from talkway.hub import LiveConversation
from talkway_protocol.base import Author, Usage
from talkway_protocol.context import CompactionFields
from talkway_protocol.errors import TalkwayError
from talkway_protocol.settings import CompactionMethod

NOTHING_TO_COMPACT = "nothing_to_compact"


@dataclass(slots=True)
class CompactionJob:
    """It keeps what one piece learns for the next."""

    loader: Loader
    summarizer: Summarizer
    hosted: Hosted
    live: LiveConversation
    snapshot: Snapshot
    """As the job began."""
    method: CompactionMethod
    """It falls back to `summary` for good once the provider can't compact."""
    asker: Author | None = None
    """Who sent `compact`, if anyone did."""
    planned: CompactionFields | None = None
    """The newest piece. Its record lacks the sizes if `compact` stored it before it was planned."""
    _backlog: Backlog | None = None
    """Set once the history has turned out too long to read at once."""
    _request_tokens: int | None = None
    """The most that the summariser takes, as far as its refusals have shown."""
    _has_pieces: bool = False

    @property
    def is_long(self) -> bool:
        """Whether the history has turned out to need more than one piece."""
        return self._has_pieces or self._backlog is not None

    def current_snapshot(self) -> Snapshot:
        return replace(self.snapshot, state=self.live.state, rules=self.live.rules, unsent=())

    def note_revision(self) -> None:
        """An edit or a redaction may have changed which messages are the recent ones."""
        self._backlog = None

    async def plan(
        self, snapshot: Snapshot, selected: SelectedInput | None = None
    ) -> CompactionPlan | None:
        """The next piece. None if there is too little to compact."""
        if not (whole := await self._plan_whole(snapshot, selected)):
            return None
        is_summary = whole.pending.method == "summary"
        room = self.summarizer.room_for(whole, self._request_tokens) if is_summary else None
        recent = snapshot.state.shared.compactions
        plan = await asyncio.to_thread(
            whole.first_piece, room, learned_limit(recent), unsized_stales(recent)
        )
        self.planned = plan.pending
        self._has_pieces |= bool(plan.pending.partial)
        return plan

    async def compact(
        self, snapshot: Snapshot, plan: CompactionPlan | None, spent: list[Usage]
    ) -> CompactionFields:
        """Does a piece, and plans it first if need be. Adds to `spent` even if it then raises."""
        plan = plan or await self._require_plan(snapshot)
        if plan.pending.method == "hosted-endpoint":
            try:
                return await self.hosted.compact(snapshot, plan, spent)
            except ProviderError as error:
                if error.code == "hosted_unsupported":
                    self.hosted.refused(snapshot)
                elif error.code != "context_too_long":
                    raise
            self.method = "summary"
            plan = await self._require_plan(snapshot)
        done = await self.summarizer.summarize(plan, self._request_tokens, spent)
        self._request_tokens = done.request_tokens
        return await asyncio.to_thread(lambda: plan.up_to(done.groups).summarized(done.summary))

    async def _require_plan(self, snapshot: Snapshot) -> CompactionPlan:
        if plan := await self.plan(snapshot):
            return plan
        message = f"Under {SMALLEST_PREFIX_TOKENS} tokens precede the recent messages."
        raise TalkwayError(NOTHING_TO_COMPACT, message)

    async def _plan_whole(
        self, snapshot: Snapshot, selected: SelectedInput | None
    ) -> CompactionPlan | None:
        if self.method != "hosted-endpoint" or self.hosted.method(snapshot) != self.method:
            self.method = "summary"
        selected = selected or await self._select(snapshot)
        is_hosted = self.method == "hosted-endpoint"
        if is_hosted and (plan := await asyncio.to_thread(plan_hosted, selected)):
            return plan
        base = selected.spec.base
        if base and base.provider_state:
            if is_hosted and not (selected.dropped or selected.spec.stretch_end):
                return None
            # A summariser can't build on an opaque item, so it reads what that stood for.
            self.method = "summary"
            selected = await self._select(snapshot)
        return await asyncio.to_thread(plan_summary, selected)

    async def _select(self, snapshot: Snapshot) -> SelectedInput:
        if not self._backlog:
            selected = await self.loader.select(snapshot, self.method)
            if not selected.has_backlog:
                return selected
            self._backlog = Backlog(first_recent_seq(selected))
        return await self.loader.select_oldest(snapshot, self.method, self._backlog)
