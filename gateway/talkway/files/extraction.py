"""Runs the reader, in a process for each file."""

import asyncio
import contextlib
import json
import math
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, PIPE

from talkway.files.reader import text
from talkway.files.reader.reading import Bounds, Reading, Refusal
from talkway_protocol.errors import TalkwayError

_QUICK_BYTES = 256 * 1024
"""A UTF-8 file up to this size takes a millisecond, so it isn't worth a process."""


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

    async def read(self, data: bytes, charset: str = "") -> Reading:
        """Raises for a file that is broken, encrypted, or too much work."""
        try:
            return self._read_here(data) or await self._read_apart(data, charset)
        except Refusal as refusal:
            raise TalkwayError(*refusal.args) from None

    def _read_here(self, data: bytes) -> Reading | None:
        may_be_no_text = b"%PDF-" in data[:1024] or data.startswith(b"RIFF")
        if len(data) > _QUICK_BYTES or may_be_no_text:
            return None
        return text.plain(data, self._bounds)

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
