"""A module of tools that sets up OpenTelemetry itself."""

import os

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider(resource=Resource({"service.name": "shop"}), shutdown_on_exit=False)
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(os.environ["SHOP_TRACES"])))
trace.set_tracer_provider(provider)


def lookup():
    """Looks."""
    with trace.get_tracer("shop").start_as_current_span("query"):
        return "found"
