"""Each case sets a scene up, and returns the load to be measured."""

import asyncio
import base64
import json
import secrets
from collections.abc import Awaitable, Callable
from itertools import count
from typing import Any

from harness.gateway import token
from harness.model import Call, Hold, Prompt
from loadtests import rig
from loadtests.neighbours.scene import LOAD_S, Load, Scene, at_a_rate, repeating
from loadtests.sockets import Socket
from talkway.config.limits import MIB

SLOTS = 100
"""`runs.max_concurrent`"""

_Case = Callable[[Scene], Awaitable[Load]]
CASES: dict[str, _Case] = {}


def _case(set_up: _Case) -> _Case:
    CASES[set_up.__name__.replace("_", "-")] = set_up
    return set_up


def _json(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()


def _command(kind: str, **fields: Any) -> bytes:
    return _json({"type": kind, "id": secrets.token_hex(8), "conversation": "c", **fields})


# Questions


async def _answering(scene: Scene, schema: dict[str, Any], value: object) -> Load:
    shop, agent = await scene.connect("app"), await scene.connect("agent")
    await rig.call(shop, "create-conversation", conversation="c", owner="mallory", agent="own")
    user = await scene.connect()
    run = (await rig.call(user, "send-message", conversation="c", content="Ask me"))["run"]
    claim = (await rig.call(agent, "claim-run", conversation="c", run=run))["claim"]
    question = {"reason": "input", "prompt": "?", "roles": ["user"], "schema": schema}

    async def answer() -> None:
        wait = (await rig.call(agent, "open-wait", conversation="c", claim=claim, **question))[
            "wait"
        ]
        frame = _command("resume", wait=wait, decision="answer", value=value)
        await scene.exchange(user, frame, "ack", "error")
        await asyncio.sleep(0.1)  # Refused answers leave their waits open, and 64 may be.

    return repeating(answer)


@_case
async def unique_items(scene: Scene) -> Load:
    schema = {"type": "array", "uniqueItems": True}
    return await _answering(scene, schema, [{"n": number} for number in range(4000)])


@_case
async def pattern(scene: Scene) -> Load:
    schema = {"type": "string", "pattern": "^([A-Za-z]+ ?)+$"}
    return await _answering(scene, schema, "Wolfeschlegelsteinhausen Jr.")


# Uploads


def _message(*parts: dict[str, Any], role: str = "user") -> dict[str, Any]:
    return {"id": secrets.token_hex(8), "role": role, "parts": parts}


def _chat(*messages: dict[str, Any], **fields: Any) -> bytes:
    return _json({"id": "c", "messages": messages, **fields})


def _posting(scene: Scene, path: str, body: bytes, **options: str) -> Load:
    return repeating(lambda: scene.request(path, body, **options))


def _attaching(scene: Scene, url: str) -> Load:
    file = {"type": "file", "mediaType": "application/octet-stream", "url": url}
    return _posting(scene, "/v1/ai-sdk/chat", _chat(_message(file)))


@_case
async def percent_encoded(scene: Scene) -> Load:
    return _attaching(scene, "data:," + "%41" * 9_000_000)


@_case
async def base64_file(scene: Scene) -> Load:
    return _attaching(scene, "data:;base64," + base64.b64encode(bytes(20 * MIB)).decode())


@_case
async def punycode(scene: Scene) -> Load:
    body, scene.at_once = b"a" * 500_000 + b"-" + b"9a" * 250_000, 6
    path, media_type = "/v1/conversations/c/files?name=a.txt", "text/plain; charset=punycode"
    upload = _posting(scene, path, body, media_type=media_type)

    async def upload_all() -> None:
        await asyncio.gather(*(upload() for _ in range(scene.at_once)))

    return upload_all


@_case
async def full_redis(scene: Scene) -> Load:
    scene.redis.command("CONFIG", "SET", "maxmemory", 128 * MIB)
    numbers = count()

    async def upload_until_refused() -> None:
        # Ever smaller, to leave no room at all.
        for size in (8 * MIB, MIB // 2, MIB // 32, MIB // 512):
            for _ in range(45):
                path = f"/v1/conversations/new{next(numbers)}/files?name=a.bin"
                if (
                    await scene.request(path, bytes(size), media_type="application/octet-stream")
                    != 200
                ):
                    break
        await asyncio.sleep(0.5)

    return upload_until_refused


# Runs


@_case
async def run_slots(scene: Scene) -> Load:
    def hold_the_long_ones(prompt: Prompt) -> Hold | None:
        return Hold() if "Take long" in prompt.messages[-1].text else None

    scene.model.respond(hold_the_long_ones)
    user = await scene.connect()

    async def send() -> None:
        for number in range(190):
            await rig.call(user, "send-message", conversation=f"c{number}", content="Take long")
        await asyncio.sleep(LOAD_S)

    return send


# Reads


@_case
async def transcripts(scene: Scene) -> Load:
    await scene.fill(10_000)
    return at_a_rate(30, lambda: scene.request("/v1/conversations/c/transcript"))


@_case
async def ai_sdk_history(scene: Scene) -> Load:
    await scene.fill(2000)
    return at_a_rate(30, lambda: scene.request("/v1/ai-sdk/chat/c/messages"))


@_case
async def dense_records(scene: Scene) -> Load:
    await scene.fill(20, context={"a": [[]] * 32_000})
    return repeating(lambda: scene.request("/v1/conversations/c/transcript", role="operator"))


@_case
async def replays(scene: Scene) -> Load:
    user = await scene.connect()
    rig.post(user, "subscribe", channel="conversations/c")
    start = (await user.expect("synced"))["cursor"]
    await rig.call(user, "unsubscribe", channel="conversations/c")
    await scene.fill(5000)
    frame = _json({"type": "subscribe", "id": "s", "channel": "conversations/c", "after": start})
    user.recorded = []

    async def replay() -> None:
        user.send(frame)

    return at_a_rate(10, replay)


@_case
async def markdown(scene: Scene) -> Load:
    answer = "- **One** [link](https://example.com) and `code`\n" * 100
    return _posting(scene, "/web/markdown", _json({"texts": [answer] * 40}))


@_case
async def deep_arguments(scene: Scene) -> Load:
    scene.model.reply(Call("anything", '{"a":%s}' % ("[" * 254 + "]" * 254)))
    await scene.request("/v1/ai-sdk/chat", _chat(_message({"type": "text", "text": "Go"})))
    return repeating(lambda: scene.request("/v1/ai-sdk/chat/c/messages", role="operator"))


# Bodies and frames at their limits


@_case
async def long_history(scene: Scene) -> Load:
    old = (_message({"type": "text", "text": "😀" + "word " * 100}) for _ in range(55_000))
    return _posting(scene, "/v1/ai-sdk/chat", _chat(*old))


@_case
async def long_text(scene: Scene) -> Load:
    message = {"id": "m", "role": "user", "content": "😀" + "word\n" * 5_500_000}
    return _posting(
        scene, "/v1/ag-ui", _json({"threadId": "c", "runId": "r", "messages": [message]})
    )


@_case
async def many_values(scene: Scene) -> Load:
    old = _message({"type": "data-x", "data": [[]] * 240_000}, role="assistant")
    return _posting(scene, "/v1/ai-sdk/chat", _chat(old, _message({"type": "text", "text": "Go"})))


@_case
async def ai_sdk_frame(scene: Scene) -> Load:
    socket = await Socket.connect(f"{scene.node.url}/v1/ai-sdk/ws")
    old = _message({"type": "file", "url": "data:;base64," + "A" * 31 * MIB})
    headers = {"Authorization": f"Bearer {token('mallory')}"}
    new = _message({"type": "text", "text": "😀"})
    frame = _chat(old, new, type="send", requestId="r", headers=headers)
    return repeating(lambda: scene.exchange(socket, frame, "end", "error"))


@_case
async def dense_commands(scene: Scene) -> Load:
    user, context = await scene.connect(), {"a": [[]] * 32_000}

    def send() -> Awaitable[None]:
        frame = _command("append-message", content="x", context=context)
        return scene.exchange(user, frame, "ack", "error")

    return repeating(send)


@_case
async def refused_frames(scene: Scene) -> Load:
    user, frame = await scene.connect(), _command("history", before=[[]] * 340_000)
    return repeating(lambda: scene.exchange(user, frame, "error"))


@_case
async def large_result(scene: Scene) -> Load:
    shop, agent = await scene.connect("app"), await scene.connect("agent")
    await rig.call(shop, "create-conversation", conversation="c", agent="own")
    run = (await rig.call(shop, "send-message", conversation="c", content="Go"))["run"]
    claim = (await rig.call(agent, "claim-run", conversation="c", run=run))["claim"]
    place, calls = {"conversation": "c", "claim": claim}, [{"name": "read", "argumentsJson": "{}"}]
    [call] = (await rig.call(agent, "finish-message", calls=calls, **place))["calls"]
    await rig.call(agent, "start-tool", call=call["id"], **place)
    result = json.dumps([{"row": number, "text": "word " * 20} for number in range(230_000)])
    body = _command("report-result", claim=claim, call=call["id"], status="ok", resultJson=result)

    async def report() -> None:
        await scene.request("/v1/commands", body, role="agent")
        await asyncio.sleep(1)

    return report


@_case
async def downloads(scene: Scene) -> Load:
    async with scene.node.http("mallory") as http:
        stored = await http.post("/v1/conversations/c/files?name=a.bin", content=bytes(20 * MIB))
    path = f"/v1/conversations/c/files/{stored.json()['fileId']}"
    return repeating(lambda: scene.request(path))
