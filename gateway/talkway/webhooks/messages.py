"""What a receiver is sent. It is read from the store for each attempt."""

import hashlib
from typing import NamedTuple

import orjson
from pydantic_core import to_json

from talkway.base.clock import from_ms, to_ms
from talkway.config.webhooks import WebhookConfig
from talkway.hub import Log, directory
from talkway.webhooks.events import Notification
from talkway_protocol.base import JsonObject
from talkway_protocol.frames import Overview
from talkway_protocol.records import Feedback, Record
from talkway_protocol.visibility import masked
from talkway_store import Key, Store


class Message(NamedTuple):
    id: str
    body: bytes


class NotDue(Exception):
    """The customer has had a reply and written again since the due time was worked out."""


async def with_due_time(
    store: Store, key: Key, notification: Notification, config: WebhookConfig
) -> Notification:
    """A `customer.waiting` with the time at which it is due, as things stand now."""
    overview = await _overview(store, key)
    due = _due(overview, config) if overview else None
    return notification.model_copy(update={"at": max(notification.at, due or 0)})


async def message_for(
    store: Store, key: Key, notification: Notification, config: WebhookConfig
) -> Message | None:
    """None if the conversation is gone, or its customer no longer waits."""
    if notification.by:
        return _message(
            key, notification, {"by": notification.by.to_wire()}, "", notification.event
        )
    log = Log(store, key)
    if (record := await log.at(notification.seq)) is None:
        return None
    if notification.event != "customer.waiting":
        records = await _records(log, notification, record)
        return _message(key, notification, records, record.id) if records else None
    overview = await _overview(store, key)
    if overview is None or (due := _due(overview, config)) is None:
        return None
    if due > notification.at:
        raise NotDue
    # An escalation causes two events, and two tables may tell one URL after different times.
    identity = (record.id, notification.event, notification.receiver)
    return _message(key, notification, {"overview": overview.to_wire()}, *identity)


def digest(*parts: str | int) -> str:
    return hashlib.sha256(orjson.dumps(parts)).hexdigest()[:24]


def _message(key: Key, notification: Notification, data: JsonObject, *identity: str) -> Message:
    data = {"tenant": key.tenant, "conversation": key.conversation} | data
    body = {"type": notification.event, "timestamp": from_ms(notification.at), "data": data}
    return Message("msg_" + digest(*key, *identity), to_json(body))


async def _records(log: Log, notification: Notification, record: Record) -> JsonObject | None:
    """None if one is gone. Without its correction, an approval would show the wrong arguments."""
    seqs = {
        "wait": notification.wait_seq,
        "call": notification.call_seq,
        "correction": notification.correction_seq,
    }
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
