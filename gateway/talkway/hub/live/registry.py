"""The conversations that this node has in use."""

from collections.abc import Iterator
from contextlib import contextmanager

from talkway.base.tasks import Tasks
from talkway.conversation.actor import Actor
from talkway.hub.live.conversation import LiveConversation
from talkway.hub.live.tenants import Tenants
from talkway_store import Key, News, Store


class Registry:
    def __init__(self, store: Store, tasks: Tasks, tenants: Tenants) -> None:
        self._tenants = tenants
        self._store = store
        self._tasks = tasks
        self._live: dict[Key, LiveConversation] = {}
        self._unused: dict[Key, None] = {}

    def __len__(self) -> int:
        return len(self._live)

    def hold(self, key: Key) -> LiveConversation:
        """Keeps a conversation live until `release`. It may not be loaded yet: `sync` it."""
        live = self._live.get(key)
        if live is None:
            live = self._live[key] = LiveConversation(key, self._store, self._tasks, self._tenants)
        live.holders += 1
        self._unused.pop(key, None)
        return live

    def release(self, live: LiveConversation) -> None:
        live.holders -= 1

    @contextmanager
    def holding(self, key: Key) -> Iterator[LiveConversation]:
        live = self.hold(key)
        try:
            yield live
        finally:
            self.release(live)

    async def open(self, actor: Actor, conversation: str) -> LiveConversation:
        with self.holding(Key(actor.tenant, conversation)) as live:
            await live.sync()
        actor.require_access(conversation, live.state.owner)
        return live

    def hear(self, news: News) -> None:
        if live := self._live.get(news.key):
            live.hear(news)

    async def check(self) -> None:
        """Finds what pub/sub dropped, and forgets what nobody has used since the last check."""
        forgotten = list(self._unused)
        for key in forgotten:
            self._live.pop(key).log.drop_cache()
        self._unused = {key: None for key, live in self._live.items() if not live.holders}
        if forgotten:
            await self._store.unwatch(forgotten)
        lives = [(live, live.position) for live in self._live.values() if live.holders]
        heads = await self._store.watch([live.key for live, _ in lives])
        for (live, position), head in zip(lives, heads, strict=True):
            # One that moved meanwhile is hearing news, and notices a gap by itself.
            if live.position == position and head != position and not live.deleted:
                live.sync_soon()
