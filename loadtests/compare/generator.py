"""Sends tokens on a fixed schedule, whatever the system does, and checks what each reader got."""

import asyncio
import gc
import time
from dataclasses import dataclass
from typing import NamedTuple

from loadtests.compare.system import Publisher, System
from loadtests.rig import a_few_at_a_time, cpu_s, percentile
from loadtests.sockets import Socket

TOKENS_PER_S = 50
WARM_UP_S = 2
_TOKEN_CHARACTERS = 5
_QUIET_S = 1
_LONGEST_DRAIN_S = 15


class Workload(NamedTuple):
    conversations: int
    subscribers: int


WORKLOADS = {"chat": Workload(50, 3), "busy": Workload(200, 3), "broadcast": Workload(1, 1000)}


@dataclass
class _Stream:
    publisher: Publisher
    subscribers: list[Socket]
    tokens: list[str]
    offset_s: float
    """Streams take turns within a token's interval, as unrelated answers would."""

    def due_s(self, number: int) -> float:
        return self.offset_s + number / TOKENS_PER_S


class _Sending(NamedTuple):
    began: float
    lags_s: list[float]
    server_cpu_s: float
    generator_load: float


async def measure(system: System, workload: Workload, seconds: float) -> dict[str, float]:
    """`system` has been started."""
    count = round((WARM_UP_S + seconds) * TOKENS_PER_S)
    streams = await a_few_at_a_time(
        (_open(system, workload, index, count) for index in range(workload.conversations)), 10
    )
    await asyncio.sleep(1)  # Some systems confirm a subscription before it works.
    gc.disable()
    try:
        sending = await _send(system, streams)
    finally:
        gc.enable()
    return _report(system, streams, sending)


async def _open(system: System, workload: Workload, index: int, count: int) -> _Stream:
    name = f"c{index}"
    subscribers = await a_few_at_a_time(
        system.subscriber(name, (index + n) % 2) for n in range(workload.subscribers)
    )
    # Unlike from one stream to the next, so that crossed wires show.
    tokens = [f"{(number + 37 * index) % 10_000:04d} " for number in range(count)]
    offset_s = index / workload.conversations / TOKENS_PER_S
    return _Stream(await system.publisher(name, index % 2), subscribers, tokens, offset_s)


async def _send(system: System, streams: list[_Stream]) -> _Sending:
    schedule = [
        (stream.due_s(n), stream.publisher.transport, stream.publisher.encode(n, stream.tokens[n]))
        for n in range(len(streams[0].tokens))
        for stream in streams
    ]
    subscribers = [subscriber for stream in streams for subscriber in stream.subscribers]
    for subscriber in subscribers:
        subscriber.recorded = []
    began, lags_s, cpu_before = time.perf_counter(), [], None
    for due_s, transport, data in schedule:
        while (lag_s := time.perf_counter() - began - due_s) < 0:
            await asyncio.sleep(0.001)
        if due_s >= WARM_UP_S:
            if cpu_before is None:
                cpu_before, own_before = cpu_s(system.pids), time.process_time()
            lags_s.append(lag_s)
        transport.write(data)
    load = (time.process_time() - own_before) / (time.perf_counter() - began - WARM_UP_S)
    return _Sending(began, lags_s, await _cpu_when_done(system, subscribers) - cpu_before, load)


async def _cpu_when_done(system: System, subscribers: list[Socket]) -> float:
    """As it stood when the last bytes had arrived."""
    arrivals, ended = -1, time.perf_counter()
    last_arrival = ended
    while (now := time.perf_counter()) < min(last_arrival + _QUIET_S, ended + _LONGEST_DRAIN_S):
        await asyncio.sleep(0.1)
        if arrivals != (arrivals := sum(len(each.recorded) for each in subscribers)):
            last_arrival, cpu = now, cpu_s(system.pids)
    return cpu


def _report(system: System, streams: list[_Stream], sending: _Sending) -> dict[str, float]:
    latencies_s, firsts_s, lost, delivered = [], [], 0, 0
    warm_up = WARM_UP_S * TOKENS_PER_S
    for stream in streams:
        for subscriber in stream.subscribers:
            read = system.reader()
            texts = [(moment, read(message)) for moment, message in subscriber.replay()]
            # Also those after a gap: delivering them has cost as much as any other.
            delivered += max(0, sum(len(text) for _, text in texts) // _TOKEN_CHARACTERS - warm_up)
            arrivals = _arrivals(texts, "".join(stream.tokens))
            delays_s = [at - sending.began - stream.due_s(n) for n, at in enumerate(arrivals)]
            lost += len(stream.tokens) - len(arrivals)
            firsts_s += delays_s[:1]
            latencies_s += delays_s[warm_up:]
    if not latencies_s:
        raise RuntimeError("No subscriber got the tokens in order.")
    return {
        "cpuUsPerDelivery": sending.server_cpu_s / delivered * 1e6,
        "p50Ms": percentile(latencies_s, 50) * 1000,
        "p99Ms": percentile(latencies_s, 99) * 1000,
        "lost": lost,
        "firstTokenP50Ms": percentile(firsts_s, 50) * 1000,
        "generatorCpuPercent": sending.generator_load * 100,
        "generatorLagP99Ms": percentile(sending.lags_s, 99) * 1000,
    }


def _arrivals(texts: list[tuple[float, str]], expected: str) -> list[float]:
    """When each token came. From the first wrong character on, all count as lost."""
    position, arrivals = 0, []
    for moment, text in texts:
        if not expected.startswith(text, position):
            return arrivals[: len(expected) // _TOKEN_CHARACTERS - 1]
        position += len(text)
        arrivals += [moment] * (position // _TOKEN_CHARACTERS - len(arrivals))
    return arrivals
