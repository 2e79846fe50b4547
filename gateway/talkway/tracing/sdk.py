"""OpenTelemetry's SDK. Import this only where traces are on: it is an extra."""

from collections.abc import Sequence
from copy import copy
from datetime import datetime
from importlib.metadata import entry_points

from opentelemetry import trace as api
from opentelemetry.context import Context
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import Tracer, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from talkway.tracing.spans import Ended
from talkway_protocol.traces import Trace

_OTLP_EXPORTERS = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}


def start(exporters: Sequence[str], protocol: str) -> "Sdk | None":
    """The program's own provider comes first. Raises `LookupError` or `ValueError` with advice."""
    if isinstance(provider := api.get_tracer_provider(), TracerProvider):
        return Sdk(provider, is_ours=False)
    if not exporters:
        return None
    found = [_exporter(name, protocol) for name in exporters]
    resource = Resource.create()
    if str(resource.attributes[SERVICE_NAME]).startswith("unknown_service"):
        resource = resource.merge(Resource({SERVICE_NAME: "talkway"}))
    # It isn't made the global one, or libraries would add their spans, and MCP's quote errors.
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    for exporter in found:
        provider.add_span_processor(BatchSpanProcessor(exporter))
    return Sdk(provider, is_ours=True)


class Sdk:
    def __init__(self, provider: TracerProvider, *, is_ours: bool) -> None:
        self._provider = provider
        self._is_ours = is_ours
        # The API can't start a span with given ids. So this copy takes them, and the decision to
        # sample, as they were stored. The provider's processors, resource and limits stay.
        self._tracer = copy(provider.get_tracer("talkway"))
        self._ids = _GivenIds()
        if isinstance(self._tracer, Tracer):
            self._tracer.id_generator, self._tracer.sampler = self._ids, ALWAYS_ON

    def begin(self, caller: Trace | None) -> Trace:
        provider = self._provider
        trace_id = int(caller.id, 16) if caller else provider.id_generator.generate_trace_id()
        sampling = provider.sampler.should_sample(
            _context_under(caller), trace_id, "invoke_agent", api.SpanKind.INTERNAL
        )
        return Trace(
            id=api.format_trace_id(trace_id),
            span=self.new_span_id(),
            parent=caller.span if caller else None,
            sampled=bool(sampling.decision.is_sampled()),  # type: ignore[no-untyped-call]
        )

    def new_span_id(self) -> str:
        return api.format_span_id(self._provider.id_generator.generate_span_id())

    def send(self, ended: Ended) -> None:
        """With a batching processor, it only joins a bounded queue."""
        span, self._ids.trace = ended.span, ended.trace
        attributes = span.attributes | {"error.type": span.error}
        started = self._tracer.start_span(
            span.name,
            _context_under(ended.trace.caller),
            api.SpanKind.CLIENT if span.is_client else api.SpanKind.INTERNAL,
            {name: value for name, value in attributes.items() if value is not None},
            [api.Link(_span_context(span.link))] if span.link else [],
            _nanoseconds(ended.start),
        )
        if span.error:
            started.set_status(api.StatusCode.ERROR)
        # A failover may have set the store's clock back.
        started.end(_nanoseconds(max(ended.start, ended.end)))

    def close(self) -> None:
        """Blocks until the spans are sent. A program's own provider lives on."""
        if self._is_ours:
            self._provider.shutdown()
        else:
            self._provider.force_flush()


class _GivenIds(IdGenerator):
    trace: Trace

    def generate_span_id(self) -> int:
        return int(self.trace.span, 16)

    def generate_trace_id(self) -> int:
        return int(self.trace.id, 16)


def _exporter(name: str, protocol: str) -> SpanExporter:
    if name == "otlp" and protocol not in _OTLP_EXPORTERS:
        raise LookupError(f"The OTLP protocol must be http/protobuf or grpc, not {protocol}.")
    wanted = _OTLP_EXPORTERS[protocol] if name == "otlp" else name
    for entry in entry_points(group="opentelemetry_traces_exporter", name=wanted):
        exporter: SpanExporter = entry.load()()
        return exporter
    raise LookupError(f"No exporter {name} is installed. For otlp: pip install 'talkway[otel]'")


def _context_under(parent: Trace | None) -> Context:
    """Never the current one, which is that of whichever task happens to commit."""
    span = api.NonRecordingSpan(_span_context(parent)) if parent else api.INVALID_SPAN
    return api.set_span_in_context(span, Context())


def _span_context(trace: Trace) -> api.SpanContext:
    flags = api.TraceFlags(trace.sampled)
    return api.SpanContext(int(trace.id, 16), int(trace.span, 16), True, flags)


def _nanoseconds(moment: datetime) -> int:
    return round(moment.timestamp() * 1_000_000) * 1000
