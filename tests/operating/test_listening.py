import asyncio
import socket

from talkway.server import listen


async def test_a_connection_sends_small_frames_at_once_also_without_uvloop():
    accepted = asyncio.Queue()
    listener = listen("127.0.0.1", 0)
    async with await asyncio.start_server(lambda _, far: accepted.put_nowait(far), sock=listener):
        with socket.create_connection(listener.getsockname()):
            far = await accepted.get()
            no_delay = far.get_extra_info("socket").getsockopt(
                socket.IPPROTO_TCP, socket.TCP_NODELAY
            )
            far.close()
    assert no_delay
