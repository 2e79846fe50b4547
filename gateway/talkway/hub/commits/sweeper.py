"""Acts on the deadlines that have passed, of any conversation, with nobody connected."""

import asyncio

from talkway.base.clock import to_ms
from talkway.base.errors import UnknownRecord
from talkway.conversation.deadlines import EXPIRY, OFFER, OFFER_INTERVAL
from talkway.conversation.internal import Expire, Lapse
from talkway.conversation.published import offer
from talkway.hub.channels.topics import runs_topic
from talkway.hub.commits.committer import Committers
from talkway.hub.node import Node
from talkway_store import Key

SWEEP_INTERVAL_S = 0.2
_AT_ONCE = 200
_LONGEST_OFFER_INTERVAL_MS = 30_000
_NEWER_NODES_S = 5
_UNKNOWN_PAUSE_MS = 30_000


class Sweeper:
    """Every node sweeps. When two act on one deadline, the compare-and-set lets one through."""

    def __init__(self, node: Node, committers: Committers) -> None:
        self._node = node
        self._committers = committers
        self._firing: set[tuple[Key, str]] = set()

    async def sweep(self) -> None:
        for deadline in await self._node.store.due(_AT_ONCE):
            if deadline not in self._firing:
                self._firing.add(deadline)
                self._node.tasks.spawn(self._fire(*deadline))

    async def _fire(self, key: Key, name: str) -> None:
        try:
            if name == OFFER:
                await self._offer_again(key)
            else:
                command = Expire() if name.startswith(EXPIRY) else Lapse(name)
                await self._committers.submit_internal(key, command)
        except UnknownRecord:
            # Newer nodes get their turn. If none is left, it must not crowd other deadlines out.
            await asyncio.sleep(_NEWER_NODES_S)
            await self._node.store.postpone([(key, name)], _UNKNOWN_PAUSE_MS)
        finally:
            self._firing.discard((key, name))

    async def _offer_again(self, key: Key) -> None:
        store = self._node.store
        with self._node.conversations.holding(key) as live:
            await live.sync()
        state = live.state
        if state.run is None or state.run_status != "claimable":
            return
        if agent := self._node.ports.agent_for(state.agent):
            agent.offer(key, state.run.id)
        else:
            topic = runs_topic(key.tenant, state.agent)
            await store.publish(topic, offer(key.conversation, state).to_json())
        # Ever less often, since an agent that is down leaves many runs to offer.
        waited_ms = store.now() - to_ms(state.run.free_since)
        shortest_ms = round(OFFER_INTERVAL.total_seconds() * 1000)
        pause_ms = min(max(shortest_ms, waited_ms // 4), _LONGEST_OFFER_INTERVAL_MS)
        await store.postpone([(key, OFFER)], pause_ms)
