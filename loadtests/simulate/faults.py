"""The ways to break a simulated gateway, its network and the store."""

import asyncio
import random
from functools import partial

import orjson

from loadtests.chaos.evidence import Loss
from loadtests.chaos.workload import Fault, between
from loadtests.simulate.nodes import Cluster, Site
from loadtests.simulate.server import UNREPLICATED_WRITES, Log
from loadtests.simulate.store import MemoryStore
from talkway_store import Key

_STORE_TIMEOUT_S = 2
_STEPS = 10


async def kill_gateway(site: Site, seconds: float) -> None:
    async with site.busy["process"]:
        await site.process.crash()
        await asyncio.sleep(seconds / 2)
        await site.start()


async def restart_gateway(site: Site, seconds: float) -> None:
    async with site.busy["process"]:
        await site.process.stop()
        await site.start()


async def pause_gateway(site: Site, seconds: float) -> None:
    async with site.busy["process"]:
        site.process.running.shut()
        await asyncio.sleep(seconds)
        site.process.running.open()


async def cut_clients(site: Site, seconds: float) -> None:
    def cut() -> None:
        site.is_cut = True
        site.process.cut_sockets()

    await between(site.busy["front"], cut, seconds / 5, partial(setattr, site, "is_cut", False))


async def stall_clients(site: Site, seconds: float) -> None:
    async with site.busy["front"]:
        site.inward.shut()
        site.outward.shut()
        await asyncio.sleep(seconds)
        site.inward.open()
        site.outward.open()


async def lose_client_replies(site: Site, seconds: float) -> None:
    """Commands take effect, and their clients never hear so."""

    def lose() -> None:
        site.process.cut_sockets()
        site.outward.open()

    await between(site.busy["front"], site.outward.shut, seconds / 5, lose)


async def cut_store(site: Site, seconds: float) -> None:
    store = site.process.store
    await between(site.busy["back"], store.disconnect, seconds / 2, store.reconnect)


async def stall_store(site: Site, seconds: float) -> None:
    """A write whose call has timed out still lands afterwards."""
    async with site.busy["back"]:
        store = site.process.store
        store.outward.shut()
        store.inward.shut()
        for _ in range(_STEPS):
            await asyncio.sleep(seconds / _STEPS)
            store.time_out(_STORE_TIMEOUT_S)
        store.outward.open()
        store.inward.open()


async def lose_store_replies(site: Site, seconds: float) -> None:
    """Writes land, and the gateway never hears so."""
    store = site.process.store

    def lose() -> None:
        store.disconnect()
        store.inward.open()
        store.reconnect()

    await between(site.busy["back"], store.inward.shut, seconds / 5, lose)


async def drop_pub_sub(site: Site, seconds: float) -> None:
    store = site.process.store
    await between(site.busy["bus"], store.drop_subscription, seconds, store.restore_subscription)


async def lose_news(site: Site, seconds: float) -> None:
    """No broken connection gives the loss away."""
    hear = partial(setattr, site.process.store, "hears_news")
    await between(site.busy["bus"], partial(hear, False), seconds, partial(hear, True))


async def lose_tail(site: Site, seconds: float) -> None:
    """A failover to a replica that lacks the last few writes."""
    stores: list[MemoryStore] = [each.process.store for each in site.cluster.sites.values()]
    for store in stores:
        store.disconnect()
    _rewind(site.cluster, random.randint(1, UNREPLICATED_WRITES))
    await asyncio.sleep(seconds / 10)
    for store in stores:
        store.reconnect()


def _rewind(cluster: Cluster, writes: int) -> None:
    server = cluster.server
    states: dict[Key, list[Log]] = {}
    for key, before in list(server.unreplicated)[-writes:]:
        if key in cluster.exposed:
            states.setdefault(key, []).append(before)
    server.unreplicated.clear()
    for key, (kept, *undone) in states.items():
        last, server.logs[key] = server.logs[key], kept
        drafts = [log.head.draft for log in (*undone, last) if log.pieces]
        loss = Loss(
            log=[orjson.loads(entry.payload) for entry in last.entries],
            kept=len(kept.entries),
            claims=[draft.fence for draft in drafts if draft != kept.head.draft],
            blobs=[name for name in last.blobs if name not in kept.blobs],
        )
        cluster.exposed[key].append(loss)


FAULTS: tuple[Fault[Site], ...] = (
    kill_gateway,
    restart_gateway,
    pause_gateway,
    cut_clients,
    stall_clients,
    lose_client_replies,
    cut_store,
    stall_store,
    lose_store_replies,
    drop_pub_sub,
    lose_news,
    lose_tail,
)
