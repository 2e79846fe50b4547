"""The text of an upload, as a model reads it."""

import asyncio
import contextlib
import io
import json
import math
import sys
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, PIPE

from talkway.context.counting import clip_characters
from talkway.files.media import PDF, Media
from talkway_protocol.errors import TalkwayError

_PDF_READER = Path(__file__).with_name("pdf_reader.py")


@dataclass(frozen=True, slots=True, kw_only=True)
class ExtractionLimits:
    characters: int = 2_000_000
    """A longer text file is clipped in the model's input. A longer PDF is refused."""
    pages: int = 1000
    seconds: float = 30
    readers: int = 2
    """PDFs that one node reads at once."""
    queued: int = 16


class Extractor:
    def __init__(self, limits: ExtractionLimits | None = None) -> None:
        self._limits = limits or ExtractionLimits()
        self._readers = asyncio.Semaphore(self._limits.readers)
        self._queued = 0

    async def text_of(self, data: bytes, media: Media) -> str | None:
        """None for a kind of file that has no text. Raises for one that can't be read."""
        if media.media_type == PDF:
            return await self._read_pdf(data)
        if media.is_text:
            text = await asyncio.to_thread(_decode, data, media.charset or "utf-8")
            return clip_characters(text, self._limits.characters)
        return None

    async def _read_pdf(self, data: bytes) -> str:
        if self._queued >= self._limits.queued:
            raise TalkwayError("rate_limited", "Too many PDFs are being read. Try again shortly.")
        self._queued += 1
        try:
            async with self._readers:
                output = await self._run_reader(data)
        finally:
            self._queued -= 1
        if not output:
            message = f"This PDF takes over {self._limits.seconds:g} s or too much memory to read."
            raise TalkwayError("too_large", message)
        outcome: dict[str, str] = json.loads(output)
        if "code" in outcome:
            raise TalkwayError(outcome["code"], outcome["message"])
        return outcome["text"].replace("\0", "")

    async def _run_reader(self, data: bytes) -> bytes | None:
        limits = self._limits
        arguments = map(str, (limits.pages, limits.characters, math.ceil(limits.seconds)))
        command = [sys.executable, "-P", str(_PDF_READER), *arguments]
        reader = await asyncio.create_subprocess_exec(
            *command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL
        )
        try:
            async with asyncio.timeout(limits.seconds):
                output, _ = await reader.communicate(data)
        except TimeoutError:
            return None
        finally:
            with contextlib.suppress(ProcessLookupError):
                reader.kill()
            await reader.wait()
        return output if reader.returncode == 0 else None


def _decode(data: bytes, charset: str) -> str:
    with contextlib.suppress(UnicodeError, LookupError):
        text = io.TextIOWrapper(io.BytesIO(data), charset).read().removeprefix("\ufeff")
        if "\0" not in text:
            return text
    raise TalkwayError(
        "invalid",
        f"This file isn't {charset} text. Save it as UTF-8, or name its charset in Content-Type.",
    )
