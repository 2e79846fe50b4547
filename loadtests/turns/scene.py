"""What is said in each turn, and when. The generator and the mock provider both derive it."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from functools import cache

from loadtests.archive import texts

CONVERSATIONS = 20
EARLIER_TURNS = 20
TURNS = 5
QUESTION_WORDS = 30
TOKENS, TOKENS_PER_S = 150, 50
QUICK_TURNS = EARLIER_TURNS - 1
"""These are answered in one piece, to make a history. The next one is a warm-up."""
_PAUSE_S = (0.05, 0.25)


@cache
def question(conversation: int, turn: int) -> str:
    words = texts.prose(random.Random(f"question {conversation} {turn}"), QUESTION_WORDS - 2)
    return f"{conversation} {turn} {words.written}"


def place_of(asked: str) -> tuple[int, int]:
    """The conversation and the turn of a `question`."""
    conversation, turn, _ = asked.split(" ", 2)
    return int(conversation), int(turn)


@cache
def tokens(conversation: int, turn: int) -> list[str]:
    first, *rest = texts.LATIN.draw(random.Random(f"answer {conversation} {turn}"), TOKENS)
    return [first, *(f" {word}" for word in rest)]


@cache
def answer(conversation: int, turn: int) -> str:
    return "".join(tokens(conversation, turn))


async def out_of_step(
    conversations: int, turns: range, take_turn: Callable[[int, int], Awaitable[None]]
) -> None:
    """Conversations begin evenly over one answer's time, and pause briefly before each turn."""

    async def talk(conversation: int) -> None:
        rng = random.Random(conversation)
        await asyncio.sleep(conversation / conversations * TOKENS / TOKENS_PER_S)
        for turn in turns:
            await asyncio.sleep(rng.uniform(*_PAUSE_S))
            await take_turn(conversation, turn)

    async with asyncio.TaskGroup() as group:
        for conversation in range(conversations):
            group.create_task(talk(conversation))
