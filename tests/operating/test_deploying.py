"""The files in deploy/, on the programs that they are for."""

import contextlib
import json
import socket
import ssl
import subprocess
from pathlib import Path

import httpx
import pytest
import trustme
import yaml

from talkway.config.limits import MIB
from talkway_store import create_store
from tests.support.gateway import token
from tests.support.model import Hold, Say
from tests.support.programs import program
from tests.support.redis import RedisServer
from tests.support.waiting import PATIENCE_S, eventually, free_port

DEPLOY = Path(__file__).parents[2] / "deploy"

# What a distribution's nginx.conf provides.
AROUND = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
    access_log off; client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
    {}
}}
"""


def is_listening(port):
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True


@pytest.fixture
async def front(start, tmp_path):
    """nginx before one node that is up and one that is down."""
    node, port, authority = await start(server={"allowed_origins": []}), free_port(), trustme.CA()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "pem")
    example = (DEPLOY / "nginx.conf").read_text()
    for theirs, ours in {
        "127.0.0.1:8000": f"127.0.0.1:{free_port()}",
        "127.0.0.1:8001": node.url.removeprefix("http://"),
        "listen 443": f"listen 127.0.0.1:{port}",
        "/etc/ssl/talkway/fullchain.pem": "pem",
        "/etc/ssl/talkway/key.pem": "pem",
    }.items():
        assert theirs in example
        example = example.replace(theirs, ours)
    (tmp_path / "nginx.conf").write_text(AROUND.format(example))
    nginx = subprocess.Popen([program("nginx"), "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"])
    node.front, node.tls = f"https://127.0.0.1:{port}", ssl.create_default_context()
    authority.configure_trust(node.tls)
    headers = {"Authorization": f"Bearer {token('ada', 'agent')}"}
    try:
        await eventually(lambda: is_listening(port) or nginx.poll())
        async with httpx.AsyncClient(
            base_url=node.front, verify=node.tls, headers=headers, timeout=PATIENCE_S
        ) as node.https:
            yield node
    finally:
        nginx.kill()
        nginx.wait()


async def test_nginx_passes_the_sockets_of_the_gateways_own_pages(front, model):
    model.reply(Say("Half "), hold := Hold(), Say("and whole."))
    tabs = [await front.dial(url=front.front, ssl=front.tls, origin=front.front) for _ in range(3)]
    await tabs[0].hello(token("ada"))
    await tabs[0].join()
    await tabs[0].ok("send-message", content="Go")
    await tabs[0].frame("delta")
    hold.release()
    await tabs[0].record("run-ended")
    await front.gateway.drain()
    assert {await tab.closed() for tab in tabs} == {1012}


async def test_nginx_holds_no_event_back(front, model):
    model.reply(Say("Half "), hold := Hold(), Say("and whole."))
    message = {"id": "m", "role": "user", "content": "Go"}
    body = {"threadId": "c", "runId": "r", "messages": [message]}
    headers, deltas = {"Authorization": f"Bearer {token('ada')}"}, []
    async with front.https.stream("POST", "/v1/ag-ui", json=body, headers=headers) as response:
        async for line in response.raise_for_status().aiter_lines():
            if '"delta"' in line:
                deltas.append(json.loads(line.removeprefix("data: "))["delta"])
                hold.release()
    assert "".join(deltas) == "Half and whole."


async def test_nginx_takes_the_largest_body_and_hides_the_metrics(front):
    command = json.dumps({"type": "history", "id": "m", "conversation": "c"})
    largest = await front.https.post("/v1/commands", content=command.ljust(32 * MIB))
    assert largest.json()["type"] == "ack"
    for _ in range(5):  # The refusal races with the rest of the body.
        larger = await front.https.post("/v1/commands", content=command.ljust(32 * MIB + 1))
        assert larger.json()["code"] == "too_large"
    paths = ("/metrics", "/readyz", "/chat")
    assert [(await front.https.get(path)).status_code for path in paths] == [404, 200, 200]


async def test_nginx_passes_a_token_with_hundreds_of_groups(front):
    long = token("ada", groups=[f"{n:036}" for n in range(900)])
    response = await front.https.get(
        "/v1/conversations", headers={"Authorization": f"Bearer {long}"}
    )
    assert response.status_code == 200


async def test_the_compose_files_redis_earns_no_warning(tmp_path):
    services = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
    with RedisServer(tmp_path, *services["redis"]["command"][1:]) as server:
        store = create_store(server.url)
        assert await store.open() == []
        await store.close()
