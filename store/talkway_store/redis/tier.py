"""Redis as the live store over an archive. `archive/tier.py` has the contract."""

import random
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, TypeVar, cast

from talkway_store.archive.tier import (
    Changes,
    Ending,
    Identity,
    Position,
    Receipt,
    Stub,
    Summary,
    TableChange,
    Whole,
)
from talkway_store.common import PAIRED_FORMAT_VERSION, TAIL_BYTES, TAIL_ENTRIES, add_up
from talkway_store.redis import checks, codec
from talkway_store.redis.client import Script
from talkway_store.redis.codec import counted
from talkway_store.redis.layout import read_log, read_table
from talkway_store.redis.node import together
from talkway_store.redis.pool import Word
from talkway_store.redis.store import RedisStore
from talkway_store.values import Cursor, DraftMark, Key

_OfLog = TypeVar("_OfLog", Receipt, Stub)

_CHANGES_BYTES = 2 * TAIL_BYTES
_SCANNED_KEYS = 1000

_PAIR = Script("tier/pair")
_BEAT = Script("tier/beat")
_NAME = Script("tier/name")
_INTAKE = Script("tier/intake")
_MARK = Script("tier/mark")
_TAKE = Script("tier/take")
_RELEASE = Script("tier/release")
_CHANGES = Script("tier/changes")
_CONFIRM = Script("tier/confirm")
_TABLES_BEHIND = Script("tier/tables_behind")
_CONFIRM_TABLES = Script("tier/confirm_tables")
_EVICT = Script("tier/evict")
_BRING_BACK = Script("tier/bring_back")
_PUT_STUBS = Script("tier/put_stubs")


class RedisTier(RedisStore):
    # Pairing

    async def identity(self) -> Identity:
        first = self._layout.first
        if not self._client.archive:  # It is the first call, and comes before `open`.
            await checks.check_server(self._client, first)
        keys = (first + name for name in (b"id", b"archive", b"restoring"))
        found = await self._client.command(first, "MGET", *keys)
        store, archive, restoring = ((each or b"").decode() for each in found)
        is_empty = not (archive or await self.tenants())
        # Each server of a Cluster can lose time by itself.
        homes = self._layout.homes
        beats = await together(self._client.command(h, "GET", h + b"beat") for h in homes)
        beat = min(int(each or 0) for each in beats)
        return Identity(store, archive or restoring, bool(restoring), is_empty, beat)

    async def name(self, store: str) -> str:
        return str((await self._client.script(self._layout.first, _NAME, store)).decode())

    async def pair(self, archive: str, *, restored: bool = False) -> None:
        await checks.check_stored_format(self._client, self._layout, create=True, has_archive=True)
        # The first home last, since it says that all are paired.
        for home in list(self._layout.homes)[1:]:
            await self._client.script(home, _PAIR, "archive", archive)
        await self._set_format(archive=archive, restoring="", unnoted="" if restored else "yes")

    async def begin_restore(self, archive: str) -> None:
        await checks.check_stored_format(self._client, self._layout, create=True, has_archive=True)
        await self._set_format(restoring=archive)

    async def _set_format(self, **others: str) -> None:
        await self._set(format=checks.spell_format(PAIRED_FORMAT_VERSION, self._layout), **others)

    async def _set(self, **values: Word) -> None:
        await self._client.script(self._layout.first, _PAIR, *chain(*values.items()))

    def require(self, archive: str) -> None:
        self._client.archive = archive

    async def beat(self) -> int:
        await together(self._client.script(home, _BEAT) for home in self._layout.homes)
        return self.now()

    async def unnoted(self) -> AsyncIterator[None]:
        client, layout = self._client, self._layout
        servers = {await client.topology.primary(home): home for home in layout.homes}
        for home in servers.values():
            scan = None
            while scan != b"0":
                if not await client.command(layout.first, "EXISTS", layout.first + b"unnoted"):
                    return
                scan, keys = await client.command(
                    home, "SCAN", scan or 0, "MATCH", layout.every_key, "COUNT", _SCANNED_KEYS
                )
                wanted = (k for k in keys if k.endswith((b"/head", b"/blobs")) or b"/#tables/" in k)
                await self._by_home(_INTAKE, ([key] for key in wanted))
                yield
        await self._set(unnoted="")

    async def _by_home(self, script: Script, groups: Iterable[Sequence[bytes]]) -> None:
        """Each group of arguments goes to the home of its first."""
        words = defaultdict[bytes, list[bytes]](list)
        for group in groups:
            words[self._layout.home_of(group[0])] += group
        await together(self._client.script(home, script, *own) for home, own in words.items())

    # Copying

    async def take_behind(self, limit: int, hold_ms: int) -> tuple[list[Key], int]:
        return await self._take("behind", 0, limit, hold_ms)

    async def _take(
        self, schedule: str, age_ms: int, limit: int, hold_ms: int
    ) -> tuple[list[Key], int]:
        homes = self._layout.homes
        arguments = (schedule, age_ms, -(-limit // len(homes)), hold_ms)
        replies = await together(
            (
                # In any order, so that a busy shard doesn't starve the rest.
                self._client.script(home, _TAKE, *arguments, *random.sample(shards, len(shards)))
                for home, shards in homes.items()
            ),
            partial=True,
        )
        keys = [read_log(log) for reply in replies for log in reply[1:]]
        return keys, max(reply[0] for reply in replies)

    async def release(self, keys: Sequence[Key]) -> None:
        await self._on_each(keys, _RELEASE)

    async def mark_behind(self, keys: Sequence[Key]) -> None:
        await self._on_each(keys, _MARK)

    async def changes(self, positions: Mapping[Key, Position]) -> dict[Key, Changes]:
        replies = await self._on_each(
            list(positions),
            _CHANGES,
            *(TAIL_ENTRIES, TAIL_BYTES, _CHANGES_BYTES),
            more=lambda key: (positions[key].head.seq, codec.spell(positions[key].staged)),
        )
        return {
            key: _changes(position, *reply)
            for (key, position), reply in zip(positions.items(), replies, strict=True)
            if reply
        }

    async def confirm(self, receipts: Sequence[Receipt]) -> None:
        def words(log: bytes, receipt: Receipt) -> list[Word]:
            _, head, stamp, active_at, blobs = receipt
            return counted((log, codec.spell(head), stamp, active_at)) + counted(blobs)

        await self._on_lists(_CONFIRM, receipts, words)

    async def table_changes(self, limit: int) -> list[TableChange]:
        notes: list[Any] = await self._from_shards(_TABLES_BEHIND, lambda shard: shard, limit)
        by_table = defaultdict[tuple[str, str], list[tuple[str | None, Any]]](list)
        for note in sorted(notes, key=lambda each: float(each[1]))[:limit]:
            key, has_name, name = note[0].partition(b"\0")
            by_table[read_table(key)].append((name.decode() if has_name else None, note))
        changes = []
        for (tenant, table), named in by_table.items():
            names = [name for name, _ in named if name is not None]
            is_whole = len(names) < len(named)
            values = _joined(await self._parts(tenant, table, () if is_whole else names))
            for each, note in named:
                own = values if each is None else {n: values[n] for n in [each] if n in values}
                changes.append(TableChange(tenant, table, each, own, note))
        return changes

    async def confirm_tables(self, changes: Sequence[TableChange]) -> None:
        await self._by_home(_CONFIRM_TABLES, (cast(list[bytes], each.receipt) for each in changes))

    # Leaving and coming back

    async def take_resting(self, idle_ms: int, limit: int, hold_ms: int) -> list[Key]:
        return (await self._take("resting", idle_ms, limit, hold_ms))[0]

    async def evict(self, heads: Mapping[Key, Cursor], idle_ms: int) -> None:
        await self._on_each(list(heads), _EVICT, idle_ms, more=lambda k: [codec.spell(heads[k])])

    async def bring_back(
        self, key: Key, head: Cursor, overview: bytes, whole: Whole | None
    ) -> None:
        entries, ids, saved = whole or Whole([], {}, None)
        await self._on_log(
            key,
            _BRING_BACK,
            *(codec.spell(head), overview),
            *counted([codec.spell(saved.cursor) + b" " + saved.payload] if saved else []),
            *counted(map(codec.spell_entry, entries)),
            *counted(chain(*ids.items())),
        )

    async def put_stubs(self, stubs: Sequence[Stub]) -> None:
        def words(log: bytes, stub: Stub) -> list[Word]:
            key, head, overview, (listings, narrowed, deadlines, jobs, fence) = stub
            mark = codec.spell(DraftMark(fence, 0))
            return [
                *counted((log, key.tenant, codec.spell(head), mark, overview)),
                *counted(codec.spell_listings(key, listings, narrowed)),
                *counted(chain(*deadlines.items())),
                *counted(chain(*jobs.items())),
            ]

        await self._on_lists(_PUT_STUBS, stubs, words)

    async def _on_lists(
        self, script: Script, items: Sequence[_OfLog], words: Callable[[bytes, _OfLog], list[Word]]
    ) -> None:
        """Runs a script that takes a count of logs, and then the words of each."""

        async def run(home: bytes, positions: list[int]) -> Any:
            own = (items[position] for position in positions)
            lists = (words(self._layout.place(each.key).log, each) for each in own)
            return await self._client.script(home, script, len(positions), *chain(*lists))

        await self._on_logs([each.key for each in items], run)


def _changes(
    position: Position,
    head: bytes | None,
    base_text: bytes,
    rewound: int,
    entries: list[bytes],
    ending: list[Any] | None = None,
) -> Changes:
    base = codec.read_cursor(base_text)
    return Changes(
        codec.read_head(head, None).deleted,
        base,
        bool(rewound),
        codec.read_entries((base if rewound else position.staged).seq + 1, entries),
        _ending(ending) if ending else None,
    )


def _ending(words: list[Any]) -> Ending:
    stamp, mark, overview, checkpoint, ids, rewrites, listings, deadlines, jobs, *blobs = words
    summary = Summary(
        *codec.read_listings(listings),
        {name: int(at) for name, at in codec.read_hash(deadlines).items()},
        codec.read_hash(jobs),
        codec.read_head(None, mark).draft.fence,
    )
    return Ending(
        int(stamp),
        summary,
        codec.read_hash(ids),
        codec.read_rewrites(rewrites),
        overview or b"",
        codec.read_checkpoint(checkpoint),
        *([name.decode() for name in names] for names in blobs),
    )


def _joined(parts: Sequence[tuple[str, bytes]]) -> dict[str, bytes]:
    """Only a counter has parts in several shards, and one part adds up to itself."""
    return dict(parts) | {name: b"%d" % total for name, total in add_up(parts).items()}
