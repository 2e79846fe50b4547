"""One generation of the built-in agent: from the model's input to the finished message."""

import contextlib
from functools import partial
from typing import Self

from talkway.agent.claimed import Claimed
from talkway.agent.inputs.attachments import attachments
from talkway.agent.inputs.pipeline import Inputs, ReadyInput
from talkway.agent.providers import Finished, ModelRequest, ProviderError, create_provider
from talkway.base.tasks import through_outages
from talkway.config.model import ModelConfig
from talkway.context.estimating import size_after_refusal
from talkway_protocol.commands import FinishMessage
from talkway_protocol.settings import ContextStrategy


class Generator:
    def __init__(self, inputs: Inputs, model: ModelConfig, record_bytes: int) -> None:
        self._inputs = inputs
        self._model = model
        self._record_bytes = record_bytes
        self._provider = create_provider(model)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._provider.aclose()

    async def generate(self, claimed: Claimed) -> None:
        """Raises `ProviderError` or `TalkwayError`."""
        ready, finished = await self._answer(claimed)
        await claimed.send(
            FinishMessage,
            status="truncated" if finished.truncated else "complete",
            usage=finished.usage,
            calls=list(finished.calls),
            provider_state=ready.rendered.stamp(finished.provider_state),
        )
        if finished.compacted and _inline_threshold(ready):
            await self._inputs.note_inline_compaction(claimed.live, ready, finished.compacted)

    async def _answer(self, claimed: Claimed) -> tuple[ReadyInput, Finished]:
        """Asks again once with a smaller input, and once without hosted compaction."""
        shrunk_to, may_fall_back = None, True
        while True:
            ready, request = await through_outages(partial(self._prepare, claimed, shrunk_to))
            outcome = await self._stream(claimed, request)
            if isinstance(outcome, Finished):
                return ready, outcome
            selected, estimate = ready.selected, ready.rendered.account.estimate
            assert estimate
            may_shrink = shrunk_to is None and selected.spec.strategy is not ContextStrategy.NONE
            if outcome.code == "context_too_long" and may_shrink:
                shrunk_to = size_after_refusal(selected.records, estimate.counted)
            elif outcome.code == "hosted_unsupported" and may_fall_back:
                self._inputs.hosted.refused()
                may_fall_back = False
            else:
                raise outcome

    async def _prepare(
        self, claimed: Claimed, shrunk_to: int | None
    ) -> tuple[ReadyInput, ModelRequest]:
        inputs, live = self._inputs, claimed.live
        ready = await inputs.prepare(live, claimed.id, shrunk_to)
        model_input = ready.rendered.input
        files = await attachments(inputs.files, live.key, model_input, self._model)
        threshold = _inline_threshold(ready)
        return ready, ModelRequest(input=model_input, files=files, compact_threshold=threshold)

    async def _stream(self, claimed: Claimed, request: ModelRequest) -> Finished | ProviderError:
        """Returns an error that came before any text, since asking again then repeats nothing."""
        written = 0
        try:
            async with contextlib.aclosing(self._provider.stream(request)) as events:
                async for event in events:
                    if isinstance(event, Finished):
                        return event
                    claimed.write(event.part_type, event.text)
                    written += len(event.text)
                    if written > self._record_bytes:
                        # No more can be stored, and a model that ignores its limit may never end.
                        return Finished(truncated=True)
        except ProviderError as error:
            if written:
                raise
            return error
        raise AssertionError("a provider's stream ends with Finished")


def _inline_threshold(ready: ReadyInput) -> int | None:
    return ready.selected.spec.threshold if ready.method == "hosted-inline" else None
