"""Compaction by the provider, as long as its route doesn't refuse it."""

import orjson
import structlog

from talkway.agent.inputs.attachments import attachments
from talkway.agent.inputs.loader import Loader
from talkway.agent.providers import ModelRequest, create_provider, failures
from talkway.base.clock import monotonic
from talkway.context.planning import CompactionPlan
from talkway.context.selection import summary_turns
from talkway.conversation.state import State
from talkway_protocol.base import Usage
from talkway_protocol.context import CompactionFields
from talkway_protocol.model_input import ModelInput
from talkway_protocol.settings import CompactionMethod
from talkway_store import Key

log = structlog.get_logger()

# A refusal may have been about one request only, so it doesn't count for good.
_REFUSAL_COUNTS_S = 600
_SHARE_OF_A_RECORD = 0.75


class Hosted:
    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        model = loader.model
        self._provider = create_provider(model) if model and model.hosted_compaction else None
        self._refused_until = 0.0

    async def aclose(self) -> None:
        if self._provider:
            await self._provider.aclose()

    def method(self, state: State) -> CompactionMethod:
        return "summary" if monotonic() < self._refused_until else self._loader.method(state)

    def refused(self) -> None:
        log.warning("hosted_compaction_refused", using="summary", for_s=_REFUSAL_COUNTS_S)
        self._refused_until = monotonic() + _REFUSAL_COUNTS_S

    def cleared(self) -> None:
        """The request was refused without hosted compaction too, so that wasn't the cause."""
        self._refused_until = 0.0

    async def compact(self, key: Key, plan: CompactionPlan, spent: list[Usage]) -> CompactionFields:
        loader, spec = self._loader, plan.selected.spec
        assert self._provider
        assert loader.model
        turns = [*summary_turns(spec.base), *(t for g in plan.prefix for t in g.turns)]
        window = ModelInput(instructions=plan.selected.instructions, messages=turns)
        media = await attachments(loader.files, key, turns, loader.model, spec.learned.media_bytes)
        finished = await self._provider.compact(ModelRequest(input=window, files=media.copies))
        assert finished.compacted
        spent += [finished.usage] if finished.usage else []
        if len(orjson.dumps(finished.compacted)) > loader.rules.record_bytes * _SHARE_OF_A_RECORD:
            raise failures.hosted_unsupported("Its outcome is too large for a record.")
        return plan.hosted(finished.compacted)
