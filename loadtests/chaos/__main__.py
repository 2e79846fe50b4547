"""Breaks three gateways and their Redis and archive under load, and checks the nine promises."""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from loadtests import rig
from loadtests.chaos.running import run


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/loadtest chaos", description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="of load and faults")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--fault-every", type=float, default=1.4, metavar="SECONDS")
    parser.add_argument("--conversations", type=int, default=8, help="open at a time")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="for the logs and Redis's data")
    options = parser.parse_args()
    if min(options.seconds, options.fault_every, options.conversations) <= 0:
        parser.error("--seconds, --fault-every and --conversations must be more than 0")
    if options.keep and options.keep.exists():
        parser.error(f"{options.keep} exists already")
    with TemporaryDirectory() as temporary:
        report = rig.run(
            run(
                options.keep or Path(temporary),
                seed=options.seed,
                faults=max(1, round(options.seconds / options.fault_every)),
                every_s=options.fault_every,
                conversations=options.conversations,
            )
        )
    print(*report.lines(), sep="\n")
    return 1 if report.violations else 0


if __name__ == "__main__":
    sys.exit(main())
