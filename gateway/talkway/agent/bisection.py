"""Finds the items of an input that a provider refuses, by bisection. It reads no error message."""

import asyncio
from dataclasses import replace

from talkway.agent.inputs.pipeline import ReadyInput
from talkway.agent.providers import ModelRequest, Provider, ProviderError, accepts
from talkway.context.learning import suspects_in
from talkway.context.rendering import render
from talkway.hub import LiveConversation
from talkway_protocol.content import TextPart
from talkway_protocol.context import InputItem
from talkway_protocol.model_input import AssistantTurn, ModelInput, UserTurn

MOST_TRIALS = 48
"""After these, what is still under suspicion is no longer split."""
_REFUSALS_TO_BELIEVE = 3

Items = frozenset[InputItem]


class TooMuch(Exception):
    """No single item is at fault: the input is too long."""


class Revised(Exception):
    """The input may hold what has been erased since, and must not be sent again."""


class Bisection:
    """Each trial is the refused request with less in it, and is closed at its first token."""

    def __init__(
        self,
        provider: Provider,
        live: LiveConversation,
        ready: ReadyInput,
        request: ModelRequest,
        refusal: ProviderError,
    ) -> None:
        self._provider = provider
        self._live = live
        self._ready = ready
        self._request = request
        self._refusal = refusal

    async def offenders(self) -> Items:
        """Raises the refusal if the input is refused even without any of the suspects.

        They are put back a batch at a time, and a batch that is refused is halved. So an item stays
        out only if it turns an input that is accepted into one that isn't.
        """
        batches = suspects_in(self._ready.selected)[::-1]
        out = frozenset(item for batch in batches for item in batch)
        if not batches or not await self._accepts(await self._without(out)):
            raise self._refusal
        trials, is_size_ruled_out = 0, False
        while batches:
            batch, trials = batches.pop(), trials + 1
            with_batch = await self._without(out.difference(batch))
            # Reasoning signatures expire together and cost little to lose, so they aren't split.
            splits = len(batch) > 1 and batch[0].kind != "signature" and trials < MOST_TRIALS
            if await (self._accepts if splits else self._ever_accepts)(with_batch):
                out = out.difference(batch)
            elif splits:
                batches += [batch[len(batch) // 2 :], batch[: len(batch) // 2]]
            elif batch[0].kind not in ("media", "signature") and not is_size_ruled_out:
                # If harmless text of the same length is refused too, the item isn't to blame.
                if not await self._ever_accepts(self._padded(await self._without(out), with_batch)):
                    raise TooMuch
                is_size_ruled_out = True
        return out

    async def _without(self, items: Items) -> ModelInput:
        selected = self._ready.selected
        spec = replace(selected.spec, learned=selected.spec.learned.without(items))
        return (await asyncio.to_thread(render, replace(selected, spec=spec))).input

    def _padded(self, accepted: ModelInput, refused: ModelInput) -> ModelInput:
        """`accepted`, with harmless words that make it as long as `refused`."""
        counter = self._ready.selected.counter
        tokens = counter.turns(refused.messages) - counter.turns(accepted.messages)
        filler = UserTurn(content=[TextPart(text="a " * 2 * max(tokens, 1))])
        turns = [filler, AssistantTurn(content=[TextPart(text="Noted.")]), *accepted.messages]
        return accepted.model_copy(update={"messages": turns})

    async def _accepts(self, model_input: ModelInput) -> bool:
        if self._live.state.revised_seq > self._ready.snapshot.head:
            raise Revised
        request = replace(self._request, input=model_input)
        return await accepts(self._provider, request, self._refusal.blame or "content")

    async def _ever_accepts(self, model_input: ModelInput) -> bool:
        """Tries a few times before an item is blamed, since some routes fail requests at random."""
        for _ in range(_REFUSALS_TO_BELIEVE):
            if await self._accepts(model_input):
                return True
        return False
