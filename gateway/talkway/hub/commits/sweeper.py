"""Acts on the deadlines that have passed, of any conversation, with nobody connected."""

import asyncio

from talkway.base.clock import from_ms
from talkway.base.errors import UnknownRecord, as_refusal
from talkway.conversation.deadlines import OFFER, UNCLAIMED, offer_interval
from talkway.conversation.internal import Lapse
from talkway.conversation.published import offer
from talkway.hub.channels.topics import announcements_of
from talkway.hub.commits.committer import Committers
from talkway.hub.node import Node
from talkway_protocol.errors import TalkwayError
from talkway_store import Key, StoreUnavailable

SWEEP_INTERVAL_S = 0.2
_AT_ONCE = 200
_NEWER_NODES_S = 5
_UNKNOWN_PAUSE_MS = 30_000
_OUTAGE_PAUSE_MS = 1000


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
            is_queued = name in (OFFER, UNCLAIMED) and await self._offer_again(key)
            if name != OFFER and not is_queued:
                # This does for an expiry too, since each batch first ends what is overdue.
                await self._committers.submit_internal(key, Lapse(name))
        except UnknownRecord:
            # Newer nodes get their turn. If none is left, it must not crowd other deadlines out.
            await asyncio.sleep(_NEWER_NODES_S)
            await self._node.store.postpone([(key, name)], _UNKNOWN_PAUSE_MS)
        except (StoreUnavailable, TalkwayError) as error:
            if as_refusal(error).code == "unavailable":
                # With the archive down, its conversations' deadlines must not crowd out the others.
                await self._node.store.postpone([(key, name)], _OUTAGE_PAUSE_MS)
        finally:
            self._firing.discard((key, name))

    async def _offer_again(self, key: Key) -> bool:
        """True if the run is in the queue of this node's own agent."""
        node, store = self._node, self._node.store
        with node.conversations.holding(key) as live:
            await live.sync()
        state = live.state
        if state.run is None or state.run_status != "claimable":
            return False
        if agent := node.ports.agent_for(state, live.rules):
            agent.offer(key, state.run.id, state.run.principal.id)
            await node.keep_waiting(key)
        else:
            for topic, message in announcements_of(offer(*key, state)):
                await store.publish(topic, message)
        pause = offer_interval(node.rules, waited=from_ms(store.now()) - state.run.free_since)
        await store.postpone([(key, OFFER)], round(pause.total_seconds() * 1000))
        return agent is not None
