"""The CPU that a streamed turn takes on all servers, with the archive and without."""

import asyncio
import random
import statistics
from collections import Counter
from datetime import timedelta
from itertools import chain

import psutil

from loadtests import rig
from loadtests.archive import texts
from loadtests.archive.corpus import Corpus
from loadtests.archive.joins import ask
from loadtests.archive.servers import Servers, servers_for
from loadtests.archive.templates import Templates
from tests.support.model import MockModel, Pause, Say

_MOST_RATIO = 1.1
_CONVERSATIONS = 20
_EARLIER_TURNS = 20
_TURNS = 4
_QUESTION_WORDS = 30
_TOKENS, _TOKENS_PER_S = 150, 50


async def measure(templates: Templates, database: str, rounds: int) -> bool:
    runs = {None: list[Counter[str]](), database: list[Counter[str]]()}
    for number in range(rounds):
        for archive in list(runs)[:: -1 if number % 2 else 1]:
            runs[archive].append(await _turn_ms(templates, archive))
    medians = []
    for archive, own in runs.items():
        totals = [run.total() for run in own]
        medians.append(statistics.median(totals))
        parts = (f"{name} {statistics.median(run[name] for run in own):.1f}" for name in own[0])
        print(
            f"A turn's CPU {'with' if archive else 'without'} the archive: {medians[-1]:.1f} ms "
            f"({', '.join(parts)}), from {min(totals):.1f} to {max(totals):.1f}"
        )
    print(f"Their ratio: {medians[1] / medians[0]:.2f} (target: {_MOST_RATIO})")
    return medians[1] / medians[0] <= _MOST_RATIO


async def _turn_ms(templates: Templates, database: str | None) -> Counter[str]:
    """By server, on fresh ones."""
    corpus, rng = Corpus(templates), random.Random(4)

    def answer(_: object) -> list[Say | Pause]:
        words = texts.LATIN.draw(rng, _TOKENS)
        return [step for word in words for step in (Say(f"{word} "), Pause(1 / _TOKENS_PER_S))]

    async def talk(number: int, turns: int) -> None:
        # Out of step, as real users are.
        await asyncio.sleep(number / _CONVERSATIONS * _TOKENS / _TOKENS_PER_S)
        for _ in range(turns):
            question = texts.prose(rng, _QUESTION_WORDS).written
            await ask(sockets[number], corpus.chats[number].id, question)

    async with MockModel() as model:
        model.respond(answer)
        with servers_for(model, database) as servers:
            logs = (corpus.plain(_EARLIER_TURNS, timedelta(0)) for _ in range(_CONVERSATIONS))
            await servers.fill(chain.from_iterable(logs))
            node = await servers.serve()
            sockets = [(await rig.join(node, chat.id))[0] for chat in corpus.chats]
            readings = []
            for turns in (1, _TURNS):  # The first is a warm-up.
                await asyncio.gather(*(talk(number, turns) for number in range(_CONVERSATIONS)))
                await servers.until_copied()
                readings.append(_cpu_s(servers))
            for socket in sockets:
                socket.close()
    before, after = readings
    scale = 1000 / (_CONVERSATIONS * _TURNS)
    return Counter({name: (after[name] - before[name]) * scale for name in after})


def _cpu_s(servers: Servers) -> dict[str, float]:
    pids = {"gateway": servers.node.process.pid, "Redis": servers.redis.pid}
    if servers.postgres:
        pids["PostgreSQL"] = servers.postgres.pid
    # With the children that have ended, such as autovacuum's workers.
    return {
        name: rig.cpu_s([pid]) + sum(psutil.Process(pid).cpu_times()[2:4])
        for name, pid in pids.items()
    }
