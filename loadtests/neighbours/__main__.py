"""One costly client at a time: the event loop's longest hold, memory, and a bystander's turn."""

import argparse
import asyncio
import sys
from statistics import median

import aiohttp

from harness.model import MockModel
from loadtests import rig
from loadtests.neighbours.cases import CASES, SLOTS
from loadtests.neighbours.probe import Readings, watching
from loadtests.neighbours.scene import Load, Miss, Scene, turn_s
from talkway.config.limits import MIB

_LONGEST_HOLD_S = 0.1
_MOST_GROWTH = 10
_LEAST_SIZE = 3 * MIB
"""A smaller request counts as this: a process's memory moves by megabytes anyway."""
_MOST_SLOWDOWN = 3
_QUIET_TURNS = 15
_LONGEST_LOAD_S = 30
_BETWEEN_TURNS_S = 0.03

_ROW = "{:<16}{:>9}{:>8}{:>11}{:>13}{:>7}{:>11}{:>10}{:>7}  {}"
_COLUMNS = "case|hold, ms|in CPU|size, MiB|growth, MiB|times|quiet, ms|turn, ms|times|"


async def _turn_s(scene: Scene) -> float:
    await asyncio.sleep(_BETWEEN_TURNS_S)
    return await turn_s(scene.node)


async def _under(load: Load, scene: Scene, turns: list[float]) -> list[str]:
    """Takes turns for as long as the load lasts, and returns what went wrong."""
    loading = asyncio.ensure_future(asyncio.wait_for(load(), _LONGEST_LOAD_S))
    try:
        while not loading.done():
            turns.append(await _turn_s(scene))
        loading.result()
    except TimeoutError:
        return [f"no reply in {_LONGEST_LOAD_S} s"]
    except (Miss, OSError, aiohttp.ClientError) as miss:
        return [str(miss)]
    finally:
        loading.cancel()
    return []


async def _measure(name: str) -> bool:
    async with MockModel() as model, aiohttp.ClientSession() as http:
        tables = {
            "model": {"base_url": model.base_url, "name": "mock"},
            "runs": {"max_concurrent": SLOTS},
        }
        async with rig.deployment(processes=1, **tables) as deployment:
            scene, turns = Scene(deployment, model, http), []
            load = await CASES[name](scene)
            quiet_s = median([await _turn_s(scene) for _ in range(_QUIET_TURNS)])
            async with watching(scene.node.process.pid, scene.node.port) as readings:
                faults = await _under(load, scene, turns)
    size = scene.size * scene.at_once
    return _report(name, readings, size, quiet_s, median(turns or [float("inf")]), faults)


def _report(
    name: str, readings: Readings, size: int, quiet_s: float, loaded_s: float, faults: list[str]
) -> bool:
    growth, slowdown = readings.growth / max(size, _LEAST_SIZE), loaded_s / quiet_s
    checks = {
        "hold": readings.hold_s > _LONGEST_HOLD_S,
        "memory": growth > _MOST_GROWTH,
        "turn": slowdown > _MOST_SLOWDOWN,
    }
    misses = [what for what, is_missed in checks.items() if is_missed] + faults
    holds = (f"{seconds * 1000:.0f}" for seconds in (readings.hold_s, readings.hold_cpu_s))
    figures = (size / MIB, readings.growth / MIB, growth, quiet_s * 1000, loaded_s * 1000, slowdown)
    verdict = f"MISS: {', '.join(misses)}" if misses else "ok"
    print(_ROW.format(name, *holds, *(f"{each:.1f}" for each in figures), verdict), flush=True)
    return not misses


async def main(names: list[str]) -> int:
    print(_ROW.format(*_COLUMNS.split("|")))
    return 0 if all([await _measure(name) for name in names]) else 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", action="append", choices=CASES, help="all, if left out")
    sys.exit(rig.run(main(parser.parse_args().case or list(CASES))))
