"""The built-in agent's model and tools, as Python objects that follow the chaos test's script."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from decimal import Decimal
from typing import Any

from loadtests.chaos.deployment import TOOLS
from loadtests.chaos.evidence import Json
from loadtests.chaos.roster import SUMMARIZER
from loadtests.chaos.script import TOKEN_S, Scripts, arguments, prompt_of
from talkway import ToolContext
from talkway.agent.providers import Finished, ProviderError, Token
from talkway_protocol.commands import NewCall


class ScriptedProvider:
    def __init__(self, scripts: Scripts, model: str) -> None:
        self._summarizes = model == SUMMARIZER
        self._respond = scripts.summarize if self._summarizes else scripts.answer

    async def stream(self, request: Any, pacing: Any = None) -> AsyncIterator[Token | Finished]:
        reply = self._respond(prompt_of(request.input))
        await asyncio.sleep(TOKEN_S)
        if reply.refusal:
            blame = None if self._summarizes else "content"  # It starts a bisection.
            raise ProviderError("provider_refused", "The provider refused.", reply.refusal, blame)
        if reply.reasoning:
            yield Token("reasoning", reply.reasoning)
        for word in reply.words:
            yield Token("text", word)
            await asyncio.sleep(TOKEN_S)
        yield Finished(
            calls=[NewCall(name=name, arguments_json=text) for name, text in reply.calls],
            usage=reply.usage,
        )

    async def aclose(self) -> None:
        """It holds nothing."""


def tools(scripts: Scripts) -> list[Callable[..., Awaitable[Json]]]:
    def named(name: str) -> Callable[..., Awaitable[Json]]:
        # A `Decimal` has the digits that the model wrote.
        async def tool(euros: Decimal, order: str, context: ToolContext) -> Json:
            return await scripts.run_tool(name, context.call, arguments(euros, order), context)

        tool.__name__ = name
        return tool

    return [named(name) for name in TOOLS]
