import asyncio
import sys

import psutil
import pytest
from starlette.datastructures import Headers
from starlette.responses import Response
from structlog.testing import capture_logs

from harness.serving import serving
from harness.tools import CONTEXT, call, toolbox
from harness.waiting import eventually, free_port
from talkway.conversation.rules import Rules
from tests.tools import mcp_server

STDIO = {"name": "local", "command": [sys.executable, mcp_server.__file__]}
KEY = {"Authorization": "Bearer key"}


def over_http(*, sessions=False, **options):
    """With `sessions` it acts as an older server, which knows no `server/discover`."""
    app = mcp_server.make_server().streamable_http_app()

    async def guarded(scope, receive, send):
        if scope["type"] == "http":
            headers = Headers(scope=scope)
            if headers.get("authorization") != KEY["Authorization"]:
                return await Response(status_code=401)(scope, receive, send)
            if sessions and headers.get("mcp-method") == "server/discover":
                return await Response(status_code=400)(scope, receive, send)
        return await app(scope, receive, send)

    return serving(guarded, timeout_graceful_shutdown=0.1, **options)


def remote(url, **table):
    return {"name": "remote", "url": f"{url}/mcp", "headers": KEY, **table}


@pytest.fixture(params=["stdio", "http", "http with sessions"])
async def server(request):
    if request.param == "stdio":
        yield STDIO
    else:
        async with over_http(sessions=request.param != "http") as url:
            yield remote(url)


async def test_a_servers_tools_are_listed_and_run(server):
    async with toolbox(servers=[server], tools=[{"name": "hang", "timeout_s": 0.1}]) as box:
        assert len(box.specs) == len(mcp_server.NAMES)
        assert (box.specs[0].description, box.specs[0].parameters) == (
            "Does add.",
            mcp_server.NUMBERS,
        )

        hung, added = await asyncio.gather(call(box, "hang"), call(box, "add", a=2, b=3))
        assert "within 0.1 s" in hung[1]["error"]
        assert added == ("ok", 5)
        assert await call(box, "files_delete") == ("ok", "Did files.delete.")
        assert await call(box, "picture") == ("ok", "A cat.\n[image left out]")
        assert await call(box, "refuse") == ("error", {"error": "Not today."})
        assert len((await call(box, "large"))[1]) == 3_000_000
        assert (await call(box, "about"))[1]["context"] == CONTEXT.to_wire()


async def test_a_process_is_started_again_after_it_dies_and_stopped_at_the_end(monkeypatch):
    monkeypatch.setenv("TALKWAY_AUTH__SECRET", "not for tools")
    async with toolbox(servers=[STDIO | {"env": {"GIVEN": "yes"}}]) as box:
        status, result = await call(box, "die")
        assert status == "error"
        assert "may have taken effect" in result["error"]

        _, second = await call(box, "about")
        with capture_logs() as logs:
            psutil.Process(second["pid"]).kill()
            await eventually(lambda: any(line["event"] == "mcp_server_lost" for line in logs))
        outcomes = await asyncio.gather(*(call(box, "about") for _ in range(3)))
        [third] = {about["pid"] for _, about in outcomes}
    assert not psutil.pid_exists(third)
    assert "GIVEN" in second["env"]
    assert "TALKWAY_AUTH__SECRET" not in second["env"]


@pytest.mark.parametrize("sessions", [False, True])
async def test_calls_go_on_after_a_remote_server_restarts(sessions):
    port = free_port()
    box = toolbox(servers=[remote(f"http://127.0.0.1:{port}")])
    async with over_http(sessions=sessions, port=port):
        await box.__aenter__()
    try:
        assert (await call(box, "add", a=1, b=1))[0] == "error"
        async with over_http(sessions=sessions, port=port):
            assert await call(box, "add", a=1, b=1) == ("ok", 2)
    finally:
        await box.__aexit__()


async def test_the_allow_list_and_the_default_approval_yield_to_a_tools_own_table():
    async with over_http() as url:
        server = remote(url, allow=["add", "files.delete"], prefix="fs_", approval={"quorum": 2})
        async with toolbox(servers=[server], tools=[{"name": "fs_add", "approval": False}]) as box:
            assert [spec.name for spec in box.specs] == ["fs_add", "fs_files_delete"]
            assert box.policies["fs_add"].approval is None
            assert box.policies["fs_files_delete"].approval.quorum == 2
            assert await call(box, "fs_add", a=1, b=2) == ("ok", 3)
            assert (await call(box, "fs_about"))[0] == "error"


@pytest.mark.parametrize(
    ("server", "cause"),
    [
        (lambda url: remote(url, headers={}), "HTTP 401"),
        (lambda _: remote(f"http://127.0.0.1:{free_port()}"), "connect"),
        (lambda _: {"name": "local", "command": ["no-such-program"]}, "no-such-program"),
        (lambda _: {"name": "local", "command": [sys.executable, "-c", ""]}, "closed"),
    ],
)
async def test_a_server_that_cannot_be_used_is_one_clear_line_and_stops_no_other(server, cause):
    async with over_http() as url, toolbox(servers=[server(url), remote(url)]) as box:
        broken, sound = box.servers
        assert await call(box, "add", a=1, b=1) == ("ok", 2)
    assert (broken.tools, sound.tools, sound.error) == (0, len(mcp_server.NAMES), None)
    assert cause.lower() in broken.error.lower()
    assert "\n" not in broken.error


async def test_a_missing_tool_and_a_clash_are_told():
    async with over_http() as url:
        servers = [
            remote(url, allow=["add", "subtract"]),
            remote(url, allow=["add"], approval=True),
        ]
        async with toolbox(servers=servers) as box:
            [missing, _], [clash] = (server.skipped for server in box.servers)
            assert (await call(box, "add", a=1, b=1))[0] == "error"
            assert (box.specs, bool(box.policies["add"].approval)) == ([], True)
    assert missing.startswith("subtract is in the allow list, but the server has only: add, about")
    assert clash == "add is left out: another tool has its name. Give the server a prefix."


async def test_the_gate_of_a_server_that_is_down_holds_for_your_own_agents():
    down = remote(f"http://127.0.0.1:{free_port()}/mcp", prefix="db_", approval=True)
    tables = [{"name": "db_wipe", "visible": True}, {"name": "db_read", "approval": False}]
    async with toolbox(tools=tables, servers=[down]) as box:
        rules = Rules(tools=box.policies)
    gated = [
        bool(rules.policy_of(name).approval) for name in ("db_drop", "db_wipe", "db_read", "other")
    ]
    assert gated == [True, True, False, False]
