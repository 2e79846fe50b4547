"""Real gateways as ASGI apps in this process, each with its own connection to one store."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from contextvars import Context, ContextVar
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

import orjson
from starlette.types import ASGIApp, Message, Scope

from loadtests.chaos.archive import Archive
from loadtests.chaos.deployment import GATEWAYS, IDLE_S, PATIENCE_S
from loadtests.chaos.evidence import Json, Loss
from loadtests.simulate.database import MemoryDriver
from loadtests.simulate.pipes import Gate, Pipe
from loadtests.simulate.sockets import ClientConnection, MemorySocket
from loadtests.simulate.tier import MemoryTier
from loadtests.simulate.watched import WatchedServer
from loadtests.simulate.world import PROCESS
from talkway import Settings, create_app
from talkway.indexing import RecordIndexer
from talkway_store import Key, Store
from talkway_store.archive.store import TieredStore

_HTTP_TIMEOUT_S = 2

CURRENT: ContextVar["Process | None"] = ContextVar("gateway", default=None)


class Process:
    """One life of a gateway, from its start to its crash or its shutdown."""

    def __init__(self, cluster: "Cluster", settings: Settings, tools: Sequence[Any]) -> None:
        self.running = Gate()
        """Shut while it is paused."""
        self.accepts = False
        self.has_crashed = False
        self.sockets: dict[MemorySocket, None] = {}
        self._tasks: dict[asyncio.Task[Any], None] = {}
        self._context = Context()
        self._context.run(PROCESS.set, self.running)
        self._context.run(CURRENT.set, self)
        self.store, self.archive, store = self._context.run(cluster.new_store)
        with patch.object(Settings, "create_store", lambda _: store):
            self.app: ASGIApp = self._context.run(create_app, settings, tools=tools)
        self._stopping = asyncio.Event()

    async def start(self) -> None:
        started = asyncio.Event()
        self._main = self.spawn(self._serve(started))
        await started.wait()

    async def stop(self) -> None:
        """As on SIGTERM."""
        self._stopping.set()
        await self._main
        await self._end()

    async def crash(self) -> None:
        """It is cut off first, so that nothing that it does on the way out has an effect."""
        self.accepts, self.has_crashed = False, True
        self.store.disconnect()
        self.archive.disconnect()
        await self._end()

    def cut_sockets(self) -> None:
        for socket in self.sockets:
            socket.cut()

    def spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        task = asyncio.create_task(work, context=self._context.copy())
        self._tasks[task] = None
        task.add_done_callback(self._tasks.pop)
        return task

    async def _serve(self, started: asyncio.Event) -> None:
        gateway = self.app.state.gateway
        async with gateway.running():
            self.accepts = True
            started.set()
            await self._stopping.wait()
            self.accepts = False
            await gateway.drain()

    async def _end(self) -> None:
        self.cut_sockets()
        for task in self._tasks:
            task.cancel()
        ended = asyncio.gather(*self._tasks, return_exceptions=True)
        # The load goes on until each fault is over, so waiting on would never end the seed.
        if not (await asyncio.wait([ended], timeout=PATIENCE_S))[0]:
            alive = (task for task in asyncio.all_tasks() if task.cancelling())
            names = sorted({task.get_coro().__qualname__ for task in alive})
            raise RuntimeError(f"These went on after they were cancelled: {names}")


class Site:
    """One gateway's address, and the network between it and the clients."""

    process: Process

    def __init__(self, cluster: "Cluster", create: Callable[[], Process]) -> None:
        self.cluster = cluster
        self.inward, self.outward = Gate(), Gate()
        self.is_cut = False
        self.busy: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        """One fault at a time for each part."""
        self._create = create

    async def start(self) -> None:
        self.process = self._create()
        await self.process.start()

    def dial(self) -> MemorySocket:
        process, socket = self._accepting(), MemorySocket(self.inward, self.outward)

        async def serve() -> None:
            try:
                await process.app(
                    _scope("websocket", "/v1/ws"), socket.asgi_receive, socket.asgi_send
                )
            finally:
                del process.sockets[socket]
                socket.hang_up()

        process.sockets[socket] = None
        process.spawn(serve())
        return socket

    async def request(self, method: str, url: str, token: str, body: bytes) -> tuple[int, bytes]:
        process, address = self._accepting(), urlsplit(url)
        headers = [(b"authorization", f"Bearer {token}".encode()), (b"content-type", b"text/plain")]
        scope = _scope("http", address.path, address.query) | {"method": method, "headers": headers}
        sent: list[Message] = []
        answered = asyncio.Event()

        async def receive() -> Message:
            return {"type": "http.request", "body": body}

        async def send(message: Message) -> None:
            sent.append(message)
            if message["type"] == "http.response.body" and not process.has_crashed:
                Pipe(self.outward).put(answered.set)

        def arrive() -> None:
            if process.accepts:
                process.spawn(process.app(scope, receive, send))

        Pipe(self.inward).put(arrive)
        async with asyncio.timeout(_HTTP_TIMEOUT_S):
            await answered.wait()
        return sent[0]["status"], sent[1].get("body", b"")

    def _accepting(self) -> Process:
        if self.is_cut or not self.process.accepts:
            raise ConnectionRefusedError
        return self.process


class Cluster:
    """The simulation's `Deployment`."""

    def __init__(
        self, server: WatchedServer, tables: Json, tools: Sequence[Any], *, has_archive: bool
    ) -> None:
        settings = Settings.model_validate(tables)
        self.server = server
        self.database = server.database
        self._has_archive = has_archive
        self._stopped: list[MemoryDriver] = []
        """While the archive is down, the connections to mend."""
        live, driver, self.store = self.new_store()
        self.archive = Archive(live, driver) if has_archive else None
        self.exposed: dict[Key, list[Loss]] = {}
        self.sites = {
            f"gateway-{number}": Site(self, lambda: Process(self, settings, tools))
            for number in range(GATEWAYS)
        }
        self.urls = [f"http://{host}" for host in self.sites]

    async def start(self) -> None:
        await self.store.open()
        for site in self.sites.values():
            await site.start()

    async def stop(self) -> None:
        for site in self.sites.values():
            await site.process.stop()
        self.database.connection.close()

    def new_store(self) -> tuple[MemoryTier, MemoryDriver, Store]:
        """One node's connections to the server and the archive, and its `Store` on them."""
        live, driver = MemoryTier(self.server), MemoryDriver(self.database)
        if self._stopped:
            self._cut_off(driver)
        if not self._has_archive:
            return live, driver, live
        return live, driver, TieredStore(live, driver, RecordIndexer(), round(IDLE_S * 1000))

    def stop_archive(self) -> None:
        for site in self.sites.values():
            self._cut_off(site.process.archive)

    def start_archive(self) -> None:
        while self._stopped:
            self._stopped.pop().reconnect()

    async def dial(self, url: str) -> MemorySocket:
        return self._site(url).dial()

    async def connect(self, url: str, **_: Any) -> ClientConnection:
        """In place of `websockets.asyncio.client.connect`."""
        return ClientConnection(await self.dial(url))

    async def request(
        self, method: str, url: str, token: str, body: bytes = b""
    ) -> tuple[int, bytes]:
        with suppress(OSError):
            return await self._site(url).request(method, url, token, body)
        return 503, b""

    def expose(self, key: Key, losses: list[Loss]) -> None:
        self.exposed[key] = losses

    def replicate(self, key: Key) -> None:
        del self.exposed[key]

    def written_log(self, key: Key) -> list[Json] | None:
        return [orjson.loads(entry.payload) for entry in self.server.find(key).written]

    def take_deleted_log(self, key: Key) -> list[Json] | None:
        return self.server.deleted_logs.pop(key, None)

    def _cut_off(self, driver: MemoryDriver) -> None:
        driver.disconnect()
        self._stopped.append(driver)

    def _site(self, url: str) -> Site:
        return self.sites[url.split("/")[2]]


def _scope(kind: str, path: str, query: str = "") -> Scope:
    return {"type": kind, "path": path, "query_string": query.encode(), "headers": []}
