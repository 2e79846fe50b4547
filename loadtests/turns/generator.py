"""Plays the scene against one system, checks each answer, and gives the figures."""

import asyncio
import gc
import time
from bisect import bisect_left
from itertools import accumulate
from typing import NamedTuple

from loadtests import rig
from loadtests.turns import scene
from loadtests.turns.systems import Chat, System

_PATIENCE_S = 120


class Turn(NamedTuple):
    conversation: int
    number: int
    sent: float
    arrivals: list[float]
    pieces: list[str]


async def measure(system: System, conversations: int, turns: int) -> dict[str, float]:
    """`system` has been started."""
    chats = await rig.a_few_at_a_time(system.chat(f"c{n}") for n in range(conversations))
    taken: list[Turn] = []

    async def make_history(conversation: int) -> None:
        for number in range(scene.QUICK_TURNS):
            await take_turn(chats[conversation], conversation, number)

    async def take(conversation: int, number: int) -> None:
        taken.append(await take_turn(chats[conversation], conversation, number))

    await rig.a_few_at_a_time(map(make_history, range(conversations)), scene.CONVERSATIONS)
    await scene.out_of_step(conversations, range(scene.QUICK_TURNS, scene.EARLIER_TURNS), take)
    taken.clear()
    gc.disable()
    try:
        began, own_before, before = time.monotonic(), _own_cpu_s(system), _cpu_s(system)
        numbers = range(scene.EARLIER_TURNS, scene.EARLIER_TURNS + turns)
        await scene.out_of_step(conversations, numbers, take)
        load = (_own_cpu_s(system) - own_before) / (time.monotonic() - began)
        after = _cpu_s(system)
    finally:
        gc.enable()
    cpu_ms = {name: (after[name] - before[name]) / len(taken) * 1000 for name in after}
    return {
        "cpuMs": sum(cpu_ms.values()),
        "serverCpuMs": cpu_ms["server"],
        "redisCpuMs": cpu_ms.get("redis", 0),
        **_delays_ms(taken, await system.answers_began()),
        "generatorCpuPercent": load * 100,
    }


async def take_turn(chat: Chat, conversation: int, number: int) -> Turn:
    question, expected = scene.question(conversation, number), scene.answer(conversation, number)
    turn = Turn(conversation, number, time.monotonic(), [], [])
    async with asyncio.timeout(_PATIENCE_S):
        async for piece in chat(question):
            if piece:
                turn.arrivals.append(time.monotonic())
                turn.pieces.append(piece)
    if (text := "".join(turn.pieces)) != expected:
        raise RuntimeError(f"Turn {number} of conversation {conversation} went wrong: {text!r}")
    return turn


def lateness_s(turn: Turn, began: float) -> list[float]:
    """From when each token was due at the provider until its last character had arrived."""
    received = list(accumulate(map(len, turn.pieces)))
    ends = accumulate(map(len, scene.tokens(turn.conversation, turn.number)))
    return [
        turn.arrivals[bisect_left(received, end)] - began - index / scene.TOKENS_PER_S
        for index, end in enumerate(ends)
    ]


def _delays_ms(turns: list[Turn], began_by_question: dict[str, float]) -> dict[str, float]:
    firsts, requests, lateness = [], [], []
    for turn in turns:
        began = began_by_question[scene.question(turn.conversation, turn.number)]
        firsts.append(turn.arrivals[0] - turn.sent)
        requests.append(began - turn.sent)
        lateness += lateness_s(turn, began)
    return {
        "firstTokenP50Ms": rig.percentile(firsts, 50) * 1000,
        "firstTokenP99Ms": rig.percentile(firsts, 99) * 1000,
        "toModelP50Ms": rig.percentile(requests, 50) * 1000,
        "latenessP99Ms": rig.percentile(lateness, 99) * 1000,
    }


def _cpu_s(system: System) -> dict[str, float]:
    return {name: rig.cpu_s([pid]) for name, pid in system.counted.items()}


def _own_cpu_s(system: System) -> float:
    return time.process_time() + rig.cpu_s([system.provider_pid])
