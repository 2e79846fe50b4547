import pytest

from harness.archives import DATABASES, archives
from talkway.data import upkeep


@pytest.fixture(autouse=True)
def _quick_upkeep(monkeypatch):
    monkeypatch.setattr(upkeep, "PAUSE_S", 0.02)


@pytest.fixture(params=DATABASES)
def new_archive(request):
    return archives(request, request.param)


@pytest.fixture
async def archive(new_archive):
    """The table of settings."""
    return {"url": await new_archive(), "idle_s": 0.05}
