"""Keeps the store's index and archive up with its logs."""

import asyncio

import structlog

from talkway.metrics import Metrics
from talkway_store import Store, StoreUnavailable

log = structlog.get_logger()

PAUSE_S = 1.0
"""Writes gather meanwhile, since a round costs much the same for one as for a hundred."""


async def keep_up(store: Store, metrics: Metrics) -> None:
    while True:
        has_more = False
        try:
            has_more = await store.catch_up()
        except StoreUnavailable:
            pass  # The store logs an outage, and the lag shows it.
        except Exception as error:
            log.error("upkeep_failed", exc_info=error)
        metrics.archive_lag_s.set(store.lag_ms / 1000)
        await asyncio.sleep(0 if has_more else PAUSE_S)


async def finish(store: Store) -> None:
    """For a command that has written, and can't count on a running gateway."""
    while await store.catch_up():
        pass
