"""These tests share one browser, and so one event loop."""

import contextlib

import pytest
import pytest_asyncio

from harness.browser import Tabs, chromium
from harness.gateway import running, settings_for
from harness.model import MockModel
from tests.web.pages.site import Site

in_the_shared_loop = pytest_asyncio.fixture(loop_scope="session")


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def browser():
    async with chromium() as tabs:
        yield tabs.browser


@in_the_shared_loop
async def tabs(browser):
    tabs = Tabs(browser)
    yield tabs
    await tabs.close()
    assert tabs.faults == []


@in_the_shared_loop
async def model():
    async with MockModel() as model:
        yield model
    assert model.rejections == []


@in_the_shared_loop
async def stack():
    async with contextlib.AsyncExitStack() as stack:
        yield stack


@pytest.fixture
def start(tmp_path, model, tabs, stack):
    """Starts a gateway with these settings, and gives its `Site`."""

    async def start(*functions, **tables):
        gateway = running(settings_for(tmp_path, model, **tables), tools=functions)
        return Site(tabs, await stack.enter_async_context(gateway))

    return start
