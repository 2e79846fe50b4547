"""A whole turn's CPU and its time to the first token: Talkway and its peers, interleaved."""

import argparse
import json
import statistics
import sys

from loadtests import rig
from loadtests.turns import capacity, scene
from loadtests.turns.generator import measure
from loadtests.turns.systems import SYSTEMS

Figures = dict[str, dict[str, float]]

_MOST_RATIOS = {"cpuMs": 0.35, "firstTokenP50Ms": 1}
"""Of Talkway's figure to the AI SDK's."""
_RANGES = {"rounds": (1, 50), "conversations": (1, 1000), "turns": (1, 50)}


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/loadtest turns", description=__doc__)
    add = parser.add_argument
    add("--systems", default=",".join(SYSTEMS), help=f"any of {', '.join(SYSTEMS)}")
    add("--rounds", type=int, default=3, help="each figure is their median")
    add("--conversations", type=int, default=scene.CONVERSATIONS)
    add("--turns", type=int, default=scene.TURNS, help="of each conversation, after a warm-up")
    add("--json", action="store_true", help="print one object for each system")
    add(
        "--capacity",
        action="store_true",
        help=f"find how many conversations one core holds at a p99 of {capacity.MOST_P99_MS} ms, "
        "starting from --conversations, with one round for each try",
    )
    arguments = parser.parse_args()
    names = (name.strip().lower() for name in arguments.systems.split(","))
    arguments.systems = list(dict.fromkeys(names))
    if not SYSTEMS.keys() >= set(arguments.systems):
        parser.error(f"--systems takes any of {', '.join(SYSTEMS)}, with commas between them")
    for flag, (least, most) in _RANGES.items():
        if not least <= getattr(arguments, flag) <= most:
            parser.error(f"--{flag} is from {least} to {most}")
    if arguments.capacity and len(capacity.two_cores()) < 2:
        parser.error("--capacity needs Linux and two cores")
    return arguments


async def _compare(arguments: argparse.Namespace) -> Figures:
    rounds: dict[str, list[dict[str, float]]] = {name: [] for name in arguments.systems}
    for number in range(1, arguments.rounds + 1):
        for name, rows in rounds.items():
            async with SYSTEMS[name]() as system:
                rows.append(await measure(system, arguments.conversations, arguments.turns))
            summary = "{cpuMs:.1f} ms of CPU, first token after {firstTokenP50Ms:.1f} ms"
            print(f"round {number}: {name}, {summary.format(**rows[-1])}", file=sys.stderr)
    return {
        name: {key: statistics.median(row[key] for row in rows) for key in rows[0]}
        for name, rows in rounds.items()
    }


async def _capacities(arguments: argparse.Namespace) -> Figures:
    return {
        name: await capacity.find(name, SYSTEMS[name], arguments.conversations, arguments.turns)
        for name in arguments.systems
    }


def _ratios(figures: Figures) -> dict[str, float]:
    if not figures.keys() >= {"talkway", "ai-sdk"}:
        return {}
    return {key: figures["talkway"][key] / figures["ai-sdk"][key] for key in _MOST_RATIOS}


def main() -> None:
    arguments = _arguments()
    for name in arguments.systems:
        SYSTEMS[name]().install()
    figures = rig.run((_capacities if arguments.capacity else _compare)(arguments))
    ratios = {} if arguments.capacity else _ratios(figures)
    rows = {name: {k: round(v, 1) for k, v in row.items()} for name, row in figures.items()}
    if arguments.json:
        for name, row in rows.items():
            more = {"ratiosToAiSdk": ratios} if ratios and name == "talkway" else {}
            print(json.dumps({"system": name, **row, **more}))
    else:
        rig.print_table("", rows)
        for key, ratio in ratios.items():
            print(f"Talkway's {key} over the AI SDK's: {ratio:.2f} (target: {_MOST_RATIOS[key]})")
    sys.exit(any(ratio > _MOST_RATIOS[key] for key, ratio in ratios.items()))


if __name__ == "__main__":
    main()
