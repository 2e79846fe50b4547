"""How a stream ends before its run does, under Talkway's own server and under any other."""

import asyncio
import contextlib

import pytest
import websockets

from harness.gateway import Node, settings_for, token
from harness.model import Hold, Say
from harness.serving import serving
from harness.waiting import eventually
from talkway import Settings, create_app
from talkway_store import Key
from tests.adapters.raw import ENDPOINTS, error_in, events_of, message, request, stream, text_in
from tests.adapters.scenes import claimed, own_agent

everywhere = pytest.mark.parametrize("endpoint", ENDPOINTS)
over_http = pytest.mark.parametrize("endpoint", ENDPOINTS[1:])


def asking(endpoint):
    return request(endpoint, message(endpoint, "Go"))


async def read_to_the_first_token(events):
    while not text_in([await anext(events)]):
        pass


@pytest.fixture(params=["own server", "plain uvicorn"])
async def start_either(request, start, tmp_path, model):
    async def start_plain(**tables):
        app = create_app(Settings.model_validate(settings_for(tmp_path, model, **tables)))
        node = Node()
        node.url, node.gateway = await stack.enter_async_context(serving(app)), app.state.gateway
        stack.callback(node.drop_peers)
        return node

    async with contextlib.AsyncExitStack() as stack:
        yield start if request.param == "own server" else start_plain


@everywhere
async def test_an_expiring_token_ends_the_stream_and_not_the_run(node, model, endpoint):
    model.reply(Say("Half "), hold := Hold(), Say("and whole."))
    ada = await node.join("ada")
    events = await events_of(node.url, endpoint, asking(endpoint), token("ada", lifetime_s=2))
    assert error_in(events[-1]) == "unauthorized: The token has expired."
    hold.release()
    assert (await ada.record("run-ended"))["outcome"] == "completed"


@over_http
async def test_a_draining_node_says_so(start_either, model, endpoint):
    model.reply(Say("Half "), Hold())
    node = await start_either()
    async with stream(node.url, endpoint, asking(endpoint)) as events:
        await read_to_the_first_token(events)
        await node.gateway.drain()
        rest = [event async for event in events]
    assert error_in(rest[-1]) == "disconnected: This node is shutting down."


async def test_a_draining_node_closes_the_socket(node, model):
    model.reply(Say("Half "), Hold())
    async with stream(node.url, "ai-sdk/ws", asking("ai-sdk/ws")) as events:
        await read_to_the_first_token(events)
        await node.gateway.drain()
        with pytest.raises(websockets.ConnectionClosed, match="1012"):
            await anext(events)


@everywhere
async def test_a_deletion_ends_the_stream(node, model, endpoint):
    model.reply(Say("Half "), Hold())
    async with stream(node.url, endpoint, asking(endpoint)) as events, node.http("a", "app") as app:
        await read_to_the_first_token(events)
        (await app.delete("/v1/conversations/c")).raise_for_status()
        assert error_in([event async for event in events][-1]).startswith("deleted")


@over_http
async def test_a_reader_that_stalls_is_cut_off_and_told(start_either, endpoint):
    node = await start_either(limits={"backlog_bytes": 1_200_000}, runs={"max_steps": 200})
    worker = await own_agent(node)
    async with stream(node.url, endpoint, asking(endpoint)) as events:
        claim = await claimed(worker)
        await worker.ok("unsubscribe", channel="conversations/c")
        with node.gateway.hub.holding(Key("", "c")) as live:
            holders = live.holders
            while live.holders == holders:  # `max_steps` bounds it.
                await worker.ok("finish-message", **claim, content="x" * 250_000)
        read = [event async for event in events]
    assert error_in(read[-1]).startswith("disconnected: It read too slowly")
    await worker.ok("end-run", **claim, outcome="completed")


@everywhere
async def test_a_reader_that_leaves_holds_nothing(start_either, model, endpoint):
    model.reply(Say("Half "), hold := Hold())
    node = await start_either()
    async with stream(node.url, endpoint, asking(endpoint)) as events:
        await read_to_the_first_token(events)
        assert len(node.gateway.connections) == 1
    await eventually(lambda: len(node.gateway.connections) == 0)
    hold.release()
    with node.gateway.hub.holding(Key("", "c")) as live:
        await eventually(lambda: live.holders == 1)


async def test_a_quiet_stream_has_comments_also_for_an_http_1_0_proxy(start, model):
    model.reply(Say("Half "), hold := Hold(), Say("and whole."))
    node = await start(server={"heartbeat_s": 0.05})
    await (await node.join("ada")).ok("send-message", content="Go")
    reader, writer = await asyncio.open_connection(*node.url.removeprefix("http://").split(":"))
    head = f"GET /v1/ai-sdk/chat/c/stream HTTP/1.0\r\nAuthorization: Bearer {token('ada')}\r\n\r\n"
    writer.write(head.encode())
    await reader.readuntil(b"\n\n:\n\n")
    hold.release()
    rest = await reader.read()
    writer.close()
    assert rest.endswith(b'"finishReason":"stop"}\n\ndata: [DONE]\n\n')
