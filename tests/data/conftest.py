import contextlib

import pytest

from harness.gateway import running, settings_for
from harness.redis import RedisServer
from talkway.data.erasing import Retention
from tests.data.stores import OwnRedis, OwnSqlite


@pytest.fixture
def sqlite(tmp_path):
    return OwnSqlite(tmp_path)


@pytest.fixture
def redis(tmp_path):
    with RedisServer(tmp_path / "redis", "--rdbcompression", "no") as server:
        yield OwnRedis(server)


@pytest.fixture(params=["sqlite", "redis"])
def store(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def unswept(monkeypatch):
    """Nodes don't sweep by themselves. What is in `stored/` ages, and would expire as it opens."""

    async def rest(retention):
        pass

    monkeypatch.setattr(Retention, "run", rest)


@pytest.fixture
async def start_on(tmp_path, model):
    async with contextlib.AsyncExitStack() as stack:
        yield lambda store, functions=(), **more: stack.enter_async_context(
            running(settings_for(tmp_path, model, store=store.url, **more), tools=functions)
        )
