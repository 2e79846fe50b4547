"""Which server is the primary for each slot: the one named, or what Sentinel or Cluster says."""

import asyncio
from collections.abc import Sequence
from typing import Any

from redis.crc import key_slot
from redis.exceptions import RedisError

from talkway_store.redis.pool import ask, connection_to
from talkway_store.redis.url import Address, RedisUrl

INFORMANT_TIMEOUT_S = 2


class Topology:
    def __init__(self, url: RedisUrl, homes: Sequence[bytes]) -> None:
        self._url = url
        self._slots = {home: key_slot(home) for home in homes}
        self._informants = list(url.addresses)
        self._asking = asyncio.Lock()
        self._primaries: dict[bytes, Address] = {}
        self._stale = True

    async def primary(self, home: bytes) -> Address:
        if self._stale:
            async with self._asking:
                if self._stale:
                    await self.refresh()
        return self._primaries[home]

    def moved(self, home: bytes, address: Address) -> None:
        self._primaries[home] = Address(address.host or self._primaries[home].host, address.port)

    async def refresh(self) -> None:
        """Asks one informant after another. One that fails goes to the back of the line."""
        for left in reversed(range(len(self._informants))):
            informant = self._informants[0]
            try:
                async with asyncio.timeout(INFORMANT_TIMEOUT_S):
                    self._primaries = await self._ask(informant)
            except (RedisError, TimeoutError):
                self._informants.remove(informant)
                self._informants.append(informant)
                if not left:
                    raise
            else:
                self._stale = False
                return

    async def _ask(self, informant: Address) -> dict[bytes, Address]:
        if self._url.mode == "single":
            return dict.fromkeys(self._slots, informant)
        connection = connection_to(informant, self._url, sentinel=self._url.mode == "sentinel")
        try:
            if self._url.mode == "cluster":
                return self._read_slots(informant, await ask(connection, "CLUSTER", "SLOTS"))
            found = await ask(connection, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", self._url.service)
        finally:
            await connection.disconnect(nowait=True)
        if not found:
            raise RedisError(f"Sentinel knows no service named {self._url.service}")
        return dict.fromkeys(self._slots, Address(found[0].decode(), int(found[1])))

    def _read_slots(self, informant: Address, ranges: Sequence[Any]) -> dict[bytes, Address]:
        primaries = {
            home: Address(host.decode() if host else informant.host, port)
            for first, last, (host, port, *_), *_ in ranges
            for home, slot in self._slots.items()
            if first <= slot <= last
        }
        if len(primaries) < len(self._slots):
            raise RedisError("The cluster has slots that no node serves")
        self._informants = list(dict.fromkeys([*self._informants, *primaries.values()]))
        return primaries
