"""Takes one claimed run as far as it can go: tools, then the model, until it ends or must wait."""

import asyncio
from collections.abc import Callable
from functools import partial

import structlog

from talkway.agent.claimed import Claimed
from talkway.agent.generation import Generator
from talkway.agent.providers.interface import ProviderError
from talkway.agent.tools import Toolbox, ToolContext
from talkway.base.traces import carrying
from talkway.conversation.state import OpenCall, State
from talkway.memory import Memory
from talkway_protocol import commands as c
from talkway_protocol.base import Failure, Usage
from talkway_protocol.errors import TalkwayError
from talkway_protocol.reporting import Sources
from talkway_protocol.state import is_blocked
from talkway_store import StoreUnavailable

log = structlog.get_logger()

_OVER = ("claim_lost", "deleted")
_WORTH_ANOTHER_ATTEMPT = ("missing_chunk", "rate_limited", "unavailable")


class Runner:
    """It keeps nothing of a run itself: each step is read from the conversation's state."""

    def __init__(self, generator: Generator, toolbox: Toolbox, memory: Memory) -> None:
        self._generator = generator
        self._toolbox = toolbox
        self._memory = memory

    async def advance(self, claimed: Claimed, must_pause: Callable[[], bool]) -> None:
        """Returns once the claim has ended. `must_pause` is asked between steps."""
        try:
            await self._take_steps(claimed, must_pause)
        except ProviderError as error:
            failure = Failure(code=error.code, message=error.message, detail=error.detail)
            await _fail(claimed, failure, error.usage)
        except StoreUnavailable:
            await claimed.send(c.ReleaseRun)
        except TalkwayError as error:
            if error.code in _WORTH_ANOTHER_ATTEMPT:
                await claimed.send(c.ReleaseRun)
            elif error.code not in _OVER:
                await _fail(claimed, error.as_failure())
        except Exception as error:
            log.error("run_crashed", claim=claimed.id, exc_info=error)
            message = "Talkway failed on this run. Its log has the cause."
            await _fail(claimed, Failure(code="internal", message=message))

    async def _take_steps(self, claimed: Claimed, must_pause: Callable[[], bool]) -> None:
        while (state := claimed.live.state).run and state.claim and state.claim.id == claimed.id:
            ready = _ready_calls(state)
            if state.run_is_done:
                await claimed.send(c.EndRun, outcome="completed")
            elif must_pause() or (is_blocked(state.shared) and not ready):
                await claimed.send(c.ReleaseRun)
            elif ready:
                await self._run_tools(claimed)
            else:
                with carrying(state.generation_trace):
                    await self._generator.generate(claimed)

    async def _run_tools(self, claimed: Claimed) -> None:
        """Side by side, and with any call that is approved while the others run."""
        live, begun = claimed.live, set[str]()

        def new_calls(state: State) -> list[OpenCall]:
            return [call for call in _ready_calls(state) if call.record.id not in begun]

        try:
            async with asyncio.TaskGroup() as group:
                while calls := new_calls(live.state):
                    for call in calls:
                        begun.add(call.record.id)
                        group.create_task(self._run_tool(claimed, call, live.state))
                    await live.until(lambda state: new_calls(state) or not _ready_calls(state))
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None

    async def _run_tool(self, claimed: Claimed, call: OpenCall, state: State) -> None:
        assert state.run
        key, record = claimed.live.key, call.record
        scopes = claimed.live.rules.agent(call.agent).settings_with(state.settings).memory_scopes
        sources = Sources()
        context = ToolContext(
            tenant=key.tenant,
            conversation=key.conversation,
            call=record.id,
            principal=state.run.principal,
            approvers=call.approvers,
            remember=partial(self._memory.remember, key.tenant, scopes),
            _progress=claimed.progress_of(record.id),
            _sources=sources,
        )
        try:
            await claimed.send(c.StartTool, call=record.id)
        except TalkwayError as error:
            if error.code != "call_closed":
                raise
            return  # A message has steered the run meanwhile.
        with carrying(call.trace):
            outcome = await self._toolbox.run(record.name, call.arguments_json, context)
        await claimed.send(
            c.ReportResult,
            call=record.id,
            status=outcome.status,
            result_json=outcome.result_json,
            sources=sources.cited(),
        )


def _ready_calls(state: State) -> list[OpenCall]:
    return [call for call in state.run_calls if call.stage != "gated"]


async def _fail(claimed: Claimed, failure: Failure, usage: Usage | None = None) -> None:
    log.warning("run_failed", conversation=claimed.live.key.conversation, code=failure.code)
    await claimed.send(c.EndRun, outcome="failed", error=failure, usage=usage)
