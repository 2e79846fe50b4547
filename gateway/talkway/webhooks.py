"""Tells other systems when a conversation needs a person, as Standard Webhooks specifies.

The append that stores a record also stores a job for each receiver, so no crash falls between
the two. A job only points at its records. They are read at delivery, so a redaction holds.
"""

import asyncio
import base64
import hashlib
import hmac
import random
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import httpx
import orjson
import structlog
from pydantic_core import to_json

from talkway.base.errors import UnknownRecord
from talkway.config.webhooks import WebhookConfig, WebhookEvent
from talkway.hub import Log
from talkway_protocol.base import WireModel
from talkway_protocol.records import Handover, Record, RunEnded, Wait
from talkway_store import Job, Key, Store, StoreUnavailable

log = structlog.get_logger()

_POLL_S = 0.25
_BATCH = 100
_REQUESTS = 16
"""At once, from one node to one receiver."""
_BACKLOG = 500
"""Jobs that one node holds for one receiver. More go back to the store."""
_QUEUE_S = 10
"""How long a job waits for its turn before it goes back too."""
_SHORTEST_PAUSE_MS = 1000
_LONGEST_PAUSE_MS = 3600 * 1000


class _Notice(WireModel):
    """A job's payload."""

    receiver: str
    event: WebhookEvent
    at: int
    seq: int
    call_seq: int | None = None


@dataclass(slots=True)
class _Receiver:
    config: WebhookConfig
    turns: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_REQUESTS))
    backlog: int = 0


class Webhooks:
    def __init__(self, configs: Sequence[WebhookConfig], store: Store) -> None:
        self._store = store
        self._receivers: dict[str, _Receiver] = {}
        for config in configs:
            # Named after its URL, so that jobs outlive a new secret or a new order of the tables.
            twins = sum(other.config.url == config.url for other in self._receivers.values())
            self._receivers[_digest(str(config.url), twins)] = _Receiver(config)

    def jobs_for(self, records: Sequence[Record]) -> dict[str, bytes]:
        """The jobs to store with these records, by name."""
        jobs = {}
        for record in records:
            event = _event_of(record)
            for name, receiver in self._receivers.items():
                if event and event in receiver.config.events:
                    call = record.call if isinstance(record, Wait) else None
                    jobs[f"webhook-{name}-{record.seq}"] = _Notice(
                        receiver=name,
                        event=event,
                        at=int(record.at.timestamp() * 1000),
                        seq=record.seq,
                        call_seq=next((other.seq for other in records if other.id == call), None),
                    ).to_json()
        return jobs

    async def run(self) -> None:
        """Delivers until it is cancelled. Any node may take any job."""
        if not self._receivers:
            await asyncio.Event().wait()
        slowest_s = max(receiver.config.timeout_s for receiver in self._receivers.values())
        hold_ms = int((_QUEUE_S + slowest_s + 10) * 1000)
        limits = httpx.Limits(max_connections=None)
        async with (
            httpx.AsyncClient(timeout=None, limits=limits) as client,
            asyncio.TaskGroup() as deliveries,
        ):
            while True:
                try:
                    jobs = await self._store.take_jobs(_BATCH, hold_ms)
                except StoreUnavailable:
                    jobs = []
                for job in jobs:
                    deliveries.create_task(self._settle(client, job))
                await asyncio.sleep(0 if len(jobs) == _BATCH else _POLL_S)

    async def _settle(self, client: httpx.AsyncClient, job: Job) -> None:
        try:
            notice = _Notice.model_validate_json(job.payload)
            receiver = self._receivers.get(notice.receiver)
            # During a deploy, another node may know a receiver that this one doesn't.
            problem = await self._deliver(client, receiver, job, notice) if receiver else "unknown"
            if problem:
                await self._retry(job, notice, receiver.config if receiver else None, problem)
            else:
                await self._store.finish_job(job)
        except Exception as error:
            # The job is due again once its hold ends.
            log.warning("webhook_interrupted", job=job.name, error=type(error).__name__)

    async def _deliver(
        self, client: httpx.AsyncClient, receiver: _Receiver, job: Job, notice: _Notice
    ) -> str | None:
        """Says what went wrong, if anything."""
        if receiver.backlog >= _BACKLOG:
            return "backlog"
        receiver.backlog += 1
        try:
            async with asyncio.timeout(_QUEUE_S) as limit, receiver.turns:
                limit.reschedule(asyncio.get_running_loop().time() + receiver.config.timeout_s)
                if (message := await self._message(job.key, notice)) is None:
                    return None
                return await _post(client, receiver.config, *message)
        except (TimeoutError, httpx.HTTPError, StoreUnavailable, UnknownRecord) as error:
            return type(error).__name__
        finally:
            receiver.backlog -= 1

    async def _message(self, key: Key, notice: _Notice) -> tuple[str, bytes] | None:
        """Its id and body, unless the conversation is gone."""
        records = Log(self._store, key)
        record = await records.at(notice.seq)
        if record is None:
            return None
        data = {"tenant": key.tenant, "conversation": key.conversation, "record": record.to_wire()}
        if notice.call_seq and (call := await records.at(notice.call_seq)):
            data["call"] = call.to_wire()
        body = {"type": notice.event, "timestamp": record.at, "data": data}
        return "msg_" + _digest(*key, record.id), to_json(body)

    async def _retry(
        self, job: Job, notice: _Notice, config: WebhookConfig | None, problem: str
    ) -> None:
        age_ms = self._store.now() - notice.at
        left_ms = (config.give_up_after_s * 1000 if config else _LONGEST_PAUSE_MS) - age_ms
        # The rest of a URL is often a secret.
        about = {"host": config and config.url.host, "job": job.name, "problem": problem}
        if left_ms <= 0:
            log.error("webhook_given_up", conversation=job.key.conversation, **about)
            await self._store.finish_job(job)
            return
        log.warning("webhook_failed", attempt=job.attempt, **about)
        # Pausing for the event's age doubles the pause each time.
        pause_ms = min(max(age_ms, _SHORTEST_PAUSE_MS), _LONGEST_PAUSE_MS) * random.uniform(0.5, 1)
        await self._store.retry_job(job, int(min(pause_ms, left_ms)))


def _event_of(record: Record) -> WebhookEvent | None:
    match record:
        case Wait(reason="approval" | "input"):
            return "wait.opened"
        case Handover(escalates=True):
            return "conversation.escalated"
        case RunEnded(outcome="failed"):
            return "run.failed"
    return None


async def _post(
    client: httpx.AsyncClient, config: WebhookConfig, message_id: str, body: bytes
) -> str | None:
    timestamp = str(int(time.time()))
    signature = hmac.digest(config.key, f"{message_id}.{timestamp}.".encode() + body, "sha256")
    headers = {
        "content-type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": timestamp,
        "webhook-signature": "v1," + base64.b64encode(signature).decode(),
    }
    # Only the status counts. The reply's body, which could be endless, is never read.
    async with client.stream("POST", str(config.url), content=body, headers=headers) as response:
        return None if response.is_success else f"HTTP {response.status_code}"


def _digest(*parts: str | int) -> str:
    return hashlib.sha256(orjson.dumps(parts)).hexdigest()[:24]
