"""What turns traces on and off, and what they cost."""

import re
import socket
import sys

import pytest
from structlog.testing import capture_logs

from harness.gateway import NodeProcess, running
from harness.hooks import all_stored
from harness.model import Call
from harness.tools import endpoint
from tests.context.talking import delete
from tests.tracing.receiver import TRACE, TRACEPARENT, over_grpc, over_http

UNSAMPLED = TRACEPARENT[:-1] + "0"
AN_HOUR_MS = "3600000"
TRAP = """
import sys
frame = sys._getframe(1)
while "importlib" in frame.f_code.co_filename:
    frame = frame.f_back
print("imported by", frame.f_globals["__name__"], file=sys.stderr)
raise ImportError
"""


@pytest.fixture
def ask(tables, monkeypatch):
    """One answer, on a node with these variables that has ended on return."""

    async def ask(traceparent=None, **variables):
        for name, value in variables.items():
            monkeypatch.setenv(f"OTEL_{name}", value)
        async with running(tables()) as node:
            ada = await node.join("ada")
            assert (await ada.ask("Hello", traceparent=traceparent))["outcome"] == "completed"
        return ada.of_type("welcome")[0].get("traces", False)

    return ask


@pytest.mark.parametrize(
    ("protocol", "receive"), [("http/protobuf", over_http), ("grpc", over_grpc)]
)
async def test_the_standard_variables_count_and_the_end_flushes(ask, protocol, receive):
    async with receive() as otlp:
        await ask(
            EXPORTER_OTLP_ENDPOINT=otlp.url,
            EXPORTER_OTLP_PROTOCOL=protocol,
            EXPORTER_OTLP_HEADERS="x-team=support",
            SERVICE_NAME="helpdesk",
            RESOURCE_ATTRIBUTES="region=north",
            BSP_SCHEDULE_DELAY=AN_HOUR_MS,
        )
    assert [span.name for span in otlp.spans] == ["chat mock", "invoke_agent default"]
    assert otlp.spans[0].resource.items() >= {"service.name": "helpdesk", "region": "north"}.items()
    assert otlp.headers[0]["x-team"] == "support"


@pytest.mark.parametrize(
    ("traceparent", "variables", "is_sampled"),
    [
        (UNSAMPLED, {}, False),
        (UNSAMPLED, {"TRACES_SAMPLER": "always_on"}, True),
        (None, {"TRACES_SAMPLER": "parentbased_traceidratio", "TRACES_SAMPLER_ARG": "0"}, False),
        (TRACEPARENT, {"TRACES_SAMPLER": "parentbased_always_off"}, True),
    ],
)
async def test_the_sampler_decides_for_a_whole_run(
    ask, otlp, model, traceparent, variables, is_sampled
):
    await ask(traceparent, **variables)
    assert len(otlp.spans) == 2 * is_sampled
    assert model.headers[0]["traceparent"].endswith("-01" if is_sampled else "-00")


@pytest.mark.parametrize(
    ("variables", "advice"),
    [
        ({"SDK_DISABLED": "TRUE"}, None),
        ({"TRACES_EXPORTER": "none"}, None),
        ({"EXPORTER_OTLP_ENDPOINT": "", "SERVICE_NAME": "helpdesk"}, None),
        ({"TRACES_EXPORTER": "pigeon"}, "No exporter pigeon"),
        ({"EXPORTER_OTLP_PROTOCOL": "http/json"}, "must be http/protobuf or grpc"),
        ({"EXPORTER_OTLP_PROTOCOL": "grpc", "EXPORTER_OTLP_COMPRESSION": "zstd"}, "COMPRESSION"),
        ({"PYTHON_EXPORTER_OTLP_HTTP_CREDENTIAL_PROVIDER": "vault"}, "vault"),
    ],
)
async def test_what_leaves_them_off(ask, otlp, variables, advice):
    with capture_logs() as logs:
        assert (await ask(TRACEPARENT, **variables), otlp.spans) == (False, [])
    warnings = [line["advice"] for line in logs if line["event"] == "traces_off"]
    assert [advice in warning for warning in warnings] == [True] * bool(advice)


async def test_a_variable_that_fails_the_sdks_import_stops_no_node(tables, tmp_path):
    variables = {"OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT": "many"}
    with NodeProcess(tmp_path, tables(), environment=variables) as node:
        await node.start()
    [warning] = [line for line in node.log.read_text().splitlines() if "traces_off" in line]
    assert "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT" in warning


async def test_variables_without_the_extra_get_one_warning(ask, monkeypatch):
    monkeypatch.delitem(sys.modules, "talkway.tracing.sdk", raising=False)
    monkeypatch.setitem(sys.modules, "opentelemetry", None)
    monkeypatch.delitem(sys.modules, "opentelemetry.trace", raising=False)
    with capture_logs() as logs:
        assert not await ask()
    [warning] = [line for line in logs if line["event"] == "traces_off"]
    assert "pip install 'talkway[otel]'" in warning["advice"]


async def test_off_they_store_nothing(start, model, monkeypatch):
    monkeypatch.delenv("OTEL_EXPORTER_OTLP_ENDPOINT")
    model.reply(Call("delete", {"name": "x"}))
    node = await start([delete])
    olga = await node.join("olga", "operator")
    await olga.ok("send-message", content="Go", traceparent=TRACEPARENT)
    wait = (await olga.record("wait"))["id"]
    await olga.ok("resume", wait=wait, decision="approve", traceparent=TRACEPARENT)
    await olga.record("run-ended")
    await olga.ok("redact", record=wait)  # It writes a checkpoint.
    stored = await all_stored(node.gateway.settings)
    assert "last_run" in stored
    assert re.findall(f"{TRACE}|trace|started_at|step_at", stored) == []
    assert "traceparent" not in model.headers[0]


async def test_off_they_import_nothing(tables, tmp_path, model, monkeypatch):
    """redis-py looks for OpenTelemetry by itself, which also shows that the trap works."""
    monkeypatch.delenv("OTEL_EXPORTER_OTLP_ENDPOINT")
    (tmp_path / "opentelemetry.py").write_text(TRAP)
    model.reply(Call("lookup"))
    hooks = [{"on": "answer", "function": "harness.hooks:mask"}]
    async with endpoint() as lookup:
        settings = tables(tools=[{"name": "lookup", "url": lookup.url}], hooks=hooks)
        with NodeProcess(tmp_path, settings, environment={"PYTHONPATH": str(tmp_path)}) as node:
            await (await (await node.start()).join("ada")).ask("Go", traceparent=TRACEPARENT)
            assert await node.stop() == 0
    assert set(re.findall(r"imported by (\w+)", node.log.read_text())) == {"redis"}


async def test_a_collector_that_never_answers_holds_up_no_run_and_no_shutdown(tables, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        variables = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{silent.getsockname()[1]}",
            "OTEL_EXPORTER_OTLP_TIMEOUT": "3600",
        }
        with NodeProcess(tmp_path, tables(), environment=variables) as node:
            ada = await (await node.start()).join("ada")
            for _ in range(3):
                assert (await ada.ask("Hello"))["outcome"] == "completed"
            assert await node.stop() == 0
        silent.setblocking(False)
        silent.accept()[0].close()  # It has tried.


async def test_a_programs_own_provider_gets_the_spans(tables, tmp_path, model, otlp):
    model.reply(Call("lookup"))
    settings = tables(tools=[{"name": "lookup", "function": "tests.tracing.embedded:lookup"}])
    async with over_http() as own:
        variables = {"SHOP_TRACES": f"{own.url}/v1/traces", "OTEL_BSP_SCHEDULE_DELAY": AN_HOUR_MS}
        with NodeProcess(tmp_path, settings, environment=variables) as node:
            await (await (await node.start()).join("ada")).ask("Go", traceparent=TRACEPARENT)
            assert await node.stop() == 0
    assert otlp.spans == []
    assert {(span.trace, span.resource["service.name"]) for span in own.spans} == {(TRACE, "shop")}
    [run], [ran] = own.named("invoke_agent default"), own.named("execute_tool lookup")
    assert (ran.parent, own.under(ran)) == (run.id, own.named("query"))
    assert len(own.spans) == 5


async def test_a_span_that_cannot_be_sent_is_logged_and_fails_no_command(ask, monkeypatch):
    monkeypatch.setattr("opentelemetry.sdk.trace.Tracer.start_span", None)
    with capture_logs() as logs:
        assert await ask()
    assert [line["event"] for line in logs if line["log_level"] == "error"] == ["span_failed"]
