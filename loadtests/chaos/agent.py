"""An own agent on the Python client's `Worker`, which follows the same script as the model."""

import asyncio
import logging
import random
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from weakref import WeakKeyDictionary

from loadtests.chaos.deployment import TOOLS, WAIT_S, Deployment, connect, token
from loadtests.chaos.evidence import NOTICE, Json, Prompt
from loadtests.chaos.roster import HUMAN, agents_of
from loadtests.chaos.script import TOKEN_S, Script, Scripts, prompt_of, quoted, reply_to
from talkway_client import Call, Run, RunFailed, TalkwayError

_REFUSED_HANDOVER = ("forbidden", "busy")


class PlannedError(Exception):
    pass


class Agent:
    """One worker process. It answers for each external agent that all its tenants have."""

    def __init__(
        self,
        sub: str,
        tenants: Sequence[str],
        deployment: Deployment,
        scripts: Scripts,
        rng: random.Random,
    ) -> None:
        self._token = token(sub, "agent", tenants[0], tenants=list(tenants[1:]) or None)
        self._names = [
            name
            for name in agents_of(tenants[0])
            if all(agents_of(tenant)[name].external for tenant in tenants)
        ]
        self._choose_url = lambda: rng.choice(deployment.urls)
        self._scripts = scripts
        self._killed = asyncio.Event()
        self._last_read: WeakKeyDictionary[Run, tuple[Prompt, Script | None]] = WeakKeyDictionary()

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
                    workers = [client.worker(name, self._turn, tools=tools) for name in self._names]
                    serving = [group.create_task(worker.serve()) for worker in workers]
                    await self._killed.wait()
                    for task in serving:
                        task.cancel()
            finally:
                await client.close()

    async def _read(self, run: Run) -> tuple[Prompt, Script | None]:
        prompt, script = self._last_read.get(run, ([], None))
        if not (script and script.forgetful and script.chance(0.8)):
            prompt = prompt_of(await run.model_input(model=agents_of(run.tenant)[run.agent].model))
            self._last_read[run] = prompt, self._scripts.read(prompt)
        return self._last_read[run]

    async def _turn(self, run: Run) -> None:
        prompt, script = await self._read(run)
        if script and script.fails("out_of_stock"):
            raise RunFailed("out_of_stock", f"There is no {script.marker()}.")
        if script and script.fails("agent_error"):
            raise PlannedError(quoted(prompt))
        reply = reply_to(prompt, script)
        by_command = script and script.chance(0.5) and reply.hands_to not in (None, HUMAN)
        if not by_command:
            reply = reply.with_handover_call(script)
        streams = not (script and script.chance(0.15))
        if streams and reply.reasoning:
            await run.think(reply.reasoning)
        for word in reply.words if streams else ():
            await run.write(word)
            await asyncio.sleep(TOKEN_S)
        for name, arguments in reply.calls:
            run.call(name, arguments)
        run.checkpoint = {"read": quoted(prompt)}
        await run.finish(None if streams else "".join(reply.words), usage=reply.usage)
        if not script:
            return
        if script.chance(0.05):
            with suppress(TalkwayError):  # The queue may be full.
                text = f"{NOTICE} {script.marker()}"
                await run.post_notice(text, answer=script.wants_notice_answered())
        if by_command and reply.hands_to:
            await _hand_over(run, reply.hands_to, script)
        elif not reply.hands_to and script.chance(0.4):
            await run.ask(f"Is it {script.marker()}?", expires_in_s=WAIT_S)
        elif not reply.hands_to and script.chance(0.03):
            await run.escalate(reason=f"For {script.marker()}")

    def _tool(self, name: str) -> Callable[..., Awaitable[Json]]:
        async def tool(call: Call, run: Run, **_: object) -> Json:
            return await self._scripts.run_tool(name, call.id, call.arguments_json, run)

        tool.__name__ = name
        return tool


async def _hand_over(run: Run, agent: str, script: Script) -> None:
    try:
        await run.hand_over(agent, reason=f"For {script.marker()}")
    except TalkwayError as error:
        if error.code not in _REFUSED_HANDOVER:
            raise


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
