"""Time. A rule gets the store's, in milliseconds; a node measures durations on its event loop."""

import asyncio
from datetime import UTC, datetime


def monotonic() -> float:
    """Seconds on the clock that the loop's timers use."""
    return asyncio.get_running_loop().time()


def to_ms(moment: datetime) -> int:
    return round(moment.timestamp() * 1000)


def from_ms(ms: int) -> datetime:
    return datetime.fromtimestamp(ms / 1000, UTC)
