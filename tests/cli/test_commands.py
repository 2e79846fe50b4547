"""`talkway demo`, `serve` and `token`, run as their users run them."""

import contextlib
import json
import re
import socket
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from harness.gateway import SECRET, Node, running, settings_for
from harness.peer import text_of
from harness.redis import RedisServer
from harness.waiting import free_port
from tests.examples.programs import links_of, program

TALKWAY = [sys.executable, "-m", "talkway"]
AUTH = f'[auth]\nsecret = "{SECRET}"\n'
PROVIDER = '[auth]\njwks_url = "http://127.0.0.1:{free}"\nissuer = "i"\naudience = "a"'


def talkway(directory, *arguments):
    return subprocess.run(
        [*TALKWAY, *arguments], cwd=directory, capture_output=True, text=True, timeout=60
    )


def test_the_version_needs_no_settings(tmp_path):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    printed = talkway(tmp_path, "--version")
    assert (printed.returncode, printed.stdout) == (0, f"talkway {project['version']}\n")


async def test_a_printed_token_opens_a_socket(tmp_path):
    (tmp_path / "own.toml").write_text(AUTH)
    printed = talkway(tmp_path, "token", "--config", "own.toml", "--sub", "o", "--role", "Operator")
    async with running(settings_for(tmp_path)) as node:
        welcome = await (await node.dial()).hello(printed.stdout.strip())
    assert welcome["actor"] == {"id": "o", "role": "operator"}


def test_a_warning_stays_out_of_the_printed_token(tmp_path, monkeypatch):
    monkeypatch.setenv("TALKWAY_STOER", "hunter2")
    (tmp_path / "talkway.toml").write_text(AUTH)
    printed = talkway(tmp_path, "token", "--sub", "w", "--role", "agent")
    assert re.fullmatch(r"[\w.-]+\n", printed.stdout)
    assert json.loads(printed.stderr)["did_you_mean"] == "TALKWAY_STORE"


@pytest.mark.parametrize(
    ("settings", "arguments", "cause"),
    [
        ("", "serve", "auth"),
        (AUTH, "serve --config missing.toml", "missing.toml: No such file"),
        ('store = "redis://:hunter2@127.0.0.1:{free}"\n' + AUTH, "serve --port 0", "127.0.0.1:"),
        (AUTH, "serve --port {taken}", "can't listen on 127.0.0.1:"),
        (AUTH + '[[tools]]\nname = "t"\nfunction = "no:such"', "serve --port 0", "no:such"),
        (AUTH, "token --sub o --role boss", "role"),
        (PROVIDER, "token --sub w --role agent", "TALKWAY_AUTH__SECRET"),
        (AUTH + "[modle]", "check", "modle: unknown field"),
        ("", "demo --model m", "--base-url"),
        (AUTH, "export all.jsonl", "no store at"),
        (AUTH, "erase --owner ada --yes", "no store at"),
        (AUTH, "context c", "no store at"),
    ],
)
def test_a_bad_setup_gives_one_line_and_a_failure(tmp_path, settings, arguments, cause):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ports = {"free": free_port(), "taken": taken.getsockname()[1]}
        (tmp_path / "talkway.toml").write_text(settings.format(**ports))
        result = talkway(tmp_path, *arguments.format(**ports).split())
    [line] = result.stderr.splitlines()
    assert (result.returncode, cause in line, "hunter2" in line) == (1, True, False), line


@contextlib.asynccontextmanager
async def demo(*arguments):
    """A running demo's customer and operator, who have joined by the links that it printed."""
    async with program("-m", "talkway", "demo", "--port", "0", *arguments) as process:
        node, links = Node(), await links_of(process)
        node.url = links[0].partition("/chat")[0]
        peers = [await node.dial(), await node.dial()]
        for peer, link in zip(peers, links, strict=False):
            await peer.hello(re.search("#token=([^&]+)", link)[1])
            await peer.join("demo")
        yield peers
        node.drop_peers()
        process.terminate()
        assert await process.wait() == 0


async def test_the_demo_answers_from_a_script_and_gates_its_tool():
    async with demo() as (ada, olga):
        await ada.ok("send-message", content="Please roll back billing")
        await olga.ok("resume", wait=(await olga.record("wait"))["id"], decision="approve")
        await ada.record("run-ended")
    assert '"billing"' in ada.records("tool-result", status="ok")[0]["resultJson"]
    assert ["Scripted" in text_of(m) for m in ada.records("assistant-message")] == [True, True]


async def test_the_demo_keeps_its_conversation_in_redis_apart_from_a_deployment(tmp_path):
    with RedisServer(tmp_path) as redis:
        async with demo("--store", redis.url) as (ada, _):
            await ada.ok("append-message", content="Remember me")
        async with demo("--store", redis.url) as (ada, _):
            assert [text_of(each) for each in ada.records("user-message")] == ["Remember me"]
        assert [key for key in redis.command("KEYS", "*") if b"talkway-demo" not in key] == []
