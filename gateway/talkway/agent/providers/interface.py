"""What the agent needs of a model, whichever API serves it."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Literal, Protocol

from talkway.config.model import ModelConfig
from talkway.context.spec import window_of
from talkway.files import ModelCopy
from talkway_protocol.base import JsonObject, Usage
from talkway_protocol.commands import NewCall
from talkway_protocol.content import DraftPartType
from talkway_protocol.model_input import ModelInput

Feature = Literal[
    "max_tokens",
    "max_completion_tokens",
    "stream_options",
    "prompt_cache_breakpoint",
    "temperature",
    "reasoning_effort",
    "reasoning_summary",
    "reasoning_with_tools",
    "returned_reasoning",
    "calls_without_reasoning",
    "json_schema",
    "json_object",
    "system_role",
    "repeated_roles",
    "long_call_ids",
]
"""What an API allows, and some of the servers that speak it refuse."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Quirks:
    """How one server departs from its API."""

    refused: frozenset[Feature] = frozenset()
    output_tokens: int | None = None
    """The highest output limit that it takes."""
    window: int | None = None
    """What it says that input and output limit may take together."""

    def __or__(self, other: "Quirks") -> "Quirks":
        return Quirks(
            refused=self.refused | other.refused,
            output_tokens=_least(self.output_tokens, other.output_tokens),
            window=_least(self.window, other.window),
        )


def _least(*limits: int | None) -> int | None:
    return min(filter(None, limits), default=None)


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelRequest:
    input: ModelInput
    input_tokens: int = 0
    """An estimate, from which the room for the answer follows."""
    output_tokens: int | None = None
    """A lower limit for this request alone."""
    omitted: frozenset[Feature] = frozenset()
    """What this request alone goes without."""
    files: Mapping[str, ModelCopy] = field(default_factory=dict)
    """What to send for the file parts in `input`, by their ids."""
    response_schema: JsonObject | None = None
    """Asks for a JSON answer. Some routes ignore it, so check what comes back."""
    compact_threshold: int | None = None
    """Asks a Responses route to compact inline past this many tokens."""
    quirks: Quirks = Quirks()
    """The provider fills these in, with what it has learned."""

    def allows(self, feature: Feature) -> bool:
        return feature not in self.quirks.refused | self.omitted

    def output_limit(self, config: ModelConfig) -> int:
        window = window_of(config.context_window)
        limit = config.output_limit(self.input_tokens, _least(window, self.quirks.window) or window)
        return _least(limit, self.quirks.output_tokens, self.output_tokens) or limit


@dataclass(slots=True)  # A frozen one takes three times as long to make.
class Token:
    part_type: DraftPartType
    text: str
    """As the provider sent it: it may hold NUL, or half of a surrogate pair."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Finished:
    """A stream's last event."""

    truncated: bool = False
    """The output limit cut it off. It then has no calls."""
    calls: Sequence[NewCall] = ()
    usage: Usage | None = None
    provider_state: JsonObject | None = None
    """To be stored with the message, and given back in its `AssistantTurn`."""
    compacted: JsonObject | None = None
    """The state of an `OpaqueTurn` that can replace the whole input, if the route compacted."""


ProviderErrorCode = Literal[
    "context_too_long",  # the input didn't fit
    "hosted_unsupported",  # the route refused a hosted compaction, or a compaction item
    "provider_refused",  # any other 4xx
    "provider_unavailable",  # unreachable, silent, or 429 and 5xx past the retries
    "provider_stream_broken",  # it ended early, or made no sense
    "output_limit_reached",  # it was cut off before it had said anything
]

Blame = Literal[
    "tokens",  # the input has too many
    "bytes",  # the request is too large, or has too many pictures
    "content",  # something in the request, for all that can be told
    "unclear",  # a 500, which some servers give for what they can't parse
]


class ProviderError(Exception):
    def __init__(
        self,
        code: ProviderErrorCode,
        message: str,
        detail: str | None = None,
        blame: Blame | None = None,
        usage: Usage | None = None,
    ) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        """Our own words, safe for users and logs."""
        self.detail = detail
        """The provider's words, which may quote the request."""
        self.usage = usage
        """What the failed request was billed, if that is known."""
        self.blame = blame
        """None if another request would have fared no better, as with a wrong key."""


class ProviderTimeout(ProviderError):
    """Unlike other outages, it may mean that the request was too much work."""

    def __init__(self, timeout_s: float) -> None:
        message = f"The model provider was silent for {timeout_s:g} s."
        super().__init__("provider_unavailable", message)


Pacing = Callable[[asyncio.BaseTransport], AbstractContextManager[None]]
"""Decides when a connection is read, from an answer's first token to its end."""


class Provider(Protocol):
    def stream(
        self, request: ModelRequest, pacing: Pacing | None = None
    ) -> AsyncGenerator[Token | Finished, None]:
        """Yields tokens and then one `Finished`, or raises `ProviderError`.

        Before the first token, a 429 or 5xx is retried, and a refusal of the request's form is
        worked around. Closing the generator closes the request.
        """

    async def compact(self, request: ModelRequest) -> Finished:
        """Has the route compact the input. `compacted` is set; `hosted_unsupported` if it can't."""

    async def aclose(self) -> None: ...
