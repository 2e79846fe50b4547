"""The fast path is for Talkway's own server, on a uvicorn that it knows."""

import asyncio
import json
import subprocess
import sys

import pytest
import uvicorn
from websockets.asyncio.client import connect

from harness.gateway import NodeProcess, environment_of, token
from harness.model import Hold, Say
from harness.waiting import eventually
from talkway.config.limits import MIB

CHAT = {
    "id": "c",
    "messages": [{"id": "m", "role": "user", "parts": [{"type": "text", "text": "Hi"}]}],
}
NEWER_UVICORN = """
import uvicorn, uvicorn.protocols.http.h11_impl as h11_impl, uvicorn.protocols.http.auto
uvicorn.__version__ = "0.580.0"
del h11_impl.H11Protocol
"""
"""It has another number, and lacks a class that the fast path builds on."""


@pytest.fixture
def unknown_uvicorn(monkeypatch):
    monkeypatch.setattr(uvicorn, "__version__", "0.59.0")


def kinds_of_connection(node):
    return {type(connection).__name__ for connection in node.gateway.connections._open}


def test_an_embedded_app_loads_nothing_of_uvicorn(tables):
    program = "import sys; sys.modules['uvicorn'] = None; import talkway; talkway.create_app()"
    subprocess.run([sys.executable, "-c", program], env=environment_of(tables()), check=True)


async def test_the_pinned_uvicorn_gets_the_fast_path(node):
    await node.join("ada")
    assert kinds_of_connection(node) == {"DirectConnection"}


async def test_another_uvicorn_streams_to_sockets_and_over_http(unknown_uvicorn, node, model):
    model.reply(Say("Half "), hold := Hold(), Say("and whole."))
    ada = await node.join("ada")
    async with node.http("ada") as http, http.stream("POST", "/v1/ai-sdk/chat", json=CHAT) as reply:
        await eventually(lambda: ada.of_type("delta"))
        assert kinds_of_connection(node) == {"AsgiConnection", "_EventConnection"}
        hold.release()
        assert b"and whole." in await reply.aread()
    assert (await ada.record("run-ended"))["outcome"] == "completed"


async def test_another_uvicorn_keeps_each_sockets_own_limit(unknown_uvicorn, start):
    node = await start(limits={"body_bytes": 2 * MIB})
    ada = await node.join("ada")
    await ada.send(" " * (MIB + 1))
    assert await ada.closed() == 1009

    headers = {"Authorization": f"Bearer {token('ada')}"}
    request = json.dumps({"type": "send", "requestId": "r", "headers": headers} | CHAT)
    async with connect(f"ws{node.url.removeprefix('http')}/v1/ai-sdk/ws") as socket:
        await socket.send(request.ljust(2 * MIB))
        assert json.loads(await socket.recv())["type"] == "start"
        await socket.send(request.ljust(2 * MIB + 1))
        await socket.wait_closed()
        assert socket.close_code == 1009


async def test_another_uvicorn_is_named_once_and_drains_past_a_stalled_peer(
    tables, tmp_path, model
):
    (tmp_path / "sitecustomize.py").write_text(NEWER_UVICORN)
    settings = tables(server={"drain_s": 30})
    with NodeProcess(tmp_path, settings, environment={"PYTHONPATH": str(tmp_path)}) as node:
        await node.start()
        model.reply(Say("Half "), hold := Hold(), Say("and whole."))
        ada = await node.join("ada")
        await ada.ok("send-message", content="Hi")
        await hold.reached.wait()
        _, stalled = await asyncio.open_connection("127.0.0.1", node.port)
        stalled.write(
            f"POST /v1/commands HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n"
            f"Authorization: Bearer {token('ada')}\r\n\r\n{{".encode()
        )
        stopping = asyncio.create_task(node.stop())
        assert await ada.closed() == 1012
        assert (await node.records())[-1]["kind"] != "run-ended"
        hold.release()
        assert await stopping == 0
        stalled.close()
        assert not hold.closed.is_set()

    lines = [json.loads(line) for line in node.log.read_text().splitlines()]
    [warning] = [line for line in lines if line["event"] == "no_fast_path"]
    assert "this is 0.580.0" in warning["advice"]
