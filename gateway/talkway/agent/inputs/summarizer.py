"""Has a model summarise as much of a prefix as its window holds."""

import asyncio
import contextlib
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from talkway.agent.providers import Finished, ModelRequest, ProviderError, accepts, create_provider
from talkway.base.unicode import mend
from talkway.config.model import ModelConfig
from talkway.context.counting import BY_BYTES
from talkway.context.planning import CompactionPlan
from talkway.context.summarizing import (
    MOST_SUMMARY_BYTES,
    SUMMARY_SCHEMA,
    Pieces,
    SummaryError,
    parse_summary,
    sample_piece,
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
    """How many of the prefix it has read."""
    largest: int
    """The tokens that a request may hold, as far as refusals have shown."""


class Summarizer:
    def __init__(self, config: ModelConfig) -> None:
        # A summary is asked for once. There is no reason for a provider to keep it.
        self._provider = create_provider(config.model_copy(update={"chain_responses": False}))
        self._output_tokens = config.least_output_tokens
        self._room = config.input_room

    async def aclose(self) -> None:
        await self._provider.aclose()

    async def summarize(
        self, plan: CompactionPlan, tokens: int, largest: int | None, spent: list[Usage]
    ) -> Summarized:
        """Raises `SummaryError` or `ProviderError`. What it spent until then is in `spent`.

        A line that the provider objects to is left out, or it would fail every later compaction.
        """
        base = plan.selected.spec.base
        summary = base.summary if base else None
        length = min(plan.summary_tokens, self._output_tokens * 2 // 3)
        afresh = partial(Pieces, plan.prefix, tokens, length, plan.selected.counter)
        pieces, largest, shrinks, has_begun = afresh(), largest or self._room, 0, False
        while pieces:
            piece = await asyncio.to_thread(pieces.take, summary, self._room, largest)
            try:
                summary = await self._ask(piece, spent)
            except ProviderError as error:
                if error.blame in (None, "unclear") or shrinks == _MOST_SHRINKS:
                    raise
                lines = pieces.taken
                if error.blame == "content":
                    if not await self._accepts(sample_piece()):
                        raise
                    if summary and not await self._accepts(pieces.request(summary, [])):
                        lines, summary = [*summary_lines(summary), *lines], None
                    lines = await self._without_offenders(pieces, lines)
                size = pieces.put_back(lines)
                if lines == pieces.taken:
                    # Its window may be smaller than the settings say, or than we assumed.
                    largest, shrinks = size // 2, shrinks + 1
                    pieces = pieces if has_begun else afresh()
                    continue
            has_begun = True
        assert summary
        return Summarized(summary, pieces.groups, largest)

    async def _without_offenders(self, pieces: Pieces, lines: list[str]) -> list[str]:
        """Returns `lines` as they are if each part of them passes by itself."""
        batches: list[Sequence[str]] = [lines]
        kept, trials, has_offender = list[str](), 0, False
        while batches:
            batch, trials = batches.pop(), trials + 1
            if await self._accepts(pieces.request(None, batch)):
                kept += batch
            elif trials < _MOST_TRIALS and (halves := pieces.halves(batch)):
                batches += reversed(halves)
            else:
                kept.append(_LEFT_OUT)
                has_offender = has_offender or list(batch) != [_LEFT_OUT]
        return kept if has_offender else lines

    async def _accepts(self, piece: ModelInput) -> bool:
        request = ModelRequest(input=piece, input_tokens=BY_BYTES.input(piece))
        return await accepts(self._provider, request)

    async def probe(self) -> None:
        """One small request in the real format. Raises `SummaryError` or `ProviderError`."""
        await self._ask(sample_piece(), [])

    async def _ask(self, piece: ModelInput, spent: list[Usage]) -> Summary:
        text, truncated = "", True
        tokens = BY_BYTES.input(piece)
        request = ModelRequest(input=piece, input_tokens=tokens, response_schema=SUMMARY_SCHEMA)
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
