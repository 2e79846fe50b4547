"""Asks whether a provider takes a request, without waiting for its answer."""

from contextlib import aclosing
from dataclasses import replace

from talkway.agent.providers.interface import Blame, ModelRequest, Provider, ProviderError
from talkway.agent.providers.templates import alternating


async def accepts(provider: Provider, request: ModelRequest, suspected: Blame = "content") -> bool:
    """Closes the request at its first token. An outage is raised, and a 500 unless `suspected`."""
    request = replace(request, input=alternating(request.input), compact_threshold=None)
    try:
        async with aclosing(provider.stream(request)) as events:
            await anext(events)
    except ProviderError as error:
        if error.blame in (None, "unclear") and error.blame != suspected:
            raise
        return False
    return True
