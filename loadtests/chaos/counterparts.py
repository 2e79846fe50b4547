"""The built-in agent's model and tools, and the hooks, as HTTP servers that follow the script."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from itertools import cycle, repeat
from urllib.parse import urlencode

from starlette.responses import JSONResponse, Response

from harness.model import (
    Call,
    HttpError,
    MockModel,
    NoUsage,
    Pause,
    Prompt,
    ReportUsage,
    Say,
    Think,
)
from harness.tools import Received, endpoint
from loadtests.chaos import evidence
from loadtests.chaos.deployment import TOOLS, settings
from loadtests.chaos.hooks import HOOKS
from loadtests.chaos.roster import SUMMARIZER
from loadtests.chaos.script import TOKEN_S, Reply, Scripts


@asynccontextmanager
async def counterparts(scripts: Scripts, *, hooks_answers: bool) -> AsyncIterator[evidence.Json]:
    """Yields the settings that point a gateway at them."""
    async with AsyncExitStack() as stack:
        model = await stack.enter_async_context(MockModel())
        model.respond(partial(_steps, scripts.answer, repeat(400)))
        # A 400 is worked around, so it takes a 401 to fail a compaction.
        model.respond(partial(_steps, scripts.summarize, cycle((400, 401))), model=SUMMARIZER)
        urls = {}
        for name in TOOLS:
            server = await stack.enter_async_context(endpoint(partial(_run, scripts, name)))
            urls[name] = server.url
        for hook in HOOKS:
            server = await stack.enter_async_context(endpoint(lambda got, f=hook: f(got.json())))
            urls[hook.__name__] = server.url
        yield settings(model.base_url, urls, hooks_answers=hooks_answers)
        scripts.strays.errors += (f"the model refused a request: {why}" for why in model.rejections)


def _steps(
    respond: Callable[[evidence.Prompt], Reply], statuses: Iterator[int], prompt: Prompt
) -> list[object]:
    turns = [
        (message.role, " ".join([message.text, *(call.arguments for call in message.calls)]))
        for message in prompt.messages
    ]
    reply = respond([("system", prompt.system), *turns])
    if reply.refusal:
        return [HttpError(next(statuses), body={"error": {"message": reply.refusal}})]
    steps: list[object] = [Think(reply.reasoning)] if reply.reasoning else []
    steps += (step for word in reply.words for step in (Say(word), Pause(TOKEN_S)))
    steps += (Call(name, arguments) for name, arguments in reply.calls)
    if not (usage := reply.usage):
        return [*steps, NoUsage()]
    cached = usage.cached_tokens or 0
    return [*steps, ReportUsage(usage.prompt_tokens, usage.completion_tokens, cached)]


class _Headers:
    """An HTTP tool's `Reporter`."""

    def __init__(self) -> None:
        self.sources: list[str] = []

    def progress(self, text: str) -> None:
        """It has no way to say that."""

    def cite(self, url: str, title: str | None = None) -> None:
        self.sources.append(urlencode({"url": url, "title": title}))


async def _run(scripts: Scripts, tool: str, request: Received) -> Response:
    call, headers = request.headers["Idempotency-Key"], _Headers()
    response = JSONResponse(await scripts.run_tool(tool, call, request.body.decode(), headers))
    for source in headers.sources:
        response.headers.append("Talkway-Source", source)
    return response
