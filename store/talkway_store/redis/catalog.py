import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

from redis.asyncio.connection import Connection
from redis.exceptions import ResponseError

from talkway_store.archive.tier import Archived, Extent
from talkway_store.common import add_up, id_patterns
from talkway_store.redis import codec
from talkway_store.redis.client import Script
from talkway_store.redis.layout import tables_key, tenant_key, tenant_logs
from talkway_store.redis.node import Node, together
from talkway_store.redis.pool import Word, ask
from talkway_store.values import Key, Listed, Space

_LISTED = Script("listed")
_LISTED_AMONG = Script("listed_among")
_OVERVIEWS = Script("overviews")
_UNION = Script("union")
_BLOB_ENDS = Script("blob_ends")
_PUT_BLOB = Script("put_blob")
_EXTENTS = Script("extents")
_DROP_BLOBS = Script("drop_blobs")
_DROP_EARLY_BLOBS = Script("drop_early_blobs")
_PUT_VALUE = Script("put_value")
_DROP_VALUE = Script("drop_value")
_PUT_AMOUNTS = Script("put_amounts")
_TOTALS = Script("totals")
_DROP_TOTALS = Script("drop_totals")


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
        self,
        tenant: str,
        name: str,
        *,
        limit: int,
        below: tuple[int, str] | None = None,
        among: Sequence[str] | None = None,
    ) -> list[Listed]:
        top = b"(" + codec.spell_listing(*below) if below else b"+"
        if among is None:
            members = await self._from_shards(
                _LISTED, lambda shard: tenant_key(shard, tenant, f"list/{name}"), top, limit
            )
        else:
            members = await self._members_among(tenant, name, top, limit, id_patterns(among))
        places = [codec.read_listing(member) for member in sorted(members, reverse=True)[:limit]]
        keys = [Key(tenant, conversation) for _, conversation in places]
        overviews = zip(places, await self.overviews(keys), strict=True)
        page = [Listed(*place, overview) for place, overview in overviews if overview is not None]
        if len(page) < len(places):  # Some were deleted just now, and a short page means the end.
            rest = limit - len(page)
            page += await self.listed(tenant, name, limit=rest, below=places[-1], among=among)
        return page

    async def _members_among(
        self, tenant: str, name: str, top: bytes, limit: int, patterns: list[str]
    ) -> list[bytes]:
        names = [tenant_key(b"", tenant, f"{kind}/{name}") for kind in ("list", "ids")]

        async def search(home: bytes, shard: bytes) -> list[bytes]:
            logs, bound = tenant_logs(shard, tenant), top
            found: set[bytes] = set()
            while True:
                members, *rest = await self._client.script(
                    home, _LISTED_AMONG, logs, *names, bound, limit, *patterns
                )
                found.update(each for each in members if top == b"+" or each < top[1:])
                if not rest or len(found) >= limit:
                    return list(found)
                bound = b"(" + rest[0]

        homes = self._layout.homes.items()
        replies = await together(search(home, shard) for home, shards in homes for shard in shards)
        # One that was written to during a scan may have been found at two places.
        return list(
            {codec.read_listing(each)[1]: each for each in sorted(chain(*replies))}.values()
        )

    async def overviews(self, keys: Sequence[Key]) -> list[bytes | None]:
        return await self._on_each(keys, _OVERVIEWS)

    async def tombstones(self, tenant: str) -> list[str]:
        return _names(
            await self._from_shards(_UNION, lambda shard: tenant_key(shard, tenant, "deleted"))
        )

    async def put_blob(self, key: Key, name: str, data: bytes) -> bool:
        return bool(await self._on_log(key, _PUT_BLOB, key.tenant, name, data, size=len(data)))

    async def get_blob(self, key: Key, name: str, *, ends: int | None = None) -> bytes | None:
        data = await (
            self._on_log(key, _BLOB_ENDS, name, ends) if ends else self.upper_blob(key, name)
        )
        home = self._layout.place(key).home
        if data is None and await self._client.command(home, "EXISTS", home + b"archive"):
            raise Archived
        return data

    async def upper_blob(self, key: Key, name: str) -> bytes | None:
        home, log = self._layout.place(key)
        data: bytes | None = await self._client.command(home, "HGET", log + b"/blobs", name)
        return data

    async def blob_names(self, key: Key) -> list[str]:
        return sorted((await self.blob_sizes([key]))[0])

    async def blob_sizes(self, keys: Sequence[Key]) -> list[dict[str, int]]:
        return [dict(extent.blobs) for extent in await self.extents(keys)]

    async def extents(self, keys: Sequence[Key]) -> list[Extent]:
        return [_extent(*reply) for reply in await self._on_each(keys, _EXTENTS)]

    async def space(self, key: Key) -> Space | None:
        async def inquire(connection: Connection) -> Space | None:
            try:
                info = await ask(connection, "INFO", "memory")
            except ResponseError:  # This user may not ask.
                return None
            figures = dict(re.findall(rb"(\w+):(\d+)\r", info))
            used = int(figures[b"used_memory"]) - int(figures.get(b"mem_not_counted_for_evict", 0))
            capacity = int(figures.get(b"maxmemory", 0))
            return Space(used, capacity) if capacity else None

        space: Space | None = await self._client.exchange(self._layout.place(key).home, inquire)
        return space

    async def drop_blobs(self, key: Key, names: Sequence[str]) -> None:
        await self._on_log(key, _DROP_BLOBS, *names)

    async def drop_early_blobs(self, key: Key) -> None:
        await self._on_log(key, _DROP_EARLY_BLOBS)

    async def put_value(self, tenant: str, table: str, name: str, value: bytes | None) -> None:
        home, tables = self._layout.first, self._tables_key(tenant)
        if value is None:
            await self._client.script(home, _DROP_VALUE, tables, table, name)
        else:
            await self._client.script(home, _PUT_VALUE, tables, tenant, table, name, value)

    async def put_amounts(
        self, tenant: str, table: str, amounts: Mapping[str, int], most: int
    ) -> bool:
        words: list[Word] = [word for pair in amounts.items() for word in pair]
        arguments = (self._tables_key(tenant), tenant, table, most, *words)
        return bool(await self._client.script(self._layout.first, _PUT_AMOUNTS, *arguments))

    async def values(self, tenant: str, table: str) -> Mapping[str, bytes]:
        key = self._tables_key(tenant) + b"/" + table.encode()
        return codec.read_hash(await self._client.command(self._layout.first, "HGETALL", key))

    async def totals(
        self, tenant: str, table: str, names: Sequence[str] | None = None
    ) -> dict[str, int]:
        if names is not None and not names:
            return {}
        return add_up(await self._parts(tenant, table, names or ()))

    async def _parts(
        self, tenant: str, table: str, names: Iterable[str]
    ) -> list[tuple[str, bytes]]:
        """What each shard has under these names, or without any under all."""
        wanted, key = set(names), tables_key(b"", tenant) + b"/" + table.encode()
        words = await self._from_shards(_TOTALS, lambda shard: shard + key, len(wanted), *wanted)
        return list(zip(map(bytes.decode, words[::2]), words[1::2], strict=True))

    async def drop_totals(
        self, tenant: str, table: str, names: Sequence[str] | None = None
    ) -> None:
        if names is not None and not names:
            return
        arguments: list[Word] = [table, len(names or ()), *(names or ())]
        await self._from_shards(_DROP_TOTALS, lambda shard: tables_key(shard, tenant), *arguments)

    async def tables(self, tenant: str) -> list[str]:
        return _names(await self._from_shards(_UNION, lambda shard: tables_key(shard, tenant)))

    def _tables_key(self, tenant: str) -> bytes:
        return tables_key(self._layout.first, tenant)


def _extent(head: bytes | None, base: bytes, sizes: list[Any], dropped: list[bytes]) -> Extent:
    cursor, _, deleted = codec.read_head(head, None)
    return Extent(cursor, deleted, codec.read_cursor(base), codec.read_hash(sizes), _names(dropped))


def _names(found: list[bytes]) -> list[str]:
    return sorted({name.decode() for name in found})
