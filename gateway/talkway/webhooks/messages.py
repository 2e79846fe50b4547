"""What a receiver is sent. It is read from the store for each attempt."""

import hashlib
from typing import NamedTuple

import orjson
from pydantic_core import to_json

from talkway.base.clock import from_ms, to_ms
from talkway.config.webhooks import WebhookConfig
from talkway.hub import Log, directory
from talkway.webhooks.events import Notice
from talkway_protocol.base import JsonObject
from talkway_protocol.frames import Overview
from talkway_protocol.records import Feedback, Record
from talkway_protocol.visibility import masked
from talkway_store import Key, Store


class Message(NamedTuple):
    id: str
    body: bytes


class NotDue(Exception):
    """The oldest unanswered message is a later one than when the notice was dated."""


async def dated(store: Store, key: Key, notice: Notice, config: WebhookConfig) -> Notice:
    """A `customer.waiting` with the time at which it is due, as things stand now."""
    overview = await _overview(store, key)
    due = _due(overview, config) if overview else None
    return notice.model_copy(update={"at": max(notice.at, due or 0)})


async def message_for(
    store: Store, key: Key, notice: Notice, config: WebhookConfig
) -> Message | None:
    """None if the conversation is gone, or its customer no longer waits."""
    if notice.by:
        return _message(key, notice, {"by": notice.by.to_wire()}, "", notice.event)
    log = Log(store, key)
    if (record := await log.at(notice.seq)) is None:
        return None
    if notice.event != "customer.waiting":
        records = await _records(log, notice, record)
        return _message(key, notice, records, record.id) if records else None
    overview = await _overview(store, key)
    if overview is None or (due := _due(overview, config)) is None:
        return None
    if due > notice.at:
        raise NotDue
    # An escalation causes two events, and two tables may tell one URL after different times.
    identity = (record.id, notice.event, notice.receiver)
    return _message(key, notice, {"overview": overview.to_wire()}, *identity)


def digest(*parts: str | int) -> str:
    return hashlib.sha256(orjson.dumps(parts)).hexdigest()[:24]


def _message(key: Key, notice: Notice, data: JsonObject, *identity: str) -> Message:
    data = {"tenant": key.tenant, "conversation": key.conversation} | data
    body = {"type": notice.event, "timestamp": from_ms(notice.at), "data": data}
    return Message("msg_" + digest(*key, *identity), to_json(body))


async def _records(log: Log, notice: Notice, record: Record) -> JsonObject | None:
    """None if one is gone. Without its correction, an approval would show the wrong arguments."""
    seqs = {"wait": notice.wait_seq, "call": notice.call_seq, "correction": notice.correction_seq}
    related = {name: await log.at(seq) for name, seq in seqs.items() if seq}
    if isinstance(record, Feedback):
        related["message"] = await log.find(record.record)
    found = {name: masked("operator", each).to_wire() for name, each in related.items() if each}
    return {"record": record.to_wire()} | found if len(found) == len(related) else None


async def _overview(store: Store, key: Key) -> Overview | None:
    [stored] = await directory.require_overviews(store, [key])
    return Overview.model_validate_json(stored) if stored else None


def _due(overview: Overview, config: WebhookConfig) -> int | None:
    since = overview.unanswered_since
    return to_ms(since) + round(config.waiting_after_s * 1000) if since else None
