"""The store fails over to a replica that lacks some writes. The archive keeps what it has."""

import asyncio
import random
from collections.abc import Iterator, Sequence
from itertools import pairwise

import orjson

from loadtests.chaos.evidence import Loss
from loadtests.simulate.log import Log
from loadtests.simulate.nodes import Cluster, Site
from talkway_store import Key

_MOST_LOST = 12
"""Writes, in a plain failover."""


async def lose_tail(site: Site, seconds: float) -> None:
    """The last few writes are lost."""
    writes = list(site.cluster.server.unreplicated)
    await _fail_over(site.cluster, writes[-random.randint(1, _MOST_LOST) :], seconds)


async def lose_archived_tail(site: Site, seconds: float) -> None:
    """One shard's replica is further behind than the archive, which `lose_tail` seldom is."""
    cluster = site.cluster
    writes = [write for write in cluster.server.unreplicated if write[0] in cluster.exposed]
    # Mostly from just before or after a return from the archive.
    starts = [number for number, (_, log) in enumerate(writes) if log.is_stub]
    if not starts or random.random() < 0.3:
        starts = list(range(len(writes)))
    writes = writes[random.choice(starts or [0]) :]
    own = [write for write in writes if write[0] == writes[0][0]]
    await _fail_over(cluster, own[random.choice([0, 0, 1, 2]) :], seconds)


async def _fail_over(cluster: Cluster, writes: Sequence[tuple[Key, Log]], seconds: float) -> None:
    stores = [site.process.store for site in cluster.sites.values()]
    for store in stores:
        store.disconnect()
    _undo(cluster, writes)
    await asyncio.sleep(seconds / 10)
    for store in stores:
        store.reconnect()


def _undo(cluster: Cluster, writes: Sequence[tuple[Key, Log]]) -> None:
    server = cluster.server
    states: dict[Key, list[Log]] = {}
    for key, before in writes:
        if key in cluster.exposed:
            states.setdefault(key, []).append(before)
    server.unreplicated.clear()
    for key, (kept, *undone) in states.items():
        undone.append(last := server.logs[key])
        server.logs[key] = kept
        drafts = [log.head.draft for log in undone if log.pieces]
        dropped = [name for log in undone if log.notes for name in log.notes.dropped]
        loss = Loss(
            log=[orjson.loads(entry.payload) for entry in last.written],
            kept=len(kept.written),
            claims=[draft.fence for draft in drafts if draft != kept.head.draft],
            blobs=[name for name in last.blobs if name not in kept.blobs] + dropped,
            still_erased=[
                orjson.loads(old.payload)
                for old, new in zip(kept.written[: kept.base.seq], last.written, strict=False)
                if old != new
            ],
            half_erased=[
                orjson.loads(between.payload)
                for log in undone
                for old, between, new in zip(
                    kept.written[: kept.base.seq], log.written, last.written, strict=False
                )
                if between not in (old, new)
            ],
            moves=list(_moves([kept, *undone])),
        )
        cluster.exposed[key].append(loss)


def _moves(states: Sequence[Log]) -> Iterator[str]:
    for before, after in pairwise(states):
        if before.is_stub != after.is_stub:
            yield "eviction" if after.is_stub else "return"
        elif before.confirmed != after.confirmed:
            yield "confirmation"
