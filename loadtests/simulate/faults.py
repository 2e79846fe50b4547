"""The ways to break a simulated gateway, its network, the store and the archive."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from loadtests.chaos.workload import Fault, between
from loadtests.simulate.failovers import lose_archived_tail, lose_tail
from loadtests.simulate.link import Link
from loadtests.simulate.nodes import Site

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
    await _stall(site.busy["back"], site.process.store, seconds)


async def lose_store_replies(site: Site, seconds: float) -> None:
    """Writes land, and the gateway never hears so."""
    await _lose_replies(site.busy["back"], site.process.store, seconds / 5)


async def drop_pub_sub(site: Site, seconds: float) -> None:
    store = site.process.store
    await between(site.busy["bus"], store.drop_subscription, seconds, store.restore_subscription)


async def lose_news(site: Site, seconds: float) -> None:
    """No broken connection gives the loss away."""
    hear = partial(setattr, site.process.store, "hears_news")
    await between(site.busy["bus"], partial(hear, False), seconds, partial(hear, True))


async def stop_archive(site: Site, seconds: float) -> None:
    """It is down for all nodes, and for any that starts meanwhile."""
    cluster = site.cluster
    await between(cluster.database.busy, cluster.stop_archive, seconds / 2, cluster.start_archive)


async def lock_archive(site: Site, seconds: float) -> None:
    """It answers reads and searches from rows that grow stale, since no write gets through."""
    database = site.cluster.database
    await between(database.busy, database.unlocked.clear, seconds, database.unlocked.set)


async def stall_archive(site: Site, seconds: float) -> None:
    """A copy of old text can land after another node has copied its erasure."""
    await _stall(site.busy["archive"], site.process.archive, seconds)


async def lose_archive_replies(site: Site, seconds: float) -> None:
    await _lose_replies(site.busy["archive"], site.process.archive, seconds / 2)


@contextmanager
def archive_down(sites: Sequence[Site]) -> Iterator[None]:
    sites[0].cluster.stop_archive()
    yield
    sites[0].cluster.start_archive()


@contextmanager
def archive_silent(sites: Sequence[Site]) -> Iterator[None]:
    """No call even times out, so whoever waits for one must give up by themselves."""
    gates = [site.process.archive.outward for site in sites]
    for gate in gates:
        gate.shut()
    yield
    for gate in gates:
        gate.open()


async def _stall(busy: asyncio.Lock, link: Link, seconds: float) -> None:
    async with busy:
        link.outward.shut()
        link.inward.shut()
        for _ in range(_STEPS):
            await asyncio.sleep(seconds / _STEPS)
            link.time_out(_STORE_TIMEOUT_S)
        link.outward.open()
        link.inward.open()


async def _lose_replies(busy: asyncio.Lock, link: Link, seconds: float) -> None:
    def lose() -> None:
        link.disconnect()
        link.inward.open()
        link.reconnect()

    await between(busy, link.inward.shut, seconds, lose)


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
ARCHIVE_FAULTS: tuple[Fault[Site], ...] = (
    stop_archive,
    lock_archive,
    stall_archive,
    lose_archive_replies,
    lose_archived_tail,
)
OUTAGES = (archive_silent, archive_down)
"""In this order, since a node that has just been refused may not wait for the archive at all."""
