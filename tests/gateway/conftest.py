import contextlib
import secrets

import pytest

from tests.support.gateway import NodeProcess, running, settings_for
from tests.support.redis import RedisServer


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
