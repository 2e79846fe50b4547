"""Shares the node's pub/sub topics among its subscribers."""

import asyncio
from typing import Protocol

from talkway.base.tasks import Tasks
from talkway_protocol.frames import Offer
from talkway_store import Key, Store


def inbox_topic(tenant: str) -> str:
    return f"inbox/{tenant}"


def runs_topic(tenant: str, agent: str) -> str:
    return f"runs/{agent}/{tenant}"


def all_runs_topic(agent: str) -> str:
    """For the workers that serve several tenants."""
    return f"all-runs/{agent}"


def announcements_of(offer: Offer) -> list[tuple[str, bytes]]:
    topics = (runs_topic(offer.tenant or "", offer.agent), all_runs_topic(offer.agent))
    return [(topic, offer.to_json()) for topic in topics]


def presence_topic(key: Key) -> str:
    return f"presence/{key.conversation}/{key.tenant}"


def progress_topic(key: Key, claim: str) -> str:
    return f"progress/{claim}/{key.conversation}/{key.tenant}"


class TopicListener(Protocol):
    def on_message(self, message: bytes) -> None: ...

    def on_gap(self) -> None:
        """Messages were probably lost."""


class Topics:
    def __init__(self, store: Store, tasks: Tasks) -> None:
        self._store = store
        self._tasks = tasks
        self._listeners: dict[str, dict[TopicListener, None]] = {}
        self._listening: set[str] = set()
        self._lock = asyncio.Lock()

    async def listen(self, topic: str, listener: TopicListener) -> None:
        """Returns once `listener` gets its messages."""
        self._listeners.setdefault(topic, {})[listener] = None
        await self._reconcile(topic)

    def unlisten(self, topic: str, listener: TopicListener) -> None:
        if listeners := self._listeners.get(topic):
            listeners.pop(listener, None)
            if not listeners:
                del self._listeners[topic]
                self._tasks.spawn(self._reconcile(topic))

    def on_message(self, topic: str, message: bytes) -> None:
        for listener in list(self._listeners.get(topic, ())):
            listener.on_message(message)

    def on_gap(self) -> None:
        for listener in [each for group in self._listeners.values() for each in group]:
            listener.on_gap()

    async def _reconcile(self, topic: str) -> None:
        # In turn, or a late `unlisten` could undo a newer `listen`.
        async with self._lock:
            if topic in self._listeners and topic not in self._listening:
                await self._store.listen(topic)
                self._listening.add(topic)
            elif topic not in self._listeners:
                self._listening.discard(topic)
                await self._store.unlisten(topic)
