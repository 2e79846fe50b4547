"""The archive: Redis's memory, search, coming back to a conversation, a turn's CPU, a restore.

It exits with 1 if a figure misses its target.
"""

import argparse
import gc
import sys
import time

from harness.archives import DATABASES
from harness.model import MockModel
from loadtests import rig
from loadtests.archive import joins, searches, storage, turns
from loadtests.archive.corpus import Corpus
from loadtests.archive.servers import servers_for
from loadtests.archive.templates import Templates, record_templates

_OF_A_DEPLOYMENT = ("memory", "search", "join", "restore")
"""These share one filled deployment, so each of them also prints `memory`."""
_PARTS = (*_OF_A_DEPLOYMENT, "history", "cpu")


async def _deployment(templates: Templates, options: argparse.Namespace) -> list[bool]:
    corpus = Corpus(templates)
    async with MockModel() as model:
        with servers_for(model, options.database) as servers:
            began = time.perf_counter()
            await servers.fill(corpus.deployment(options.records, options.conversations))
            gc.freeze()  # Else a pause to look through the corpus would count as the gateway's.
            records, took_s = sum(c.records for c in corpus.chats), time.perf_counter() - began
            print(f"{records:,} records in {len(corpus.chats):,} conversations ({took_s:.0f} s)")
            met = [await storage.take_in(servers, corpus.chats)]
            if "search" in options.part:
                met.append(await searches.measure(servers.node, corpus, options.searches))
            if "join" in options.part:
                met.append(await joins.first_joins(servers.node, corpus.chats))
            if "restore" in options.part:
                await storage.restore(servers, corpus.chats)
    return met


async def main(options: argparse.Namespace) -> bool:
    templates, met = await record_templates(), []
    if set(options.part) & set(_OF_A_DEPLOYMENT):
        met += await _deployment(templates, options)
    if "history" in options.part:
        met.append(await joins.long_histories(templates, options.database, options.long_records))
    if "cpu" in options.part:
        met.append(await turns.measure(templates, options.database, options.rounds))
    return all(met)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database", choices=DATABASES, default="postgres")
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument("--conversations", type=int, default=20_000)
    parser.add_argument("--part", choices=_PARTS, nargs="+", default=_PARTS, help="only these")
    parser.add_argument("--searches", type=int, default=200, help="of each kind")
    parser.add_argument("--long-records", type=int, default=100_000, help="of history's longer log")
    parser.add_argument("--rounds", type=int, default=5, help="cpu's figures are their median")
    sys.stdout.reconfigure(line_buffering=True)
    sys.exit(not rig.run(main(parser.parse_args())))
