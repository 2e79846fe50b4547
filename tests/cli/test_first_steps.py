"""The commands in a new project: its own modules, few variables, and no model yet."""

import json
import tomllib
from importlib.metadata import requires

import pytest
from packaging.requirements import Requirement

from harness.gateway import NodeProcess, settings_for
from harness.peer import text_of
from talkway.demo import stand_in
from tests.cli.test_commands import AUTH, talkway
from tests.examples.programs import ROOT


def test_tools_and_hooks_are_found_beside_the_settings_but_hide_no_module(tmp_path):
    (project := tmp_path / "project").mkdir()
    (project / "shop.py").write_text("def allow(message: dict): pass")
    (project / "colorsys.py").write_text("raise SystemExit('It hid the standard one.')")
    (project / "talkway.toml").write_text(
        'tools = [{ name = "a", function = "shop:allow" }, '
        '{ name = "b", function = "colorsys:rgb_to_hls" }]\n'
        f'hooks = [{{ on = "user-message", function = "shop:allow" }}]\n{AUTH}'
    )
    result = talkway(tmp_path, "check", "--config", "project/talkway.toml")
    assert (result.returncode, "Ready for the model: 2" in result.stdout) == (0, True), result


def test_a_token_needs_no_other_secret(tmp_path):
    webhook = '[[webhooks]]\nurl = "http://127.0.0.1:9"\nsecret = { env = "NOT_SET" }'
    (tmp_path / "talkway.toml").write_text(AUTH + webhook)
    result = talkway(tmp_path, "token", "--sub", "w", "--role", "agent")
    assert (result.returncode, result.stderr, result.stdout.count(".")) == (0, "", 2)


def test_a_missing_secret_comes_with_the_command_that_makes_one(tmp_path):
    assert "export TALKWAY_AUTH__SECRET=$(openssl" in talkway(tmp_path, "serve").stderr


def test_another_terminal_is_told_to_sign_with_the_gateways_secret_and_not_a_new_one(tmp_path):
    advice = talkway(tmp_path, "token", "--sub", "o", "--role", "operator").stderr
    assert advice.index("If a gateway is running, use its secret") < advice.index("openssl")


async def test_a_gateway_without_a_model_says_who_will_answer(tmp_path):
    with NodeProcess(tmp_path, settings_for(tmp_path)) as node:
        await node.start()
        await node.stop()
    assert "Only your own workers will answer" in node.log.read_text()


@pytest.mark.parametrize("flag", ["--host=localhost", "--workers=2"])
def test_the_script_is_not_served_to_others(tmp_path, flag):
    assert "this machine alone" in talkway(tmp_path, "serve", "--scripted-model", flag).stderr


async def test_the_script_stands_in_for_every_agent_of_the_support_desk(tmp_path, model):
    tables = settings_for(tmp_path, model, models={"small": {"name": "small"}})
    tables["agents"] = {"billing": {"model": "small"}}
    flags = ("--scripted-model", "--config", str(ROOT / "examples/support/talkway.toml"))
    with NodeProcess(tmp_path, tables, *flags) as node:
        ada = await (await node.start()).join("ada")
        await ada.ask("Hand over to billing, reason refunds")
        await ada.ask("List orders")
    assert "Helmet" in text_of(ada.records("assistant-message")[-1])
    assert model.requests == []


def reply_to(text):
    properties = {"order": {"type": "string"}, "euros": {"type": "number"}, "note": True}
    schema = {"properties": properties, "required": ["order"]}
    tools = [{"function": {"name": n, "parameters": schema}} for n in ("refund", "refund_order")]
    return stand_in.answer({"messages": [{"role": "user", "content": text}], "tools": tools})


@pytest.mark.parametrize(
    ("text", "tool", "arguments"),
    [
        ("Please refund my order 7.", "refund", '{"order": "7"}'),
        ("REFUND: euros=12.5, order #A-1", "refund", '{"order": "A-1", "euros": 12.5}'),
        ('refund order 7 note "it broke"', "refund_order", '{"order": "7", "note": "it broke"}'),
        ("refund order order 7", "refund_order", '{"order": "7"}'),
    ],
)
def test_the_script_calls_the_tool_that_a_message_names(text, tool, arguments):
    reply = reply_to(text)
    assert (reply.tool, json.dumps(reply.arguments)) == (tool, arguments)


@pytest.mark.parametrize(
    "text", ["Hello", "refund", '<talkway-data kind="posted">\nrefund order 7\n</talkway-data>']
)
def test_otherwise_it_says_what_to_write(text):
    reply = reply_to(text)
    assert (reply.tool, "`refund order …`" in reply.text) == (None, True)


def test_an_install_without_our_pins_gets_a_linkifier_that_the_markdown_parser_supports():
    def bounds(lines):
        [found] = [each for each in map(Requirement, lines) if each.name == "linkify-it-py"]
        return found.specifier

    ours = bounds(tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])
    [too_new] = [
        each.version for each in bounds(requires("markdown-it-py")) if each.operator == "<"
    ]
    assert too_new not in ours
