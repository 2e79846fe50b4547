"""Streams a model's answer from Chat Completions, Responses or Anthropic Messages.

Each API is a `Dialect`, which does no I/O. `HttpProvider` brings the socket and the retries.
"""

from talkway.agent.providers import anthropic, chat, responses
from talkway.agent.providers.dialect import Dialect
from talkway.agent.providers.http import HttpProvider
from talkway.agent.providers.interface import (
    Finished,
    ModelRequest,
    Provider,
    ProviderError,
    ProviderTimeout,
    Token,
)
from talkway.agent.providers.trial import accepts
from talkway.config.model import ModelConfig

__all__ = [
    "DIALECTS",
    "Finished",
    "ModelRequest",
    "Provider",
    "ProviderError",
    "ProviderTimeout",
    "Token",
    "accepts",
    "create_provider",
]

DIALECTS: dict[str, Dialect] = {
    "chat-completions": chat.DIALECT,
    "responses": responses.DIALECT,
    "anthropic": anthropic.DIALECT,
}


def create_provider(config: ModelConfig) -> Provider:
    return HttpProvider(config, DIALECTS[config.api])
