import contextlib
import subprocess
from pathlib import Path

import httpx
import pytest

from tests.adapters.stock import Stock
from tests.support import node as npm
from tests.support.gateway import running, settings_for
from tests.support.programs import program
from tests.support.waiting import PATIENCE_S

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def stock_port():
    command = [program("node"), "stock.mjs"]
    npm.install(HERE)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=HERE, **pipes) as process:
        yield int(process.stdout.readline())


@pytest.fixture
async def stock(stock_port):
    url = f"http://127.0.0.1:{stock_port}"
    async with httpx.AsyncClient(base_url=url, timeout=PATIENCE_S, verify=False) as http:
        clients = Stock(http)
        yield clients
        await clients.close()


@pytest.fixture
def rollbacks():
    """The services that the tool has really rolled back."""
    return []


@pytest.fixture
async def start(tmp_path, model, rollbacks):
    """Starts a gateway. `rollback` is that tool's policy, and `locate` runs in the page."""

    def rollback(service: str) -> dict:
        """Rolls a service back."""
        rollbacks.append(service)
        return {"version": 41}

    def start_node(rollback_policy=None, **tables):
        tools = [
            {"name": "rollback", **(rollback_policy or {})},
            {"name": "locate", "client": True, "parameters": {"type": "object"}},
        ]
        settings = settings_for(tmp_path, model, **{"tools": tools} | tables)
        return stack.enter_async_context(running(settings, tools=[rollback]))

    async with contextlib.AsyncExitStack() as stack:
        yield start_node
