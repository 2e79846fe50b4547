"""The in-memory server, with a note of what no reader could see in time."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import orjson

from loadtests.chaos.evidence import Evidence, Json, hooked_words_in
from loadtests.simulate.database import Database
from loadtests.simulate.log import Log, Subscriber
from loadtests.simulate.server import Server
from talkway_store import Append, Cursor, DraftOutcome, DraftWrite, Key
from talkway_store.archive import reads

_EVERYTHING = 1 << 30


class WatchedServer(Server):
    def __init__(self, strays: Evidence) -> None:
        """`strays` gets the hooked words in any write, even one that is refused or replaced."""
        super().__init__()
        self.database = Database()
        self.deleted_logs: dict[Key, list[Json]] = {}
        """With each record as it was first written."""
        self._strays = strays
        self._written: defaultdict[Key, dict[Cursor, bytes]] = defaultdict(dict)

    def append(self, node: Subscriber, key: Key, change: Append) -> bool:
        self._search(f"an append to {key}", change)
        if is_stored := super().append(node, key, change):
            for seq, payload in enumerate(change.payloads, change.expected.seq + 1):
                self._written[key][Cursor(seq, change.tag)] = payload
        return is_stored

    def write_draft(self, node: Subscriber, write: DraftWrite) -> DraftOutcome:
        self._search(f"a draft of {write.key}", write)
        return super().write_draft(node, write)

    def delete(
        self, node: Subscriber, key: Key, expected: Cursor | None, jobs: Mapping[str, bytes]
    ) -> bool:
        entries = self.find(key).written
        if (is_deleted := super().delete(node, key, expected, jobs)) and entries:
            written = self._written.pop(key)
            self.deleted_logs[key] = [orjson.loads(written[entry.cursor]) for entry in entries]
        return is_deleted

    def write(self, key: Key, log: Log) -> None:
        if log.is_stub and not (before := self.find(key)).is_stub:
            self._strays.unarchived += (f"{each} of {key}" for each in self._lacking(key, before))
        super().write(key, log)

    def _lacking(self, key: Key, log: Log) -> Iterator[str]:
        """What an eviction is about to drop, and the archive doesn't have."""
        read, head = self.database.transact, log.head.cursor
        if read(reads.stored([key]))[key].position != (head, head):
            yield f"the head {head}"
            return
        entries = read(reads.entries(key, 1, head.seq, _EVERYTHING, False))
        yield from (f"the entry {e}" for e in log.entries if e != entries[e.cursor.seq - 1])
        ids = read(reads.ids_after(key, head, ""))
        yield from (f"the id {name}" for name, value in log.ids.items() if ids.get(name) != value)
        if log.checkpoint not in (None, read(reads.checkpoint(key, head))):
            yield "the checkpoint"
        overview = read(reads.overviews([key]))[key].payload
        # After a lost redaction, it may rightly lack what the archive has erased.
        if overview != log.written_overview and entries == list(log.written):
            yield f"the overview {log.written_overview!r}, but {overview!r},"

    def _search(self, place: str, write: object) -> None:
        if found := hooked_words_in(repr(write)):
            self._strays.copies.texts[place] = " ".join(found)
