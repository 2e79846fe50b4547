import datetime

import pytest
from pydantic import ValidationError

from talkway.config.tools import McpServerConfig, ToolConfig
from talkway.config.webhooks import WebhookConfig
from talkway.conversation.rules import ApprovalPolicy

URL = "http://127.0.0.1:9000/"


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"name": "has space"}, "name"),
        ({"aproval": {}}, "aproval"),
        ({"url": URL, "client": True}, "only one of"),
        ({"function": "no_colon"}, "function"),
        ({"signing_secret": "s" * 32}, "no url"),
        ({"url": URL, "signing_secret": "hunter2"}, "at least 32"),
        ({"url": URL, "headers": {"X-Key": "hunter2\nmore"}}, "one line"),
        ({"url": URL, "headers": {"X-Key": {"env": "NOT_SET_ANYWHERE"}}}, "NOT_SET_ANYWHERE"),
        ({"parameters": {"type": "objekt"}}, r"not a JSON Schema at \$.type"),
        ({"parameters": {"type": "string"}}, 'type = "object"'),
        ({"parameters": {"$schema": 7}}, "not a JSON Schema"),
        ({"parameters": {"properties": {"a": {"pattern": "("}}}}, "pattern"),
        ({"parameters": {"properties": {"a": {"$ref": "#/$defs/gone"}}}}, "not within"),
        ({"parameters": {"properties": {"a": {"$ref": URL}}}}, "not within"),
        ({"parameters": {"default": datetime.date(2025, 1, 1)}}, "JSON"),
        ({"approval": {"when": {"minimum": "100"}}}, "minimum"),
        ({"approval": {"roles": ["viewer"]}}, "roles"),
        ({"approval": {"roles": []}}, "roles"),
        ({"approval": {"quorum": 0}}, "quorum"),
        ({"timeout_s": 0}, "timeout_s"),
    ],
)
def test_a_mistake_in_a_tool_is_named_and_no_secret_is_shown(table, cause):
    with pytest.raises(ValidationError, match=cause) as refusal:
        ToolConfig(**{"name": "refund"} | table)
    assert "hunter2" not in str(refusal.value)


def test_an_approval_table_becomes_the_policy():
    when = {"properties": {"amount": {"$ref": "#/$defs/large"}}, "$defs": {"large": {"minimum": 9}}}
    same = {"quorum": 2, "allow_self": False, "when": when, "blocking": False}
    approval = {"roles": ["Operator", "APP"], "groups": ["finance"], "expires_in_s": 60, **same}
    assert ToolConfig(name="refund", approval=approval).policy().approval == ApprovalPolicy(
        roles=("operator", "app"),
        groups=("finance",),
        expires_in=datetime.timedelta(minutes=1),
        **same,
    )


@pytest.mark.parametrize(
    ("approval", "policy"), [(True, ApprovalPolicy()), ({}, ApprovalPolicy()), (False, None)]
)
def test_an_approval_can_be_a_switch(approval, policy):
    assert ToolConfig(name="refund", approval=approval).policy().approval == policy


def test_a_page_gets_longer_than_a_server():
    assert ToolConfig(name="a", url=URL).policy().timeout.total_seconds() == 30
    assert ToolConfig(name="a", client=True).policy().timeout.total_seconds() == 300


def test_a_secret_can_come_from_the_environment(monkeypatch):
    monkeypatch.setenv("TOOL_KEY", "k" * 32)
    tool = ToolConfig(name="a", url=URL, signing_secret={"env": "TOOL_KEY"})
    assert tool.signing_secret.get_secret_value() == "k" * 32
    assert "kkk" not in repr(tool)


@pytest.mark.parametrize(
    "table",
    [
        {},
        {"command": ["server"], "url": URL},
        {"command": ["server"], "headers": {"A": "b"}},
        {"url": URL, "env": {"A": "b"}},
    ],
)
def test_an_mcp_server_is_a_command_or_a_url(table):
    with pytest.raises(ValidationError, match="files"):
        McpServerConfig(name="files", **table)


@pytest.mark.parametrize("secret", ["whsec_c2hvcnQ=", "this is long enough, but it is not base64"])
def test_a_weak_webhook_secret_is_refused_with_a_recipe(secret):
    with pytest.raises(ValidationError, match="openssl rand"):
        WebhookConfig(url=URL, secret=secret)
