"""The `Source` of a real conversation: its cache where that has a record, and else the store."""

from collections.abc import Collection, Mapping
from itertools import takewhile

from pydantic import ValidationError

from talkway.agent.inputs.cache import Cache, sized
from talkway.agent.inputs.source import Sized, Source
from talkway.files import Files
from talkway.hub import Log, log_changed
from talkway_protocol.records import Record
from talkway_store import Cut

_AT_ONCE = 500
"""In records. Parsing more in one go would hold the event loop."""
_WITHOUT_CONTEXT = Cut(after=b',"context":{', unless=(b',"supersedes":"', b',"during":"'))
"""Of a message's fields after its context, only these two bear on its place in the transcript."""


class Stored:
    def __init__(self, log: Log, files: Files, cut: Cut | None = None) -> None:
        self.new_bytes = 0
        self._cut = cut
        self._log = log
        self._files = files

    @property
    def for_backlog(self) -> Source:
        return Stored(self._log, self._files, _WITHOUT_CONTEXT)

    async def some(self, first: int, last: int, *, newest: bool) -> list[Sized]:
        if newest:
            first = max(first, last - _AT_ONCE + 1)
        last = min(last, first + _AT_ONCE - 1)
        entries = await self._log.entries(first, last, newest=newest, cut=self._cut)
        if not entries or (newest and entries[-1].cursor.seq < last):
            raise log_changed()
        self.new_bytes += sum(len(entry.payload) for entry in entries)
        return [sized(at.seq, await self._parse(at.seq, data), data) for at, data in entries]

    async def _parse(self, seq: int, payload: bytes) -> Record | None:
        """A message that the store cut is closed again, with an empty context."""
        if not payload.endswith(_WITHOUT_CONTEXT.after):
            return self._log.parse(payload)
        try:
            return self._log.parse(payload + b"}}")
        except ValidationError:  # That was some inner object's `context`, and no message's.
            return await self._log.at(seq)

    async def between(self, first: int, last: int) -> list[Record]:
        records: list[Record] = []
        while first <= last:
            found = await self.some(first, last, newest=False)
            records += (each.record for each in found if each.record)
            first = found[-1].seq + 1
        return records

    async def at(self, seq: int) -> Record | None:
        return next(iter(await self.between(seq, seq)), None) if seq else None

    async def named(self, ids: Collection[str]) -> Mapping[str, Record]:
        return {record.id: record for record in await self._log.find_all(ids)}

    async def text_of(self, file_id: str, characters: int) -> str:
        text = await self._files.text(self._log.key, file_id, characters)
        self.new_bytes += len(text)
        return text


class Cached(Stored):
    """For one input. It notes what that reads, since the next will need much the same."""

    def __init__(self, log: Log, files: Files, cache: Cache) -> None:
        super().__init__(log, files)
        self.new_bytes = cache.new_bytes
        self.records: dict[int, Sized] = {}
        self.texts: dict[tuple[str, int], str] = {}
        self._cache = cache

    async def some(self, first: int, last: int, *, newest: bool) -> list[Sized]:
        held = self._cache.records
        seqs = range(last, first - 1, -1) if newest else range(first, last + 1)
        if found := [held[seq] for seq in takewhile(held.__contains__, seqs)]:
            found = found[::-1] if newest else found
        else:
            missing = list(takewhile(lambda seq: seq not in held, seqs[:_AT_ONCE]))
            found = await super().some(min(missing), max(missing), newest=newest)
        self.records.update({each.seq: each for each in found})
        return found

    async def text_of(self, file_id: str, characters: int) -> str:
        text = self._cache.texts.get((file_id, characters))
        if text is None:
            text = await super().text_of(file_id, characters)
        self.texts[file_id, characters] = text
        return text
