"""Carries the built-in agent's commands through a store outage."""

import asyncio
import random
import secrets
from collections.abc import Awaitable, Callable
from typing import TypeVar

from talkway_protocol.errors import TalkwayError

_T = TypeVar("_T")
_LONGEST_PAUSE_S = 2.0


def command_id() -> str:
    return secrets.token_hex(8)


async def through_outages(attempt: Callable[[], Awaitable[_T]]) -> _T:
    """Repeats `attempt` while the store is unavailable. It must be safe to repeat."""
    pause_s = 0.05
    while True:
        try:
            return await attempt()
        except TalkwayError as error:
            if error.code != "unavailable":
                raise
        await asyncio.sleep(random.uniform(pause_s / 2, pause_s))
        pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)
