"""Runs Python programs as their readers would."""

import asyncio
import contextlib
import os
import re
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


@contextlib.asynccontextmanager
async def program(*arguments, **environment):
    """Kills it at the end, if it still runs."""
    process = await asyncio.create_subprocess_exec(
        sys.executable,
        *arguments,
        cwd=ROOT,
        env=os.environ | environment,
        stdout=asyncio.subprocess.PIPE,
    )
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await process.wait()


async def links_of(demo):
    """The chat's link and the two consoles', once a running demo has printed them."""
    links = []
    while len(links) < 3:
        line = await demo.stdout.readline()
        assert line, "The demo has ended."
        links += re.findall(r"http://\S+#token=\S+", line.decode())
    return links
