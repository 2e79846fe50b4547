"""The names of keys and channels. docs/stores.md lists them; the scripts add the suffixes."""

import re
import zlib
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote, unquote

from talkway_store.values import Key, StoreError

MAX_SHARDS = 1024
_PLACES_KEPT = 8192
"""Room for a full process's conversations, in about 4 MiB. A miss costs microseconds."""


class Place(NamedTuple):
    home: bytes
    """The shard that stands for all those which one script may reach together with this log's."""
    log: bytes
    """What each key of the log starts with."""


class Layout:
    def __init__(self, prefix: str, shards: int, *, db: int, clustered: bool) -> None:
        if not re.fullmatch(r"[A-Za-z0-9._:-]+", prefix):
            raise StoreError("The store's prefix may hold only letters, digits and . _ : -")
        if not 1 <= shards <= MAX_SHARDS:
            raise StoreError(f"The store's shard count must be from 1 to {MAX_SHARDS}.")
        self.shards = [f"{prefix}:{{{number}}}:".encode() for number in range(shards)]
        self.first = self.shards[0]
        self.homes = (
            {shard: [shard] for shard in self.shards} if clustered else {self.first: self.shards}
        )
        """Each home's shards. Outside a cluster, one script reaches them all."""
        self.format = self.first + b"format"
        self.every_key = f"{prefix}:{{*".encode()
        """A pattern for SCAN."""
        self._clustered = clustered
        self._channels = f"{prefix}:{{db{db}}}:".encode()  # Channels ignore the database number.
        self.place = lru_cache(maxsize=_PLACES_KEPT)(self._place)

    def _place(self, key: Key) -> Place:
        name = _escape(key.tenant) + b"/" + _escape(key.conversation)
        shard = self.shards[zlib.crc32(name) % len(self.shards)]
        return Place(shard if self._clustered else self.first, shard + name)

    def home_of(self, key: bytes) -> bytes:
        """Of a key, or of anything else that starts with its shard."""
        return key[: key.index(b"}:") + 2] if self._clustered else self.first

    def by_home(self, keys: Iterable[Key]) -> dict[bytes, list[int]]:
        """The positions of the keys that each home has."""
        positions: dict[bytes, list[int]] = {}
        for position, key in enumerate(keys):
            positions.setdefault(self.place(key).home, []).append(position)
        return positions

    def member(self, key: Key, name: str) -> bytes:
        """A deadline or a job in its shard's schedule."""
        return self.place(key).log + b"/" + name.encode()

    def node_channel(self, node: str) -> bytes:
        return self._channels + b"node:" + node.encode()

    def topic_channel(self, topic: str) -> bytes:
        return self._channels + b"topic:" + topic.encode()


def tenant_logs(shard: bytes, tenant: str) -> bytes:
    """With a conversation's id, it is what each key of that log starts with."""
    return shard + _escape(tenant) + b"/"


def tenant_key(shard: bytes, tenant: str, name: str) -> bytes:
    """No log's key looks like this, since `#` is escaped in a conversation."""
    return tenant_logs(shard, tenant) + b"#" + name.encode()


def tables_key(shard: bytes, tenant: str) -> bytes:
    """The set of a tenant's tables. With `/` and a table's name, it is that table's hash."""
    return tenant_key(shard, tenant, "tables")


def read_log(log: bytes) -> Key:
    return read_member(log + b"/")[0]


def read_table(key: bytes) -> tuple[str, str]:
    """The tenant and the name."""
    tenant, _, table = key.decode().partition("}:")[2].partition("/#tables/")
    return unquote(tenant), table


def read_member(member: bytes) -> tuple[Key, str]:
    tenant, conversation, name = member.decode().partition("}:")[2].split("/", 2)
    return Key(unquote(tenant), unquote(conversation)), name


def _escape(text: str) -> bytes:
    return quote(text, safe=":").encode()
