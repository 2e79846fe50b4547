import contextlib
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest
from starlette.staticfiles import StaticFiles

from harness import node as npm
from harness.browser import light_chromium
from harness.gateway import running, settings_for
from harness.programs import program
from harness.proxy import Proxy
from harness.serving import serving
from harness.waiting import PATIENCE_S
from tests.adapters.pages import build_probe
from tests.adapters.stock import Stock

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
async def stack(model):
    """What a test has started ends before the model does."""
    async with contextlib.AsyncExitStack() as stack:
        yield stack


@pytest.fixture
def start(tmp_path, model, rollbacks, stack):
    """Starts a gateway. `rollback` is that tool's policy, and `locate` runs in the page."""

    def rollback(service: str) -> dict:
        """Rolls a service back."""
        rollbacks.append(service)
        return {"version": 41}

    def start_node(rollback_policy=None, functions=(rollback,), **tables):
        tools = [
            {"name": "rollback", **(rollback_policy or {})},
            {"name": "locate", "client": True, "parameters": {"type": "object"}},
        ]
        settings = settings_for(tmp_path, model, **{"tools": tools} | tables)
        return stack.enter_async_context(running(settings, tools=functions))

    return start_node


@pytest.fixture
async def tabs():
    async with light_chromium() as tabs:
        yield tabs
    assert tabs.faults == []


@pytest.fixture
def start_site(start, stack):
    """Serves a built app on an origin of its own, and starts a gateway behind a faulty proxy."""

    async def start_both(folder, policy=None, **tables):
        files = StaticFiles(directory=folder, html=True)
        origin = await stack.enter_async_context(serving(files, lifespan="off"))
        node = await start(policy, server={"allowed_origins": [origin]}, **tables)
        proxy = await stack.enter_async_context(Proxy(urlsplit(node.url).port))
        return origin, node, proxy

    return start_both


@pytest.fixture(scope="session")
def built_probe(tmp_path_factory):
    return build_probe(tmp_path_factory.mktemp("probe"))


@pytest.fixture
def probe_page(built_probe, start_site, tabs):
    """Gives a gateway, and a page in which to mount a `Probe`."""

    async def open_page(policy=None, **tables):
        origin, node, _ = await start_site(built_probe, policy, **tables)
        return node, await tabs.open(origin)

    return open_page
