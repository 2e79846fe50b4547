"""Reads an export into a store. All of a conversation's records go in with one append."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import orjson
from pydantic import ValidationError
from pydantic_core import to_json

from talkway.base.errors import UnknownRecord, first_fault
from talkway.conversation.fold import fold, skip
from talkway.conversation.names import names_of
from talkway.conversation.published import overview
from talkway.conversation.rules import Rules
from talkway.conversation.spending import is_counted
from talkway.conversation.state import State
from talkway.data import lines, upkeep
from talkway.data.lines import BadExport, Line
from talkway.hub import Indexed, append_for, head_of, parse_record
from talkway_protocol.base import JsonObject
from talkway_protocol.errors import TalkwayError
from talkway_protocol.records import ConversationCreated
from talkway_store import (
    NO_DRAFT,
    START,
    Cursor,
    DraftWrite,
    Key,
    Piece,
    Store,
)

Lines = Iterable[tuple[int, Line]]

_RECORDS_AT_ONCE = 5000
"""After so many, the import waits for the archive, so that it need not fit in Redis."""


@dataclass(slots=True)
class Tally:
    conversations: int = 0
    records: int = 0
    skipped: int = 0
    """Conversations that the store has already, or has deleted."""


async def check(store: Store, source: Lines) -> None:
    """Raises `BadExport` for whatever would stop `load` half-way. Writes nothing."""
    for number, item in _assembled(source):
        if isinstance(item, _Log):
            await _is_wanted(store, item)
        elif isinstance(item, lines.Tombstone):
            head = await head_of(store, Key(item.tenant, item.id))
            if head.cursor != START:
                raise BadExport(number, f"{item.id} is deleted here, and exists in the store")


async def load(store: Store, rules: Rules, source: Lines) -> Tally:
    """Leaves alone what the store has. So after an interruption, the same file finishes the job."""
    tally = Tally()
    wanted: Key | None = None
    archived = 0
    for _, item in _assembled(source):
        match item:
            case _Log():
                wanted = item.key if await _is_wanted(store, item) else None
                tally.skipped += not wanted
            case lines.Blob() if wanted:
                await store.put_blob(wanted, item.name, item.base64)
            case _Whole(log) if wanted:
                await _store_records(store, rules, log)
                tally.conversations += 1
                tally.records += log.state.seq
                if tally.records - archived >= _RECORDS_AT_ONCE:
                    await upkeep.finish(store)
                    archived = tally.records
            case lines.Value() if not await _has_value(store, item):
                await store.put_value(item.tenant, item.table, item.name, item.text.encode())
            case lines.Tombstone():
                await store.delete(Key(item.tenant, item.id), expected=START)
    await upkeep.finish(store)
    return tally


@dataclass(slots=True)
class _Log:
    """One conversation, as far as it has been read."""

    number: int
    heading: lines.Conversation
    state: State = field(default_factory=State)
    payloads: list[bytes] = field(default_factory=list)
    ids: dict[str, Indexed] = field(default_factory=dict)

    @property
    def key(self) -> Key:
        return Key(self.heading.tenant, self.heading.id)

    def add(self, number: int, fields: JsonObject) -> None:
        payload = to_json(fields)
        try:
            record = parse_record(payload)
        except UnknownRecord as unknown:
            fault = first_fault(unknown.cause, skip=1)
            raise BadExport(number, f"record: {fault}. Is it from a newer Talkway?") from None
        except ValidationError as error:
            raise BadExport(number, f"record: {first_fault(error)}") from None
        seq = self.state.seq + 1
        if fields.get("seq") != seq or isinstance(record, ConversationCreated) != (seq == 1):
            raise BadExport(number, f"record {seq} was expected")
        try:
            self.state = fold(self.state, record) if record else skip(self.state)
        except (AssertionError, KeyError, TalkwayError, ValidationError):
            raise BadExport(
                number, f"this {fields['kind']} can't follow what came before"
            ) from None
        self.payloads.append(payload)
        for name in names_of(record) if record else [str(fields.get("id"))]:
            self.ids.setdefault(name, Indexed(seq))

    def whole(self) -> "_Whole":
        if self.state.seq != self.heading.seq or (self.state.seq and not self.heading.tag):
            raise BadExport(self.number, f"{self.heading.id} doesn't end at its seq and tag")
        return _Whole(self)


@dataclass(frozen=True, slots=True)
class _Whole:
    log: _Log


def _assembled(source: Lines) -> Iterator[tuple[int, Line | _Log | _Whole]]:
    """A conversation comes as its `_Log`, then its blobs, and then as `_Whole`."""
    log: _Log | None = None
    for number, line in source:
        if not isinstance(line, lines.Blob | lines.Command | lines.RecordLine):
            if log:
                yield log.number, log.whole()
            log = _Log(number, line) if isinstance(line, lines.Conversation) else None
            yield number, log or line
        elif log is None:
            raise BadExport(number, f"this {line.type} belongs to no conversation")
        elif isinstance(line, lines.RecordLine):
            log.add(number, line.record)
        elif isinstance(line, lines.Command):
            log.ids[line.id] = Indexed(line.seq, line.is_record, line.fingerprint, line.ack)
        else:
            yield number, line
    if log:
        yield log.number, log.whole()


async def _has_value(store: Store, value: lines.Value) -> bool:
    if is_counted(value.table):
        return bool(await store.totals(value.tenant, value.table, [value.name]))
    return value.name in await store.values(value.tenant, value.table)


async def _is_wanted(store: Store, log: _Log) -> bool:
    tail = await store.tail(log.key, Cursor(log.heading.seq, log.heading.tag), NO_DRAFT)
    if tail.head.is_unwritten:
        return True
    if tail.head.deleted or tail.continues:
        return False
    raise _differs(log)


async def _store_records(store: Store, rules: Rules, log: _Log) -> None:
    if not log.payloads:
        return
    append = append_for(
        log.key.tenant,
        log.state,
        overview(log.key.conversation, log.state, ()),
        rules,
        expected=START,
        # With the head's tag, a client that was up to date goes on without a reset.
        tag=log.heading.tag,
        payloads=log.payloads,
        ids=log.ids,
        closed_draft=NO_DRAFT,
    )
    if not await store.append(log.key, append):
        raise _differs(log)
    if (draft := log.heading.draft) and (claim := log.state.claim):
        piece = Piece(0, draft.next_chunk, orjson.dumps(draft.fragments))
        await store.write_drafts([DraftWrite(log.key, claim.id, piece)])


def _differs(log: _Log) -> BadExport:
    return BadExport(log.number, f"the store has {log.heading.id} already, with other records")
