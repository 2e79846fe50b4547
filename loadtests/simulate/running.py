"""One seed's simulation."""

import asyncio
import logging
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, NoReturn
from unittest.mock import patch

import structlog
import websockets.asyncio.client

from loadtests.chaos.deployment import settings
from loadtests.chaos.report import Report
from loadtests.chaos.workload import Workload
from loadtests.simulate import world
from loadtests.simulate.counterparts import ScriptedProvider, tools
from loadtests.simulate.faults import ARCHIVE_FAULTS, FAULTS, OUTAGES
from loadtests.simulate.nodes import CURRENT, Cluster
from loadtests.simulate.spans import tracing
from loadtests.simulate.watched import WatchedServer
from talkway.agent import providers
from talkway_store.archive import store as tiered

_CONVERSATIONS = 16
_FAULT_EVERY_S = 0.8
_SHORT_LOG = 60
"""Entries that come back whole. With the real bound, no log here would stay in the archive."""


def simulate(seed: int, commands: int) -> Report:
    """It goes on until it has checked at least that many commands."""
    workload = Workload(seed)
    try:
        world.run(seed, lambda: _simulate(workload, commands))
    except Exception as error:
        workload.scripts.strays.errors.append(f"it broke off: {_described(error)}")
    return workload.finish()


async def _simulate(workload: Workload, commands: int) -> None:
    tables = settings("http://model.invalid", {}, hooks_answers=workload.hooks_answers)
    server = WatchedServer(workload.scripts.strays)
    cluster = Cluster(server, tables, tools(workload.scripts), has_archive=workload.has_archive)
    with (
        world.substituted(websockets.asyncio.client, "connect", cluster.connect),
        world.substituted(
            providers,
            "create_provider",
            lambda model: ScriptedProvider(workload.scripts, model.name),
        ),
        patch.object(tiered, "_SHORT_LOG", _SHORT_LOG),
        tracing(workload.scripts) if workload.has_traces else nullcontext(),
        _gateway_errors(workload.scripts.strays.errors),
    ):
        await cluster.start()
        await workload.run(
            cluster,
            list(cluster.sites.values()),
            FAULTS + ARCHIVE_FAULTS * workload.has_archive,
            OUTAGES * workload.has_archive,
            conversations=min(_CONVERSATIONS, 2 + commands // 1000),
            fault_every_s=_FAULT_EVERY_S,
            is_enough=lambda: workload.commands() >= commands,
        )
        await cluster.stop()


@contextmanager
def _gateway_errors(errors: list[str]) -> Iterator[None]:
    """Collects what the gateways log as errors, and the exceptions that nobody caught."""

    def note(what: str, error: object) -> None:
        process = CURRENT.get()
        if not (process and process.has_crashed):
            errors.append(f"{what}: {_described(error) if isinstance(error, Exception) else ''}")

    def collect(logger: object, level: str, event: Any) -> NoReturn:
        note(event["event"], event.get("exc_info"))
        raise structlog.DropEvent

    asyncio.get_running_loop().set_exception_handler(
        lambda _, context: note(context["message"], context.get("exception"))
    )
    before = structlog.get_config()
    only_errors = structlog.make_filtering_bound_logger(logging.ERROR)
    structlog.configure(processors=[collect], wrapper_class=only_errors)
    try:
        yield
    finally:
        structlog.configure(**before)


def _described(error: Exception) -> str:
    return "".join(traceback.format_exception(error, limit=-3))[-1800:]
