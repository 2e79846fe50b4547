"""Stores a job for each event and receiver, and delivers it until the receiver accepts it."""

import asyncio
import base64
import hmac
import random
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import httpx
import structlog

from talkway.base.errors import UnknownRecord
from talkway.config.webhooks import WebhookConfig
from talkway.conversation.state import State
from talkway.webhooks.events import Notification, notifications_for
from talkway.webhooks.messages import NotDue, digest, message_for, with_due_time
from talkway_protocol.base import Author
from talkway_protocol.records import Record
from talkway_store import Job, Key, Store, StoreUnavailable

log = structlog.get_logger()

_POLL_S = 0.25
_BATCH = 100
_REQUESTS = 16
"""At once, from one node to one receiver."""
_MOST_HELD = 500
"""Jobs that one node holds for one receiver. More go back to the store."""
_QUEUE_S = 10
"""How long a job waits for its turn before it goes back too."""
_SHORTEST_PAUSE_MS = 1000
_LONGEST_PAUSE_MS = 3600 * 1000


@dataclass(slots=True)
class _Receiver:
    config: WebhookConfig
    slots: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_REQUESTS))
    held: int = 0


class Webhooks:
    def __init__(self, configs: Sequence[WebhookConfig], store: Store) -> None:
        self._store = store
        self._receivers: dict[str, _Receiver] = {}
        for config in configs:
            # Named after its URL, so that jobs outlive a new secret or a new order of the tables.
            twins = sum(other.config.url == config.url for other in self._receivers.values())
            self._receivers[digest(str(config.url), twins)] = _Receiver(config)

    def jobs_for(self, records: Sequence[Record], before: State, after: State) -> dict[str, bytes]:
        """The jobs to store with these records, by name. They lead from `before` to `after`."""
        return self._jobs(notifications_for(records, before, after)) if self._receivers else {}

    def jobs_for_deletion(self, key: Key, by: Author) -> dict[str, bytes]:
        """The jobs to store with a conversation's deletion."""
        return self._jobs([Notification(event="conversation.deleted", at=self._store.now(), by=by)])

    def _jobs(self, notifications: Iterable[Notification]) -> dict[str, bytes]:
        jobs = {}
        for notification in notifications:
            # `customer.waiting` always has one name, so a newer job replaces the older.
            subject = "waiting" if notification.event == "customer.waiting" else notification.seq
            for name, receiver in self._receivers.items():
                if notification.event in receiver.config.events:
                    addressed = notification.model_copy(update={"receiver": name})
                    jobs[f"webhook-{name}-{subject}"] = addressed.to_json()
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
                    deliveries.create_task(self._handle(client, job))
                await asyncio.sleep(0 if len(jobs) == _BATCH else _POLL_S)

    async def _handle(self, client: httpx.AsyncClient, job: Job) -> None:
        try:
            notification = Notification.model_validate_json(job.payload)
            receiver = self._receivers.get(notification.receiver)
            if receiver and notification.event == "customer.waiting":
                notification = await with_due_time(
                    self._store, job.key, notification, receiver.config
                )
                if (early_ms := notification.at - self._store.now()) > 0:
                    await self._store.retry_job(job, early_ms)
                    return
            # During a deploy, another node may know a receiver that this one doesn't.
            problem = (
                await self._deliver(client, receiver, job, notification) if receiver else "unknown"
            )
            if problem:
                await self._retry(job, notification, receiver.config if receiver else None, problem)
            else:
                await self._store.finish_job(job)
        except Exception as error:
            # The job is due again once its hold ends.
            log.warning("webhook_interrupted", job=job.name, error=type(error).__name__)

    async def _deliver(
        self, client: httpx.AsyncClient, receiver: _Receiver, job: Job, notification: Notification
    ) -> str | None:
        """Says what went wrong, if anything."""
        if receiver.held >= _MOST_HELD:
            return "backlog"
        receiver.held += 1
        try:
            async with asyncio.timeout(_QUEUE_S) as limit, receiver.slots:
                limit.reschedule(asyncio.get_running_loop().time() + receiver.config.timeout_s)
                message = await message_for(self._store, job.key, notification, receiver.config)
                return await _post(client, receiver.config, *message) if message else None
        except (TimeoutError, httpx.HTTPError, StoreUnavailable, UnknownRecord, NotDue) as error:
            return type(error).__name__
        finally:
            receiver.held -= 1

    async def _retry(
        self, job: Job, notification: Notification, config: WebhookConfig | None, problem: str
    ) -> None:
        age_ms = self._store.now() - notification.at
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
