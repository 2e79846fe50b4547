"""What a conversation's last input was made from, kept so that the next reads only what is new.

A cache belongs to a live conversation's log, which adds each new record to it. The log drops it
when stored records may have changed: on a redaction, a deletion or a failover.
"""

import sys
from collections.abc import Mapping

from talkway.agent.inputs.source import Sized
from talkway.base.clock import monotonic
from talkway.base.json_text import most_values_in
from talkway.context.incremental import Memo
from talkway.hub import Log
from talkway_protocol.records import Record

KEPT_S = 600

_COPIES_OF_A_TEXT = 2
"""One in its record, and one in its turn."""
_WIDE_TEXT_FACTOR = 3
"""One emoji makes Python store each character of its text in four bytes."""
_BYTES_A_VALUE = 100

FileTexts = Mapping[tuple[str, int], str]
"""By the file's id, and the length that it was clipped to."""


def sized(seq: int, record: Record | None, payload: bytes) -> Sized:
    text_bytes = len(payload) * (1 if payload.isascii() else _WIDE_TEXT_FACTOR)
    memory = _COPIES_OF_A_TEXT * text_bytes + _BYTES_A_VALUE * most_values_in(payload)
    return Sized(seq, record, len(payload), memory)


class Cache:
    def __init__(self, owner: "Caches", log: Log) -> None:
        self.records: dict[int, Sized] = {}
        self.texts: FileTexts = {}
        self.memo = Memo()
        self.memory = 0
        """An estimate, in bytes."""
        self.new_bytes = 0
        """Of the records that have come since the last input."""
        self.used_at = monotonic()
        self.log = log
        self._owner = owner

    def add(self, record: Record, payload: bytes) -> None:
        self.records[record.seq] = new = sized(record.seq, record, payload)
        self.new_bytes += new.size
        self._owner.resize(self, self.memory + new.memory)

    def keep(self, records: Mapping[int, Sized], head: int, texts: FileTexts, memo: Memo) -> None:
        """Forgets all but what an input was just made from, and the records after its `head`."""
        newer = {seq: each for seq, each in self.records.items() if seq > head}
        self.records, self.texts, self.memo = {**records, **newer}, texts, memo
        memory = sum(each.memory for each in self.records.values())
        memory += _COPIES_OF_A_TEXT * sum(map(sys.getsizeof, texts.values()))
        self.new_bytes = sum(each.size for each in newer.values())
        self._owner.resize(self, memory)

    def close(self) -> None:
        self._owner.remove(self)


class Caches:
    """A node's caches. Past `most_bytes`, the one that was least recently used goes."""

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._memory = 0
        self._by_log: dict[Log, Cache] = {}
        """The least recently used first."""

    def of(self, log: Log) -> Cache:
        cache = self._by_log.pop(log, None) or Cache(self, log)
        log.cache = self._by_log[log] = cache
        cache.used_at = monotonic()
        return cache

    def resize(self, cache: Cache, memory: int) -> None:
        if cache.log.cache is not cache:
            return  # It was dropped while an input was read.
        self._memory += memory - cache.memory
        cache.memory = memory
        if memory > self._most_bytes:
            cache.log.drop_cache()
        while self._memory > self._most_bytes:
            next(iter(self._by_log)).drop_cache()

    def remove(self, cache: Cache) -> None:
        del self._by_log[cache.log]
        self._memory -= cache.memory

    async def prune(self) -> None:
        """A socket may stay open for days after its last turn."""
        for cache in list(self._by_log.values()):
            if monotonic() - cache.used_at > KEPT_S:
                cache.log.drop_cache()
