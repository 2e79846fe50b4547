"""Writes a store out, also while gateways are using it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import BinaryIO

import orjson
from pydantic_core import from_json

from talkway.conversation.spending import is_counted
from talkway.data import lines, listing
from talkway.files import early
from talkway.hub import Indexed
from talkway_store import NO_DRAFT, START, Entry, Key, Store, Tail


async def export(
    store: Store,
    file: BinaryIO,
    *,
    tenant: str | None = None,
    owner: str | None = None,
    progress: Callable[[Sequence[Key]], Iterable[Key]] = iter,
) -> int:
    """Returns how many conversations it wrote. With `owner`, it writes nothing but theirs."""
    tenants = await store.tenants() if tenant is None else [tenant]
    keys = [key for each in tenants for key in await listing.conversations(store, each, owner)]
    out = lines.Writer(file)
    out.write(lines.Start())
    written = {key for key in progress(keys) if await _conversation(store, key, out)}
    for each in tenants:
        for table, name, value in await _values(store, each, owner):
            out.write(lines.Value(tenant=each, table=table, name=name, text=value.decode()))
        for name in await store.tombstones(each) if owner is None else ():
            if Key(each, name) not in written:
                out.write(lines.Tombstone(tenant=each, id=name))
    out.write(lines.End())
    return len(written)


async def _values(store: Store, tenant: str, owner: str | None) -> list[tuple[str, str, bytes]]:
    """Of an owner, only the notes without which their early uploads could never be erased."""
    if owner is not None:
        return await early.notes_of(store, tenant, owner)
    return [
        (table, name, value)
        for table in await store.tables(tenant)
        for name, value in sorted((await _table(store, tenant, table)).items())
    ]


async def _table(store: Store, tenant: str, table: str) -> Mapping[str, bytes]:
    """A counter goes out as its total, in decimal."""
    if is_counted(table):
        return {name: b"%d" % total for name, total in (await store.totals(tenant, table)).items()}
    return await store.values(tenant, table)


async def _conversation(store: Store, key: Key, out: lines.Writer) -> bool:
    """As it stood at one head. False if it has been deleted meanwhile."""
    if (snapshot := await _snapshot(store, key)) is None:
        return False
    tail, entries, ids = snapshot
    seq, tag = tail.head.cursor
    draft = _draft_of(tail)
    out.write(
        lines.Conversation(tenant=key.tenant, id=key.conversation, seq=seq, tag=tag, draft=draft)
    )
    for name in await store.blob_names(key):
        if (data := await store.get_blob(key, name)) is not None:
            out.write(lines.Blob.model_construct(name=name, base64=data))
    for name, value in sorted(ids.items()):
        indexed = Indexed.from_bytes(value)
        if indexed.fingerprint is not None and indexed.seq <= seq:
            out.write(lines.Command(id=name, **indexed._asdict()))
    for entry in entries:
        out.write(lines.RecordLine(record=from_json(entry.payload)))
    return True


async def _snapshot(store: Store, key: Key) -> tuple[Tail, list[Entry], dict[str, bytes]] | None:
    entries: list[Entry] = []
    first_head = 0
    while True:
        tail = await store.tail(key, entries[-1].cursor if entries else START, NO_DRAFT)
        if tail.head.deleted:
            return None
        if not entries:
            first_head = tail.head.cursor.seq
        newer = (from_json(payload) for cursor, payload in tail.entries if cursor.seq > first_head)
        if not tail.continues or any(record.get("kind") == "redaction" for record in newer):
            entries.clear()  # A failover has lost their end, or a redaction has rewritten some.
            continue
        entries += tail.entries
        if len(entries) == tail.head.cursor.seq:
            break
    ids = await store.all_ids(key)
    # Every log has ids, so one without any was deleted just now.
    return None if entries and not ids else (tail, entries, ids)


def _draft_of(tail: Tail) -> lines.OpenDraft | None:
    if not (next_chunk := tail.head.draft.next_chunk):
        return None
    fragments = [fragment for piece in tail.pieces for fragment in orjson.loads(piece.payload)]
    return lines.OpenDraft(next_chunk=next_chunk, fragments=fragments)
