import os

import pytest

from tests.support.model import MockModel
from tests.support.redis import RedisServer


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


@pytest.fixture
async def model():
    """The strict mock. A request that it had to refuse fails the test."""
    async with MockModel() as model:
        yield model
    assert model.rejections == []
