"""OpenTelemetry traces. A run outlives any node, so no node keeps its spans open.

A request stores the place of its run's span, and the ids of the spans under that are derived from
record ids. Each span is then sent once, with the records' times, by the node whose append ends it.
"""

from talkway.tracing.spans import Span, chat_span, hook_span
from talkway.tracing.tracer import Tracer

__all__ = ["Span", "Tracer", "chat_span", "hook_span"]
