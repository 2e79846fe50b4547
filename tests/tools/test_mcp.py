import asyncio
import sys

import psutil
import pytest
from starlette.datastructures import Headers
from starlette.responses import Response
from structlog.testing import capture_logs

from talkway.agent.tools import ToolSetupError
from tests.support.serving import serving
from tests.support.tools import CONTEXT, call, toolbox
from tests.support.waiting import eventually, free_port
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
    ("servers", "cause"),
    [
        (lambda url: [remote(url, allow=["subtract"])], "no tool subtract. It has: add, about"),
        (lambda url: [remote(url), remote(url)], "2 tools are named add.*prefix"),
        (lambda url: [remote(url, headers={})], "remote gave no tools.*401"),
        (lambda url: [remote(url, prefix="p" * 64)], "Leave add out"),
        (lambda _: [remote(f"http://127.0.0.1:{free_port()}")], "remote gave no tools"),
        (lambda _: [{"name": "local", "command": ["no-such-program"]}], "no-such-program"),
        (lambda _: [{"name": "local", "command": [sys.executable, "-c", ""]}], "local gave no"),
    ],
)
async def test_a_server_that_cannot_be_used_is_one_clear_line(servers, cause):
    async with over_http() as url:
        with pytest.raises(ToolSetupError, match=cause) as refusal:
            async with toolbox(servers=servers(url)):
                pass
    assert "\n" not in str(refusal.value)
