"""Works out what a redaction must change in the store, while the log goes on growing."""

import asyncio
import sys
from dataclasses import replace
from typing import Self

from talkway.conversation.manage import redaction_of
from talkway.conversation.transaction import Stamp
from talkway.hub.live.conversation import LiveConversation
from talkway.hub.live.log import Indexed, Log, log_changed
from talkway.hub.node import Files
from talkway_protocol.erasure import cited_by, scrubbed, without_derived
from talkway_protocol.errors import TalkwayError
from talkway_protocol.records import Record, Redaction, ToolCall, ToolResult
from talkway_store import NO_DRAFT, START, Append, Cursor

_REWRITES_A_MS = 20
_IDS_IN_ONE_TURN = 2000


class RedactionScan:
    """It reads each record once, and goes on from there after each lost race for the log."""

    def __init__(self, log: Log, files: Files, target: Record) -> None:
        self._log = log
        self._files = files
        self._target = target
        # Its real `seq` isn't known yet, only that it comes after every record that is read.
        stamp = Stamp(id="", seq=sys.maxsize, author=target.author, causes=[], at=target.at)
        self._redaction = redaction_of(target, stamp)
        """Stands in for the record that is yet to be decided."""
        # A provider's state repeats a call's arguments, and sits in the message before the call.
        self._message = target.causes[0] if isinstance(target, ToolCall) else None
        self._attached = files.attached_to(target)
        self._sharers: dict[str, set[str]] = {}
        """The other records that name any of those files, and which. An edit often does."""
        self._rewrites: dict[int, bytes] = {}
        self._citing: dict[str, int] = {}
        """For each cited result, the `seq` of the answer that has its sources."""
        self._ids: dict[str, bytes] = {}
        self._cursor = START

    @classmethod
    async def begin(cls, live: LiveConversation, files: Files, record_id: str) -> Self:
        """Reads up to the head as it stands."""
        log = live.log
        indexed = await log.look_up(record_id)
        if not (indexed and indexed.is_record):
            raise TalkwayError("not_found", f"There is no record {record_id}.")
        if not (target := await log.at(indexed.seq)):
            raise TalkwayError("unavailable", "Only a newer release can redact this record.")
        scan = cls(log, files, target)
        await scan._find_fingerprint(indexed)
        if not scan._attached or isinstance(target, ToolResult):  # No other names its file.
            first = await log.look_up(scan._message) if scan._message else None
            scan._cursor = await log.cursor_at((first or indexed).seq - 1)
        await live.sync()
        await scan._read_to(live.head)
        return scan

    async def complete(self, append: Append) -> Append:
        """`append`, which holds the redaction, with all that goes with it."""
        await self._read_to(append.expected)
        unshared = self._attached.difference(*self._sharers.values())
        # The reservation must last until the next try has reached the store, and this one is large.
        sending_ms = len(self._rewrites) // _REWRITES_A_MS if append.reserve_ms else 0
        return replace(
            append,
            reserve_ms=append.reserve_ms + sending_ms,
            ids={**append.ids, **self._ids},
            rewrites=self._rewrites,
            drop_blobs=self._files.blobs_of(sorted(unshared)),
        )

    async def _read_to(self, head: Cursor) -> None:
        while self._cursor.seq < head.seq:
            tail = await self._log.store.tail(self._log.key, self._cursor, NO_DRAFT)
            if not tail.entries:
                break
            for cursor, payload in tail.entries[: head.seq - self._cursor.seq]:
                if record := self._log.parse(payload):
                    self._read(record)
                self._cursor = cursor
        if self._cursor != head:
            raise log_changed()

    def _read(self, record: Record) -> None:
        is_its_message = record.id == self._message
        clean = without_derived(record) if is_its_message else scrubbed(record, self._redaction)
        if clean is not record:
            self._rewrites[record.seq] = clean.to_json()
            self._citing |= dict.fromkeys(cited_by(record), record.seq)
        if self._attached and (shared := self._attached & self._files.attached_to(clean)):
            self._sharers[record.id] = shared
        if isinstance(record, Redaction):
            self._follow(record)

    def _follow(self, other: Redaction) -> None:
        """Another redaction may have erased a record since it was read. Don't bring it back."""
        self._sharers.pop(other.record, None)
        for seq in (other.record_seq, self._citing.get(other.record, 0)):
            if (payload := self._rewrites.get(seq)) and (stale := self._log.parse(payload)):
                self._rewrites[seq] = scrubbed(stale, other).to_json()

    async def _find_fingerprint(self, indexed: Indexed) -> None:
        """That of the command that wrote the target would let someone test a guess of it."""
        name = self._target.id
        if self._target.author.role == "agent" and indexed.fingerprint is None:
            # A worker's command has an id of its own, and the `seq` of the first record it wrote.
            index, earlier = await self._log.store.all_ids(self._log.key), []
            for number, (each, value) in enumerate(index.items()):
                if not (entry := Indexed.from_bytes(value)).is_record and entry.seq <= indexed.seq:
                    earlier.append((entry, each))
                if number % _IDS_IN_ONE_TURN == 0:
                    await asyncio.sleep(0)
            indexed, name = max(earlier, key=lambda pair: pair[0].seq, default=(indexed, name))
        if indexed.fingerprint:
            self._ids[name] = indexed._replace(fingerprint="").to_bytes()
