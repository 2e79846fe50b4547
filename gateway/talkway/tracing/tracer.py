"""Decides whether this node traces, and passes its spans on. Off, it imports no OpenTelemetry."""

import asyncio
import os
import sys
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import structlog

from talkway.base.threads import Threads
from talkway.base.traces import carrying
from talkway.conversation.rules import Rules
from talkway.conversation.state import State
from talkway.tracing.spans import Ended, Models, Span, ended_by
from talkway_protocol.errors import TalkwayError
from talkway_protocol.records import Record
from talkway_protocol.traces import Trace
from talkway_store import Key

if TYPE_CHECKING:
    from talkway.tracing.sdk import Sdk

log = structlog.get_logger()

_FLUSH_S = 3
"""The longest that a node's end waits for a collector."""
_ENDPOINTS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
_PROTOCOLS = ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL")
_NO_EXTRA = "OTEL_ variables ask for traces, which need an extra: pip install 'talkway[otel]'"


class Tracer:
    def __init__(self, models: Models | None = None) -> None:
        self._models = models or {}
        self._sdk: Sdk | None = None

    @property
    def is_on(self) -> bool:
        return self._sdk is not None

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self._sdk = sdk = _start_sdk()
        try:
            yield
        finally:
            if sdk:
                with suppress(TimeoutError):
                    await asyncio.wait_for(Threads().run(sdk.close), _FLUSH_S)

    def begin(self, caller: Trace | None) -> Trace:
        """A place under `caller`, or in a new trace. The sampler decides here, for all below it."""
        assert self._sdk
        return self._sdk.begin(caller)

    def committed(
        self, key: Key, rules: Rules, records: Sequence[Record], states: Sequence[State]
    ) -> None:
        with _logging_faults():
            for ended in ended_by(records, states, rules, self._models):
                self._send(key, ended)

    @contextmanager
    def timing(self, key: Key, parent: Trace | None, span: Span) -> Iterator[None]:
        """For work that leaves no record of its start, and so lives and ends on this node."""
        if not (self._sdk and parent):
            with carrying(None):
                yield
            return
        trace, start = parent.child(self._sdk.new_span_id()), _now()
        try:
            with carrying(trace):
                yield
        except Exception as error:
            span.error = error.code if isinstance(error, TalkwayError) else type(error).__name__
            raise
        finally:
            with _logging_faults():
                self._send(key, Ended(trace, span, start, _now()))

    def _send(self, key: Key, ended: Ended) -> None:
        if self._sdk and ended.trace.sampled:
            ended.span.attributes |= {
                "gen_ai.conversation.id": key.conversation,
                "talkway.tenant": key.tenant or None,
            }
            self._sdk.send(ended)


def _start_sdk() -> "Sdk | None":
    """A variable may be meant for other programs, so one that can't be followed stops nothing."""
    if _variable("OTEL_SDK_DISABLED") == "true":
        return None
    default = "otlp" if _variable(*_ENDPOINTS) else "none"
    named = (name.strip() for name in (_variable("OTEL_TRACES_EXPORTER") or default).split(","))
    exporters = [name for name in named if name not in ("", "none")]
    if not exporters and "opentelemetry.sdk.trace" not in sys.modules:
        return None
    try:
        from talkway.tracing.sdk import start
    except ImportError:
        log.warning("traces_off", advice=_NO_EXTRA)
        return None
    try:
        return start(exporters, _variable(*_PROTOCOLS) or "http/protobuf")
    except (LookupError, ValueError) as error:
        log.warning("traces_off", advice=str(error))
        return None


def _variable(*names: str) -> str:
    """The first of these that has a value."""
    return next(filter(None, (os.environ.get(name, "").strip().lower() for name in names)), "")


def _now() -> datetime:
    return datetime.fromtimestamp(time.time(), UTC)


@contextmanager
def _logging_faults() -> Iterator[None]:
    """Whatever becomes of a span, what was stored must still be acknowledged."""
    try:
        yield
    except Exception as error:
        log.error("span_failed", exc_info=error)
