import asyncio
import contextlib

import uvicorn

from harness.waiting import eventually


class _QuietServer(uvicorn.Server):
    def capture_signals(self):
        return contextlib.nullcontext()


@contextlib.asynccontextmanager
async def serving(app, **options):
    """Serves an ASGI app on a free loopback port, in this event loop, and yields its URL."""
    options = {"port": 0, "log_level": "warning", "timeout_graceful_shutdown": 1} | options
    server = _QuietServer(uvicorn.Config(app, host="127.0.0.1", log_config=None, **options))
    task = asyncio.create_task(server.serve())
    await eventually(lambda: server.started or task.done())
    try:
        yield f"http://127.0.0.1:{server.servers[0].sockets[0].getsockname()[1]}"
    finally:
        server.should_exit = True
        await task
