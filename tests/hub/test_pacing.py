"""A provider's tokens wait in the kernel for the tick."""

import asyncio
import errno
import socket
from contextlib import closing

import pytest

from harness.waiting import eventually
from talkway.base.tasks import Tasks
from talkway.hub.workers import tick

pytestmark = pytest.mark.skipif(not tick.CAN_PACE, reason="This system paces no reads.")


@pytest.fixture
async def connection():
    """The provider's socket, and this node's reader and transport."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        reader, writer = await asyncio.open_connection(*listener.getsockname())
        with listener.accept()[0] as provider, closing(writer):
            yield provider, reader, writer.transport


def pacing(transport):
    return tick.Tick(None, Tasks(), None, 0.001).pacing(transport)


def mark_of(transport):
    return transport.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT)


async def test_a_held_token_is_read_and_the_connection_is_left_fit_for_the_pool(connection):
    provider, reader, transport = connection
    with pacing(transport):
        await eventually(lambda: mark_of(transport) > 1)
        provider.sendall(b"token")
        assert await reader.read(100) == b"token"
    assert mark_of(transport) == 1


async def test_a_system_that_refuses_the_mark_is_read_as_it_comes(connection, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOPROTOOPT, "Protocol not available")

    provider, reader, transport = connection
    monkeypatch.setattr(tick, "_wake_at", refuse)
    with pacing(transport):
        provider.sendall(b"token")
        assert await reader.read(100) == b"token"
