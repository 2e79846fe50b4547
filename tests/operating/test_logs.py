"""Secrets are planted wherever a client, a provider, a tool or the settings can put one."""

import asyncio
import json
import subprocess
import sys

from starlette.responses import Response

from harness.gateway import SECRET, token
from harness.model import Call, HttpError, Say, StreamError
from harness.redis import RedisServer
from harness.tools import WEBHOOK_SECRET, endpoint
from harness.waiting import eventually
from talkway.base import logs

PLANTED = "hunter2"


async def test_the_log_is_json_and_holds_no_text_token_or_key(spawn, model, tmp_path):
    model.reply(Say(PLANTED), Call("blurt", {"text": PLANTED}), Call("post", {"text": PLANTED}))
    model.reply(HttpError(500, body={"error": {"message": PLANTED}}))
    model.reply(Say(PLANTED), StreamError(PLANTED))
    async with endpoint(lambda request: Response(PLANTED, 500)) as failing:
        url = f"{failing.url}?key={PLANTED}"
        with RedisServer(tmp_path, "--requirepass", PLANTED) as redis:
            node = await spawn(
                store=redis.url.replace("//", f"//:{PLANTED}@"),
                server={"log_level": "debug"},
                auth={"jwks_url": url, "issuer": "i", "audience": "a"},
                model={"base_url": model.base_url, "name": "mock", "api_key": PLANTED},
                tools=[
                    {"name": "blurt", "function": "tests.operating.tools:blurt"},
                    {"name": "post", "url": url},
                ],
                webhooks=[{"url": url, "secret": WEBHOOK_SECRET}],
            )
            await talk(node, redis)
            await eventually(lambda: "store_subscription_lost" in node.log.read_text())
        await node.stop()

    text = node.log.read_text()
    events = [json.loads(line) for line in text.splitlines()]
    for secret in (PLANTED, SECRET, WEBHOOK_SECRET, "eyJ"):
        assert secret not in text
    assert {event["event"] for event in events} >= {
        *("listening", "tool_raised", "provider_retry", "run_failed", "webhook_failed"),
        *("jwks_unavailable", "command_failed", "uncaught", "draining"),
    }
    loggers = {event.get("logger") for event in events}
    assert loggers >= {"httpx", "redis", "py.warnings", "asyncio", "uvicorn.error"}
    [failure] = [event["exception"][0] for event in events if event["event"] == "command_failed"]
    assert (failure["type"], "parse_record" in str(failure["frames"])) == ("ValidationError", True)


async def talk(node, redis):
    claims = {"iss": "i", "aud": "a", "name": PLANTED}
    ada = await node.join("ada", **claims)
    assert (await ada.ask(PLANTED))["outcome"] == "failed"
    await eventually(lambda: "webhook_failed" in node.log.read_text())

    await ada.send(f'{{"{PLANTED}')
    await (await node.dial()).send({"type": "hello", "protocol": 1, "token": PLANTED})
    garbled = await node.dial()
    await garbled.socket.send(PLANTED.encode() + b"\xff", text=True)
    await garbled.closed()
    reader, writer = await asyncio.open_connection("127.0.0.1", node.port)
    writer.write(f"{PLANTED} {token('ada')}\r\n\r\n".encode())
    await reader.read()
    writer.close()

    # A damaged record makes exceptions that quote it.
    [entries] = redis.command("KEYS", "*/entries", password=PLANTED)
    redis.command("LSET", entries, 1, f'tag {{"text":"{PLANTED}"}}', password=PLANTED)
    assert await ada.refused("history") == "internal"
    async with node.http("ada", **claims) as http:
        assert (await http.get("/v1/conversations/c/records")).status_code == 500
    redis.kill()


def test_details_are_logged_only_on_request():
    script = (
        "import sys, runpy; configure = runpy.run_path(sys.argv[1])['configure_logs'];"
        "configure(details=sys.argv[2] == 'True'); raise ValueError('hunter' + '2')"
    )
    for details in (False, True):
        command = [sys.executable, "-c", script, logs.__file__, str(details)]
        line = subprocess.run(command, capture_output=True, text=True).stderr
        assert (json.loads(line)["event"], PLANTED in line) == ("crashed", details)
        assert ("log_details" in json.loads(line).get("advice", "")) != details
