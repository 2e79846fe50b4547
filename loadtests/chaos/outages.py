"""Turns that recall, while the archive stays out until they have ended.

Any other fault passes in seconds, so a turn that only waited for the archive would go unnoticed.
"""

import asyncio
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import TypeVar

from loadtests.chaos.clients import Client
from loadtests.chaos.deployment import Deployment, eventually
from loadtests.chaos.evidence import Evidence, Outage, Witness
from loadtests.chaos.script import Script, Scripts
from talkway_store import Key

T = TypeVar("T")
Cause = Callable[[Sequence[T]], AbstractContextManager[None]]
"""Keeps every site from the archive while it is entered."""

_AGENTS = ("default", "own")
_SETTINGS = {"recallTokens": 400, "recallTool": True, "windowingConfig": {"maxMessages": 2}}
_EARLIER_MESSAGES = 4


async def ask_during(
    cause: Cause[T],
    sites: Sequence[T],
    deployment: Deployment,
    scripts: Scripts,
    numbers: Iterator[int],
) -> list[Outage]:
    kind, turns = cause.__name__.replace("_", " "), []
    with cause(sites):
        async with asyncio.TaskGroup() as group:
            for agent, number in zip(_AGENTS, numbers, strict=False):
                script = Script(number, Evidence(kind), random.Random(number), calm=True)
                script.looks_first = True
                scripts.by_number[number] = script
                turns.append(group.create_task(_ask(agent, script, deployment)))
    return [turn.result() for turn in turns]


async def _ask(agent: str, script: Script, deployment: Deployment) -> Outage:
    """In a new conversation, since one that has left the live store needs the archive anyway."""
    key = Key(script.evidence.tenant, f"outage{script.number}")
    olga = Client(Witness("olga", "operator"), key, deployment, script.rng)

    async def wait_for(is_met: Callable[[], bool]) -> None:
        async def attempt() -> bool:
            olga.tend()
            return is_met()

        await eventually(attempt)

    async with asyncio.TaskGroup() as group:
        connected = group.create_task(olga.stay_connected())
        olga.send("create-conversation", agent=agent)
        await wait_for(lambda: not olga.unanswered)
        olga.send("configure", settings=_SETTINGS)
        for _ in range(_EARLIER_MESSAGES):
            olga.send("append-message", content=f"Order {script.marker()}")
        await wait_for(lambda: not olga.unanswered)
        olga.send("send-message", content=f"Order {script.marker()}")
        await wait_for(lambda: any(record["kind"] == "run-ended" for record in olga.records))
        connected.cancel()
    return Outage(script.evidence.name, agent, olga.records)
