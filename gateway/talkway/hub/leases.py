"""Renews the leases of this node's claims and compactions, all in one round trip."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from talkway.conversation.deadlines import lease_of
from talkway_store import Key, Store


class Leases:
    def __init__(self, store: Store, lease: timedelta) -> None:
        self.interval_s = lease.total_seconds() / 3
        self._store = store
        self._lease_ms = round(lease.total_seconds() * 1000)
        self._renewed: dict[object, tuple[Key, str, Callable[[], bool]]] = {}

    def __len__(self) -> int:
        return len(self._renewed)

    @contextmanager
    def renewing(
        self, key: Key, claim_or_compaction: str, is_working: Callable[[], bool] = lambda: True
    ) -> Iterator[None]:
        handle = object()
        self._renewed[handle] = (key, lease_of(claim_or_compaction), is_working)
        try:
            yield
        finally:
            del self._renewed[handle]

    async def renew(self, key: Key, claim_or_compaction: str) -> None:
        await self._store.postpone([(key, lease_of(claim_or_compaction))], self._lease_ms)

    async def renew_all(self) -> None:
        if leases := [
            (key, name) for key, name, is_working in self._renewed.values() if is_working()
        ]:
            await self._store.postpone(leases, self._lease_ms)
