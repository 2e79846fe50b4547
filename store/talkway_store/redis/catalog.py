from collections.abc import Callable, Mapping, Sequence
from typing import Any

from talkway_store.redis import codec
from talkway_store.redis.client import Script
from talkway_store.redis.layout import tenant_key
from talkway_store.redis.node import Node, together
from talkway_store.redis.pool import Word
from talkway_store.values import Key, Listed

_LISTED = Script("listed")
_OVERVIEWS = Script("overviews")
_UNION = Script("union")
_PUT_BLOB = Script("put_blob")
_DROP_EARLY_BLOBS = Script("drop_early_blobs")
_PUT_VALUE = Script("put_value")


class RedisCatalog(Node):
    async def _from_shards(
        self, script: Script, key_in: Callable[[bytes], bytes], *arguments: Word
    ) -> list[bytes]:
        """Runs a script over one key of each shard, and joins what it finds."""
        replies = await together(
            self._client.script(home, script, *arguments, *map(key_in, shards))
            for home, shards in self._layout.homes.items()
        )
        return [found for reply in replies for found in reply]

    async def tenants(self) -> list[str]:
        return _names(await self._from_shards(_UNION, lambda shard: shard + b"tenants"))

    async def listed(
        self, tenant: str, name: str, *, limit: int, below: tuple[int, str] | None = None
    ) -> list[Listed]:
        top = b"(" + codec.spell_listing(*below) if below else b"+"
        members = await self._from_shards(
            _LISTED, lambda shard: tenant_key(shard, tenant, f"list/{name}"), top, limit
        )
        places = [codec.read_listing(member) for member in sorted(members, reverse=True)[:limit]]
        keys = [Key(tenant, conversation) for _, conversation in places]

        async def fetch(home: bytes, positions: list[int]) -> Any:
            logs = (self._layout.place(keys[position]).log for position in positions)
            return await self._client.script(home, _OVERVIEWS, *logs)

        overviews = zip(places, await self._on_logs(keys, fetch), strict=True)
        page = [Listed(*place, overview) for place, overview in overviews if overview is not None]
        if len(page) < len(places):  # Some were deleted just now, and a short page means the end.
            page += await self.listed(tenant, name, limit=limit - len(page), below=places[-1])
        return page

    async def tombstones(self, tenant: str) -> list[str]:
        return _names(
            await self._from_shards(_UNION, lambda shard: tenant_key(shard, tenant, "deleted"))
        )

    async def put_blob(self, key: Key, name: str, data: bytes) -> bool:
        return bool(await self._on_log(key, _PUT_BLOB, key.tenant, name, data, size=len(data)))

    async def get_blob(self, key: Key, name: str) -> bytes | None:
        home, log = self._layout.place(key)
        data: bytes | None = await self._client.command(home, "HGET", log + b"/blobs", name)
        return data

    async def blob_names(self, key: Key) -> list[str]:
        home, log = self._layout.place(key)
        return _names(await self._client.command(home, "HKEYS", log + b"/blobs"))

    async def drop_blobs(self, key: Key, names: Sequence[str]) -> None:
        home, log = self._layout.place(key)
        await self._client.command(home, "HDEL", log + b"/blobs", *names)

    async def drop_early_blobs(self, key: Key) -> None:
        await self._on_log(key, _DROP_EARLY_BLOBS)

    async def put_value(self, tenant: str, table: str, name: str, value: bytes | None) -> None:
        await self._client.script(
            self._layout.first,
            _PUT_VALUE,
            *(self._tables_key(tenant), tenant, table, name),
            *(() if value is None else (value,)),
        )

    async def values(self, tenant: str, table: str) -> Mapping[str, bytes]:
        key = self._tables_key(tenant) + b"/" + table.encode()
        words = await self._client.command(self._layout.first, "HGETALL", key)
        return dict(zip(map(bytes.decode, words[::2]), words[1::2], strict=True))

    async def tables(self, tenant: str) -> list[str]:
        key = self._tables_key(tenant)
        return _names(await self._client.command(self._layout.first, "SMEMBERS", key))

    def _tables_key(self, tenant: str) -> bytes:
        return tenant_key(self._layout.first, tenant, "tables")


def _names(found: list[bytes]) -> list[str]:
    return sorted({name.decode() for name in found})
