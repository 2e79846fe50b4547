"""The input of a generation, after any compaction that it needs."""

import asyncio
import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

from talkway.agent.inputs.attachments import Attachments, attachments
from talkway.agent.inputs.cache import Caches
from talkway.agent.inputs.compacting import OVERTAKEN, Compactor, has_ended
from talkway.agent.inputs.hosted import Hosted
from talkway.agent.inputs.loader import Loader, Snapshot
from talkway.agent.inputs.reading import compute
from talkway.agent.inputs.recaller import Recaller
from talkway.agent.inputs.summarizer import Summarizer
from talkway.agent.inputs.tokens import Tokens
from talkway.config.context import ContextConfig
from talkway.config.model import ModelConfig
from talkway.context.accounting import without_media
from talkway.context.blocks import with_blocks
from talkway.context.planning import is_over_threshold, plan_whole
from talkway.context.rendering import RenderedInput, render
from talkway.context.selection import SelectedInput
from talkway.context.spec import Learned
from talkway.context.withholding import items_of
from talkway.conversation.actor import Actor
from talkway.conversation.claims import claim_lost, holds
from talkway.conversation.internal import RecordModelCall, TakeSteering
from talkway.conversation.lookups import Found
from talkway.conversation.rules import Rules
from talkway.conversation.state import State
from talkway.files import Files
from talkway.hub import Hub, LiveConversation
from talkway.memory import Memory
from talkway_protocol.acks import ModelInputAck
from talkway_protocol.base import JsonObject
from talkway_protocol.commands import GetModelInput, SendMessage
from talkway_protocol.context import Estimate, InputAccount
from talkway_protocol.errors import TalkwayError
from talkway_protocol.model_input import ToolSpec
from talkway_protocol.records import CompactionStarted, Record
from talkway_protocol.settings import CompactionMethod, CompactionMode, ContextStrategy
from talkway_store import Key

# One may be another's, or be overtaken. Each piece of a long history starts the count anew.
_MOST_ATTEMPTS = 4
_BYTES_A_TOKEN = 4
_BYTES_A_RECORD = 100


@dataclass(frozen=True, slots=True)
class ReadyInput:
    snapshot: Snapshot
    method: CompactionMethod
    selected: SelectedInput
    rendered: RenderedInput
    media: Attachments = field(default_factory=Attachments)

    @property
    def estimate(self) -> Estimate:
        assert self.rendered.account.estimate
        return self.rendered.account.estimate

    @property
    def needs_compaction(self) -> bool:
        if self.method == "hosted-inline":
            # The provider compacts. If history overflows all the same, it has ignored the request.
            return self.selected.spec.threshold is not None and bool(self.selected.dropped)
        return is_over_threshold(self.selected)

    def account(self, record_bytes: int) -> InputAccount:
        """What its `model-call` says."""
        account, selected = self.rendered.account, self.selected
        account = without_media(account, selected, "too-large", self.media.shed)
        account = without_media(account, selected, "unsupported", self.media.unsupported)
        records = [*selected.spec.older.values(), *selected.records]
        return with_blocks(account, self.rendered.input, records, record_bytes)


class Inputs:
    def __init__(
        self,
        hub: Hub,
        *,
        models: Mapping[str | None, ModelConfig],
        summarizer: ModelConfig | None,
        context: ContextConfig,
        tools: Sequence[ToolSpec],
        files: Files,
        memory: Memory,
        recaller: Recaller,
    ) -> None:
        self._hub = hub
        self._recaller = recaller
        self.caches = Caches(context.cache_bytes)
        self._loader = Loader(
            models=models,
            context=context,
            tools=tools,
            files=files,
            memory=memory,
            tokens=Tokens(context.tokenizer),
            caches=self.caches,
        )
        self.hosted = Hosted(self._loader)
        self._closing = contextlib.AsyncExitStack()
        self._closing.push_async_callback(self.hosted.aclose)
        self._compactor: Compactor | None = None
        if summarizer:
            summaries = Summarizer(summarizer)
            self._compactor = Compactor(hub, self._loader, summaries, self.hosted)
            self._closing.push_async_callback(summaries.aclose)
            self._closing.push_async_callback(self._compactor.stop)

    async def __aenter__(self) -> Self:
        self._loader.tokens.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._closing.aclose()

    def needs_admission(self, state: State, rules: Rules, message: SendMessage) -> bool:
        """Under synchronous compaction, a message is stored only once its input fits."""
        # After an interruption or an edit the input is another, and the run compacts by itself.
        if state.owner is None or state.run or state.handler == "human" or message.supersedes:
            return False
        settings = rules.agent(state.agent).settings_with(state.settings)
        compacts = settings.context_strategy is ContextStrategy.COMPACTION
        return compacts and settings.compaction_config.mode is CompactionMode.SYNC

    async def admit(self, live: LiveConversation, actor: Actor, message: SendMessage) -> None:
        def as_if_sent() -> Snapshot:
            tx = self._hub.dry_run(live, actor, message)
            return Snapshot(log=live.log, state=tx.state, rules=live.rules, unsent=tx.records)

        try:
            await self._compacted(live, as_if_sent)
        except TalkwayError as error:
            # A message that can never fit is stored, and fails its run. If the owner can't pay for
            # the summary, the run makes it at its sender's cost.
            if error.code not in ("context_too_long", "budget_exceeded"):
                raise

    async def model_input(self, live: LiveConversation, command: GetModelInput) -> ModelInputAck:
        ready = await self.prepare(
            live, command.claim, Learned(), model_name=command.model, peek=bool(command.peek)
        )
        run = ready.snapshot.state.run
        assert run
        return ModelInputAck(
            input=ready.rendered.input,
            input_seq=ready.snapshot.head,
            messages=list(run.requests) if run.steered else None,
            steered=run.steered or None,
        )

    def on_commit(self, live: LiveConversation, records: Sequence[Record]) -> None:
        """Carries out what `compact` starts. Without a summariser here, its lease lapses."""
        for record in records:
            if isinstance(record, CompactionStarted) and not record.through and self._compactor:
                self._compactor.carry_out(live, record.id, record.author)

    async def prepare(
        self,
        live: LiveConversation,
        claim: str,
        learned: Learned,
        *,
        with_media: bool = False,
        model_name: str | None = None,
        peek: bool = False,
    ) -> ReadyInput:
        """Takes what steers the run, builds the next input, and stores its `model-call` record."""

        def now() -> Snapshot:
            if not holds(live.state, None, claim):
                raise claim_lost()
            return Snapshot(
                log=live.log,
                state=live.state,
                rules=live.rules,
                learned=learned,
                model_name=model_name,
            )

        while True:
            if not peek and live.state.run and live.state.run.steering:
                await self._hub.submit(live.key, TakeSteering(claim))
            ready = await self._with_recall(await self._compacted(live, now))
            if with_media and (model := self._loader.model_of(ready.snapshot)):
                ready = replace(ready, media=await self._media(live.key, ready, model))
            account = ready.account(self._hub.rules.record_bytes)
            command = RecordModelCall(claim, account, ready.snapshot.head, peek)
            try:
                await self._hub.submit(live.key, command)
            except TalkwayError as error:
                if error.code != "stale_input":
                    raise
            else:
                return ready

    async def preview(self, key: Key) -> ReadyInput:
        """The input as the conversation stands. Nothing is compacted or stored."""
        await self._loader.tokens.loaded()
        with self._hub.holding(key) as live:
            await live.sync()
            if live.state.owner is None:
                raise TalkwayError("not_found", f"There is no conversation {key.conversation}.")
            snapshot = Snapshot.of(live)
            return await self._with_recall(await self._render(snapshot))

    async def search_history(self, live: LiveConversation, query: str, share: float) -> Found:
        snapshot = Snapshot.of(live)
        selected = await self._loader.select(snapshot, self.hosted.method(snapshot))
        return await self._recaller.search(snapshot, selected, query, share)

    async def note_inline_compaction(
        self, live: LiveConversation, ready: ReadyInput, item: JsonObject
    ) -> None:
        """The answer's own record has the item too, so a refusal here loses nothing."""
        if self._compactor and (plan := await asyncio.to_thread(plan_whole, ready.selected)):
            with contextlib.suppress(TalkwayError):
                await self._compactor.record(live, ready.snapshot, plan, plan.hosted(item))

    async def _media(self, key: Key, ready: ReadyInput, model: ModelConfig) -> Attachments:
        selected, turns = ready.selected, ready.rendered.input.messages
        # A limit from an earlier turn isn't held against the pictures of this request.
        asked = (item for group in selected.dialogue.request for item in items_of(group))
        own = 0 if ready.snapshot.learned.media_bytes else sum(i.kind == "media" for i in asked)
        room = selected.spec.learned.media_bytes
        return await attachments(self._loader.files, key, turns, model, room, max(own, 1))

    async def _compacted(self, live: LiveConversation, now: Callable[[], Snapshot]) -> ReadyInput:
        ready, attempts = await self._render(now()), 0
        while attempts < _MOST_ATTEMPTS and ready.needs_compaction:
            before = ready.selected.spec.base
            if not await self._compact(live, ready):
                break
            ready = await self._render(now())
            base = ready.selected.spec.base
            attempts = 0 if base and base.partial and base != before else attempts + 1
        return ready

    async def _render(self, snapshot: Snapshot) -> ReadyInput:
        method = self.hosted.method(snapshot)
        selected = await self._loader.select(snapshot, method)
        return ReadyInput(snapshot, method, selected, await _rendered(selected))

    async def _with_recall(self, ready: ReadyInput) -> ReadyInput:
        recall = await self._recaller.recall(ready.snapshot, ready.selected, ready.estimate.counted)
        if not recall.turns:
            return ready
        selected = replace(ready.selected, recall=recall)
        return replace(ready, selected=selected, rendered=await _rendered(selected))

    async def _compact(self, live: LiveConversation, ready: ReadyInput) -> bool:
        """Whether the input must be built again. Raises if a compaction that it needs fails."""
        snapshot, selected = ready.snapshot, ready.selected
        waits = selected.spec.settings.compaction_config.mode is CompactionMode.SYNC
        if live.state.summaries != snapshot.state.summaries:
            return True  # one has completed since the log was read
        compactor = self._compactor
        if others := compactor and compactor.under_way(live.key):
            if waits:
                await asyncio.wait([others])
            return waits
        if pending := live.state.pending_compaction:
            if waits:
                await live.until(has_ended(pending.id))
            return waits
        try:
            own = compactor and await compactor.compact(live, snapshot, selected, ready.method)
        except TalkwayError as error:
            if error.code not in OVERTAKEN:
                raise
            return True
        if own and waits:
            await asyncio.shield(own)
        return bool(own) and waits


async def _rendered(selected: SelectedInput) -> RenderedInput:
    size = _BYTES_A_TOKEN * selected.demand + _BYTES_A_RECORD * len(selected.records)
    return await compute(size, partial(render, selected))
