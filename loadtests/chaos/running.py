"""One chaos run: load and faults, then calm, in which everything must come to rest."""

import asyncio
import math
import random
import re
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

import orjson

from loadtests.chaos import nuisances
from loadtests.chaos.checks import loose_ends
from loadtests.chaos.clients import Client, Person
from loadtests.chaos.counterparts import counterparts
from loadtests.chaos.evidence import Evidence, Json, Witness
from loadtests.chaos.faults import Site, deployment, storm
from talkway_store import Key, create_store
from tests.support.waiting import PATIENCE_S

_SETTINGS = {
    "runs": {"lease_s": 2},
    "server": {"heartbeat_s": 0.5, "drain_s": 1},
    "context": {"max_messages": 20, "threshold_tokens": 6000},
    "limits": nuisances.LIMITS,
}
_PEOPLE = {"ada": "user", "bob": "user", "olga": "operator", "omar": "operator"}
_COMPACTING = {"c0": "COMPACTION_MODE_SYNC", "c1": "COMPACTION_MODE_ASYNC"}


async def run(
    directory: Path, *, seed: int, faults: int, every_s: float, conversations: int
) -> Evidence:
    """The seed fixes the faults and each person's dice. The timing is the machine's."""
    evidence, calm = Evidence(), asyncio.Event()
    async with (
        counterparts(evidence, calm, random.Random(f"{seed} model")) as tables,
        deployment(directory, tables | _SETTINGS) as sites,
    ):
        people = [p for n in range(conversations) for p in _people(f"c{n}", sites, calm, seed)]
        clients = [person.client for person in people]
        evidence.witnesses = [client.witness for client in clients]
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(person.act()) for person in people]
            tasks += [group.create_task(client.stay_connected()) for client in clients]
            evidence.faults = await storm(sites, faults, every_s, random.Random(seed))
            calm.set()
            await _come_to_rest(evidence, clients, sites[0].redis.url)
            for task in tasks:
                task.cancel()
        with suppress(TimeoutError):
            async with asyncio.timeout(2 * PATIENCE_S):
                await nuisances.disturb(sites[0].node, evidence.nuisance)
        evidence.errors += (line for site in sites for line in _logged_errors(site))
    return evidence


def _people(conversation: str, sites: list[Site], calm: asyncio.Event, seed: int) -> list[Person]:
    said, people = deque[str](maxlen=2), []
    for sub, role in _PEOPLE.items():
        rng = random.Random(f"{seed} {conversation} {sub}")
        client = Client(Witness(sub, role, conversation), [site.url for site in sites], calm, rng)
        people.append(Person(client, said, calm, rng))
    if mode := _COMPACTING.get(conversation):
        compacting = {
            "contextStrategy": "CONTEXT_STRATEGY_COMPACTION",
            "compactionConfig": {"mode": mode},
        }
        people[-1].client.send("configure", settings=compacting)
    return people


async def _come_to_rest(evidence: Evidence, clients: list[Client], store_url: str) -> None:
    """What is still loose when patience ends is left for the checker to find."""

    async def count_loose() -> int:
        evidence.logs = await _read_logs(store_url, {w.conversation for w in evidence.witnesses})
        return sum(1 for _ in loose_ends(evidence)) + sum(
            client.seq != len(evidence.logs[client.witness.conversation])
            for client in clients
            if client.witness.role == "operator"
        )

    began = time.monotonic()
    await _until_none(count_loose)
    for client in clients[:: len(_PEOPLE)]:
        client.send("send-message", "last", content="Still there?")
    await _until_none(count_loose)
    evidence.seconds_to_rest = time.monotonic() - began


async def _until_none(count: Callable[[], Awaitable[int]]) -> None:
    """Each new low renews patience: a queue that is being worked off isn't stuck."""
    fewest = end = math.inf
    while (began := time.monotonic()) and (left := await count()):
        if left < fewest:
            fewest, end = left, time.monotonic() + 2 * PATIENCE_S
        if time.monotonic() > end:
            return
        # Reading long logs takes the time that the model and the clients need.
        await asyncio.sleep(0.2 + 2 * (time.monotonic() - began))


async def _read_logs(store_url: str, conversations: set[str]) -> dict[str, list[Json]]:
    store = create_store(store_url)
    await store.open()
    logs: dict[str, list[Json]] = {conversation: [] for conversation in sorted(conversations)}
    try:
        for conversation, log in logs.items():
            key = Key(tenant="", conversation=conversation)
            while page := await store.read(key, len(log) + 1, len(log) + 2000, max_bytes=1 << 20):
                log += (orjson.loads(entry.payload) for entry in page)
    finally:
        await store.close()
    return logs


def _logged_errors(site: Site) -> list[str]:
    lines = site.node.log.read_text().splitlines()
    return [line for line in lines if re.search(r'"level": ?"(error|critical)"|Traceback', line)]
