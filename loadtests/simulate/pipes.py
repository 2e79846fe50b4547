"""The simulated network: what is put into a pipe arrives a little later, in order."""

import asyncio
import random
from collections.abc import Callable
from contextvars import Context
from typing import Any

TICK_S = 0.004
"""Virtual time moves in these steps, so that many events share one turn of the loop."""
_LATENCIES_S = [ticks * TICK_S for ticks in (1, 1, 1, 1, 1, 2, 2, 5)]


class Gate:
    """While it is shut, its pipes keep what they carry."""

    def __init__(self) -> None:
        self.is_shut = False
        self.waiting: list[Callable[[], None]] = []

    def shut(self) -> None:
        self.is_shut = True

    def open(self) -> None:
        waiting, self.waiting, self.is_shut = self.waiting, [], False
        for go_on in waiting:
            go_on()


class Pipe:
    def __init__(self, gate: Gate, context: Context | None = None) -> None:
        """`context` is that of the receiving end."""
        self._gate = gate
        self._context = Context() if context is None else context
        self._loop = asyncio.get_running_loop()
        self._carried: list[tuple[Callable[..., object], tuple[Any, ...]]] = []

    def put(self, deliver: Callable[..., object], *arguments: Any) -> None:
        if not self._carried:
            self._set_off()
        self._carried.append((deliver, arguments))

    def clear(self) -> None:
        self._carried = []

    def _set_off(self) -> None:
        self._loop.call_later(random.choice(_LATENCIES_S), self._arrive, context=self._context)

    def _arrive(self) -> None:
        if self._gate.is_shut:
            self._gate.waiting.append(self._set_off)
            return
        carried, self._carried = self._carried, []
        for deliver, arguments in carried:
            deliver(*arguments)
