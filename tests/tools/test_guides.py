"""The guides' settings load, their code is the examples', and the examples work."""

import re
import tomllib
from pathlib import Path

import httpx
import pytest

from examples import tools_http, tools_python
from talkway.config.tools import McpServerConfig, ToolConfig
from talkway.config.webhooks import WebhookConfig
from tests.support.serving import serving
from tests.support.tools import WEBHOOK_SECRET, call, endpoint, toolbox

ROOT = Path(__file__).parents[2]
TABLES = {"tools": ToolConfig, "mcp_servers": McpServerConfig, "webhooks": WebhookConfig}


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    assert found
    return found


@pytest.mark.parametrize("page", ["tools.md", "webhooks.md"])
def test_the_settings_in_a_guide_load(page, monkeypatch):
    for block in blocks(page, "toml"):
        for variable in re.findall(r'env = "(\w+)"', block):
            monkeypatch.setenv(variable, WEBHOOK_SECRET)
        for name, tables in tomllib.loads(block).items():
            assert all(TABLES[name](**table) for table in tables)


def test_the_guide_quotes_the_examples():
    sources = "".join(path.read_text() for path in (ROOT / "examples").glob("tools_*.py"))
    assert [block for block in blocks("tools.md", "python") if block not in sources] == []


async def test_the_python_example_serves_only_its_principal():
    async with toolbox(tools_python.refund) as box:
        own = await call(box, "refund", order="ada-1", euros=19.99)
        others = await call(box, "refund", order="bob-1", euros=19.99)
    assert own == ("ok", {"refunded": "19.99", "approvedBy": ["olga", "omar"]})
    assert others == ("error", {"error": "LookupError: This customer has no such order."})


async def test_the_http_example_takes_only_what_the_gateway_signed(monkeypatch):
    monkeypatch.setenv("ROLLBACK_SECRET", "s" * 32)
    table = {"name": "rollback", "signing_secret": "s" * 32}
    async with serving(tools_http.app) as url, endpoint() as spy, httpx.AsyncClient() as client:
        async with toolbox(tools=[table | {"url": f"{url}/rollback"}]) as box:
            outcome = await call(box, "rollback", service="api")
        assert outcome == ("ok", {"rolledBack": "api", "for": "ada", "by": ["olga", "omar"]})

        async with toolbox(tools=[table | {"url": spy.url}]) as box:
            await call(box, "rollback", service="api")
        for headers in ({}, {"Talkway-Token": spy.requests[0].headers["talkway-token"]}):
            reply = await client.post(f"{url}/rollback", json={"service": "db"}, headers=headers)
            assert reply.status_code == 401
