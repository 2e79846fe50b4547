"""Gathers what an input depends on, and lays it out. It writes nothing."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from talkway.agent.inputs.reading import read_layout
from talkway.agent.inputs.tokens import Tokens
from talkway.config.context import ContextConfig
from talkway.config.model import ModelConfig
from talkway.context.layout import Layout
from talkway.context.situation import Situation
from talkway.conversation.rules import BUILT_IN_AGENT, Rules
from talkway.conversation.state import State
from talkway.files import Files
from talkway.hub import Log
from talkway.memory import Memory
from talkway_protocol.context import Compaction
from talkway_protocol.model_input import ToolSpec
from talkway_protocol.records import CompactionCompleted, Record, SystemInstructions
from talkway_protocol.settings import CompactionMethod, ContextStrategy


@dataclass(frozen=True, slots=True, kw_only=True)
class Moment:
    """A conversation at one point of its log."""

    log: Log
    state: State
    unsent: Sequence[Record] = ()
    """The newest records in `state`, if they are yet to be stored."""
    shrunk_to: int | None = None

    @property
    def head(self) -> int:
        return self.state.seq - len(self.unsent)


@dataclass(frozen=True, slots=True, kw_only=True)
class Viewer:
    rules: Rules
    model: ModelConfig | None
    context: ContextConfig
    instructions: str
    tools: Sequence[ToolSpec]
    files: Files
    memory: Memory
    tokens: Tokens

    def method(self, state: State) -> CompactionMethod:
        """The method that the conversation asks for, if the settings allow it."""
        model = self.model
        is_offered = model and model.api == "responses" and model.hosted_compaction
        # Only the built-in agent's provider can read an opaque item.
        if is_offered and self.context.store_opaque and state.agent == BUILT_IN_AGENT:
            return self.rules.settings_with(state.settings).compaction_config.method
        return "summary"

    async def layout(self, moment: Moment, method: CompactionMethod) -> Layout:
        situation = await self._situation(moment)
        usable: set[CompactionMethod] = {"summary"}
        if method != "summary":
            usable.add("hosted-endpoint")
        if method == "hosted-inline" and not self.context.drop_before_compaction:
            whole = await self._upon_newest(usable, moment, situation)
            if not whole.dropped:
                return whole
        if method != "summary":
            usable.add("hosted-inline")
        return await self._upon_newest(usable, moment, situation)

    async def _upon_newest(
        self, usable: Collection[CompactionMethod], moment: Moment, situation: Situation
    ) -> Layout:
        if situation.strategy is ContextStrategy.COMPACTION:
            situation = replace(situation, compaction=await _newest_compaction(usable, moment))
        source = _Stored(moment.log, self.files)
        return await read_layout(source, moment.head, situation, self.tokens.counter, moment.unsent)

    async def _situation(self, moment: Moment) -> Situation:
        state, log, model = moment.state, moment.log, self.model
        settings = self.rules.settings_with(state.settings)
        record = await log.at(state.instructions_seq)
        own = record.text if isinstance(record, SystemInstructions) else ""
        return Situation(
            settings=settings,
            instructions="\n\n".join(filter(str.strip, [self.instructions, own])),
            instructions_seq=state.instructions_seq or None,
            tools=self.tools,
            model=model.name if model else None,
            context_window=model.context_window if model else None,
            output_tokens=model.max_output_tokens if model else 0,
            carry_tokens=self.context.carry_tokens,
            shrunk_to=moment.shrunk_to,
            run=state.run.id if state.run else None,
            waiting=frozenset(request.id for request in state.queue),
            memory=await self.memory.read(log.key.tenant, settings.memory_scopes),
        )


async def _newest_compaction(
    usable: Collection[CompactionMethod], moment: Moment
) -> Compaction | None:
    for reference in reversed(moment.state.summaries):
        record = await moment.log.at(reference.seq)
        # One whose own record was redacted stands in for nothing.
        if not isinstance(record, CompactionCompleted) or record.method not in usable:
            continue
        if record.summary or record.provider_state:
            return record.as_compaction()
    return None


@dataclass(frozen=True, slots=True)
class _Stored:
    log: Log
    files: Files

    async def between(self, first: int, last: int) -> list[Record]:
        return [record async for record in self.log.scan(first, last)]

    async def named(self, ids: Collection[str]) -> Mapping[str, Record]:
        return {name: record for name in ids if (record := await self.log.find(name))}

    async def text_of(self, file_id: str) -> str:
        return await self.files.text(self.log.key, file_id)
