"""A task inherits the context of whichever task spawns it, and that may be another tenant's."""

import contextvars

import httpx
import pytest
from opentelemetry import baggage, context, propagate
from starlette.datastructures import Headers

from harness.gateway import token
from harness.model import Call, Hold
from harness.serving import serving
from harness.waiting import eventually
from talkway import Settings, create_app
from talkway_protocol.current_span import current_traceparent
from tests.tracing.receiver import TRACE, TRACEPARENT

shop = contextvars.ContextVar("shop")


def instrumented(app):
    """As OpenTelemetry's ASGI middleware does."""

    async def serve(scope, receive, send):
        outer = context.attach(propagate.extract(Headers(raw=scope.get("headers", []))))
        try:
            await app(scope, receive, send)
        finally:
            context.detach(outer)

    return serve


@pytest.mark.parametrize("exporter", ["otlp", "none"])
async def test_a_run_inherits_nothing_from_the_one_whose_slot_it_takes(
    tables, model, monkeypatch, exporter
):
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", exporter)
    seen = []

    async def look():
        """Looks."""
        seen.append((dict(baggage.get_all()), TRACE in (current_traceparent() or ""), shop.get()))

    async def send(tenant, **headers):
        headers["Authorization"] = f"Bearer {token('ada', tenant=tenant)}"
        command = {"type": "send-message", "id": "m", "conversation": "c", "content": "Go"}
        (await http.post("/v1/commands", json=command, headers=headers)).raise_for_status()

    shop.set("set before the start")
    model.reply(hold := Hold())
    model.reply(Call("look"))
    app = create_app(Settings.model_validate(tables(runs={"max_concurrent": 1})), tools=[look])
    async with serving(instrumented(app)) as url, httpx.AsyncClient(base_url=url) as http:
        await send("acme", traceparent=TRACEPARENT, baggage="customer=ada")
        await hold.reached.wait()
        await send("globex")
        hold.release()
        await eventually(lambda: seen)
    assert seen == [({}, False, "set before the start")]
