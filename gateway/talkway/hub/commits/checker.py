"""Makes schema checks in other processes, where a slow one holds up only whoever caused it."""

import asyncio
import contextlib
import json
import sys
from collections.abc import Hashable
from pathlib import Path
from subprocess import DEVNULL, PIPE
from weakref import WeakValueDictionary

import orjson
import structlog

from talkway.base.tasks import Tasks
from talkway.conversation import schemas
from talkway.conversation.schemas import Check, Finding

log = structlog.get_logger()

CPU_S = 5.0
"""For one check."""
_PROCESSES = 2
_PROGRAM = Path(__file__).with_name("checker_program.py")


class Checker:
    """A process starts when it is first needed, and lives until `tasks` are stopped."""

    def __init__(self, tasks: Tasks) -> None:
        self._tasks = tasks
        self._idle: list[asyncio.subprocess.Process] = []
        self._free = asyncio.Semaphore(_PROCESSES)
        self._turns: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()

    async def run(self, check: Check, person: Hashable) -> Finding:
        """One person's checks are made one at a time, which leaves a process for the others."""
        async with self._turns.setdefault(person, asyncio.Lock()), self._free:
            self._idle = [process for process in self._idle if process.returncode is None]
            process = self._idle.pop() if self._idle else await self._start()
            assert process.stdin
            assert process.stdout
            process.stdin.write(orjson.dumps(tuple(check), option=orjson.OPT_APPEND_NEWLINE))
            if line := await process.stdout.readline():
                self._idle.append(process)
                return Finding(*json.loads(line))
        log.warning("schema_check_abandoned", exit_code=await process.wait())
        return Finding(f"it could not be checked within {CPU_S:g} s and the memory allowed")

    async def _start(self) -> asyncio.subprocess.Process:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", _PROGRAM, schemas.__file__, str(CPU_S)),
            stdin=PIPE,
            stdout=PIPE,
            stderr=DEVNULL,  # A traceback could quote the value.
            start_new_session=True,  # so that it outlasts a Ctrl-C, while the node drains
        )
        self._tasks.spawn(_outlive(process))
        return process


async def _outlive(process: asyncio.subprocess.Process) -> None:
    try:
        await process.wait()
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await process.wait()
