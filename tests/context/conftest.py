import contextlib

import pytest

from harness.gateway import running, settings_for
from talkway.agent.inputs import backlog


@pytest.fixture
async def start(tmp_path, model):
    """Starts a gateway on this test's SQLite file, in place of any that it started before."""
    async with contextlib.AsyncExitStack() as stack:

        async def start(functions=(), **tables):
            await stack.aclose()
            settings = settings_for(tmp_path, model, **tables)
            return await stack.enter_async_context(running(settings, tools=functions))

        yield start


@pytest.fixture
def short_stretches(monkeypatch):
    """So that a log of 200 records is a long one."""
    monkeypatch.setattr(backlog, "STRETCH", 10)
