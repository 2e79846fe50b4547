"""The connection's own rules, under Talkway's server and under a plain ASGI one."""

import asyncio
import json
import time

import jwt
import pytest

from harness.gateway import SECRET, Node, token
from harness.model import Hold, Say
from harness.serving import serving
from harness.waiting import eventually
from talkway import Settings, create_app


@pytest.fixture(params=["direct", "asgi"])
async def start(request, start, tables):
    if request.param == "direct":
        yield start
        return
    servers, nodes = [], []

    async def start_plain(**more):
        app = create_app(Settings.model_validate(tables(**more)))
        servers.append(serving(app, ws_per_message_deflate=False))
        nodes.append(node := Node())
        node.url, node.gateway = await servers[-1].__aenter__(), app.state.gateway
        return node

    yield start_plain
    for server, node in zip(servers, nodes, strict=True):
        node.drop_peers()
        await server.__aexit__(None, None, None)


def signed(secret=SECRET, algorithm="HS256", **changes):
    claims = {"sub": "ada", "role": "user", "exp": time.time() + 3600} | changes
    return jwt.encode({k: v for k, v in claims.items() if v is not None}, secret, algorithm)


async def test_a_welcome_names_the_actor_and_the_limits(node):
    welcome = await (await node.dial()).hello(token("ada", name="Ada"))
    assert welcome["actor"] == {"id": "ada", "role": "user", "name": "Ada"}
    assert (welcome["heartbeatS"], welcome["limits"]["frameBytes"]) == (20, 1024 * 1024)


async def test_commands_may_follow_hello_at_once(node):
    ada = await node.dial()
    await ada.send({"type": "hello", "protocol": 1, "token": token("ada")})
    assert (await ada.ok("append-message", content="Hi"))["seq"] == 2


async def test_a_bad_token_closes_with_4401(node):
    for bad in [
        "",
        "not a token",
        "é.é.é",
        signed(secret="another secret, also of 32 bytes or more"),
        signed(secret=None, algorithm="none"),
        signed(exp=time.time() - 1),
        signed(exp=None),
        signed(sub=None),
        signed(sub="tw_agent", role="agent"),
        signed(sub="a\0b"),
        signed(role="system"),
        signed(conversations={"c": True}),
    ]:
        peer = await node.dial()
        await peer.send({"type": "hello", "protocol": 1, "token": bad})
        assert (await peer.closed(), peer.frames) == (4401, []), bad


async def test_anything_but_a_good_hello_closes_with_4400(start):
    node = await start()
    for first in [
        "{",
        "[]",
        {"type": "subscribe", "id": "a", "channel": "inbox"},
        {"protocol": 1, "token": token("ada")},
        {"type": "hello", "protocol": 2, "token": token("ada")},
        {"type": "hello", "protocol": 1, "token": token("ada"), "é" * 500: 1},
    ]:
        peer = await node.dial()
        await peer.send(first)
        assert await peer.closed() == 4400
    assert await (await (await start(limits={"hello_s": 0.05})).dial()).closed() == 4400


async def test_a_quiet_socket_gets_heartbeats(start):
    ada = await (await start(server={"heartbeat_s": 0.05})).connect("ada")
    await ada.until(lambda: len(ada.of_type("heartbeat")) >= 3)


async def test_a_token_that_expires_ends_the_socket_and_not_the_run(node, model):
    model.reply(Say("Half "), hold := Hold(), Say("and whole."))
    ada = await node.join("ada")
    await ada.ok("send-message", content="Go")
    await ada.ok("refresh", token=signed(exp=time.time() + 2))
    assert await ada.closed() == 4401
    hold.release()
    assert (await (await node.join("ada")).record("run-ended"))["outcome"] == "completed"


async def test_a_refresh_keeps_a_socket_past_its_first_token(node):
    ada, witness = await node.connect("ada"), await node.connect("ada")
    short = signed(exp=time.time() + 2)
    await ada.ok("refresh", token=short)
    await witness.ok("refresh", token=short)
    assert "expiresAt" in await ada.ok("refresh", token=token("ada"))
    await witness.closed()
    assert await ada.refused("refresh", token=token("bob")) == "forbidden"
    assert await ada.refused("refresh", token="bad") == "unauthorized"
    await ada.ok("append-message", content="Still here")


def message(**fields):
    base = {"type": "send-message", "id": "m", "conversation": "c", "content": "Hi"}
    return json.dumps(base | fields)


MALFORMED = [
    ("{", None, "JSON"),
    ("[]", None, "object"),
    ("[" * 100_000, None, "JSON"),
    ('{"id": "m"}', "m", "type is required"),
    (message(type="launch"), "m", "type must be one of"),
    (message(colour="red"), "m", "colour: unknown field"),
    (message(content=[{"type": "text", "text": "x", "role": "system"}]), "m", "role: unknown"),
    (message(content=[{"type": "reasoning", "text": "x"}]), "m", "content"),
    (message(content=" "), "m", "needs text"),
    (message(content=7), "m", "content"),
    (message(content="\ud800"), "m", "Unicode"),
    (message(content="a\0b"), "m", "NUL"),
    (message(context={"a\0": 1}), "m", "NUL"),
    (message(context={"n": float("nan")}), "m", "JSON"),
    (message(context={"n": 1}).replace("1}", "1e999}"), "m", "JSON"),
    (message(context={"n": json.loads("[" * 70 + "]" * 70)}), "m", "nest 64"),
    (message(conversation="a/b"), "m", "conversation"),
    (message(conversation="c\n"), "m", "conversation"),
    (message(id="tw_1"), "tw_1", "tw_"),
    (message(id=1), None, "id"),
    (message(causes=[f"r{n}" for n in range(17)]), "m", "causes"),
    ('{"type":"history","id":"m","conversation":"c","limit":"5"}', "m", "limit"),
    ('{"type":"subscribe","id":"m","channel":"nowhere"}', "m", "channel"),
]


async def test_a_malformed_command_gets_its_cause_and_stores_nothing(node):
    ada = await node.join("ada")
    for text, command_id, cause in MALFORMED:
        start = len(ada.frames)
        await ada.send(text)
        error = await ada.frame("error", start=start)
        assert (error["id"], error["code"], error["retryable"]) == (command_id, "invalid", False)
        assert cause in error["message"], (text[:200], error)
    assert ada.records() == []
    assert (await ada.ask("Hi", id="m"))["outcome"] == "completed"


async def test_a_frame_past_the_limit_closes_with_1009(node):
    ada = await node.join("ada")
    await ada.send(message().ljust(1024 * 1024))
    await ada.record("run-ended")
    await ada.send(message().ljust(1024 * 1024 + 1))
    assert await ada.closed() == 1009


async def fill(peer, megabytes):
    for _ in range(megabytes * 5):
        await peer.ok("append-message", content="x" * 200_000)


async def test_a_client_that_stops_reading_is_closed_and_nobody_waits(node):
    stalled, vanished, ada = [await node.join("ada") for _ in range(3)]
    stalled.socket.transport.pause_reading()
    vanished.drop()
    await fill(ada, 20)
    assert len(ada.records("user-message")) == 100
    stalled.socket.transport.resume_reading()
    assert await stalled.closed() == 4008

    back = await node.join("ada", after=stalled.cursor)
    assert stalled.records() + back.records() == ada.records()


async def test_a_replay_that_stalls_is_given_up(start):
    node = await start(limits={"stall_s": 0.2})
    ada, stalled = await node.join("ada"), await node.connect("ada")
    empty = ada.cursor
    ada.drop()
    await fill(await node.connect("ada"), 20)
    stalled.socket.transport.pause_reading()
    await stalled.post("subscribe", channel="conversations/c", after=empty)
    await eventually(lambda: len(node.gateway.connections) == 1)
    stalled.socket.transport.resume_reading()
    assert await stalled.closed() in (4008, 1006)
    assert not stalled.of_type("synced")


async def test_a_drain_closes_sockets_with_1012_and_takes_no_new_ones(node):
    peers = [await node.join("ada") for _ in range(3)]
    await node.gateway.drain()
    peers.append(await node.dial())
    assert await asyncio.gather(*(peer.closed() for peer in peers)) == [1012] * 4
