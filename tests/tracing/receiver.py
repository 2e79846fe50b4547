"""An OTLP receiver on loopback, for HTTP and gRPC. It decodes the official protobuf messages."""

import contextlib
from dataclasses import dataclass
from datetime import UTC, datetime

import grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as otlp
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as otlp_grpc
from opentelemetry.proto.trace.v1 import trace_pb2
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from harness.serving import serving
from harness.waiting import eventually

TRACE, CALLER = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
TRACEPARENT = f"00-{TRACE}-{CALLER}-01"
OTHER_TRACE = "0af7651916cd43dd8448eb211c80319c"
OTHER_TRACEPARENT = f"00-{OTHER_TRACE}-{CALLER}-01"


@dataclass
class Span:
    name: str
    trace: str
    id: str
    parent: str
    is_client: bool
    has_failed: bool
    start: datetime
    end: datetime
    links: list
    attributes: dict
    resource: dict

    def __getitem__(self, name):
        return self.attributes.get(name)

    @property
    def traceparent(self):
        return f"00-{self.trace}-{self.id}-01"


class Receiver(otlp_grpc.TraceServiceServicer):
    def __init__(self):
        self.url = None
        self.spans = []
        self.headers = []
        self.raw = b""

    def named(self, name):
        return [span for span in self.spans if span.name == name]

    async def span(self, name, nth=1):
        await eventually(lambda: len(self.named(name)) >= nth)
        return self.named(name)[nth - 1]

    async def run(self, nth=1, agent="default"):
        """A node sends it after its children."""
        return await self.span(f"invoke_agent {agent}", nth)

    def under(self, parent):
        place = (parent.trace, parent.id)
        return [span for span in self.spans if (span.trace, span.parent) == place]

    async def post(self, request):
        assert request.headers["content-type"] == "application/x-protobuf"
        self._take(otlp.ExportTraceServiceRequest.FromString(await request.body()), request.headers)
        reply = otlp.ExportTraceServiceResponse().SerializeToString()
        return Response(reply, media_type="application/x-protobuf")

    async def Export(self, request, context):
        self._take(request, context.invocation_metadata())
        return otlp.ExportTraceServiceResponse()

    def _take(self, request, headers):
        self.raw += request.SerializeToString()
        self.headers.append(dict(headers))
        for group in request.resource_spans:
            for scope in group.scope_spans:
                self.spans += [_span(span, group.resource) for span in scope.spans]


@contextlib.asynccontextmanager
async def over_http():
    receiver = Receiver()
    app = Starlette(routes=[Route("/v1/traces", receiver.post, methods=["POST"])])
    async with serving(app) as receiver.url:
        yield receiver


@contextlib.asynccontextmanager
async def over_grpc():
    receiver, server = Receiver(), grpc.aio.server()
    otlp_grpc.add_TraceServiceServicer_to_server(receiver, server)
    receiver.url = f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    await server.start()
    try:
        yield receiver
    finally:
        await server.stop(None)


def _span(span, resource):
    return Span(
        name=span.name,
        trace=span.trace_id.hex(),
        id=span.span_id.hex(),
        parent=span.parent_span_id.hex(),
        is_client=span.kind == trace_pb2.Span.SPAN_KIND_CLIENT,
        has_failed=span.status.code == trace_pb2.Status.STATUS_CODE_ERROR,
        start=_moment(span.start_time_unix_nano),
        end=_moment(span.end_time_unix_nano),
        links=[(link.trace_id.hex(), link.span_id.hex()) for link in span.links],
        attributes={each.key: _value(each.value) for each in span.attributes},
        resource={each.key: _value(each.value) for each in resource.attributes},
    )


def _moment(nanoseconds):
    return datetime.fromtimestamp(nanoseconds // 1000 / 1e6, UTC)


def _value(value):
    if value.HasField("array_value"):
        return [_value(each) for each in value.array_value.values]
    return getattr(value, value.WhichOneof("value"))
