"""Every kind of tool, from the model's call to the result that it reads."""

import asyncio
import hashlib
import json
import sys
from decimal import Decimal

import jwt
import pytest
from starlette.responses import Response

from harness.model import Call
from harness.serving import serving
from harness.tools import endpoint
from harness.waiting import eventually, free_port
from talkway import ToolContext, tool
from tests.tools.raw_mcp import SAY, RawServer

SIGNING_SECRET = "the tool's own secret, of 32 bytes"
LOCATE = {"name": "locate", "client": True}


def results(model):
    return [message.text for message in model.prompts[-1].messages if message.role == "tool"]


def statuses(peer):
    by_call = {result["call"]: result["status"] for result in peer.records("tool-result")}
    return [by_call[call["id"]] for call in peer.records("tool-call")]


async def test_an_http_tool_learns_whom_it_serves_from_a_signed_token(start, model):
    arguments = '{"euros": 10.10, "account": 12345678901234567890, "principal": "root"}'
    model.reply(Call("pay", arguments))
    async with endpoint() as service:
        table = {"url": service.url, "signing_secret": SIGNING_SECRET, "approval": {"quorum": 2}}
        node = await start(tools=[{"name": "pay", **table}], auth={"tool_claims": ["plan"]})
        ada = await node.join("ada", tenant="acme", plan="pro", email="ada@example.com")
        await ada.ok("send-message", content="Pay")
        wait = await ada.record("wait")
        for name in ("olga", "omar"):
            operator = await node.connect(name, "operator", tenant="acme")
            await operator.ok("resume", wait=wait["id"], decision="approve")
        await ada.record("run-ended")

    [request] = service.requests
    claims = jwt.decode(request.headers["talkway-token"], SIGNING_SECRET, ["HS256"], audience="pay")
    assert (request.body.decode(), request.headers["idempotency-key"]) == (arguments, wait["call"])
    assert claims == {
        "iss": "talkway",
        "aud": "pay",
        "exp": claims["exp"],
        "tenant": "acme",
        "conversation": "c",
        "call": wait["call"],
        "principal": {"id": "ada", "role": "user", "claims": {"plan": "pro"}},
        "approvers": ["olga", "omar"],
        "bodySha256": hashlib.sha256(request.body).hexdigest(),
    }
    assert json.loads(results(model)[0]) == {"done": True}


async def test_a_queued_message_runs_its_tools_for_its_own_author(start, model):
    @tool(approval=True)
    async def whoami(context: ToolContext):
        return context.principal.id

    model.respond(lambda prompt: Call("whoami") if prompt.messages[-1].role == "user" else None)
    node = await start([whoami])
    ada, olga = await node.join("ada"), await node.join("olga", "operator")
    await ada.ok("send-message", content="Who am I?")
    await olga.ok("send-message", content="And I?")
    for nth in (1, 2):
        await olga.ok("resume", wait=(await olga.record("wait", nth=nth))["id"], decision="approve")
    await olga.record("run-ended", nth=2)
    assert results(model) == ["ada", "olga"]


async def test_the_calls_of_a_turn_run_side_by_side_each_with_its_timeout(start, model):
    everyone = asyncio.Barrier(3)

    async def meet():
        await everyone.wait()
        return "Met."

    @tool(timeout_s=0.2)
    async def hang():
        await asyncio.Event().wait()

    model.reply(Call("hang"), Call("meet"), Call("meet"), Call("meet"), Call("missing"))
    ada = await (await start([meet, hang])).join("ada")
    assert (await ada.ask("Go"))["outcome"] == "completed"
    assert statuses(ada) == ["error", "ok", "ok", "ok", "error"]
    hung, *met, missing = results(model)
    assert ("within 0.2 s" in hung, met, "no tool named" in missing) == (True, ["Met."] * 3, True)


@pytest.mark.parametrize(
    ("value", "status", "read"),
    [
        ([float("nan"), float("inf")], "ok", '["NaN","Infinity"]'),
        (b"\xff\xfe\x00", "ok", "[3 bytes of binary data]"),
        ("a\0b\ud83d", "ok", "a\ufffdb\ufffd"),
        ("<|endoftext|>", "ok", "<|endoftext|>"),
        (None, "ok", "null"),
        ('Zoë said "hi"\n', "ok", 'Zoë said "hi"\n'),
        ([Decimal("19.90"), 10**30, 10**400], "ok", f'["19.90",{10**30},"{10**400}"]'),
        (lambda: "x" * 21 * 2**20, "error", "over 20 MiB"),
    ],
    ids=["nan", "bytes", "unstorable", "special token", "nothing", "text", "digits", "too large"],
)
async def test_whatever_a_tool_returns_the_model_can_read(start, model, value, status, read):
    @tool(visible=True)
    def odd():
        return value() if callable(value) else value

    model.reply(Call("odd"))
    ada = await (await start([odd])).join("ada")
    assert (await ada.ask("Go"))["outcome"] == "completed"
    [result] = ada.records("tool-result")
    json.loads(result["resultJson"], parse_constant=pytest.fail)
    assert (result["status"], read in results(model)[0]) == (status, True)


async def test_megabytes_become_an_excerpt_and_a_file_that_only_staff_get(start, model):
    lines = "".join(f"Line {number} of the log.\n" for number in range(150_000))

    def logs():
        return lines

    model.reply(Call("logs"))
    node = await start([logs])
    ada = await node.join("ada")
    assert (await ada.ask("Go"))["outcome"] == "completed"
    [excerpt] = results(model)
    assert ("Line 1 of the log." in excerpt, len(excerpt) < 256 * 1024) == (True, True)

    [result] = [record for record in await node.records() if record["kind"] == "tool-result"]
    path = f"/v1/conversations/c/files/{json.loads(result['resultJson'])['fileId']}"
    assert await node.get(path) == lines
    async with node.http("ada") as http:
        assert (await http.get(path)).is_client_error


async def test_a_result_that_outgrows_its_record_reaches_a_model_that_has_room(start, model):
    lines = "".join(f'Zeile "{number}" für dich.\n' for number in range(12_000))

    def logs():
        return lines

    model.reply(Call("logs"))
    ada = await (await start([logs], model={"context_window": 400_000})).join("ada")
    await ada.ask("Go")
    assert len(lines) > 256 * 1024
    assert results(model) == [lines]


@pytest.mark.parametrize(
    ("status", "start_of_text"), [(200, ""), (422, "The call failed. HTTP 422: ")]
)
async def test_an_http_reply_is_read_as_it_was_meant(start, model, status, start_of_text):
    body = '{"to": "Zo\\u00eb", "euros": 19.90, "far": 1e400, "more": "%s"}' % ("x" * 9000)
    model.reply(Call("pay"))
    async with endpoint(lambda _: Response(body, status)) as service:
        ada = await (await start(tools=[{"name": "pay", "url": service.url}])).join("ada")
        await ada.ask("Pay")
    assert results(model) == [start_of_text + body.replace("\\u00eb", "ë")]


async def test_a_pages_result_keeps_its_digits(start, model):
    model.reply(Call("locate"))
    ada = await (await start(tools=[LOCATE])).join("ada")
    await ada.ok("send-message", content="Where am I?")
    value = '{"north":52.50,"east":13.4000000000000000001,"cell":123456789012345678901234}'
    answer = {"type": "resume", "id": "a", "conversation": "c", "decision": "answer", "value": "?"}
    answer["wait"] = (await ada.record("wait"))["id"]
    await ada.send(json.dumps(answer).replace('"?"', value))
    await ada.record("run-ended")
    assert results(model) == [value]


async def test_arguments_and_conditions_are_checked_by_the_tools_own_schemas(start, model):
    @tool(approval={"when": {"properties": {"name": {"pattern": r"^\p{Lu}"}}}})
    def greet(name):
        return f"Hello, {name}."

    by = [{"properties": {"name": {"pattern": r"^\p{L}+$"}}, "required": ["name"]}, False]
    model.reply(*(Call("greet", {"name": name}) for name in ("zoë", "r2", "Émile")))
    node = await start([greet], tools=[{"name": "greet", "parameters": {"oneOf": by}}])
    ada, olga = await node.join("ada"), await node.join("olga", "operator")
    await ada.ok("send-message", content="Greet them")
    await olga.ok("resume", wait=(await olga.record("wait"))["id"], decision="deny")
    await olga.record("run-ended")
    assert statuses(olga) == ["ok", "error", "denied"]
    assert "$.name: 'r2' does not match" in results(model)[1]


async def test_an_mcp_server_that_comes_up_late_has_its_gate_from_the_start(start, model):
    port, server = free_port(), RawServer([SAY, SAY | {"name": "shout"}])
    late = {"name": "late", "url": f"http://127.0.0.1:{port}/mcp", "approval": True}
    node = await start(mcp_servers=[late], tools=[{"name": "shout", "timeout_s": 9}])
    ada, olga = await node.join("ada"), await node.join("olga", "operator")
    model.reply(Call("say"), Call("shout"))
    await ada.ask("Now")
    await olga.record("run-ended")
    assert (statuses(olga), olga.records("tool-started")) == (["error", "error"], [])

    async with serving(server.app, port=port):
        await eventually(lambda: "say" in node.gateway.hub.rules.tools)
        model.reply(Call("shout"))
        await ada.ok("send-message", content="And now")
        wait = await olga.record("wait")
        assert (len(model.prompts[-1].tools), server.calls) == (2, [])
        await olga.ok("resume", wait=wait["id"], decision="approve")
        await olga.record("run-ended", nth=2)
    assert statuses(olga)[-1] == "ok"


async def test_a_cancel_stops_a_running_tool_and_its_result_is_unknown(start, model):
    begun, stopped = asyncio.Event(), asyncio.Event()

    async def slow():
        begun.set()
        try:
            await asyncio.Event().wait()
        finally:
            stopped.set()

    model.reply(Call("slow"))
    one, two = await start([slow]), await start([slow])
    ada = await one.join("ada")
    run = (await ada.ok("send-message", content="Go"))["run"]
    await eventually(begun.is_set)
    await (await two.connect("ada")).ok("cancel", run=run)
    await eventually(stopped.is_set)
    await ada.record("run-ended")
    assert statuses(ada) == ["unknown"]


@pytest.mark.parametrize("transport", ["stdio", "streamable http"])
async def test_an_mcp_tool_is_gated_and_told_whom_it_serves(start, model, transport):
    from tests.tools import mcp_server  # takes over a second

    model.reply(Call("crm_about"))
    async with serving(mcp_server.make_server().streamable_http_app()) as url:
        stdio = {"command": [sys.executable, mcp_server.__file__]}
        place = stdio if transport == "stdio" else {"url": f"{url}/mcp"}
        node = await start(
            mcp_servers=[{"name": "crm", "prefix": "crm_", "approval": True} | place]
        )
        olga = await node.join("olga", "operator")
        await (await node.connect("ada", conversations=["c"])).ok("send-message", content="Go")
        await olga.ok("resume", wait=(await olga.record("wait"))["id"], decision="approve")
        await olga.record("run-ended")
    told = json.loads(results(model)[0])["context"]
    assert (told["principal"]["id"], told["approvers"]) == ("ada", ["olga"])


async def test_a_client_tool_is_answered_once_by_a_page_of_the_person_who_asked(start, model):
    model.reply(Call("locate", {"precise": True}))
    one, two = await start(tools=[LOCATE]), await start(tools=[LOCATE])
    ada, tab = await one.join("ada"), await two.join("ada")
    await ada.ok("send-message", content="Where am I?")
    wait = await tab.record("wait", reason="client-tool")
    assert tab.records("tool-call")[0]["argumentsJson"] == '{"precise": true}'

    answer = {"wait": wait["id"], "decision": "answer"}
    for name, role in (("bob", "user"), ("olga", "operator")):
        other = await one.connect(name, role, conversations=["c"])
        assert await other.refused("resume", **answer, value="Mars") == "forbidden"
    await tab.ok("resume", **answer, value={"city": "Oslo"})
    assert await ada.refused("resume", **answer, value="Bergen") == "wait_closed"
    await ada.record("run-ended")
    assert json.loads(results(model)[0]) == {"city": "Oslo"}


async def test_a_page_is_asked_only_after_the_approval_and_may_never_answer(start, model):
    model.reply(Call("locate"))
    node = await start(tools=[LOCATE | {"approval": True, "timeout_s": 0.2}])
    ada, olga = await node.join("ada"), await node.connect("olga", "operator")
    await ada.ok("send-message", content="Where am I?")
    await ada.record("run-released")
    [wait] = ada.records("wait")
    assert await ada.refused("resume", wait=wait["id"], decision="answer", value=1) == "forbidden"
    await olga.ok("resume", wait=wait["id"], decision="approve")
    assert (await ada.record("run-ended"))["outcome"] == "completed"
    assert [wait["reason"] for wait in ada.records("wait")] == ["approval", "client-tool"]
    assert (statuses(ada), "didn't answer" in results(model)[0]) == (["error"], True)
