"""The in-memory server, with a note of what no reader could see in time."""

from collections import defaultdict
from collections.abc import Mapping

import orjson

from loadtests.chaos.evidence import Json, hooked_words_in
from loadtests.simulate.server import Server, Subscriber
from talkway_store import Append, Cursor, DraftOutcome, DraftWrite, Key


class WatchedServer(Server):
    def __init__(self, leaks: dict[str, str]) -> None:
        """`leaks` gets the hooked words in any write, even one that is refused or replaced."""
        super().__init__()
        self.deleted_logs: dict[Key, list[Json]] = {}
        """With each record as it was first written."""
        self._leaks = leaks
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
        entries = self.find(key).entries
        if (is_deleted := super().delete(node, key, expected, jobs)) and entries:
            written = self._written.pop(key)
            self.deleted_logs[key] = [orjson.loads(written[entry.cursor]) for entry in entries]
        return is_deleted

    def _search(self, place: str, write: object) -> None:
        if found := hooked_words_in(repr(write)):
            self._leaks[place] = " ".join(found)
