"""Webhooks from whole gateways, checked with the specification's own library."""

import asyncio
import os
import subprocess
import sys

import pytest
from standardwebhooks import Webhook
from starlette.responses import Response

from harness.gateway import environment_of, running
from harness.model import Call, HttpError
from harness.tools import WEBHOOK_SECRET, endpoint
from harness.waiting import eventually, free_port

GATED = [{"name": "rollback", "approval": True}]
REFUND = {
    "name": "refund",
    "parameters": {"type": "object", "properties": {"euros": {"type": "number"}}},
    "approval": {"editable": ["euros"], "quorum": 2},
}


@pytest.fixture
async def receiver():
    async with endpoint() as receiver:
        yield receiver


def hooks(*urls, **table):
    return [{"url": url, "secret": WEBHOOK_SECRET} | table for url in urls]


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


async def test_a_closed_wait_says_what_was_really_approved(start, model, receiver):
    model.reply(Call("refund", {"euros": 90}))
    async with endpoint() as tool:
        tools = [REFUND | {"url": tool.url}]
        node = await start(tools=tools, webhooks=hooks(receiver.url, events=["wait.closed"]))
        olga, omar = [await node.join(name, "operator") for name in ("olga", "omar")]
        await (await node.connect("ada")).ok("send-message", content="Refund me")
        wait = await olga.record("wait")
        for peer in (olga, omar):
            await peer.ok(
                "resume", wait=wait["id"], decision="approve", argumentsJson='{"euros":9}'
            )
        event = verified(await receiver.received())
        assert (await tool.received()).json() == {"euros": 9}
    data = event["data"]
    assert (event["type"], data["wait"]) == ("wait.closed", wait)
    assert (data["record"]["decision"], data["record"]["author"]["id"]) == ("approve", "omar")
    assert data["call"]["argumentsJson"] == '{"euros": 90}'
    assert data["correction"]["argumentsJson"] == '{"euros":9}'


@pytest.mark.parametrize("decision", ["expired", "cancelled"])
async def test_a_wait_that_nobody_decides_is_told_as_closed(start, model, receiver, decision):
    model.reply(Call("rollback"))
    approval = {"expires_in_s": 0.1 if decision == "expired" else 3600}
    tools = [{"name": "rollback", "approval": approval}]
    node = await start(tools=tools, webhooks=hooks(receiver.url, events=["wait.closed"]))
    ada = await node.join("ada")
    run = (await ada.ok("send-message", content="Roll back"))["run"]
    await ada.record("wait")
    if decision == "cancelled":
        await ada.ok("cancel", run=run)
    data = verified(await receiver.received())["data"]
    assert (data["record"]["decision"], data["call"]["name"]) == (decision, "rollback")
    assert "correction" not in data


async def test_an_answer_and_its_feedback_go_only_to_those_who_ask(start, model, receiver):
    async with endpoint() as unasked:
        asked = hooks(receiver.url, events=["run.completed", "feedback.given"])
        node = await start(webhooks=hooks(unasked.url) + asked)
        ada = await node.join("ada")
        ended = await ada.ask("Hello")
        event = verified(await receiver.received())
        assert (event["type"], event["data"]["record"]) == ("run.completed", ended)

        answer = await ada.record("assistant-message")
        await ada.ok("give-feedback", record=answer["id"], rating="down", comment="Wrong")
        event = verified(await receiver.received(2))
        feedback, message = event["data"]["record"], event["data"]["message"]
        assert event["type"] == "feedback.given"
        assert (feedback["rating"], feedback["comment"]) == ("down", "Wrong")
        assert (message["id"], message["content"][0]["text"]) == (
            answer["id"],
            answer["content"][0]["text"],
        )

        await (await node.connect("backend", "app")).ok("hand-over", to="human")
        await unasked.received()
    assert [verified(request)["type"] for request in unasked.requests] == ["conversation.escalated"]


async def test_only_the_handover_to_a_person_is_an_escalation(start, model, receiver):
    model.reply(Call("hand_over", {"to": "billing", "reason": "An invoice"}))
    model.reply(Call("hand_over", {"to": "human", "reason": "A dispute"}))
    node = await start(
        agent={"hands_to": ["billing"]},
        agents={"billing": {"description": "Invoices.", "hands_to": ["human"]}},
        webhooks=hooks(receiver.url, events=["conversation.escalated", "run.completed"]),
    )
    await (await node.join("ada")).ask("My invoice is wrong")
    await receiver.received(2)
    records = [verified(request)["data"]["record"] for request in receiver.requests]
    assert [each["reason"] for each in records if each["kind"] == "handover"] == ["A dispute"]


async def test_each_way_to_delete_is_told_with_its_actor(tables, start, receiver):
    settings = {"webhooks": hooks(receiver.url, events=["conversation.deleted"])}
    node = await start(auth={"users_delete": True}, **settings)
    for owner in ("ada", "bob", "cem", "dan", "eve"):
        await (await node.connect(owner)).ok("append-message", conversation=owner, content="Hi")

    async with node.http("ada") as ada, node.http("backend", "app") as app:
        (await ada.delete("/v1/conversations/ada")).raise_for_status()
        for path in ("conversations/bob", "conversations/bob", "owners/cem"):
            (await app.delete(f"/v1/{path}")).raise_for_status()
    erase = [sys.executable, "-m", "talkway", "erase", "--owner", "dan", "--yes"]
    environment = os.environ | environment_of(tables(**settings))
    await asyncio.to_thread(subprocess.run, erase, env=environment, check=True)
    await start(retention_days=1e-6, **settings)

    await receiver.received(5)
    events = [verified(request) for request in receiver.requests]
    assert {event["type"] for event in events} == {"conversation.deleted"}
    actors = {event["data"]["conversation"]: event["data"]["by"] for event in events}
    assert (actors["ada"]["id"], actors["bob"]["id"]) == ("ada", "backend")
    roles = {"ada": "user", "bob": "app", "cem": "app", "dan": "system", "eve": "system"}
    assert {name: actor["role"] for name, actor in actors.items()} == roles
    assert len({request.headers["webhook-id"] for request in receiver.requests}) == 5


async def test_a_waiting_customer_is_told_of_once_for_each_stretch(start, receiver):
    events = ["customer.waiting", "conversation.escalated"]
    node = await start(webhooks=hooks(receiver.url, events=events, waiting_after_s=0.3))
    ada, olga = await node.join("ada"), await node.join("olga", "operator")
    await ada.ok("append-message", content="Hello")
    await (await node.connect("backend", "app")).ok("hand-over", to="human", reason="A dispute")
    await receiver.received(2)
    waiting = next(e for e in map(verified, receiver.requests) if e["type"] == "customer.waiting")
    overview = waiting["data"]["overview"]
    assert (overview["owner"], overview["reason"]) == ("ada", "A dispute")
    assert overview["unansweredSince"] == (await olga.record("handover"))["at"]

    await ada.ok("send-message", content="Anyone?")
    await olga.ok("hand-over", to="human")
    await olga.ok("reply", content="I am here")
    await ada.ok("send-message", content="At last")
    assert verified(await receiver.received(3))["data"]["overview"]["preview"] == "At last"
    assert len({request.headers["webhook-id"] for request in receiver.requests}) == 3


async def test_waiting_outlives_its_node_but_not_an_answer_or_a_deletion(tables, start, receiver):
    webhooks = hooks(receiver.url, events=["customer.waiting"], waiting_after_s=1)
    async with running(tables(webhooks=webhooks)) as first:
        first.gateway.store.take_jobs = lambda *_: asyncio.Event().wait()  # It never gets to them.
        app, olga = await first.connect("backend", "app"), await first.connect("olga", "operator")
        for name in ("answered", "handed-back", "deleted", "waiting"):
            await app.ok("create-conversation", conversation=name, owner="ada")
            await app.ok("hand-over", conversation=name, to="human")
        await olga.ok("reply", conversation="answered", content="I am here")
        await olga.ok("hand-over", conversation="handed-back", to="agent")
        async with first.http("backend", "app") as http:
            (await http.delete("/v1/conversations/deleted")).raise_for_status()
    await start(webhooks=webhooks)
    await receiver.received()
    assert [verified(each)["data"]["conversation"] for each in receiver.requests] == ["waiting"]
