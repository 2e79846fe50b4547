"""The files in deploy/, on the programs that they are for."""

import json

import httpx
import pytest
import yaml

from harness.gateway import token
from harness.model import Hold, Say
from harness.nginx import DEPLOY, nginx
from harness.redis import RedisServer
from harness.waiting import PATIENCE_S, free_port
from talkway.config.limits import MIB
from talkway_store import create_store


@pytest.fixture
async def front(start, tmp_path):
    """nginx before one node that is up and one that is down."""
    node = await start(server={"allowed_origins": []})
    headers = {"Authorization": f"Bearer {token('ada', 'agent')}"}
    async with (
        nginx(tmp_path, f"http://127.0.0.1:{free_port()}", node.url) as (node.front, node.tls),
        httpx.AsyncClient(
            base_url=node.front, verify=node.tls, headers=headers, timeout=PATIENCE_S
        ) as node.https,
    ):
        yield node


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
