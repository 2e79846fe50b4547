"""What tells one API from another: how to ask it, and how to read its stream."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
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
        self.kept_chars = 0
        """More than zero once the answer has begun, even if no token has come."""

    @abstractmethod
    def feed(self, data: str) -> Iterator[Token]:
        """Takes the data of one server-sent event."""

    @abstractmethod
    def finish(self) -> Finished:
        """Is called once there are no more events, which may be too soon."""

    def _keep(self, chars: int) -> None:
        self.kept_chars += chars
        if self.kept_chars > MAX_KEPT_CHARS:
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


def complete_body(config: ModelConfig, **fields: object) -> JsonObject:
    """A streaming request with those of `fields` that are set, and the configured extras."""
    fields = {"model": config.name, "stream": True, "temperature": config.temperature} | fields
    return {key: value for key, value in fields.items() if value is not None} | config.extra_body
