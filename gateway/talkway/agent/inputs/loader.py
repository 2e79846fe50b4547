"""Gathers what an input depends on, and selects its turns. It writes nothing."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from talkway.agent.inputs.backlog import Backlog
from talkway.agent.inputs.cache import Caches
from talkway.agent.inputs.reading import read_and_select, select_oldest
from talkway.agent.inputs.stored import Cached, Stored
from talkway.agent.inputs.tokens import Tokens
from talkway.agent.providers.history import own_state
from talkway.config.context import ContextConfig
from talkway.config.model import ModelConfig
from talkway.context.selection import SelectedInput
from talkway.context.spec import InputSpec, Learned
from talkway.conversation import handovers, lookups
from talkway.conversation.compactions import last_seen_by
from talkway.conversation.rules import Agent, Rules
from talkway.conversation.state import State
from talkway.files import Files
from talkway.hub import LiveConversation, Log
from talkway.memory import Memory
from talkway_protocol.context import Compaction
from talkway_protocol.model_input import ToolSpec
from talkway_protocol.records import CompactionCompleted, Record, SystemInstructions
from talkway_protocol.settings import CompactionMethod, ContextStrategy, ConversationSettings


@dataclass(frozen=True, slots=True, kw_only=True)
class Snapshot:
    """A conversation at one point of its log."""

    log: Log
    state: State
    rules: Rules
    unsent: Sequence[Record] = ()
    """The newest records in `state`, if they are yet to be stored."""
    learned: Learned = field(default_factory=Learned)
    model_name: str | None = None
    """The model that a worker says it will ask."""

    @classmethod
    def of(cls, live: LiveConversation) -> Self:
        return cls(log=live.log, state=live.state, rules=live.rules)

    @property
    def head(self) -> int:
        return self.state.seq - len(self.unsent)

    @property
    def agent(self) -> Agent:
        return self.rules.agent(self.state.answering)

    @property
    def settings(self) -> ConversationSettings:
        return self.agent.settings_with(self.state.settings)


@dataclass(frozen=True, slots=True, kw_only=True)
class Loader:
    models: Mapping[str | None, ModelConfig]
    context: ContextConfig
    tools: Sequence[ToolSpec]
    files: Files
    memory: Memory
    tokens: Tokens
    caches: Caches

    def model_of(self, snapshot: Snapshot) -> ModelConfig | None:
        return self.models.get(snapshot.agent.model)

    def method(self, snapshot: Snapshot) -> CompactionMethod:
        """The method that the conversation asks for, if the settings allow it."""
        model = self.model_of(snapshot)
        is_offered = model and model.api == "responses" and model.hosted_compaction
        # Only the built-in agent's provider can read an opaque item.
        if is_offered and self.context.store_opaque and not snapshot.agent.external:
            return snapshot.settings.compaction_config.method
        return "summary"

    async def select(self, snapshot: Snapshot, method: CompactionMethod) -> SelectedInput:
        cache, counter = self.caches.of(snapshot.log), self.tokens.counter
        source = Cached(snapshot.log, self.files, cache)
        spec = await self._spec(snapshot, source)

        async def select(usable: Collection[CompactionMethod]) -> SelectedInput:
            based = await self._with_base(snapshot, source, spec, usable)
            return await read_and_select(
                source, snapshot.head, based, counter, snapshot.unsent, memo=cache.memo
            )

        selected = None
        if method == "hosted-inline" and not self.context.drop_before_compaction:
            selected = await select({"summary", "hosted-endpoint"})
        if selected is None or selected.dropped:
            selected = await select(_usable_with(method))
        cache.keep(source.records, snapshot.head, source.texts, selected.memo)
        return selected

    async def select_oldest(
        self, snapshot: Snapshot, method: CompactionMethod, backlog: Backlog
    ) -> SelectedInput:
        """The next stretch to compact. It leaves out what is yet to be stored."""
        source = Stored(snapshot.log, self.files)
        spec = await self._spec(snapshot, source)
        spec = await self._with_base(snapshot, source, spec, _usable_with(method))
        return await select_oldest(source, snapshot.head, spec, self.tokens.counter, backlog)

    async def _with_base(
        self,
        snapshot: Snapshot,
        source: Stored,
        spec: InputSpec,
        usable: Collection[CompactionMethod],
    ) -> InputSpec:
        if spec.strategy is not ContextStrategy.COMPACTION:
            return spec
        newest = await _newest_compaction(usable, snapshot, source, self.model_of(snapshot))
        return replace(spec, compaction=newest)

    async def _spec(self, snapshot: Snapshot, source: Stored) -> InputSpec:
        state, log, model = snapshot.state, snapshot.log, self.model_of(snapshot)
        agent, settings = snapshot.agent, snapshot.settings
        # A copy, since an MCP server may change them while this is in use.
        tools = [tool for tool in self.tools if agent.has_tool(tool.name)]
        hubs_own = (each.tool_for(state, snapshot.rules) for each in (handovers, lookups))
        record = await source.at(state.instructions_seq)
        own = record.text if isinstance(record, SystemInstructions) else ""
        return InputSpec(
            settings=settings,
            instructions="\n\n".join(filter(str.strip, [agent.instructions, own])),
            instructions_seq=state.instructions_seq or None,
            tools=(*tools, *filter(None, hubs_own)),
            model=snapshot.model_name or agent.model_name,
            context_window=model.context_window if model else None,
            output_tokens=model.least_output_tokens if model else 0,
            reserved_tokens=model.reserved_output_tokens if model else 0,
            carry_tokens=self.context.carry_tokens,
            recall_tokens=settings.recall_tokens if snapshot.rules.has_index else 0,
            learned=snapshot.learned,
            run=state.run.id if state.run else None,
            waiting=frozenset(request.id for request in state.queue),
            memory=await self.memory.read(log.key.tenant, settings.memory_scopes),
        )


def _usable_with(method: CompactionMethod) -> Collection[CompactionMethod]:
    return {"summary"} if method == "summary" else {"summary", "hosted-endpoint", "hosted-inline"}


async def _newest_compaction(
    usable: Collection[CompactionMethod],
    snapshot: Snapshot,
    source: Stored,
    model: ModelConfig | None,
) -> Compaction | None:
    for reference in reversed(snapshot.state.summaries):
        record = await source.at(reference.seq)
        # One whose own record was redacted stands in for nothing.
        if not isinstance(record, CompactionCompleted) or record.method not in usable:
            continue
        # An opaque item means nothing to another agent's model.
        if record.summary or (model and own_state(model, record.provider_state)):
            return record.as_compaction().model_copy(update={"seen_seq": last_seen_by(record)})
    return None
