"""Carries work that no client would resend through a store outage."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

from talkway_protocol.errors import TalkwayError
from talkway_store import StoreUnavailable

_T = TypeVar("_T")


async def through_outages(attempt: Callable[[], Awaitable[_T]], longest_pause_s: float = 2) -> _T:
    """Repeats `attempt` while the store is unavailable. It must be safe to repeat."""
    pause_s = 0.05
    while True:
        try:
            return await attempt()
        except StoreUnavailable:
            pass
        except TalkwayError as error:
            if error.code != "unavailable":
                raise
        await asyncio.sleep(random.uniform(pause_s / 2, pause_s))
        pause_s = min(2 * pause_s, longest_pause_s)
