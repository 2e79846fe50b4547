"""Reads a small text or picture on the spot, and any other file in a process of its own."""

import asyncio
import contextlib
import json
import math
import os
import sys
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from subprocess import DEVNULL, PIPE

from talkway.config.limits import Limits
from talkway.files.reader import text
from talkway.files.reader.reading import Bounds, Reading, Refusal
from talkway.hub import Throttle
from talkway_protocol.errors import TalkwayError

_QUICK_BYTES = 256 * 1024
"""A UTF-8 file up to this size takes a millisecond, so it isn't worth a process."""
_MAY_BE_PICTURE = (b"\x89PNG", b"\xff\xd8\xff", b"RIFF")
_NO_TURN = contextlib.nullcontext()


@dataclass(frozen=True, slots=True, kw_only=True)
class ExtractionLimits:
    characters: int = 2_000_000
    """A longer text is clipped."""
    pages: int = 1000
    seconds: float = 30
    readers: int = 4
    """Files that one node reads at once."""


class Extractor:
    def __init__(self, limits: ExtractionLimits | None = None) -> None:
        self._limits = limits = limits or ExtractionLimits()
        self._bounds = Bounds(limits.characters, limits.pages)
        self._readers = asyncio.Semaphore(limits.readers)

    async def read(
        self,
        data: bytes,
        charset: str = "",
        throttle: Throttle | None = None,
        turn: AbstractAsyncContextManager[None] = _NO_TURN,
    ) -> Reading:
        """Raises for a file that is broken, encrypted, or too much work.

        `throttle` pays for what is read here. Only a file that needs a reader waits for `turn`.
        """
        try:
            if reading := await self._read_here(data, throttle or Throttle(Limits())):
                return reading
            async with turn:
                return await self._read_apart(data, charset)
        except Refusal as refusal:
            raise TalkwayError(*refusal.args) from None

    async def _read_here(self, data: bytes, throttle: Throttle) -> Reading | None:
        if len(data) > _QUICK_BYTES or b"%PDF-" in data[:1024]:
            return None
        if data.startswith(_MAY_BE_PICTURE):
            return await throttle.run_in_thread(partial(_read_small_picture, data))
        return await throttle.run(partial(text.plain, data, self._bounds))

    async def _read_apart(self, data: bytes, charset: str) -> Reading:
        async with self._readers:
            output = await self._run_reader(data, charset)
        if not output:
            message = f"This file takes over {self._limits.seconds:g} s or too much memory to read."
            raise Refusal("too_large", message)
        line, _, content = output.partition(b"\n")
        outcome = json.loads(line)
        if "refusal" in outcome:
            raise Refusal(*outcome["refusal"])
        return Reading(content=content, **outcome)

    async def _run_reader(self, data: bytes, charset: str) -> bytes | None:
        seconds = self._limits.seconds
        arguments = map(str, (charset, *self._bounds, math.ceil(seconds)))
        # Imported as `talkway.files.reader`, it would first load all of Talkway, for a second.
        path = filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")])
        reader = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "reader", *arguments),
            env=os.environ | {"PYTHONPATH": os.pathsep.join(path)},
            stdin=PIPE,
            stdout=PIPE,
            stderr=DEVNULL,
        )
        try:
            async with asyncio.timeout(seconds):
                output, _ = await reader.communicate(data)
        except TimeoutError:
            return None
        finally:
            with contextlib.suppress(ProcessLookupError):
                reader.kill()
            await reader.wait()
        return output if reader.returncode == 0 else None


def _read_small_picture(data: bytes) -> Reading | None:
    from talkway.files.reader import picture  # A node that gets no picture never loads Pillow.

    return picture.read_small(data)
