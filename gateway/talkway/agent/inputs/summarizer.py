"""Has a model summarise as much of a prefix as its window holds."""

import asyncio
import contextlib
from collections.abc import Sequence
from typing import NamedTuple

from talkway.agent.providers import Finished, ModelRequest, ProviderError, accepts, create_provider
from talkway.base.unicode import mend
from talkway.config.model import ModelConfig
from talkway.context.counting import BY_BYTES
from talkway.context.planning import CompactionPlan
from talkway.context.summarizing import (
    MOST_SUMMARY_BYTES,
    SUMMARY_SCHEMA,
    Requests,
    SummaryError,
    parse_summary,
    sample_request,
    summary_lines,
)
from talkway_protocol.base import Usage
from talkway_protocol.context import Summary
from talkway_protocol.model_input import ModelInput

_MOST_SHRINKS = 6
_MOST_TRIALS = 64
"""After these, lines that are refused together are left out together."""
_LEFT_OUT = "[Something is left out here.]"


class Summarized(NamedTuple):
    summary: Summary
    groups: int
    """How many of the plan's groups it covers."""
    request_tokens: int
    """The tokens that a request may hold, as far as refusals have shown."""


class Summarizer:
    def __init__(self, config: ModelConfig) -> None:
        # A summary is asked for once. There is no reason for a provider to keep it.
        self._provider = create_provider(config.model_copy(update={"chain_responses": False}))
        self._output_tokens = config.least_output_tokens
        self._room = config.input_room

    async def aclose(self) -> None:
        await self._provider.aclose()

    def room_for(self, plan: CompactionPlan, request_tokens: int | None) -> int:
        """The tokens of messages that one request can hold."""
        free = self._requests(plan).free(_summary_so_far(plan), self._room)
        return min(free, request_tokens or free)

    def _requests(self, plan: CompactionPlan) -> Requests:
        length = min(plan.summary_tokens, self._output_tokens * 2 // 3)
        return Requests(plan.prefix, length, plan.selected.counter)

    async def summarize(
        self, plan: CompactionPlan, request_tokens: int | None, spent: list[Usage]
    ) -> Summarized:
        """Raises `SummaryError` or `ProviderError`. What it spent until then is in `spent`.

        A line that the provider objects to is left out, or it would fail every later compaction.
        """
        summary, requests = _summary_so_far(plan), self._requests(plan)
        request_tokens, shrinks, has_begun = request_tokens or self._room, 0, False
        while requests.has_more:
            asked = await asyncio.to_thread(requests.take, summary, self._room, request_tokens)
            try:
                summary = await self._ask(asked, spent)
            except ProviderError as error:
                if error.blame in (None, "unclear") or shrinks == _MOST_SHRINKS:
                    raise
                lines = requests.taken
                if error.blame == "content":
                    if not await self._accepts(sample_request()):
                        raise  # It refuses every request.
                    if summary and not await self._accepts(requests.request(summary, [])):
                        # The offender is in the summary so far, so that is searched too.
                        lines, summary = [*summary_lines(summary), *lines], None
                    lines = await self._without_offenders(requests, lines)
                size = requests.put_back(lines)
                if lines == requests.taken:
                    # No line is at fault, so the model's window is smaller than we assumed.
                    request_tokens, shrinks = size // 2, shrinks + 1
                    # If nothing is done yet, start over and take fewer groups.
                    requests = requests if has_begun else self._requests(plan)
                    continue
            has_begun = True
        assert summary
        return Summarized(summary, requests.groups, request_tokens)

    async def _without_offenders(self, requests: Requests, lines: list[str]) -> list[str]:
        """Finds the refused lines by bisection. If no part is refused alone, nothing changes."""
        batches: list[Sequence[str]] = [lines]
        kept, trials, has_offender = list[str](), 0, False
        while batches:
            batch, trials = batches.pop(), trials + 1
            if await self._accepts(requests.request(None, batch)):
                kept += batch
            elif trials < _MOST_TRIALS and (halves := requests.halves(batch)):
                batches += reversed(halves)
            else:
                kept.append(_LEFT_OUT)
                has_offender = has_offender or list(batch) != [_LEFT_OUT]
        return kept if has_offender else lines

    async def _accepts(self, asked: ModelInput) -> bool:
        request = ModelRequest(input=asked, input_tokens=BY_BYTES.input(asked))
        return await accepts(self._provider, request)

    async def probe(self) -> None:
        """One small request in the real format. Raises `SummaryError` or `ProviderError`."""
        await self._ask(sample_request(), [])

    async def _ask(self, asked: ModelInput, spent: list[Usage]) -> Summary:
        text, truncated = "", True
        tokens = BY_BYTES.input(asked)
        request = ModelRequest(input=asked, input_tokens=tokens, response_schema=SUMMARY_SCHEMA)
        async with contextlib.aclosing(self._provider.stream(request)) as events:
            async for event in events:
                if isinstance(event, Finished):
                    truncated = event.truncated
                    spent += [event.usage] if event.usage else []
                elif len(text) > 2 * MOST_SUMMARY_BYTES:
                    raise SummaryError(f"The summary takes over {MOST_SUMMARY_BYTES:,} bytes.")
                elif event.part_type == "text":
                    text += event.text
        return parse_summary(mend(text), truncated=truncated)


def _summary_so_far(plan: CompactionPlan) -> Summary | None:
    base = plan.selected.spec.base
    return base.summary if base else None
