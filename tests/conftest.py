import contextlib
import gc
import os
import secrets
from collections import Counter

import pytest
import pytest_asyncio

from harness.browser import light_chromium
from harness.gateway import NodeProcess, running, settings_for
from harness.model import MockModel
from harness.postgres import PostgresServer
from harness.redis import RedisServer


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Modules and tests never become garbage, and one walk over them stalls a test for a second."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(20_000)  # As `talkway serve` has it.
        gc.enable()


def pytest_collection_modifyitems(items):
    """Files with a timeout of their own go first, so that no worker ends long after the rest."""
    allowed_s = Counter()
    for item in items:
        if timeout := item.get_closest_marker("timeout"):
            allowed_s[item.path] = max(allowed_s[item.path], timeout.args[0])
    items.sort(key=lambda item: -allowed_s[item.path])


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _without_skips((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _without_skips((yield))


def _without_skips(report):
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"CI skips nothing: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def shared_redis(tmp_path_factory):
    """For tests that don't break it. Give each its own `redis.prefix`."""
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(scope="session")
def shared_postgres():
    """For tests that don't break it. Give each its own `new_schema`."""
    with PostgresServer("fsync=off") as server:
        yield server


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def browser():
    """See browsing.py."""
    async with light_chromium() as tabs:
        yield tabs.browser


@pytest.fixture
async def model():
    """The strict mock. A request that it had to refuse fails the test."""
    async with MockModel() as model:
        yield model
    assert model.rejections == []


@pytest.fixture
def tables(tmp_path, model, shared_redis):
    """Makes this test's settings: the mock model, and a part of the shared Redis."""
    own = {"store": shared_redis.url, "redis": {"prefix": secrets.token_hex(4), "shards": 2}}
    return lambda **more: settings_for(tmp_path, model, **own | more)


@pytest.fixture
async def start(tables):
    """Starts a node in this event loop. All of a test's nodes share their store."""
    async with contextlib.AsyncExitStack() as stack:
        yield lambda functions=(), **more: stack.enter_async_context(
            running(tables(**more), tools=functions)
        )


@pytest.fixture
async def node(start):
    return await start()


@pytest.fixture
async def spawn(tables, tmp_path):
    """Starts a node as a process."""
    with contextlib.ExitStack() as stack:
        yield lambda **more: stack.enter_context(NodeProcess(tmp_path, tables(**more))).start()


@pytest.fixture
def own_redis(tmp_path):
    """A server that the test may break."""
    with RedisServer(tmp_path / "redis") as server:
        yield server
