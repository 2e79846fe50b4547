"""The guides' code runs, and their tables name what exists."""

import ast
import inspect
import json
import re

import pytest

from examples.tools_python import refund
from harness.gateway import SECRET, Node, running, settings_for
from harness.model import DEFAULT_ANSWER, Call
from harness.serving import serving
from talkway_client import Client, LiveConversation, Run
from talkway_client.channels import Compactions, Inbox, Presence
from tests.examples.programs import ROOT


def page(name):
    return (ROOT / "docs" / name).read_text()


def blocks(name, language):
    found = re.findall(rf"```{language}\n(.*?)```", page(name), re.DOTALL)
    assert found
    return found


def test_the_other_code_is_quoted_from_examples_that_are_tested():
    sources = "".join(path.read_text() for path in (ROOT / "examples").glob("*.py"))
    quoted = blocks("tools.md", "python") + blocks("agents.md", "python")
    assert [block for block in quoted if block not in sources and "create_app" not in block] == []


async def test_the_app_built_by_hand_gates_its_function_and_takes_the_decision_shown(
    monkeypatch, tmp_path, model
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "talkway.toml").write_text(
        f'auth.secret = "{SECRET}"\nserver.drain_s = 0.1\n'
        f'model = {{ base_url = "{model.base_url}", name = "mock" }}'
    )
    [code] = [block for block in blocks("tools.md", "python") if "create_app" in block]
    exec(code, names := {"refund": refund})
    decision, _ = map(json.loads, blocks("tools.md", "json"))

    model.reply(*(Call("refund", {"order": "ada-1", "euros": euros}) for euros in (5, 500)))
    node = Node()
    async with serving(names["app"]) as node.url, node.http("olga", "operator") as http:
        ada = await node.join("ada", conversation=decision["conversation"])
        await ada.ok("send-message", content="Refund me")
        decision["wait"] = (await ada.record("wait"))["id"]
        assert (await http.post("/v1/commands", json=decision)).json()["closed"]
        await ada.record("run-ended")
        node.drop_peers()
    small, large = model.prompts[-1].messages[-2:]
    assert (json.loads(small.text)["refunded"], decision["reason"] in large.text) == ("5", True)


async def test_the_clients_first_program_prints_an_answer(tmp_path, model):
    code, *_ = blocks("python-client.md", "python")
    printed = []
    async with running(settings_for(tmp_path, model)) as node:
        code = code.replace("http://127.0.0.1:8000", node.url)
        names = {"token": node.token("ada"), "print": lambda text, end: printed.append(text)}
        await eval(compile(code, "guide", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
    assert "".join(printed) == DEFAULT_ANSWER


@pytest.mark.parametrize(
    ("name", "classes"),
    [
        ("python-client.md", [LiveConversation, Client, Compactions, Presence, Inbox]),
        ("agents.md", [Run]),
    ],
)
def test_each_method_in_a_table_exists_with_the_keywords_shown(name, classes):
    rows = "\n".join(line for line in page(name).splitlines() if line.startswith("|"))
    shown = re.findall(r"[` .]([a-z_]+)\(([^`]*)\)`", rows)
    assert len(shown) > 10
    for method, arguments in shown:
        if method not in ("condition", "records"):
            owner = next(each for each in classes if hasattr(each, method))
            parameters = inspect.signature(getattr(owner, method)).parameters
            assert set(re.findall(r"(\w+)=", arguments)) <= set(parameters), method
