"""Reads and sets OpenTelemetry's current span, if the program has imported that itself."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from talkway_protocol.traces import Trace

_API = "opentelemetry.trace"


def current_traceparent() -> str | None:
    if _API not in sys.modules:
        return None
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    headers: dict[str, str] = {}
    TraceContextTextMapPropagator().inject(headers)
    return headers.get("traceparent")


@contextmanager
def as_current_span(traceparent: str | None) -> Iterator[None]:
    """The spans that start meanwhile are its children."""
    if _API not in sys.modules or Trace.parse(traceparent) is None:
        yield
        return
    from opentelemetry import context
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    headers = {"traceparent": traceparent}
    outer = context.attach(TraceContextTextMapPropagator().extract(headers, context.get_current()))
    try:
        yield
    finally:
        context.detach(outer)
