"""Compaction by the provider, as long as its route doesn't refuse it."""

import orjson
import structlog

from talkway.agent.inputs.attachments import attachments
from talkway.agent.inputs.loader import Loader, Snapshot
from talkway.agent.providers import ModelRequest, create_provider, failures
from talkway.base.clock import monotonic
from talkway.context.planning import CompactionPlan
from talkway.context.selection import summary_turns
from talkway_protocol.base import Usage
from talkway_protocol.context import CompactionFields
from talkway_protocol.model_input import ModelInput
from talkway_protocol.settings import CompactionMethod

log = structlog.get_logger()

# A refusal may have been about one request only, so it doesn't count for good.
_REFUSAL_COUNTS_S = 600
_SHARE_OF_A_RECORD = 0.75


class Hosted:
    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self._providers = {
            key: create_provider(model)
            for key, model in loader.models.items()
            if model.hosted_compaction
        }
        self._refused_until: dict[str | None, float] = {}

    async def aclose(self) -> None:
        for provider in self._providers.values():
            await provider.aclose()

    def method(self, snapshot: Snapshot) -> CompactionMethod:
        is_refused = monotonic() < self._refused_until.get(snapshot.agent.model, 0)
        return "summary" if is_refused else self._loader.method(snapshot)

    def refused(self, snapshot: Snapshot) -> None:
        log.warning("hosted_compaction_refused", using="summary", for_s=_REFUSAL_COUNTS_S)
        self._refused_until[snapshot.agent.model] = monotonic() + _REFUSAL_COUNTS_S

    def cleared(self, snapshot: Snapshot) -> None:
        """The request was refused without hosted compaction too, so that wasn't the cause."""
        self._refused_until.pop(snapshot.agent.model, None)

    async def compact(
        self, snapshot: Snapshot, plan: CompactionPlan, spent: list[Usage]
    ) -> CompactionFields:
        loader, spec, key = self._loader, plan.selected.spec, snapshot.log.key
        provider, model = self._providers[snapshot.agent.model], loader.models[snapshot.agent.model]
        turns = [*summary_turns(spec.base), *(t for g in plan.prefix for t in g.turns)]
        window = ModelInput(instructions=plan.selected.instructions, messages=turns)
        media = await attachments(loader.files, key, turns, model, spec.learned.media_bytes)
        finished = await provider.compact(ModelRequest(input=window, files=media.copies))
        assert finished.compacted
        spent += [finished.usage] if finished.usage else []
        if len(orjson.dumps(finished.compacted)) > snapshot.rules.record_bytes * _SHARE_OF_A_RECORD:
            raise failures.hosted_unsupported("Its outcome is too large for a record.")
        return plan.hosted(finished.compacted)
