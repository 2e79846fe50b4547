"""Watches a gateway from a process of its own, which the load generator can't hold up."""

import asyncio
import json
import socket
import sys
import threading
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

import psutil

_PAUSE_S = 0.005
_LONGEST_HOLD_S = 5


@dataclass
class Readings:
    hold_s: float = 0
    """The longest wait for `/healthz`."""
    hold_cpu_s: float = 0
    """The most CPU time that the gateway spent during one wait. Other programs can't add to it."""
    growth: int = 0
    """Of its resident memory, at the peak."""


@asynccontextmanager
async def watching(pid: int, port: int) -> AsyncIterator[Readings]:
    """The readings are filled in when the block ends."""
    pipe, readings = asyncio.subprocess.PIPE, Readings()
    command = (sys.executable, __file__, str(pid), str(port))
    probe = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe)
    await probe.stdout.readline()
    try:
        yield readings
    finally:
        probe.stdin.close()
        vars(readings).update(json.loads(await probe.stdout.read()))
        await probe.wait()


def _ask(gateway: psutil.Process, port: int, readings: Readings, done: threading.Event) -> None:
    with socket.create_connection(("127.0.0.1", port), _LONGEST_HOLD_S) as connection:
        while not done.wait(_PAUSE_S) and readings.hold_s < _LONGEST_HOLD_S:
            cpu_s, began = sum(gateway.cpu_times()[:2]), time.perf_counter()
            connection.sendall(b"GET /healthz HTTP/1.1\r\nHost: probe\r\n\r\n")
            with suppress(TimeoutError):
                while (data := connection.recv(4096)) and not data.endswith(b"ok\n"):
                    pass
            readings.hold_s = max(readings.hold_s, time.perf_counter() - began)
            readings.hold_cpu_s = max(readings.hold_cpu_s, sum(gateway.cpu_times()[:2]) - cpu_s)


def _weigh(gateway: psutil.Process, readings: Readings, done: threading.Event) -> None:
    before = gateway.memory_info().rss
    print("ready", flush=True)
    while not done.wait(_PAUSE_S):
        readings.growth = max(readings.growth, gateway.memory_info().rss - before)


def _main(pid: int, port: int) -> None:
    gateway, readings, done = psutil.Process(pid), Readings(), threading.Event()
    threads = [
        threading.Thread(target=_ask, args=(gateway, port, readings, done)),
        threading.Thread(target=_weigh, args=(gateway, readings, done)),
    ]
    for thread in threads:
        thread.start()
    sys.stdin.read()
    done.set()
    for thread in threads:
        thread.join()
    print(json.dumps(vars(readings)))


if __name__ == "__main__":
    _main(*map(int, sys.argv[1:]))
