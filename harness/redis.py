"""Real Redis servers on free loopback ports."""

import socket
import subprocess
from pathlib import Path

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from harness import programs
from harness.waiting import free_port, wait_until


class RedisServer:
    """One server that keeps an append-only file in `directory`, and its port across restarts."""

    def __init__(self, directory, *extra_args, program="redis-server"):
        self.directory = Path(directory)
        self.port = free_port()
        self._program = program
        self._extra_args = [str(arg) for arg in extra_args]
        self._process = None

    @property
    def url(self):
        return f"redis://127.0.0.1:{self.port}/0"

    @property
    def pid(self):
        return self._process.pid

    def start(self):
        program = programs.program(self._program)
        self.directory.mkdir(parents=True, exist_ok=True)
        log = self.directory / f"{self.port}.log"
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                [program, *self._arguments()], cwd=self.directory, stdout=output, stderr=output
            )
        wait_until(lambda: self._process.poll() is not None or self._answers())
        assert self._process.poll() is None, log.read_text()
        return self

    def stop(self):
        """Shuts it down cleanly."""
        if self._process:
            self._process.terminate()
            try:
                self._process.wait(10)
            except subprocess.TimeoutExpired:
                self.kill()

    def kill(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    def restart(self):
        """Stops it, if it runs, and starts it on the same port and files."""
        self.stop()
        return self.start()

    def command(self, *words, **options):
        """Runs one command on a connection of its own, and returns the raw reply."""
        connection = redis.Connection(
            host="127.0.0.1", port=self.port, protocol=2, retry=Retry(NoBackoff(), 0), **options
        )
        try:
            connection.send_command(*words)
            return connection.read_response()
        finally:
            connection.disconnect()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()

    def _arguments(self):
        return [
            *("--bind", "127.0.0.1", "--port", str(self.port)),
            *("--appendonly", "yes", "--save", ""),
            *self._extra_args,
        ]

    def _answers(self):
        try:
            with socket.create_connection(("127.0.0.1", self.port), timeout=5) as probe:
                probe.sendall(b"PING\r\n")
                return probe.recv(64).startswith((b"+PONG", b"-NOAUTH"))
        except OSError:
            return False
