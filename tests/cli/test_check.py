"""`talkway check`, run as its users run it."""

import asyncio
import os
import re
import sys

import pytest
from starlette.responses import JSONResponse

from harness.gateway import SECRET, environment_of, running, settings_for
from harness.model import APIS, Call, Hold, HttpError, Length, Say, Think
from harness.serving import serving
from harness.tools import endpoint
from harness.waiting import free_port
from tests.operating.test_tokens import TRUST, published
from tests.tools import mcp_server

MCP = {"name": "sums", "command": [sys.executable, mcp_server.__file__], "allow": ["add"]}


async def check(tables, *arguments):
    """The exit code, each line's status by its subject, and all that was printed."""
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "talkway", "check", *arguments),
        env=os.environ | environment_of(tables),
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    printed = (await process.communicate())[0].decode()
    lines = [re.match(r"(ok|warn|FAIL) +(.+?): ", line) for line in printed.splitlines()]
    assert all(lines), printed
    return process.returncode, {line[2]: line[1] for line in lines}, printed


def keys_at(document):
    return serving(JSONResponse(document), interface="asgi3", lifespan="off")


async def test_a_good_setup_passes_with_the_real_tools_and_runs_none(tmp_path, model):
    model.reply(Call("refund"))
    async with endpoint() as tool, keys_at({"keys": [published("RS256")]}) as jwks_url:
        tables = settings_for(
            tmp_path,
            model,
            auth={"jwks_url": jwks_url, **TRUST},
            agent={"instructions": "Be brief."},
            summarizer={"name": "small"},
            tools=[{"name": "refund", "url": tool.url}],
            mcp_servers=[MCP],
        )
        code, lines, printed = await check(tables)
    subjects = ["store", "secret", "jwks_url", "mcp sums", "tools", "model", "summarizer"]
    assert (code, lines) == (0, dict.fromkeys(subjects, "ok")), printed
    answer, summary = sorted(model.requests, key=lambda body: body["model"])
    assert [each["function"]["name"] for each in answer["tools"]] == ["refund", "add"]
    assert answer["messages"][0]["content"] == "Be brief."
    assert "nextStep" in str(summary["response_format"])
    assert (tool.requests, list(tmp_path.iterdir())) == ([], [])


@pytest.mark.parametrize("api", APIS)
async def test_it_changes_nothing_beside_a_running_gateway(tmp_path, model, api):
    tables = settings_for(tmp_path, model)
    tables["model"]["api"] = api
    async with running(tables) as node:
        ada = await node.join("ada")
        await ada.ok("append-message", content="Before")
        before = await node.get("/v1/conversations")
        assert (await check(tables))[0] == 0
        assert await node.get("/v1/conversations") == before
        await ada.ok("append-message", content="After")


async def test_every_failure_gets_its_line_with_no_retry_and_no_secret(tmp_path, model):
    words = f"Quota of key-hunter2 is used up.\n\x1b[2J Also {SECRET} and pass-hunter2."
    model.reply(HttpError(429, {"retry-after": "50"}, words))
    model.reply(Say("A fine chat."), json=True)
    nowhere = f"127.0.0.1:{free_port()}"
    async with keys_at({"keys": []}) as jwks_url:
        tables = settings_for(
            tmp_path,
            model,
            store=f"redis://:pass-hunter2@{nowhere}",
            auth={"jwks_url": jwks_url, **TRUST},
            tools=[{"name": "t", "function": "no:such"}],
            mcp_servers=[{"name": "down", "url": f"http://{nowhere}/?key=url-hunter2"}, MCP],
        )
        tables["model"]["api_key"] = "key-hunter2"
        code, lines, printed = await check(tables)
    passed = [subject for subject, status in lines.items() if status != "FAIL"]
    assert (code, len(lines), passed) == (1, 8, ["secret", "mcp sums"])
    assert "Quota of *** is used up." in printed
    assert [text for text in ("hunter2", SECRET, "\x1b") if text in printed] == []
    assert len(model.requests) == 2


async def test_what_hangs_fails_in_time_and_the_rest_is_still_tried(tmp_path, model):
    model.reply(Hold(), json=True)
    mute = {"name": "mute", "command": [sys.executable, "-c", "import sys; sys.stdin.read()"]}
    tables = settings_for(tmp_path, model, mcp_servers=[mute])
    code, lines, printed = await check(tables, "--timeout-s", "3")
    assert (code, lines["mcp mute"], lines["summarizer"]) == (1, "FAIL", "FAIL")
    # On a busy machine, the store's check can run out too while the MCP package loads.
    too_slow = set(re.findall(r"FAIL +(.+?): .*--timeout-s", printed))
    assert (lines["model"], too_slow - {"store"}) == ("ok", {"mcp mute", "summarizer"})


async def test_a_missing_folder_wrong_keys_and_an_empty_answer_fail(tmp_path, model):
    model.reply(Think("Hm."), Length())
    async with keys_at({"kid": "-----BEGIN CERTIFICATE-----"}) as jwks_url:
        tables = settings_for(tmp_path / "missing", model, auth={"jwks_url": jwks_url, **TRUST})
        code, lines, printed = await check(tables)
    assert (code, {lines[name] for name in ("store", "jwks_url", "model")}) == (1, {"FAIL"})
    assert "not a JSON Web Key Set" in printed
    assert "max_output_tokens" in printed


async def test_a_redis_is_not_set_up_by_a_check_and_its_risks_are_no_failure(tmp_path, own_redis):
    tables = settings_for(tmp_path, store=own_redis.url)
    assert (await check(tables))[:2] == (0, {"store": "ok", "secret": "ok"})
    assert own_redis.command("KEYS", "*") == []
    own_redis.command("CONFIG", "SET", "appendonly", "no")
    async with running(tables):
        assert (await check(tables))[:2] == (0, {"store": "warn", "secret": "ok"})


async def test_settings_under_which_every_run_would_fail_do_not_pass(tmp_path, model):
    code, _, printed = await check(settings_for(tmp_path, model, model={"context_window": 1000}))
    assert (code, "Raise model.context_window" in printed) == (1, True)
    model.hosted, hosted = False, {"api": "responses", "hosted_compaction": True}
    tables = settings_for(tmp_path, model, model=hosted, context={"method": "hosted-inline"})
    code, _, printed = await check(tables)
    assert (code, "no hosted compaction" in printed) == (1, True)


async def test_each_agent_and_hook_is_tried_and_a_bad_one_named(tmp_path, model):
    async with endpoint(lambda request: {}) as good, endpoint(lambda request: {"ok": 1}) as bad:
        tables = settings_for(
            tmp_path,
            model,
            models={"small": {"name": "cheap"}},
            agents={"billing": {"model": "small", "tools": ["refnud"]}, "own": {"external": True}},
            hooks=[{"on": "answer", "url": good.url}, {"on": "user-message", "url": bad.url}],
        )
        code, lines, printed = await check(tables)
    assert code == 1
    assert [name for name, status in lines.items() if status == "FAIL"] == ["tools", "hooks.1"]
    assert (lines["agent billing"], lines["hooks.0"], "agent own" in lines) == ("ok", "ok", False)
    assert "agents.billing.tools: there is no tool refnud" in printed
    assert "bad reply: ok: unknown field" in printed
