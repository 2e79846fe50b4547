"""The CPU that a streamed turn takes on all servers, with the archive and without."""

import asyncio
import random
import statistics
from collections import Counter
from datetime import timedelta
from itertools import chain

from harness.model import MockModel, Pause, Say
from loadtests import rig
from loadtests.archive import texts
from loadtests.archive.corpus import Corpus
from loadtests.archive.joins import ask
from loadtests.archive.servers import Servers, servers_for
from loadtests.archive.templates import Templates
from loadtests.turns import scene

_MOST_RATIO = 1.1
_TURNS = 4


async def measure(templates: Templates, database: str, rounds: int) -> bool:
    """The two run side by side, since a machine's speed drifts by more than they differ."""
    pairs = []
    for _ in range(rounds):
        ready = asyncio.Barrier(2)
        sides = (_turn_ms(templates, archive, ready) for archive in (None, database))
        pairs.append(await asyncio.gather(*sides))
    for side, own in zip(("without", "with"), zip(*pairs, strict=True), strict=True):
        total = statistics.median(run.total() for run in own)
        parts = (f"{name} {statistics.median(run[name] for run in own):.1f}" for name in own[0])
        print(f"A turn's CPU {side} the archive: {total:.1f} ms ({', '.join(parts)})")
    ratios = [archived.total() / plain.total() for plain, archived in pairs]
    ratio, spread = statistics.median(ratios), f"from {min(ratios):.2f} to {max(ratios):.2f}"
    print(f"Their ratio: {ratio:.2f}, {spread} (target: {_MOST_RATIO})")
    return ratio <= _MOST_RATIO


async def _turn_ms(
    templates: Templates, database: str | None, ready: asyncio.Barrier
) -> Counter[str]:
    """By server, on fresh ones."""
    corpus, rng = Corpus(templates), random.Random(4)

    def answer(_: object) -> list[Say | Pause]:
        words, pause = texts.LATIN.draw(rng, scene.TOKENS), Pause(1 / scene.TOKENS_PER_S)
        return [step for word in words for step in (Say(f"{word} "), pause)]

    async def take_turn(number: int, _: int) -> None:
        question = texts.prose(rng, scene.QUESTION_WORDS).written
        await ask(sockets[number], corpus.chats[number].id, question)

    async with MockModel() as model:
        model.respond(answer)
        with servers_for(model, database) as servers:
            logs = (
                corpus.plain(scene.EARLIER_TURNS, timedelta(0)) for _ in range(scene.CONVERSATIONS)
            )
            await servers.fill(chain.from_iterable(logs))
            node = await servers.serve()
            sockets = [(await rig.join(node, chat.id))[0] for chat in corpus.chats]
            readings = []
            for turns in (1, _TURNS):  # The first is a warm-up.
                await ready.wait()
                await scene.out_of_step(scene.CONVERSATIONS, range(turns), take_turn)
                await servers.until_copied()
                readings.append(_cpu_s(servers))
            for socket in sockets:
                socket.close()
    before, after = readings
    scale = 1000 / (scene.CONVERSATIONS * _TURNS)
    return Counter({name: (after[name] - before[name]) * scale for name in after})


def _cpu_s(servers: Servers) -> dict[str, float]:
    pids = {"gateway": servers.node.process.pid, "Redis": servers.redis.pid}
    if servers.postgres:
        pids["PostgreSQL"] = servers.postgres.pid
    return {name: rig.cpu_s([pid]) for name, pid in pids.items()}
