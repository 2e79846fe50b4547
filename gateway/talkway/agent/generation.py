"""One generation of the built-in agent: from the model's input to the finished message."""

import contextlib
from collections.abc import Mapping
from functools import partial
from typing import Self

from talkway.agent.claimed import Claimed
from talkway.agent.inputs.pipeline import Inputs, ReadyInput
from talkway.agent.providers import Finished, ModelRequest, Provider, ProviderError, create_provider
from talkway.agent.remedies import remedy
from talkway.base.tasks import through_outages
from talkway.config.model import ModelConfig
from talkway.context.spec import Learned
from talkway.conversation.rules import Agent
from talkway_protocol.errors import TalkwayError

_MOST_REFUSALS = 16
_NOTHING_SAID = (
    "The model reached its output limit before it had answered. "
    "Raise max_output_tokens, or lower reasoning_effort."
)


class Generator:
    def __init__(
        self, inputs: Inputs, models: Mapping[str | None, ModelConfig], record_bytes: int
    ) -> None:
        self._inputs = inputs
        self._record_bytes = record_bytes
        self._providers = {key: create_provider(model) for key, model in models.items()}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for provider in self._providers.values():
            await provider.aclose()

    async def generate(self, claimed: Claimed) -> None:
        """Raises `ProviderError` or `TalkwayError`."""
        ready, finished = await self._answer(claimed)
        await claimed.finish(
            ends_run=not (finished.calls or finished.compacted),
            status="truncated" if finished.truncated else "complete",
            usage=finished.usage,
            calls=list(finished.calls),
            provider_state=ready.rendered.stamp(finished.provider_state),
        )
        if finished.compacted and _inline_threshold(ready):
            await self._inputs.note_inline_compaction(claimed.live, ready, finished.compacted)

    async def _answer(self, claimed: Claimed) -> tuple[ReadyInput, Finished]:
        """Asks again for as long as a refusal shows what to change."""
        learned, refused, fell_back = Learned(), list[tuple[int, int]](), False
        while True:
            prepare = partial(
                self._inputs.prepare, claimed.live, claimed.id, learned, with_media=True
            )
            ready = await through_outages(prepare)
            provider = self._provider_of(ready.snapshot.agent)
            request = ModelRequest(
                input=ready.rendered.input,
                input_tokens=ready.estimate.tokens,
                files=ready.media.copies,
                compact_threshold=_inline_threshold(ready),
            )
            outcome = await self._stream(claimed, provider, request)
            if isinstance(outcome, Finished):
                return ready, outcome
            size = ready.estimate.counted, ready.media.size
            if size in refused or len(refused) == _MOST_REFUSALS:
                raise outcome
            if outcome.code == "hosted_unsupported" and ready.method != "summary":
                self._inputs.hosted.refused(ready.snapshot)
                fell_back = True
            else:
                if fell_back and outcome.blame:
                    self._inputs.hosted.cleared(ready.snapshot)
                refused.append(size)
                learned = await remedy(provider, claimed.live, ready, request, outcome)

    def _provider_of(self, agent: Agent) -> Provider:
        if agent.fault or agent.external:  # It may have been changed since the claim.
            detail = agent.fault or "It has been deleted, or made external."
            raise TalkwayError(
                "bad_agent", "This agent can't answer as it is set up.", detail=detail
            )
        return self._providers[agent.model]

    async def _stream(
        self, claimed: Claimed, provider: Provider, request: ModelRequest
    ) -> Finished | ProviderError:
        """Returns an error that came before any text, since asking again then repeats nothing."""
        written, has_text, finished = 0, False, Finished(truncated=True)
        try:
            async with contextlib.aclosing(provider.stream(request, claimed.pacing)) as events:
                async for event in events:
                    if isinstance(event, Finished):
                        finished = event
                        break
                    claimed.write(event.part_type, event.text)
                    written += len(event.text)
                    has_text = has_text or (event.part_type == "text" and not event.text.isspace())
                    if written > self._record_bytes:
                        break  # No more can be stored, and a model may ignore its limit.
        except ProviderError as error:
            if written:
                raise
            return error
        if finished.truncated and not has_text:
            raise ProviderError("output_limit_reached", _NOTHING_SAID, usage=finished.usage)
        return finished


def _inline_threshold(ready: ReadyInput) -> int | None:
    return ready.selected.spec.threshold if ready.method == "hosted-inline" else None
