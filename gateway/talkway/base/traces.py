"""The span that a task works for, which its requests to tools, hooks and models then name."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from talkway_protocol.current_span import as_current_span
from talkway_protocol.traces import Trace

_carried: ContextVar[Trace | None] = ContextVar("trace", default=None)


@contextmanager
def carrying(trace: Trace | None) -> Iterator[None]:
    """None counts too: a task inherits the span of whichever task has spawned it."""
    outer = _carried.set(trace)
    try:
        with as_current_span(trace.traceparent if trace else None):
            yield
    finally:
        _carried.reset(outer)


def carried() -> Trace | None:
    return _carried.get()


def trace_headers() -> dict[str, str]:
    return {"traceparent": trace.traceparent} if (trace := carried()) else {}
