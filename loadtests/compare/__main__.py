"""CPU and latency for a delivered token: Talkway and its peers, interleaved in one run."""

import argparse
import json
import statistics
import sys

from loadtests import rig
from loadtests.compare.generator import WORKLOADS, measure
from loadtests.compare.systems import OURS, PEERS

_SYSTEMS = OURS | PEERS
_LONGEST_S = 20
"""Recording sockets answer no pings, and servers would soon close them."""


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/loadtest compare", description=__doc__)
    parser.add_argument("--workload", choices=WORKLOADS, default="chat")
    parser.add_argument(
        "--peers",
        default=",".join(PEERS),
        help=f"any of {', '.join(list(_SYSTEMS)[1:])}; empty for Talkway alone",
    )
    parser.add_argument("--seconds", type=float, default=5, help="of each round, after a warm-up")
    parser.add_argument("--rounds", type=int, default=3, help="each figure is their median")
    parser.add_argument("--json", action="store_true", help="print one object for each system")
    arguments = parser.parse_args()
    peers = [name.strip().lower() for name in arguments.peers.split(",") if name.strip()]
    arguments.systems = list(dict.fromkeys(["talkway", *peers]))
    if unknown := set(peers) - _SYSTEMS.keys():
        parser.error(f"unknown peers: {', '.join(sorted(unknown))}")
    if not 0.1 <= arguments.seconds <= _LONGEST_S or arguments.rounds < 1:
        parser.error(f"--seconds is from 0.1 to {_LONGEST_S}, and --rounds is 1 or more")
    return arguments


async def _compare(arguments: argparse.Namespace) -> dict[str, dict[str, float]]:
    rounds: dict[str, list[dict[str, float]]] = {name: [] for name in arguments.systems}
    for name in rounds:
        _SYSTEMS[name]().install()
    for number in range(1, arguments.rounds + 1):
        for name, results in rounds.items():
            async with _SYSTEMS[name]() as system:
                results.append(
                    await measure(system, WORKLOADS[arguments.workload], arguments.seconds)
                )
            cpu = results[-1]["cpuUsPerDelivery"]
            print(f"round {number}: {name}, {cpu:.1f} µs", file=sys.stderr)
    return {name: _summary(results) for name, results in rounds.items()}


def _summary(results: list[dict[str, float]]) -> dict[str, float]:
    medians = {key: round(statistics.median(r[key] for r in results), 1) for key in results[0]}
    return medians | {"lost": sum(result["lost"] for result in results)}


def main() -> None:
    arguments = _arguments()
    figures = rig.run(_compare(arguments))
    if arguments.json:
        for name, row in figures.items():
            print(json.dumps({"system": name, "workload": arguments.workload, **row}))
        return
    rig.print_table(arguments.workload, figures)


if __name__ == "__main__":
    main()
