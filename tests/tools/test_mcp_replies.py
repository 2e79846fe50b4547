"""What MCP servers really send: results of every shape, odd tools, and forgotten sessions."""

import asyncio
import contextlib
import json
import sys

import pytest
from starlette.responses import JSONResponse, Response

from harness.serving import serving
from harness.tools import CONTEXT, call, toolbox
from harness.waiting import eventually
from talkway.context.results import result_text
from tests.tools import raw_mcp
from tests.tools.raw_mcp import SAY, RawServer

EXACT = '{"total":19.90,"rate":0.1000000000000000000001,"id":123456789012345678901234,"far":1e400}'
NO_SESSION = {"jsonrpc": "2.0", "id": None, "error": {"code": -32000, "message": "No session"}}


@contextlib.asynccontextmanager
async def connected(server, *functions):
    async with (
        serving(server.app) as url,
        toolbox(*functions, servers=[{"name": "raw", "url": f"{url}/mcp"}]) as box,
    ):
        yield box


@pytest.fixture(params=["stdio", "json", "events"])
async def box(request):
    local = toolbox(servers=[{"name": "raw", "command": [sys.executable, raw_mcp.__file__]}])
    remote = connected(RawServer(events=request.param == "events"))
    async with local if request.param == "stdio" else remote as box:
        yield box


def text(words):
    return {"type": "text", "text": words}


async def read(box, *content, structured=None, failed=False):
    """What the model reads of this reply."""
    result = json.dumps({"content": content, "isError": failed})
    if structured:
        result = f'{result[:-1]},"structuredContent":{structured}}}'
    outcome = await box.run("say", json.dumps({"result": result}), CONTEXT)
    assert outcome.status == ("error" if failed else "ok"), outcome
    return result_text(outcome.result_json, failed=failed)


async def test_digits_are_exact_in_both_directions(box):
    assert await read(box, text("One order."), structured=EXACT) == f"One order.\n{EXACT}"
    assert await read(box, structured=EXACT) == EXACT
    assert await read(box, text("No."), structured=EXACT, failed=True) == f"No.\n{EXACT}"
    arguments = '{"euros":19.90,"all":[0.1000000000000000000001,1E2,123456789012345678901234]}'
    assert arguments in result_text((await box.run("say", arguments, CONTEXT)).result_json)


async def test_structured_content_is_not_told_twice(box):
    spaced = '{\n  "b": 1.5,\n  "a": "é"\n}'
    assert await read(box, text(spaced), structured='{"a":"\\u00e9","b":1.50}') == spaced
    assert await read(box, text("Done."), structured='{"result":"Done."}') == "Done."
    assert await read(box, text("1"), text("2"), structured='{"result":[1,2]}') == "1\n2"
    assert await read(box, text("1"), structured='{"result":[1,2]}') == '1\n{"result":[1,2]}'


async def test_each_kind_of_content_is_told(box):
    assert (
        await read(
            box,
            text('Say "hi"\u2028to C:\\new, and half an emoji: \ud83d'),
            text(json.dumps({"name": "Zoë"})),
            {"type": "resource", "resource": {"uri": "file:///a.txt", "text": "A"}},
            {"type": "resource", "resource": {"uri": "file:///b.csv", "blob": "MSwy"}},
            {"type": "resource", "resource": {"uri": "file:///c.bin", "blob": "//4="}},
            {"type": "resource_link", "uri": "file:///d", "name": "d", "description": "The log"},
            {"type": "image", "data": "AAAA", "mimeType": "image/png"},
        )
    ).split("\n") == [
        'Say "hi"\u2028to C:\\new, and half an emoji: \ufffd',
        '{"name": "Zoë"}',
        *("[resource: file:///a.txt]", "A"),
        *("[resource: file:///b.csv]", "1,2"),
        *("[resource: file:///c.bin]", "[2 bytes of binary data]"),
        "[resource: file:///d] d, The log",
        "[image left out]",
    ]


async def test_an_output_schema_costs_no_result():
    schema = {"type": "object", "properties": {"name": {"pattern": r"^(\p{L}+ ?)+$"}}}
    async with connected(RawServer([SAY | {"outputSchema": schema}])) as box:
        assert await read(box, structured='{"name":"R2"}') == '{"name":"R2"}'
        assert await read(box, text("Nobody.")) == "Nobody."


async def test_one_bad_tool_is_left_out_and_the_others_are_offered():
    def mine(): ...

    usable = [
        SAY,
        {"name": "letters", "inputSchema": {"properties": {"a": {"pattern": r"^\p{L}+$"}}}},
        {"name": "nulls", "inputSchema": {"type": "object", "properties": None, "required": None}},
        {"name": "no_schema"},
        SAY | {"name": "a_b"},
        SAY | {"name": "long." * 20 + "one"},
        SAY | {"name": "long." * 20 + "two"},
    ]
    unusable = {
        "a.b": (SAY["inputSchema"], "the name of a_b"),
        "typo": ({"type": "object", "properties": {"a": "string"}}, "not a JSON Schema"),
        "pattern": ({"properties": {"a": {"pattern": "("}}}, "is not a 'regex'"),
        "dangling": ({"properties": {"a": {"$ref": "#/gone"}}}, "not within the schema"),
        "list": ({"type": "array"}, 'type = "object"'),
        "mine": (SAY["inputSchema"], "another tool has its name"),
    }
    listed = [{"name": name, "inputSchema": schema} for name, (schema, _) in unusable.items()]
    server = RawServer([*listed, *usable])
    async with connected(server, mine) as box:
        [status] = box.servers
        assert (status.name, status.tools, status.error) == ("raw", len(usable), None)
        for sentence, (name, (_, cause)) in zip(status.skipped, unusable.items(), strict=True):
            assert (sentence.startswith(f"{name} is left out"), cause in sentence) == (True, True)
        assert max(len(spec.name) for spec in box.specs) == 64
        await call(box, box.specs[-1].name)
    assert json.loads(server.calls[0])["params"]["name"] == usable[-1]["name"]


@pytest.mark.parametrize(
    "refusal",
    [
        JSONResponse(NO_SESSION, 400),
        JSONResponse(NO_SESSION, 200),
        *(Response("No such session.", status) for status in (400, 401, 404, 410, 500)),
    ],
    ids=lambda refusal: str(refusal.status_code),
)
async def test_a_restarted_server_is_connected_again_and_each_call_runs_once(refusal):
    server = RawServer(refusal=refusal)
    async with connected(server) as box:
        specs = box.specs
        server.restart()
        server.tools.append(SAY | {"name": "new"})
        outcomes = await asyncio.gather(*(call(box, "say") for _ in range(3)))
        assert [status for status, _ in outcomes] == ["ok"] * 3
        await eventually(lambda: [spec.name for spec in specs] == ["say", "new"])
    assert (len(server.calls), server.handshakes) == (3, 2)


@pytest.mark.parametrize("status", [400, 500, 502])
async def test_a_call_that_fails_is_not_sent_again_and_the_session_stays(status):
    server = RawServer()
    async with connected(server) as box:
        server.after_running = Response(status_code=status)
        assert (await call(box, "say"))[0] == "error"
        server.after_running = None
        assert (await call(box, "say"))[0] == "ok"
    assert (len(server.calls), server.handshakes) == (2, 1)
