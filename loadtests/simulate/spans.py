"""A tracer provider for the simulated gateways, which files each span with its conversation."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from unittest.mock import patch

from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from loadtests.chaos.conversation import key_of
from loadtests.chaos.script import Scripts
from talkway.base.threads import Threads
from talkway.tracing import tracer
from talkway_store import Key


class _Ids(IdGenerator):
    """With dice of its own, so that the traces leave the course of a seed alone."""

    def __init__(self) -> None:
        self._dice = random.Random(0)

    def generate_span_id(self) -> int:
        return self._dice.getrandbits(64)

    def generate_trace_id(self) -> int:
        return self._dice.getrandbits(128)


class _Filing(SpanProcessor):
    def __init__(self, scripts: Scripts) -> None:
        self._scripts = scripts

    def on_end(self, span: ReadableSpan) -> None:
        about = dict(span.attributes)
        key = Key(about.get("talkway.tenant", ""), about["gen_ai.conversation.id"])
        for script in (each for each in self._scripts.by_number.values() if key_of(each) == key):
            place = {
                "name": span.name,
                "trace": f"{span.context.trace_id:032x}",
                "span": f"{span.context.span_id:016x}",
                "parent": span.parent and f"{span.parent.span_id:016x}",
            }
            script.evidence.spans.append(about | place)


class _NoThreads(Threads):
    """A real one would not keep to virtual time."""

    async def run(self, call: Callable[[], object]) -> object:
        return call()


@contextmanager
def tracing(scripts: Scripts) -> Iterator[None]:
    provider = TracerProvider(ALWAYS_ON, Resource({}), False, id_generator=_Ids())
    provider.add_span_processor(_Filing(scripts))
    with (
        patch.object(trace, "get_tracer_provider", lambda: provider),
        patch.object(tracer, "Threads", _NoThreads),
    ):
        yield
