"""Real PostgreSQL servers on free loopback ports."""

import contextlib
import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import asyncpg
import psutil

from harness import programs
from harness.waiting import free_port, wait_until


class PostgresServer:
    """One server, which keeps its files and its port across restarts. `settings` are `name=value`.

    PostgreSQL refuses to run as root, and nobody else may enter a test's folder. So it has its own.
    """

    def __init__(self, *settings):
        self.port = free_port()
        self.directory = Path(tempfile.mkdtemp(prefix="talkway-postgres-"))
        self._settings = settings
        self._programs = Path(programs.program("postgres")).resolve().parent
        self._options = {"cwd": self.directory}
        if os.geteuid() == 0:
            shutil.chown(self.directory, "nobody")
            self._options["user"] = "nobody"
        self._process = None

    @property
    def url(self):
        return self.url_of("postgres")

    def url_of(self, database):
        return f"postgresql://talkway@127.0.0.1:{self.port}/{database}"

    @property
    def pid(self):
        return self._process.pid

    async def new_schema(self):
        """The URL of an empty place for one archive. It is much quicker to make than a database."""
        name = f"test_{secrets.token_hex(4)}"
        await query(self.url, f"CREATE SCHEMA {name}")
        return f"{self.url}?search_path={name}"

    def start(self):
        if not (self.directory / "data").exists():
            arguments = ["--username=talkway", "--auth=trust", "--encoding=UTF8", "--no-locale"]
            command = [self._programs / "initdb", "data", "--no-sync", *arguments]
            subprocess.run(command, check=True, capture_output=True, **self._options)
        settings = (f"port={self.port}", "listen_addresses=127.0.0.1", "unix_socket_directories=")
        command = [self._programs / "postgres", "-D", "data"]
        command += [f"--{setting}" for setting in (*settings, *self._settings)]
        log = self.directory / "log"
        with log.open("ab") as output:
            self._process = subprocess.Popen(command, stdout=output, stderr=output, **self._options)
        wait_until(lambda: self._process.poll() is not None or self._answers())
        assert self._process.poll() is None, log.read_text()
        return self

    def processes(self):
        """Each connection has a process of its own."""
        main = psutil.Process(self.pid)
        return [main, *main.children()]

    def kill(self):
        """All its processes, as a power cut would."""
        if not self._process or self._process.poll() is not None:
            return
        self._process.send_signal(signal.SIGSTOP)  # So that it starts no more.
        children = self.processes()[1:]
        for child in children:
            with contextlib.suppress(psutil.NoSuchProcess):
                child.kill()
        self._process.kill()
        self._process.wait()
        wait_until(lambda: all(map(_has_ended, children)))

    def restart(self):
        self.kill()
        return self.start()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        if self._process and self._process.poll() is None:
            self._process.send_signal(signal.SIGQUIT)  # Unlike a kill, it frees its shared memory.
            self._process.wait()
        shutil.rmtree(self.directory)

    def _answers(self):
        command = [self._programs / "pg_isready", "--host=127.0.0.1", f"--port={self.port}"]
        return subprocess.run(command, capture_output=True).returncode == 0


async def query(url, text, *arguments):
    """Runs one statement on a connection of its own, and returns the rows as tuples."""
    connection = await asyncpg.connect(url)
    try:
        return [tuple(row) for row in await connection.fetch(text, *arguments)]
    finally:
        await connection.close()


def _has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
