"""Breaks gateways, agents and clients in one process on virtual time, the same way for a seed."""

import argparse
import json
import math
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial

from loadtests.chaos.report import Report
from loadtests.simulate.running import simulate

_COMMAND = "scripts/loadtest simulate"


def main() -> int:
    parser = argparse.ArgumentParser(prog=_COMMAND, description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="the first seed")
    parser.add_argument("--commands", type=int, default=10_000, help="at least, of all seeds")
    parser.add_argument("--seeds", type=int, default=1, help="how many share the commands")
    parser.add_argument("--jobs", type=int, default=1, help="how many seeds run at a time")
    options = parser.parse_args()
    if min(options.commands, options.seeds, options.jobs) <= 0:
        parser.error("--commands, --seeds and --jobs must be more than 0")
    seeds = range(options.seed, options.seed + options.seeds)
    each = math.ceil(options.commands / options.seeds)
    total, replays = Report(), []
    with ExitStack() as stack:
        run = (
            stack.enter_context(ProcessPoolExecutor(options.jobs)).map if options.jobs > 1 else map
        )
        for seed, report in zip(seeds, run(partial(simulate, commands=each), seeds), strict=True):
            total.merge(report)
            if report.violations:
                replays.append(f"To replay: {_COMMAND} --seed {seed} --commands {each}")
            if len(seeds) > 1:
                print(f"seed {seed}: {report.violations.total()} violations", file=sys.stderr)
    summary = {
        "commands": total.counts["commands"].total(),
        "faults": total.counts["faults"].total(),
        "violations": total.violations.total(),
        "digest": total.digest,
        "seeds": len(seeds),
        "commandsByType": dict(total.counts["commands"].most_common()),
        "faultsByKind": dict(total.counts["faults"].most_common()),
    }
    print(*total.lines(), *replays, json.dumps(summary), sep="\n")
    return 1 if total.violations else 0


if __name__ == "__main__":
    sys.exit(main())
