import pytest

from harness.model import APIS, MockModel, model_config
from talkway.agent.providers import retries


@pytest.fixture(params=APIS)
def api(request):
    return request.param


@pytest.fixture
def config(api):
    return model_config(api)


@pytest.fixture
async def model():
    async with MockModel() as model:
        yield model


@pytest.fixture(autouse=True)
def short_backoff(monkeypatch):
    monkeypatch.setattr(retries, "FIRST_BACKOFF_S", 0.001)
