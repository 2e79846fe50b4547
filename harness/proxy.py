"""A TCP proxy on loopback that misbehaves on request."""

import asyncio
from socket import SO_RCVBUF, SO_SNDBUF, SOL_SOCKET

_BUFFER_BYTES = 256 * 1024
"""Left to the kernel, the buffers grow to many MiB, and hide a slow reader from the server."""


class Proxy:
    """`async with Proxy(port) as proxy:` forwards `proxy.port` to `port`."""

    def __init__(self, target_port):
        self.target_port = target_port
        self.port = None
        self._requests_flow = asyncio.Event()
        self._replies_flow = asyncio.Event()
        self._refusing = False
        self._links = set()
        self._held = 0
        self.restore()

    @property
    def connections(self):
        return len(self._links)

    def holds_bytes(self):
        """Whether a stall has caught something yet."""
        return self._held > 0

    def stall(self):
        """Holds all bytes, also of new connections, and closes nothing."""
        self._requests_flow.clear()
        self._replies_flow.clear()

    def stall_replies(self):
        """Lets requests reach the server, and holds what it answers."""
        self._replies_flow.clear()

    def drop(self):
        """Resets the open connections, losing what is held. New ones are accepted."""
        for link in self._links:
            link.cancel()

    def cut(self):
        """Resets the open connections, and each new one until `restore`."""
        self._refusing = True
        self.drop()

    def restore(self):
        """Ends a stall or a cut. Held bytes arrive late."""
        self._refusing = False
        self._requests_flow.set()
        self._replies_flow.set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_):
        self._server.close()
        self.cut()
        await asyncio.gather(*self._links, return_exceptions=True)

    def _accept(self, reader, writer):
        if self._refusing:
            writer.transport.abort()
            return
        link = asyncio.create_task(self._link(reader, writer))
        self._links.add(link)
        link.add_done_callback(self._links.discard)
        link.add_done_callback(lambda _: writer.transport.abort())

    async def _link(self, client_reader, client_writer):
        server_writer = None
        try:
            server_reader, server_writer = await asyncio.open_connection(
                "127.0.0.1", self.target_port
            )
            for writer in (client_writer, server_writer):
                for option in (SO_RCVBUF, SO_SNDBUF):
                    writer.get_extra_info("socket").setsockopt(SOL_SOCKET, option, _BUFFER_BYTES)
            async with asyncio.TaskGroup() as pumps:
                pumps.create_task(self._pump(client_reader, server_writer, self._requests_flow))
                pumps.create_task(self._pump(server_reader, client_writer, self._replies_flow))
        except* OSError:
            pass
        finally:
            if server_writer:
                server_writer.transport.abort()

    async def _pump(self, reader, writer, flowing):
        while True:
            data = await reader.read(1 << 16)
            self._held += 1
            try:
                await flowing.wait()
            finally:
                self._held -= 1
            if not data or writer.is_closing():
                writer.close()
                await writer.wait_closed()
                return
            writer.write(data)
            await writer.drain()
