import asyncio
from collections.abc import Callable

from harness.waiting import free_port
from loadtests.compare.system import PEERS, Publisher, System, install_programs
from loadtests.sockets import Socket, encode


class Nchan(System):
    """nginx with two workers, and each message kept in Redis."""

    def install(self) -> None:
        install_programs("nginx", "nchan")

    async def start(self) -> None:
        redis, port = self.start_redis(), free_port()
        settings = (PEERS / "nchan.conf").read_text()
        file = self.directory / "nchan.conf"
        file.write_text(settings.replace("REDIS_URL", redis.url).replace("PORT", str(port)))
        await self.start_server(["nginx", "-p", self.directory, "-c", file, "-e", "stderr"], port)
        self._url = f"http://127.0.0.1:{port}"
        await asyncio.sleep(1)  # It listens before it has reached Redis.

    async def subscriber(self, conversation: str, place: int) -> Socket:
        return self.keep(await Socket.connect(f"{self._url}/sub/{conversation}"))

    async def publisher(self, conversation: str, place: int) -> Publisher:
        socket = self.keep(await Socket.connect(f"{self._url}/pub/{conversation}"))
        socket.recorded = []
        return Publisher(socket.transport, lambda _, text: encode(text.encode()))

    def reader(self) -> Callable[[bytes], str]:
        return bytes.decode
