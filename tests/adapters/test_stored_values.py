"""Whatever an agent or a person stored, every way of reading it gives strict JSON."""

import io
import json

import pytest

from harness.gateway import token
from harness.peer import strict_json
from talkway.conversation.actor import Actor
from talkway.data.exporting import export
from talkway.hub import NoOutlet
from talkway_protocol.commands import FinishMessage
from talkway_protocol.errors import TalkwayError
from tests.adapters.raw import ENDPOINTS, events_of, message, request, stream
from tests.adapters.scenes import claimed, own_agent

OLGA = token("olga", "operator")


def nested(depth):
    return '{"a":%s}' % ("[" * (depth - 1) + "]" * (depth - 1))


AS_JSON = [
    nested(199),
    '{\r\n  "a": "b\\n"\n}',
    '{"a":%s}' % ("9" * 300),
    '{"a":"\\u0000"}',
    "null",
]
AS_TEXT = [
    *map(nested, [254, 1000, 100_000]),
    *(f'{{"a":{value}}}' for value in ["NaN", "-Infinity", "9" * 5000, '"\\ud800"', '"\n"']),
    '{"a":',
]
VALUES = [json.loads(nested(60)), 10**300, -(2**63) - 1, 1e308, None, "😀"]


async def store_them(worker):
    """Each text as arguments, and as a result if the hub takes it."""
    claim = await claimed(worker)
    calls = [{"name": "any", "argumentsJson": text} for text in AS_JSON + AS_TEXT]
    content = [{"type": "data", "data": value} for value in VALUES]
    usage = {"promptTokens": 10**30}
    await worker.ok("finish-message", **claim, content=content, calls=calls, usage=usage)
    for text in AS_JSON + AS_TEXT:
        calls = [{"name": "any", "argumentsJson": "{}"}] * 2
        opened = (await worker.ok("finish-message", **claim, calls=calls))["calls"]
        for call, status in zip(opened, ["ok", "error"], strict=True):
            await worker.ok("start-tool", **claim, call=call["id"])
            await worker.call(
                "report-result", **claim, call=call["id"], status=status, resultJson=text
            )
    await worker.ok("end-run", **claim, outcome="completed")


@pytest.mark.parametrize("endpoint", ENDPOINTS)
async def test_a_stream_tells_of_every_call(node, endpoint):
    worker = await own_agent(node)
    body = request(endpoint, message(endpoint, "Go"))
    async with stream(node.url, endpoint, body, OLGA) as streamed:
        await store_them(worker)
        events = [event async for event in streamed]

    assert events[-1]["type"] in ("finish", "RUN_FINISHED")
    assert strict_json(json.dumps(events))
    if endpoint == "ag-ui":
        told, expected = [e["delta"] for e in events if "delta" in e], AS_JSON + AS_TEXT
    else:
        told = [e["input"] for e in events if "input" in e]
        expected = [*map(json.loads, AS_JSON), *AS_TEXT]
    assert told[: len(expected)] == expected


async def test_histories_and_exports_open_and_a_client_can_send_its_history_back(node):
    worker = await own_agent(node)
    await (await node.join("ada")).ok("send-message", content="Go", context={"a": VALUES})
    await store_them(worker)

    async with node.http("olga", "operator") as http:
        paths = ["ai-sdk/chat/c/messages", "conversations/c/transcript", "conversations/c/records"]
        history, *_ = [
            strict_json((await http.get(f"/v1/{p}")).raise_for_status().text) for p in paths
        ]
    parts, expected = history["messages"][1]["parts"], [*map(json.loads, AS_JSON), *AS_TEXT]
    assert [part["input"] for part in parts if "input" in part][: len(expected)] == expected
    assert [part["data"] for part in parts if "data" in part] == VALUES

    assert (await events_of(node.url, "ag-ui", request("ag-ui"), OLGA))[-1][
        "type"
    ] == "RUN_FINISHED"
    assert await export(node.gateway.store, io.BytesIO()) == 1
    body = request("ai-sdk/chat", *history["messages"], message("ai-sdk/chat", "More"))
    async with stream(node.url, "ai-sdk/chat", body, OLGA) as events:
        assert (await anext(events))["type"] == "start"


async def test_arguments_that_were_shown_as_text_can_be_approved(start):
    node = await start(tools=[{"name": "pay", "approval": {"roles": ["user"]}}], model=None)
    worker, ada = await node.join("worker", "agent"), await node.join("ada")
    await ada.ok("send-message", content="Go")
    calls = [{"name": "pay", "argumentsJson": nested(254)}]
    await worker.ok("finish-message", **await claimed(worker), calls=calls)
    messages = (await node.get("/v1/ai-sdk/chat/c/messages", "ada", "user"))["messages"]
    part = messages[-1]["parts"][-1]
    part |= {"state": "approval-responded", "approval": part["approval"] | {"approved": True}}

    async with stream(node.url, "ai-sdk/chat", request("ai-sdk/chat", *messages)):
        assert (await ada.record("resume"))["decision"] == "approve"


async def test_a_record_that_could_not_be_read_again_is_not_stored(node):
    worker, ada = await own_agent(node), await node.join("ada")
    await ada.ok("send-message", content="Go")
    claim = await claimed(worker)
    # As the built-in agent would, with what a provider sent: no decoder has seen it.
    session = node.gateway.hub.session(Actor(id="worker", role="agent"), NoOutlet())
    state = json.loads(nested(220))
    with pytest.raises(TalkwayError, match="couldn't be read again"):
        await session.call(FinishMessage(id="m", conversation="c", provider_state=state, **claim))
    assert (await node.records())[-1]["kind"] == "run-claimed"
