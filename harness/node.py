"""Runs Node and the tools that a folder's package.json pins."""

import asyncio
import fcntl
import subprocess
from pathlib import Path

from harness.programs import program

ROOT = Path(__file__).parents[1]
JS_CLIENT = ROOT / "clients/js"


def install(folder=JS_CLIENT):
    """Installs the folder's dependencies, unless its package.json is as it was the last time."""
    manifest, stamp = folder / "package.json", folder / "node_modules/.installed"
    with manifest.open() as lock:
        # Parallel test workers share the folder.
        fcntl.flock(lock, fcntl.LOCK_EX)
        wanted = lock.read()
        if not stamp.exists() or stamp.read_text() != wanted:
            command = [program("npm"), "install", "--no-audit", "--no-fund", "--no-package-lock"]
            subprocess.run(command, cwd=folder, check=True)
            stamp.write_text(wanted)


async def run(*command, cwd=JS_CLIENT, stdin=""):
    """The output of a command, such as `node` or `npx`, which must succeed."""
    await asyncio.to_thread(install)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    process = await asyncio.create_subprocess_exec(*map(str, command), cwd=cwd, **pipes)
    try:
        output, errors = await process.communicate(stdin.encode())
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    assert process.returncode == 0, (output + errors).decode()
    return output.decode()
