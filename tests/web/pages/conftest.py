import pytest

from harness.gateway import running, settings_for
from tests.browsing import model, stack, tabs
from tests.web.pages.site import Site

__all__ = ["model", "stack", "tabs"]


@pytest.fixture
def start(tmp_path, model, tabs, stack):
    """Starts a gateway with these settings, and gives its `Site`."""

    async def start(*functions, **tables):
        gateway = running(settings_for(tmp_path, model, **tables), tools=functions)
        return Site(tabs, await stack.enter_async_context(gateway))

    return start
