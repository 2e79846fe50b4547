"""What the agent needs of a model, whichever API serves it."""

from collections.abc import AsyncGenerator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from talkway_protocol.base import JsonObject, Usage
from talkway_protocol.commands import NewCall
from talkway_protocol.content import DraftPartType
from talkway_protocol.model_input import ModelInput


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelRequest:
    input: ModelInput
    files: Mapping[str, bytes] = field(default_factory=dict)
    """The bytes of each file part in `input`, by its id."""
    response_schema: JsonObject | None = None
    """Asks for a JSON answer. Some routes ignore it, so check what comes back."""
    compact_threshold: int | None = None
    """Asks a Responses route to compact inline past this many tokens."""


@dataclass(frozen=True, slots=True)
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
]


class ProviderError(Exception):
    def __init__(self, code: ProviderErrorCode, message: str, detail: str | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        """Our own words, safe for users and logs."""
        self.detail = detail
        """The provider's words, which may quote the request."""


class Provider(Protocol):
    def stream(self, request: ModelRequest) -> AsyncGenerator[Token | Finished, None]:
        """Yields tokens and then one `Finished`, or raises `ProviderError`.

        A 429 or 5xx before the first token is retried. Closing the generator closes the request.
        """

    async def compact(self, request: ModelRequest) -> Finished:
        """Has the route compact the input. `compacted` is set; `hosted_unsupported` if it can't."""

    async def aclose(self) -> None: ...
