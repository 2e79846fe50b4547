"""One node: the store, the hub and the built-in agent, started and stopped together."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Any

import structlog

from talkway.agent.generation import Generator
from talkway.agent.inputs import Inputs
from talkway.agent.inputs.embedder import Embedder
from talkway.agent.inputs.recaller import Recaller
from talkway.agent.inputs.semantic import SemanticSearch
from talkway.agent.run import Runner
from talkway.agent.titles import Titles
from talkway.agent.tools import Toolbox
from talkway.agent.worker import BuiltInAgent
from talkway.auth import Authenticator
from talkway.base.clock import monotonic
from talkway.base.tasks import Tasks
from talkway.config.loading import require_known_tools
from talkway.config.settings import Settings
from talkway.data import upkeep
from talkway.data.erasing import Retention
from talkway.files import Files
from talkway.hooks import Hooks
from talkway.hub import Hub, Ports
from talkway.memory import Memory
from talkway.metrics import Load, Metrics
from talkway.tracing import Tracer
from talkway.transport.connections import Connections
from talkway.webhooks import Webhooks

log = structlog.get_logger()

_CLOSING_SHARE = 0.25
"""Of the time to drain, over which the sockets are closed."""
_DRAIN_POLL_S = 0.02
_PRUNE_EVERY_S = 60


class Gateway:
    def __init__(self, settings: Settings, functions: Sequence[Callable[..., Any]] = ()) -> None:
        self.settings = settings
        self.store = settings.create_store()
        self.tasks = Tasks()
        self.metrics = Metrics()
        self.auth = Authenticator(settings.auth)
        self.memory = Memory(self.store)
        self.agent: BuiltInAgent | None = None
        self.draining = False
        self._toolbox = Toolbox(settings.tools, settings.mcp_servers, functions)
        rules = settings.rules(self._toolbox.policies, has_index=self.store.has_index)
        self.roster = settings.roster()
        self._tracer = Tracer(self.roster.models)
        self._hooks = Hooks(settings.hooks, self._tracer)
        self._webhooks = Webhooks(settings.webhooks, self.store)
        self.files = Files(self.store, settings.limits, self.roster.models, self.tasks)
        tick_s = settings.server.tick_ms / 1000
        self.hub = Hub(
            self.store,
            rules,
            settings.limits,
            self.tasks,
            self.metrics,
            tick_s,
            self.roster.amended,
            self._webhooks.jobs_for_deletion,
        )
        self.connections = Connections(settings.limits, self.metrics)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Raises `StoreError`, `ToolSetupError` or `SettingsError` if it can't start."""
        async with AsyncExitStack() as resources:
            resources.push_async_callback(self.store.close)
            for warning in await self.store.open(self.hub.listener):
                log.warning("store_durability", advice=warning)
            for event, advice in self.settings.index_warnings(self.store):
                log.warning(event, advice=advice)
            await resources.enter_async_context(self.auth.running())
            await resources.enter_async_context(self._toolbox)
            require_known_tools(self.roster, self.hub.rules)
            hooks = await resources.enter_async_context(self._hooks)
            # After the modules of tools and hooks, since one of them may set a tracer provider.
            await resources.enter_async_context(self._tracer.running())
            semantic = self._semantic(resources)
            inputs = await resources.enter_async_context(self._inputs(semantic))
            on_commit = [inputs.on_commit]
            if summarizer := self.settings.summarizer:
                titles = Titles(self.hub, self.tasks, hooks, self._tracer, summarizer)
                resources.push_async_callback(titles.aclose)
                on_commit.append(titles.on_commit)
            if models := self.roster.models:
                generator = Generator(inputs, models, self.settings.limits.record_bytes)
                await resources.enter_async_context(generator)
                runner = Runner(generator, self._toolbox, self.memory)
                at_once = self.settings.runs.max_concurrent
                self.agent = BuiltInAgent(self.hub, self.tasks, runner, at_once)
            resources.push_async_callback(self.tasks.stop)
            self.hub.start(
                Ports(
                    agent=self.agent,
                    inputs=inputs,
                    files=self.files,
                    hooks=hooks,
                    tracer=self._tracer if self._tracer.is_on else None,
                    on_commit=on_commit,
                    jobs_for=self._webhooks.jobs_for,
                )
            )
            self.tasks.spawn(self._webhooks.run())
            self.tasks.spawn(self.metrics.follow(self.load))
            self.tasks.spawn(Retention(self.hub, self.store, self.settings.retention_days).run())
            self.tasks.spawn(upkeep.keep_up(self.store))
            self.tasks.every(_PRUNE_EVERY_S, inputs.caches.prune)
            if semantic:
                self.tasks.spawn(Embedder(semantic, self.store, self.hub, self.files).run())
            if self.settings.archive:
                self.tasks.every(upkeep.PAUSE_S, partial(upkeep.show_lag, self.store, self.metrics))
            yield

    @asynccontextmanager
    async def inspecting(self) -> AsyncIterator[Inputs]:
        """Reads beside a running gateway. It takes no run and acts on no deadline."""
        async with AsyncExitStack() as resources:
            resources.push_async_callback(self.store.close)
            await self.store.open(create=False)
            await resources.enter_async_context(self._toolbox)
            yield await resources.enter_async_context(self._inputs(self._semantic(resources)))

    async def drain(self) -> None:
        """Sends the clients to other nodes, and lets the runs finish or pass on."""
        self.draining = True
        self.hub.retire()
        drain_s = self.settings.server.drain_s
        deadline = monotonic() + drain_s
        async with asyncio.TaskGroup() as group:
            group.create_task(self.connections.close_all(drain_s * _CLOSING_SHARE))
            if self.agent:
                group.create_task(self.agent.drain(drain_s))
        # A compaction outlives the run that started it, and can't be passed on.
        while self.hub.holds_leases and monotonic() < deadline:
            await asyncio.sleep(_DRAIN_POLL_S)

    def load(self) -> Load:
        return Load(
            sockets=len(self.connections),
            conversations=self.hub.live_conversations,
            runs=self.agent.active_runs if self.agent else 0,
        )

    def _semantic(self, resources: AsyncExitStack) -> SemanticSearch | None:
        if not (self.settings.embeddings and self.store.has_index):
            return None
        semantic = SemanticSearch(self.settings.embeddings, self.store, self.metrics)
        resources.push_async_callback(semantic.embeddings.aclose)
        return semantic

    def _inputs(self, semantic: SemanticSearch | None) -> Inputs:
        return Inputs(
            self.hub,
            models=self.roster.models,
            summarizer=self.settings.summarizer,
            context=self.settings.context,
            tools=self._toolbox.specs,
            files=self.files,
            memory=self.memory,
            recaller=Recaller(self.files, self.metrics, semantic),
        )
