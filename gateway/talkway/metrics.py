"""What a node tells Prometheus. It counts for each commit and tick, never for each delivery.

No label holds anything that a client chose, so the number of series is fixed.
"""

import asyncio
import os
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.multiprocess import MultiProcessCollector

from talkway.base.clock import monotonic
from talkway_protocol.records import AssistantMessage, CompactionRecord, Record, RunEnded
from talkway_store import DraftWrite

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
"""The variable that makes prometheus_client keep its values in files, for several processes."""

_LOOK_EVERY_S = 0.5
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5)


class Load(NamedTuple):
    sockets: int
    conversations: int
    runs: int


class Metrics:
    def __init__(self) -> None:
        registry = self._registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"talkway_{name}", meaning, labels, registry=registry)

        def gauge(name: str, meaning: str) -> Gauge:
            return Gauge(f"talkway_{name}", meaning, registry=registry, multiprocess_mode="livesum")

        def histogram(name: str, meaning: str) -> Histogram:
            return Histogram(f"talkway_{name}", meaning, registry=registry, buckets=_SECONDS)

        self.refusals = counter("refusals", "Commands refused.", "code")
        self.conflicts = counter("append_conflicts", "Appends that had to be decided again.")
        self.failed_recalls = counter("recalls_failed", "Recalls that the index couldn't serve.")
        self.archive_lag_s = Gauge(
            "talkway_archive_lag_seconds",
            "The age of the oldest write that the archive lacks.",
            registry=registry,
            multiprocess_mode="livemax",
        )
        self._records = counter("records", "Records stored.", "kind")
        self._runs = counter("runs_ended", "Runs ended.", "outcome")
        self._tokens = counter("model_tokens", "Tokens that providers reported.", "direction")
        self._chunks = counter("draft_chunks", "Chunks of answers sent to the store.")
        self._closes = counter("socket_closes", "Sockets closed, by the gateway's code.", "code")
        self._append_s = histogram("append_seconds", "The store's time for an append.")
        self._lag_s = histogram("loop_lag_seconds", "How late a timer fired.")
        self._load = (
            gauge("sockets", "Open sockets."),
            gauge("conversations", "Conversations in memory."),
            gauge("runs", "Runs that the built-in agent is working on."),
        )

    def committed(self, records: Sequence[Record], took_s: float) -> None:
        self._append_s.observe(took_s)
        for record in records:
            self._records.labels(record.kind).inc()
            if isinstance(record, RunEnded):
                self._runs.labels(record.outcome).inc()
            elif isinstance(record, AssistantMessage | CompactionRecord) and record.usage:
                self._tokens.labels("input").inc(_plausible(record.usage.prompt_tokens))
                self._tokens.labels("output").inc(_plausible(record.usage.completion_tokens))

    def drafted(self, writes: Iterable[DraftWrite]) -> None:
        self._chunks.inc(sum(write.piece.next_chunk - write.piece.first_chunk for write in writes))

    def closed(self, code: int | None) -> None:
        self._closes.labels(int(code) if code else "none").inc()

    async def follow(self, load: Callable[[], Load]) -> None:
        """Keeps the gauges current for a scrape that another worker answers."""
        while True:
            due = monotonic() + _LOOK_EVERY_S
            await asyncio.sleep(_LOOK_EVERY_S)
            self._lag_s.observe(max(0, monotonic() - due))
            self._note(load())

    def exposition(self, load: Load) -> bytes:
        self._note(load)
        if SHARED_FOLDER in os.environ:
            return generate_latest(MultiProcessCollector(None))  # type: ignore[no-untyped-call]
        return generate_latest(self._registry)

    def _note(self, load: Load) -> None:
        for gauge, value in zip(self._load, load, strict=True):
            gauge.set(value)


def _plausible(tokens: int) -> int:
    """An agent may report any number, and a counter raises on one below zero or past a float."""
    return tokens if 0 < tokens < 2**32 else 0
