import asyncio
import contextlib

import uvicorn

from harness.waiting import eventually


class _Server(uvicorn.Server):
    """Leaves signals alone, and stops with none of uvicorn's fixed waits if it has no work."""

    def __init__(self, config):
        super().__init__(config)
        self.stopping = asyncio.Event()

    def capture_signals(self):
        return contextlib.nullcontext()

    async def main_loop(self):
        await self.on_tick(0)  # Sets the default headers.
        await self.stopping.wait()

    async def shutdown(self, sockets=None):
        for server in self.servers:
            server.close()
        for connection in list(self.server_state.connections):
            connection.shutdown()
        await asyncio.sleep(0)
        if self.server_state.connections or self.server_state.tasks:
            await super().shutdown(sockets)
        else:
            await self.lifespan.shutdown()


@contextlib.asynccontextmanager
async def serving(app, **options):
    """Serves an ASGI app on a free loopback port, in this event loop, and yields its URL."""
    options = {"port": 0, "log_level": "warning", "timeout_graceful_shutdown": 1} | options
    server = _Server(uvicorn.Config(app, host="127.0.0.1", log_config=None, **options))
    task = asyncio.create_task(server.serve())
    await eventually(lambda: server.started or task.done())
    try:
        yield f"http://127.0.0.1:{server.servers[0].sockets[0].getsockname()[1]}"
    finally:
        server.should_exit = True
        server.stopping.set()
        await task
