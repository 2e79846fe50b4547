"""One node's way to the archive, which knows whether that is down."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import structlog

from talkway_store.archive import schema
from talkway_store.sql.steps import Driver, Steps, T
from talkway_store.values import StoreError, StoreUnavailable

log = structlog.get_logger()

NOT_ITS_ARCHIVE = (
    "This Redis keeps its history in another archive than the one that archive.url names. "
    "Set archive.url to that one."
)


class Connection:
    """A circuit breaker: while the archive is down, one call at a time tries it."""

    def __init__(self, driver: Driver, on_back: Callable[[], None]) -> None:
        self.dialect = driver.dialect
        self.is_down = False
        self.unchecked_id = ""
        """The id that the archive must turn out to have, if it was down when the node started."""
        self._driver = driver
        self._on_back = on_back
        self._is_trying = False

    async def open(self) -> schema.Label:
        await self._driver.open()
        return await self._driver.write(schema.migrate(self.dialect))

    async def close(self) -> None:
        await self._driver.close()

    async def read(self, steps: Steps[T]) -> T:
        async with self._attempt():
            return await self._driver.read(steps)

    async def write(self, steps: Steps[T], *, erases: bool = False) -> T:
        async with self._attempt():
            return await self._driver.write(steps, erases=erases)

    @asynccontextmanager
    async def _attempt(self) -> AsyncIterator[None]:
        if is_trial := self.is_down:
            if self._is_trying:
                raise StoreUnavailable("The archive is down.")
            self._is_trying = True
        try:
            if self.unchecked_id and (await self.open()).id != self.unchecked_id:
                raise StoreError(NOT_ITS_ARCHIVE)
            self.unchecked_id = ""
            yield
        except StoreError as error:
            if not self.is_down:
                log.warning("archive_down", advice=str(error))
            self.is_down = True
            raise StoreUnavailable(str(error)) from error
        finally:
            if is_trial:
                self._is_trying = False
        if self.is_down:
            self.is_down = False
            log.info("archive_back")
            self._on_back()
