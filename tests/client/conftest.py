import contextlib
import logging
import secrets

import pytest

from harness.gateway import running, settings_for
from talkway_client import backoff
from tests.client.stage import POLICIES, Stage


def pytest_configure(config):
    config.addinivalue_line("markers", "settings(nodes, model, **tables): those of the `stage`")


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(backoff, "FIRST_DELAY_S", 0.04)
    monkeypatch.setattr(backoff, "LONGEST_DELAY_S", 0.4)


@pytest.fixture
def quiet(caplog):
    """Fails the test if the client logs a warning or an error."""
    yield
    logged = [each for each in caplog.get_records("call") if each.name == "talkway_client"]
    assert [each.getMessage() for each in logged if each.levelno >= logging.WARNING] == []


@pytest.fixture
async def stage(request, tmp_path, model, shared_redis):
    marker = request.node.get_closest_marker("settings")
    tables = {"nodes": 1, "model": model, "tools": POLICIES} | (marker.kwargs if marker else {})
    tables |= {"store": shared_redis.url, "redis": {"prefix": secrets.token_hex(4), "shards": 2}}
    count = tables.pop("nodes")
    settings = settings_for(tmp_path, tables.pop("model"), **tables)
    async with contextlib.AsyncExitStack() as cleanup:
        nodes = [await cleanup.enter_async_context(running(settings)) for _ in range(count)]
        yield Stage(nodes, model, cleanup)
