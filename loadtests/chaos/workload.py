"""Conversations side by side, under faults. Each is checked when it ends, and then forgotten."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Sequence
from itertools import count
from typing import TypeVar

from loadtests.chaos.agent import Agent, client_errors
from loadtests.chaos.conversation import Conversation
from loadtests.chaos.deployment import PATIENCE_S, Deployment
from loadtests.chaos.evidence import Evidence, Tally
from loadtests.chaos.ledger import add_usage, charges
from loadtests.chaos.nuisances import disturb
from loadtests.chaos.outages import Cause, ask_during
from loadtests.chaos.queries import writes
from loadtests.chaos.report import Report
from loadtests.chaos.roster import TENANTS, agents_of
from loadtests.chaos.script import PLAIN_ANSWER, Script, Scripts
from loadtests.chaos.tenants import read_usage, store_agents

T = TypeVar("T")
Fault = Callable[[T, float], Awaitable[None]]
"""Breaks one site for about that many seconds, and mends it."""

_WORKERS = [*([tenant] for tenant in TENANTS), TENANTS[1:], TENANTS]
"""The tenants that each serves."""
_LONGEST_LIFE_S = 20 * PATIENCE_S
"""Of a conversation. Each of its steps is bounded, so only a bug of the test's own gets there."""
_LONGEST_FAULT_S = 5.0
"""Past the lease, a client's patience and the store's timeout."""


class Workload:
    def __init__(self, seed: int) -> None:
        self.report = Report()
        self.scripts = Scripts(Evidence(f"seed {seed}"))
        self.hooks_answers = seed % 2 == 1
        """An answer hook sends every token along another path, so half of the seeds have none."""
        self.has_archive = seed % 4 in (1, 2)
        """Likewise, and so that four seeds in a row have each combination."""
        self.has_traces = seed % 3 != 0
        """Only in the simulation."""
        self._usage = Tally()
        self._seed = seed
        self._numbers = count()
        self._agents: list[Agent] = []

    async def run(
        self,
        deployment: Deployment,
        sites: Sequence[T],
        faults: Sequence[Fault[T]],
        outages: Sequence[Cause[T]],
        *,
        conversations: int,
        fault_every_s: float,
        is_enough: Callable[[], bool],
    ) -> None:
        """`conversations` are open at a time. The checker has seen all but the strays after it."""
        rng, ending = random.Random(f"{self._seed} agents"), asyncio.Event()
        self._agents = [
            Agent(f"worker-{number}", tenants, deployment, self.scripts, rng)
            for number, tenants in enumerate(_WORKERS)
        ]
        await store_agents(deployment)
        with client_errors(self.scripts.strays.errors):
            async with asyncio.TaskGroup() as agents:
                serving = [agents.create_task(agent.keep_serving()) for agent in self._agents]
                async with asyncio.TaskGroup() as group:
                    for _ in range(conversations):
                        group.create_task(self._converse(deployment, ending))
                    await self._storm(sites, faults, fault_every_s, is_enough)
                    ending.set()
                self._usage.counted = await read_usage(deployment)
                for cause in outages:
                    self.scripts.strays.outages += await ask_during(
                        cause, sites, deployment, self.scripts, self._numbers
                    )
                for task in serving:
                    task.cancel()
        self.scripts.strays.usage = self._usage
        self.scripts.strays.nuisance = await disturb(deployment)

    def commands(self) -> int:
        """How many the report will count at least."""
        unchecked = (writes(script.evidence) for script in self.scripts.by_number.values())
        return self.report.counts["commands"].total() + sum(map(len, unchecked))

    def finish(self) -> Report:
        self.report.add(self.scripts.strays)
        return self.report

    async def _converse(self, deployment: Deployment, ending: asyncio.Event) -> None:
        while not ending.is_set():
            number = next(self._numbers)
            tenant = TENANTS[number % len(TENANTS)]
            evidence = Evidence(f"seed {self._seed}, conversation {number}", tenant)
            evidence.answers[PLAIN_ANSWER.partition(" ")[0]] = PLAIN_ANSWER
            script = Script(number, evidence, random.Random(evidence.name), self.hooks_answers)
            # By turns, so that a short run has each.
            script.restless, script.lavish = number % 7 == 1, number % 5 == 2
            script.forgetful, script.recalls = number % 4 == 3, number % 3 != 2
            conversation = Conversation(script, self.scripts, deployment)
            async with asyncio.timeout(_LONGEST_LIFE_S):
                await conversation.live(ending)
            self.report.add(evidence)
            whole = deployment.take_deleted_log(conversation.key)
            self._usage.is_whole &= whole is not None
            add_usage(self._usage, tenant, charges(whole or evidence.log, agents_of(tenant)))

    async def _storm(
        self,
        sites: Sequence[T],
        faults: Sequence[Fault[T]],
        every_s: float,
        is_enough: Callable[[], bool],
    ) -> None:
        """Deals the faults like cards, so that each kind has its turn. They overlap."""
        rng = random.Random(self._seed)

        async def kill_worker(site: T, seconds: float) -> None:
            rng.choice(self._agents).kill()

        kinds, deck = [*faults, kill_worker], []
        async with asyncio.TaskGroup() as group:
            while not is_enough():
                await asyncio.sleep(every_s)
                deck = deck or rng.sample(kinds, len(kinds))
                fault = deck.pop()
                group.create_task(fault(rng.choice(sites), rng.uniform(0.1, _LONGEST_FAULT_S)))
                self.report.counts["faults"][fault.__name__.replace("_", " ")] += 1


async def between(
    busy: asyncio.Lock, begin: Callable[[], None], seconds: float, end: Callable[[], None]
) -> None:
    """`busy` lets one fault at a time at a part."""
    async with busy:
        begin()
        await asyncio.sleep(seconds)
        end()
