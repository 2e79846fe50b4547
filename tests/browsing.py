"""Fixtures for a folder whose tests share one browser, and so one event loop.

Its conftest.py imports them, and each module has `pytest.mark.asyncio(loop_scope="session")`.
"""

import contextlib

import pytest_asyncio

from harness.browser import Tabs
from harness.model import MockModel

in_the_shared_loop = pytest_asyncio.fixture(loop_scope="session")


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
async def stack(model):
    """What a test has started ends before the model does."""
    async with contextlib.AsyncExitStack() as stack:
        yield stack
