"""An own agent on the Python client's `Worker`, which follows the same script as the model."""

import asyncio
import logging
import random
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

from loadtests.chaos.deployment import TOOLS, WAIT_S, Deployment, connect, token
from loadtests.chaos.evidence import Json
from loadtests.chaos.script import TOKEN_S, Scripts, prompt_of, quoted, reply_to
from talkway_client import Call, Run, RunFailed, TalkwayError

AGENT = "own"


class PlannedError(Exception):
    pass


class Agent:
    """One worker process of one tenant."""

    def __init__(
        self, sub: str, tenant: str, deployment: Deployment, scripts: Scripts, rng: random.Random
    ) -> None:
        self._token = token(sub, "agent", tenant)
        self._choose_url = lambda: rng.choice(deployment.urls)
        self._scripts = scripts
        self._killed = asyncio.Event()

    def kill(self) -> None:
        """Its runs stop where they are, and a new worker starts."""
        self._killed.set()

    async def keep_serving(self) -> None:
        tools = [self._tool(name) for name in TOOLS]
        while True:
            self._killed.clear()
            client = await connect(self._choose_url, self._token)
            try:
                async with asyncio.TaskGroup() as group:
                    serving = group.create_task(
                        client.worker(AGENT, self._turn, tools=tools).serve()
                    )
                    await self._killed.wait()
                    serving.cancel()
            finally:
                await client.close()

    async def _turn(self, run: Run) -> None:
        prompt = prompt_of(await run.model_input())
        script = self._scripts.read(prompt)
        if script and script.fails("out_of_stock"):
            raise RunFailed("out_of_stock", f"There is no {script.marker()}.")
        if script and script.fails("agent_error"):
            raise PlannedError(quoted(prompt))
        reply = reply_to(prompt, script)
        for word in reply.words:
            await run.write(word)
            await asyncio.sleep(TOKEN_S)
        for name, arguments in reply.calls:
            run.call(name, arguments)
        run.checkpoint = {"read": quoted(prompt)}
        if script and script.chance(0.4):
            await run.ask(f"Is it {script.marker()}?", expires_in_s=WAIT_S)
        elif script and script.chance(0.03):
            await run.escalate()

    def _tool(self, name: str) -> Callable[..., Awaitable[Json]]:
        async def tool(call: Call, **_: object) -> Json:
            return await self._scripts.run_tool(name, call.id, call.arguments_json)

        tool.__name__ = name
        return tool


@contextmanager
def client_errors(errors: list[str]) -> Iterator[None]:
    """Collects what the Python client logs as an error, but for the reasons that runs may fail."""

    def collect(record: logging.LogRecord) -> bool:
        error = record.exc_info[1] if record.exc_info else None
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        # The checker judges those by the `run-ended` that they lead to.
        if record.levelno >= logging.ERROR and not isinstance(
            error, PlannedError | RunFailed | TalkwayError
        ):
            errors.append(f"the Python client logged: {record.getMessage()}: {error!r}")
        return False

    logger = logging.getLogger("talkway_client")
    logger.addFilter(collect)
    try:
        yield
    finally:
        logger.removeFilter(collect)
