import asyncio

import pytest

from harness.archives import archives
from talkway.data import upkeep
from tests.recall.chatting import SMALL_WINDOW, order, refund


@pytest.fixture(params=["store", "postgres"])
async def indexed(request, start, tmp_path, monkeypatch):
    """Starts a node that recalls, and that indexes only when a test says so."""
    monkeypatch.setattr(upkeep, "keep_up", lambda *_: asyncio.sleep(0))
    if request.param == "store":
        store = {"store": f"sqlite:///{tmp_path}/talkway.db"}
    else:
        store = {"archive": {"url": await archives(request, request.param)(), "idle_s": 0.001}}

    def start_node(context=(), **more):
        return start([order, refund], context=SMALL_WINDOW | dict(context), **store | more)

    return start_node


@pytest.fixture(params=["indexed", "lagging"])
def settle(request):
    """What must hold whether the index has caught up or not."""

    async def settle(node):
        if request.param == "indexed":
            await upkeep.finish(node.gateway.store)

    return settle
