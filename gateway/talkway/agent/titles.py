"""Gives a conversation a title after its first answer, if its agent has `auto_title`."""

from collections.abc import Sequence
from contextlib import aclosing

import structlog

from talkway.agent.providers import Finished, ModelRequest, ProviderError, create_provider
from talkway.base.tasks import Tasks, through_outages
from talkway.base.unicode import mend
from talkway.config.model import ModelConfig
from talkway.context.counting import BY_BYTES
from talkway.context.titling import LONGEST_REPLY, title_in, title_request
from talkway.conversation.actor import HUB
from talkway.conversation.budgets import estimate
from talkway.conversation.internal import SetTitle
from talkway.conversation.manage import wants_title
from talkway.conversation.state import State
from talkway.hooks import Hooks
from talkway.hub import Hub, LiveConversation
from talkway.tracing import Tracer, chat_span
from talkway_protocol.base import Usage
from talkway_protocol.errors import TalkwayError
from talkway_protocol.model_input import ModelInput
from talkway_protocol.records import Record, RunEnded
from talkway_protocol.traces import Trace
from talkway_store import Key

log = structlog.get_logger()

_MOST_RECORDS = 200


class Titles:
    """No title is promised: after a failure or a crash, the next answer tries again."""

    def __init__(
        self, hub: Hub, tasks: Tasks, hooks: Hooks, tracer: Tracer, config: ModelConfig
    ) -> None:
        self._hub = hub
        self._tasks = tasks
        self._hooks = hooks
        self._tracer = tracer
        self._config = config
        self._provider = create_provider(config.model_copy(update={"chain_responses": False}))
        self._under_way: set[Key] = set()

    async def aclose(self) -> None:
        await self._provider.aclose()

    def on_commit(self, live: LiveConversation, records: Sequence[Record]) -> None:
        state = live.state
        ends = (record for record in records if isinstance(record, RunEnded))
        # An edit in the same append leaves no last run.
        if not (any(end.outcome == "completed" for end in ends) and state.last_run):
            return
        # The first agent counts too: it may have handed over before anyone had answered.
        agents = (state.agent, state.last_run.first_agent)
        is_wanted = any(live.rules.agent(name).auto_title for name in agents) and wants_title(state)
        if is_wanted and live.key not in self._under_way:
            self._under_way.add(live.key)
            self._tasks.spawn(self._title(live, state))

    async def _title(self, live: LiveConversation, state: State) -> None:
        assert state.last_run
        first = max(state.last_run.request_seq, state.seq - _MOST_RECORDS)
        try:
            records = [record async for record in live.log.scan(first, state.seq)]
            if request := title_request(records, state.last_run.id):
                span, trace = chat_span(self._config.name, self._config), state.last_run.trace
                span.attributes["talkway.purpose"] = "title"
                with self._tracer.timing(live.key, trace, span):
                    reply, usage = await self._ask(request)
                    span.add_usage(usage)
                title = await self._screened(live.key, state.agent, title_in(reply), trace)
                command = SetTitle(title, usage, read_at=state.seq)
                await through_outages(lambda: self._hub.submit(live.key, command))
        except (ProviderError, TalkwayError) as error:
            log.warning("title_failed", conversation=live.key.conversation, code=error.code)
        finally:
            self._under_way.discard(live.key)

    async def _ask(self, request: ModelInput) -> tuple[str, Usage]:
        reply, usage, tokens = "", None, BY_BYTES.input(request)
        stream = self._provider.stream(ModelRequest(input=request, input_tokens=tokens))
        async with aclosing(stream) as events:
            async for event in events:
                if isinstance(event, Finished):
                    usage = event.usage
                elif event.part_type == "text" and len(reply := reply + event.text) > LONGEST_REPLY:
                    break
        reply = mend(reply)
        return reply, usage or Usage(prompt_tokens=tokens, completion_tokens=estimate([reply]))

    async def _screened(
        self, key: Key, agent: str, title: str | None, trace: Trace | None
    ) -> str | None:
        try:
            return title and title_in(
                await self._hooks.run("answer", key, agent, HUB, title, trace)
            )
        except TalkwayError as error:
            if "hook" in error.details:
                raise  # It wasn't checked, so the next try may pass.
            return None
