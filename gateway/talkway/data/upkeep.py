"""Keeps the store's index and archive up with its logs."""

import asyncio

import structlog

from talkway.metrics import Metrics
from talkway_store import Store, StoreUnavailable

log = structlog.get_logger()

PAUSE_S = 1.0
"""Between rounds. It batches the writes: a round costs much the same for one as for a hundred."""


async def keep_up(store: Store) -> None:
    last_failure = ""
    while True:
        has_more = False
        try:
            has_more = await store.catch_up()
            last_failure = ""
        except StoreUnavailable as error:
            if str(error) != last_failure:
                log.warning("upkeep_postponed", advice=str(error))
            last_failure = str(error)
        except Exception as error:
            log.error("upkeep_failed", exc_info=error)
        await asyncio.sleep(0 if has_more else PAUSE_S)


async def show_lag(store: Store, metrics: Metrics) -> None:
    """Apart from `keep_up`, so that it shows when that is stuck."""
    metrics.archive_lag_s.set(await store.lag_ms() / 1000)


async def finish(store: Store) -> None:
    """For a command that has written, and can't count on a running gateway."""
    while await store.catch_up():
        pass
