"""Webhooks from whole gateways, checked with the specification's own library."""

import pytest
from standardwebhooks import Webhook
from starlette.responses import Response

from tests.support.gateway import running
from tests.support.model import Call, HttpError
from tests.support.tools import WEBHOOK_SECRET, endpoint
from tests.support.waiting import eventually, free_port

GATED = [{"name": "rollback", "approval": True}]


@pytest.fixture
async def receiver():
    async with endpoint() as receiver:
        yield receiver


def hooks(*urls):
    return [{"url": url, "secret": WEBHOOK_SECRET} for url in urls]


def verified(request):
    return Webhook(WEBHOOK_SECRET).verify(request.body, dict(request.headers))


async def test_a_receiver_learns_of_a_wait_and_decides_it_over_http(start, model, receiver):
    model.reply(Call("rollback", {"service": "api"}))
    node = await start(tools=GATED, webhooks=hooks(receiver.url))
    ada = await node.join("ada", tenant="acme")
    await ada.ok("send-message", content="Roll back")
    event = verified(await receiver.received())
    data = event["data"]
    assert (event["type"], data["tenant"], data["conversation"]) == ("wait.opened", "acme", "c")
    assert data["call"]["argumentsJson"] == '{"service": "api"}'

    command = {"type": "resume", "id": "d", "conversation": "c", "wait": data["record"]["id"]}
    async with node.http("olga", "operator", tenant=data["tenant"]) as http:
        (await http.post("/v1/commands", json=command | {"decision": "deny"})).raise_for_status()
    assert (await ada.record("tool-result"))["status"] == "denied"


async def test_a_failed_run_and_an_escalation_are_told_and_a_takeover_is_not(
    start, model, receiver
):
    model.reply(HttpError(400))
    node = await start(webhooks=hooks(receiver.url))
    olga = await node.join("olga", "operator")
    failed = await olga.ask("Hello")
    await olga.ok("hand-over", to="human")
    event = verified(await receiver.received())
    assert (event["type"], event["data"]["record"]) == ("run.failed", failed)

    await (await node.connect("backend", "app")).ok("hand-over", id="help", to="human")
    event = verified(await receiver.received(2))
    assert (event["type"], event["data"]["record"]["id"]) == ("conversation.escalated", "help")


async def test_receivers_that_hang_or_are_down_delay_nothing_else(start, model, receiver):
    model.respond(lambda prompt: Call("rollback") if len(prompt.messages) == 1 else None)
    async with endpoint() as hung:
        urls = [hung.hold().url, f"http://127.0.0.1:{free_port()}/", receiver.url]
        webhooks = [hook | {"timeout_s": 30} for hook in hooks(*urls)]
        olga = await (await start(tools=GATED, webhooks=webhooks)).join("olga", "operator")
        for number in range(20):
            await olga.ok("send-message", conversation=f"c{number}", content="Roll back")
        await receiver.received(20)
        await hung.received(16)
        await olga.ok("send-message", content="Roll back")
        await olga.ok("resume", wait=(await olga.record("wait"))["id"], decision="deny")
        assert (await olga.record("run-ended"))["outcome"] == "completed"
        assert len(hung.requests) == 16


async def test_another_node_retries_with_the_same_id(tables, start, model, receiver):
    model.reply(Call("rollback"))
    receiver.reply = lambda request: Response(status_code=503)
    settings = {"tools": GATED, "webhooks": hooks(receiver.url)}
    async with running(tables(**settings)) as first:
        await (await first.connect("ada")).ok("send-message", content="Roll back")
        refused = await receiver.received()
        retried = await receiver.received(2)
    receiver.requests.clear()
    receiver.reply = lambda request: Response(status_code=204)
    await start(**settings)
    await eventually(lambda: receiver.requests, patience_s=60)
    for request in (retried, receiver.requests[0]):
        assert request.headers["webhook-id"] == refused.headers["webhook-id"]
        assert verified(request) == verified(refused)
