"""What tells one API from another: how to ask it, and how to read its stream."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from talkway.agent.providers.failures import broken
from talkway.agent.providers.interface import Finished, ModelRequest, Token
from talkway.config.model import ModelConfig
from talkway_protocol.base import JsonObject

MAX_KEPT_CHARS = 4 * 1024 * 1024
"""Of one answer's calls, signatures and output items. Tokens are passed on, and don't count."""


class Reader(ABC):
    """Reads one answer. Whatever the events hold, it raises nothing but `ProviderError`."""

    def __init__(self, config: ModelConfig, request: ModelRequest) -> None:
        self.config = config
        self.request = request
        self.ended = False
        """The provider has said that no more follows."""
        self.has_calls = False
        """A tool call has begun, though no token shows it."""
        self._kept_chars = 0

    @abstractmethod
    def feed(self, data: str) -> Iterable[Token]:
        """Takes the data of one server-sent event."""

    @abstractmethod
    def finish(self) -> Finished:
        """Is called once there are no more events, which may be too soon."""

    def _keep(self, chars: int) -> None:
        self._kept_chars += chars
        if self._kept_chars > MAX_KEPT_CHARS:
            raise broken("it is too large")


@dataclass(frozen=True, slots=True, kw_only=True)
class Dialect:
    path: str
    headers: Callable[[str | None], dict[str, str]]
    """From the API key."""
    body: Callable[[ModelConfig, ModelRequest], JsonObject]
    reader: type[Reader]


def bearer(api_key: str | None) -> dict[str, str]:
    return {"authorization": f"Bearer {api_key}"} if api_key else {}


def complete_body(config: ModelConfig, request: ModelRequest, **fields: object) -> JsonObject:
    """A streaming request with those of `fields` that are set, and the configured extras."""
    temperature = config.temperature if request.allows("temperature") else None
    fields = {"model": config.name, "stream": True, "temperature": temperature} | fields
    return {key: value for key, value in fields.items() if value is not None} | config.extra_body


def effort_of(config: ModelConfig, request: ModelRequest) -> str | None:
    return config.reasoning_effort if request.allows("reasoning_effort") else None


def json_mode(request: ModelRequest) -> JsonObject | None:
    """For a server that takes no schema. Without this too, the instructions still ask for JSON."""
    is_usable = request.response_schema and request.allows("json_object")
    return {"type": "json_object"} if is_usable else None
