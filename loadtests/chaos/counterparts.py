"""The model and the tools. Each text and each call is unique, so that it can be traced."""

import asyncio
import random
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from loadtests.chaos.evidence import GATED, IDEMPOTENT, INSTRUCTIONS, Evidence, Execution, Json
from tests.support.model import Call, MockModel, Pause, Prompt, Say
from tests.support.tools import Received, endpoint

_APPROVAL = {"roles": ["operator"], "expires_in_s": 3}
_TOOLS: dict[str, Json] = {
    GATED[0]: {"approval": _APPROVAL},
    GATED[1]: {"approval": _APPROVAL | {"quorum": 2, "blocking": False}},
    IDEMPOTENT[0]: {"idempotent": True},
    "ship": {},
}


@asynccontextmanager
async def counterparts(
    evidence: Evidence, calm: asyncio.Event, rng: random.Random
) -> AsyncIterator[Json]:
    """Yields the settings that point a gateway at them."""
    async with AsyncExitStack() as stack:
        model = await stack.enter_async_context(MockModel())
        model.respond(partial(_answer, evidence, calm, rng))
        tools = []
        for name, policy in _TOOLS.items():
            server = await stack.enter_async_context(endpoint(partial(_run, evidence, rng, name)))
            tools.append({"name": name, "url": server.url, **policy})
        yield {
            "model": {"base_url": model.base_url, "name": "mock"},
            "agent": {"instructions": INSTRUCTIONS},
            "tools": tools,
        }
        evidence.errors += (f"the model refused a request: {why}" for why in model.rejections)


def _answer(
    evidence: Evidence, calm: asyncio.Event, rng: random.Random, prompt: Prompt
) -> list[object]:
    turns = [(message.role, message.text) for message in prompt.messages]
    evidence.prompts.append([("system", prompt.system), *turns])
    number = len(evidence.answers)
    words = [f"{number}.{position} " for position in range(rng.randint(2, 14))]
    evidence.answers[words[0].strip()] = "".join(words)
    if calm.is_set():
        return [Say(*words)]
    steps: list[object] = [step for word in words for step in (Say(word), Pause(0.06))]
    if rng.random() < (0.15 if prompt.messages[-1].role == "tool" else 0.6):
        for position, name in enumerate(
            rng.choices(list(_TOOLS), [3, 1, 1, 2], k=rng.randint(1, 3))
        ):
            # Spelled as no JSON library would spell it again.
            steps.append(Call(name, f'{{"euros":  {number}.{position}0}}'))
    return steps


async def _run(evidence: Evidence, rng: random.Random, tool: str, request: Received) -> Json:
    call = request.headers["Idempotency-Key"]
    evidence.executions.append(Execution(tool, call, request.body.decode(), time.monotonic()))
    await asyncio.sleep(rng.uniform(0, 1.5))
    return {"done": call}
