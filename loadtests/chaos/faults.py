"""Three gateways and a Redis, with a proxy on every link, and the ways to break them."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from redis import RedisError

from loadtests.chaos.deployment import GATEWAYS
from loadtests.chaos.evidence import Json
from loadtests.chaos.workload import Fault, between
from tests.support.gateway import NodeProcess, settings_for
from tests.support.proxy import Proxy
from tests.support.redis import RedisServer

_STARTS = 20


@dataclass
class Site:
    """One gateway, and the links on either side of it."""

    node: NodeProcess
    front: Proxy
    back: Proxy
    redis: RedisServer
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
async def sites_in(directory: Path, tables: Json) -> AsyncIterator[list[Site]]:
    async with AsyncExitStack() as stack:
        # With `everysec`, Redis may hold a confirmed write back while its disk is busy.
        redis = stack.enter_context(RedisServer(directory / "redis", "--appendfsync", "always"))
        sites, busy = [], defaultdict(asyncio.Lock)
        for _ in range(GATEWAYS):
            back = await stack.enter_async_context(Proxy(redis.port))
            settings = settings_for(directory, store=f"redis://127.0.0.1:{back.port}/0", **tables)
            node = stack.enter_context(NodeProcess(directory, settings))
            front = await stack.enter_async_context(Proxy(node.port))
            sites.append(Site(node, front, back, redis, busy))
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

    def lose() -> None:
        site.back.drop()
        site.back.restore()

    await between(site.busy[site.back], site.back.stall_replies, seconds / 5, lose)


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
