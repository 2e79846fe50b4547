"""Tells a store's index what each record says, and to whom."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import suppress
from datetime import datetime
from itertools import count

from pydantic import ValidationError

from talkway.base.blobs import CONTENT, blob_name, call_of
from talkway.base.clock import from_ms, to_ms
from talkway.conversation import published
from talkway.conversation.fold import fold
from talkway.conversation.state import State
from talkway.indexing.texts import KINDS, Searchable, owner_text, searchable, without_escapes
from talkway.indexing.words import stretches, terms_of
from talkway_protocol.base import WireModel
from talkway_protocol.privacy import Audience
from talkway_protocol.records import RECORD, Record
from talkway_store import Description, Entry, Heading, Key, Passage, ReadBlob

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
    async def describe(self, payload: bytes, read_blob: ReadBlob) -> Description:
        envelope, readers = _Envelope(), defaultdict[Searchable, int](int)
        with suppress(ValidationError):  # A newer release's is archived, but can't be found.
            envelope = _Envelope.model_validate_json(payload)
            if envelope.kind in KINDS:
                record = RECORD.validate_json(payload)
                for audience, bit in READERS.items():
                    readers[searchable(audience, record)] |= bit
        passages = []
        for seen, bits in readers.items():
            async for part, text in texts_of(seen, read_blob):
                if terms := terms_of(text):
                    passages.append(Passage(bits, terms, part))
                await asyncio.sleep(0)
        return Description(envelope.kind, to_ms(envelope.at), passages)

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


async def texts_of(seen: Searchable, read_blob: ReadBlob) -> AsyncIterator[tuple[int, str]]:
    """A query matches a record if it matches one of these. Each comes with its number."""
    numbers = count()
    for stretch in stretches(seen.text):
        yield next(numbers), stretch
    for file_id in seen.files:
        text = (await read_blob(blob_name(file_id, CONTENT)) or b"").decode(errors="replace")
        for stretch in stretches(without_escapes(text) if call_of(file_id) else text):
            yield next(numbers), stretch
