"""Tells a store's index what each record says, and to whom."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import count
from sys import intern

from pydantic import ValidationError

from talkway.base.blobs import CONTENT, blob_name, call_of
from talkway.base.clock import from_ms, to_ms
from talkway.conversation import published
from talkway.conversation.fold import fold
from talkway.conversation.state import State
from talkway.indexing.passages import EVERY_ORIGIN, passages_of
from talkway.indexing.replacing import replaced_by
from talkway.indexing.texts import KINDS, Searchable, owner_text, searchable, without_escapes
from talkway.indexing.words import stretches, terms_of, with_stems
from talkway_protocol.base import WireModel
from talkway_protocol.privacy import Audience
from talkway_protocol.records import RECORD, Record
from talkway_store import Description, Entry, Heading, Key, Passage, ReadBlob, ReadEntries

READERS: dict[Audience, int] = {"user": 1, "agent": 2, "operator": 4}
"""Each audience's bit. Indexes have stored them."""


class _Envelope(WireModel):
    """What the records of every release have."""

    kind: str = ""
    at: datetime = from_ms(0)


class Owned(WireModel):
    """All that search reads of an overview, so that one of a newer release is found too."""

    owner: str
    owner_name: str | None = None
    title: str | None = None
    active_at: datetime


class RecordIndexer:
    async def describe(
        self, payload: bytes, read_blob: ReadBlob, read_entries: ReadEntries
    ) -> Description:
        envelope, record = _Envelope(), None
        with suppress(ValidationError):  # A newer release's is archived, but can't be found.
            envelope = _Envelope.model_validate_json(payload)
            if envelope.kind in KINDS:
                record = RECORD.validate_json(payload)
        passages = await _passages(record, read_blob) if record else []
        replaced = await replaced_by(record, read_entries) if record else []
        return Description(envelope.kind, to_ms(envelope.at), passages, replaced)

    def heading(self, overview: bytes) -> Heading:
        owned = Owned.model_validate_json(overview)
        terms = terms_of(owner_text(owned.owner, owned.owner_name))
        return Heading(owned.owner, to_ms(owned.active_at), Passage(sum(READERS.values()), terms))

    async def overview(self, key: Key, entries: AsyncIterator[Entry]) -> bytes:
        state, tag, appended = State(), "", list[Record]()
        async for cursor, payload in entries:
            try:
                record = RECORD.validate_json(payload)
            except ValidationError:
                return b""
            if cursor.tag != tag:
                tag, appended = cursor.tag, []
            appended.append(record)
            state = fold(state, record)
        return published.overview(key.conversation, state, appended).to_json()


async def _passages(record: Record, read_blob: ReadBlob) -> list[Passage]:
    """A short message is the same to every audience and to a model, and so has one passage."""
    views, readers = defaultdict[Searchable, int](int), defaultdict[tuple[int, str], int](int)
    for audience, bit in READERS.items():
        views[searchable(audience, record)] |= bit
    for seen, bits in views.items():
        async for numbered in texts_of(seen, read_blob):
            readers[numbered] |= bits
    async for part, origin, text in passages_of(record, partial(_file_text, read_blob)):
        readers[part, text] |= origin.value
    passages = []
    for (part, text), bits in readers.items():
        if terms := terms_of(text):
            terms = with_stems(terms) if bits & EVERY_ORIGIN.value else terms
            # Interned, since a file repeats its words in thousands of passages.
            passages.append(Passage(bits, tuple(map(intern, terms)), part, len(text.encode())))
        await asyncio.sleep(0)
    return passages


async def _file_text(read_blob: ReadBlob, file_id: str) -> str:
    return (await read_blob(blob_name(file_id, CONTENT)) or b"").decode(errors="replace")


async def texts_of(seen: Searchable, read_blob: ReadBlob) -> AsyncIterator[tuple[int, str]]:
    """A query matches a record if it matches one of these. Each comes with its number."""
    numbers = count()
    for stretch in stretches(seen.text):
        yield next(numbers), stretch
    for file_id in seen.files:
        text = await _file_text(read_blob, file_id)
        for stretch in stretches(without_escapes(text) if call_of(file_id) else text):
            yield next(numbers), stretch
