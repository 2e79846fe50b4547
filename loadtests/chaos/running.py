"""One chaos run, on real processes."""

import re
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from pathlib import Path

import httpx

from loadtests.chaos.archive import Archive
from loadtests.chaos.counterparts import counterparts
from loadtests.chaos.deployment import IDLE_S
from loadtests.chaos.evidence import Json, Loss
from loadtests.chaos.faults import ARCHIVE_FAULTS, FAULTS, OUTAGES, Site, sites_in
from loadtests.chaos.report import Report
from loadtests.chaos.workload import Workload
from loadtests.sockets import Socket
from talkway.config.running import RedisConfig
from talkway.indexing import RecordIndexer
from talkway_store import Key, create_store
from talkway_store.archive.store import TieredStore
from talkway_store.redis.tier import RedisTier
from talkway_store.sql.postgres import PostgresDriver

_HTTP_TIMEOUT_S = 2


async def run(
    directory: Path, *, seed: int, faults: int, every_s: float, conversations: int
) -> Report:
    """The seed fixes the faults and each conversation's dice. The timing is the machine's."""
    workload = Workload(seed)
    async with (
        counterparts(workload.scripts, hooks_answers=workload.hooks_answers) as tables,
        sites_in(directory, tables, has_archive=workload.has_archive) as sites,
        _Processes(sites).opened() as deployment,
    ):
        await workload.run(
            deployment,
            sites,
            FAULTS + ARCHIVE_FAULTS * workload.has_archive,
            OUTAGES * workload.has_archive,
            conversations=conversations,
            fault_every_s=every_s,
            is_enough=lambda: workload.report.counts["faults"].total() >= faults,
        )
        workload.scripts.strays.errors += (line for site in sites for line in _logged_errors(site))
    return workload.finish()


class _Processes:
    """The chaos test's `Deployment`."""

    def __init__(self, sites: list[Site]) -> None:
        self.urls = [site.url for site in sites]
        redis, postgres = sites[0].redis, sites[0].postgres
        self.store, self.archive = create_store(redis.url), None
        if postgres:
            live = RedisTier(redis.url, **RedisConfig().model_dump())
            driver = PostgresDriver(postgres.url)
            self.store = TieredStore(live, driver, RecordIndexer(), round(IDLE_S * 1000))
            self.archive = Archive(live, driver)
        self._http = httpx.AsyncClient(timeout=_HTTP_TIMEOUT_S, verify=False, trust_env=False)

    @asynccontextmanager
    async def opened(self) -> AsyncIterator["_Processes"]:
        await self.store.open()
        try:
            async with aclosing(self._http):
                yield self
        finally:
            await self.store.close()

    async def dial(self, url: str) -> Socket:
        return await Socket.connect(f"{url}/v1/ws")

    async def request(
        self, method: str, url: str, token: str, body: bytes = b""
    ) -> tuple[int, bytes]:
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "text/plain"}
        try:
            response = await self._http.request(method, url, headers=headers, content=body)
        except httpx.TransportError:
            return 503, b""
        return response.status_code, response.content

    def expose(self, key: Key, losses: list[Loss]) -> None:
        """This Redis has no failover."""

    def replicate(self, key: Key) -> None:
        """It has each write on its disk already."""

    def written_log(self, key: Key) -> list[Json] | None:
        return None

    def take_deleted_log(self, key: Key) -> list[Json] | None:
        return None


def _logged_errors(site: Site) -> list[str]:
    lines = site.node.log.read_text().splitlines()
    return [line for line in lines if re.search(r'"level": ?"(error|critical)"|Traceback', line)]
