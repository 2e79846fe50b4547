"""`serve --workers N`: one process that only keeps N nodes running on one port."""

import asyncio
import multiprocessing
import os
import socket
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from tempfile import TemporaryDirectory

import structlog
from prometheus_client.multiprocess import mark_process_dead

from talkway.app import create_app
from talkway.cli.common import SETUP_ERRORS, run
from talkway.config.loading import SettingsError
from talkway.config.settings import Settings
from talkway.metrics import SHARED_FOLDER
from talkway.server import listen, serving, until_signalled

log = structlog.get_logger()

_RESTART_AFTER_S = 1
_PROCESSES = multiprocessing.get_context("spawn")
_READY = ""


def serve_with_workers(settings: Settings, host: str, port: int, count: int) -> None:
    if not settings.store.strip().lower().startswith("redis"):
        raise SettingsError('--workers needs store = "redis://...": SQLite serves one process')
    # Alone at first, or it would silently share the port with a gateway that is running.
    with listen(host, port) as probe:
        port = probe.getsockname()[1]
    workers = [_Worker(settings, listen(host, port, shared=True)) for _ in range(count)]
    with TemporaryDirectory(prefix="talkway-metrics-") as os.environ[SHARED_FOLDER]:
        run(_supervise(workers), settings.server)


async def _supervise(workers: Sequence["_Worker"]) -> None:
    tasks = [asyncio.create_task(until_signalled())]
    tasks += (asyncio.create_task(worker.keep_running()) for worker in workers)
    [first, *_], _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
    first.result()


class _Worker:
    """Its listener outlives its process, so connections wait for the next one."""

    def __init__(self, settings: Settings, listener: socket.socket) -> None:
        self._settings = settings
        self._listener = listener
        self._has_served = False

    async def keep_running(self) -> None:
        """Raises if the first process can't start. Cancelling drains the current one."""
        while True:
            problem = await self._run_once()
            if not self._has_served:
                raise SettingsError(problem or "a worker crashed while starting")
            log.error("worker_ended", problem=problem)
            await asyncio.sleep(_RESTART_AFTER_S)

    async def _run_once(self) -> str | None:
        pipe, far_end = _PROCESSES.Pipe()
        process = _PROCESSES.Process(target=_work, args=(self._settings, self._listener, far_end))
        process.start()
        far_end.close()
        try:
            await _readable(pipe.fileno())
            problem: str = pipe.recv()
            self._has_served |= problem == _READY
            await _readable(process.sentinel)
            return problem or None
        except EOFError:
            return None
        except asyncio.CancelledError:
            self._listener.close()
            raise
        finally:
            # Not a signal: after a terminal's Ctrl+C it would be the second, and cut the drain.
            pipe.close()
            await _readable(process.sentinel)
            process.join()
            mark_process_dead(process.pid)  # type: ignore[no-untyped-call]


def _work(settings: Settings, listener: socket.socket, pipe: Connection) -> None:
    """Serves until a signal comes or the pipe closes, as it also does if the parent is killed."""

    async def until_stopped() -> None:
        async with serving(create_app(settings), listener):
            tell(_READY)
            reasons = map(asyncio.create_task, (until_signalled(), _readable(pipe.fileno())))
            await asyncio.wait(reasons, return_when=asyncio.FIRST_COMPLETED)

    def tell(problem: str) -> None:
        with suppress(BrokenPipeError):
            pipe.send(problem)

    try:
        run(until_stopped(), settings.server)
    except SETUP_ERRORS as error:
        tell(str(error))


async def _readable(descriptor: int) -> None:
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(descriptor, readable.set)
    try:
        await readable.wait()
    finally:
        loop.remove_reader(descriptor)
