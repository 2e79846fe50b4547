"""Three gateways, Redis and PostgreSQL, with a proxy on every link, and the ways to break them."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import (
    AbstractContextManager,
    AsyncExitStack,
    asynccontextmanager,
    contextmanager,
    suppress,
)
from dataclasses import dataclass, field
from pathlib import Path

from redis import RedisError

from harness.gateway import NodeProcess, settings_for
from harness.postgres import PostgresServer
from harness.proxy import Proxy
from harness.redis import RedisServer
from loadtests.chaos.deployment import GATEWAYS, IDLE_S
from loadtests.chaos.evidence import Json
from loadtests.chaos.workload import Fault, between

_STARTS = 20


@dataclass
class Site:
    """One gateway, and the links on either side of it."""

    node: NodeProcess
    front: Proxy
    back: Proxy
    redis: RedisServer
    postgres: PostgresServer | None
    to_archive: Proxy | None
    busy: defaultdict[object, asyncio.Lock] = field(repr=False)
    """One fault at a time for each part. All sites share it."""

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.front.port}"

    async def start(self) -> None:
        """A gateway that can't reach its store exits, and a supervisor would try again."""
        for _ in range(_STARTS):
            with suppress(AssertionError):
                await self.node.start()
                return
        raise RuntimeError(f"A gateway didn't start:\n{self.node.log.read_text()[-2000:]}")


@asynccontextmanager
async def sites_in(
    directory: Path, tables: Json, *, has_archive: bool
) -> AsyncIterator[list[Site]]:
    async with AsyncExitStack() as stack:
        # With `everysec`, Redis may hold a confirmed write back while its disk is busy.
        redis = stack.enter_context(RedisServer(directory / "redis", "--appendfsync", "always"))
        postgres = stack.enter_context(PostgresServer()) if has_archive else None
        sites, busy = [], defaultdict(asyncio.Lock)
        for _ in range(GATEWAYS):
            back = await stack.enter_async_context(Proxy(redis.port))
            to_archive = postgres and await stack.enter_async_context(Proxy(postgres.port))
            if postgres and to_archive:
                url = postgres.url.replace(f":{postgres.port}/", f":{to_archive.port}/")
                tables = tables | {"archive": {"url": url, "idle_s": IDLE_S}}
            settings = settings_for(directory, store=f"redis://127.0.0.1:{back.port}/0", **tables)
            node = stack.enter_context(NodeProcess(directory, settings))
            front = await stack.enter_async_context(Proxy(node.port))
            sites.append(Site(node, front, back, redis, postgres, to_archive, busy))
        await asyncio.gather(*(site.node.start() for site in sites))
        yield sites


async def kill_gateway(site: Site, seconds: float) -> None:
    async with site.busy[site.node]:
        site.node.kill()
        await site.start()


async def restart_gateway(site: Site, seconds: float) -> None:
    async with site.busy[site.node]:
        await site.node.stop()
        await site.start()


async def pause_gateway(site: Site, seconds: float) -> None:
    await between(site.busy[site.node], site.node.pause, seconds, site.node.unpause)


async def kill_redis(site: Site, seconds: float) -> None:
    async with site.busy[site.redis]:
        site.redis.kill()
        await asyncio.sleep(seconds / 5)
        await asyncio.to_thread(site.redis.start)


async def drop_pub_sub(site: Site, seconds: float) -> None:
    async with site.busy[site.redis]:
        with suppress(RedisError):
            await asyncio.to_thread(site.redis.command, "CLIENT", "KILL", "TYPE", "pubsub")


async def cut_clients(site: Site, seconds: float) -> None:
    await between(site.busy[site.front], site.front.cut, seconds / 5, site.front.restore)


async def stall_clients(site: Site, seconds: float) -> None:
    await between(site.busy[site.front], site.front.stall, seconds, site.front.restore)


async def cut_store(site: Site, seconds: float) -> None:
    await between(site.busy[site.back], site.back.cut, seconds / 2, site.back.restore)


async def stall_store(site: Site, seconds: float) -> None:
    await between(site.busy[site.back], site.back.stall, seconds, site.back.restore)


async def lose_store_replies(site: Site, seconds: float) -> None:
    """Writes land, and the gateway never hears so."""
    await _lose_replies(site.busy[site.back], site.back, seconds / 5)


async def kill_postgres(site: Site, seconds: float) -> None:
    assert site.postgres
    async with site.busy[site.postgres]:
        await asyncio.to_thread(site.postgres.kill)
        await asyncio.sleep(seconds / 5)
        await asyncio.to_thread(site.postgres.start)


async def stall_archive(site: Site, seconds: float) -> None:
    link = site.to_archive
    assert link
    await between(site.busy[link], link.stall, seconds, link.restore)


async def lose_archive_replies(site: Site, seconds: float) -> None:
    link = site.to_archive
    assert link
    await _lose_replies(site.busy[link], link, seconds / 2)


def archive_down(sites: Sequence[Site]) -> AbstractContextManager[None]:
    return _without_archive(sites, Proxy.cut)


def archive_silent(sites: Sequence[Site]) -> AbstractContextManager[None]:
    return _without_archive(sites, Proxy.stall)


@contextmanager
def _without_archive(sites: Sequence[Site], begin: Callable[[Proxy], None]) -> Iterator[None]:
    links = [site.to_archive for site in sites if site.to_archive]
    for link in links:
        begin(link)
    yield
    for link in links:
        link.restore()


async def _lose_replies(busy: asyncio.Lock, link: Proxy, seconds: float) -> None:
    def lose() -> None:
        link.drop()
        link.restore()

    await between(busy, link.stall_replies, seconds, lose)


FAULTS: tuple[Fault[Site], ...] = (
    kill_gateway,
    restart_gateway,
    pause_gateway,
    kill_redis,
    drop_pub_sub,
    cut_clients,
    stall_clients,
    cut_store,
    stall_store,
    lose_store_replies,
)
ARCHIVE_FAULTS: tuple[Fault[Site], ...] = (kill_postgres, stall_archive, lose_archive_replies)
OUTAGES = (archive_silent, archive_down)
"""In this order, since a node that has just been refused may not wait for the archive at all."""
