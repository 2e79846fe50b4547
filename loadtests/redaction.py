"""Redacts an early record of a long log through one node, while another node appends to it."""

import argparse
import asyncio
import time
from collections.abc import Awaitable

from loadtests import rig
from loadtests.sockets import Socket

_AT_ONCE = 200
_SIGNED_EVERY = 4
"""One record in so many has a provider's state, which the redaction must rewrite."""
_HERE = {"conversation": "c"}


async def _fill(shop: Socket, worker: Socket, records: int) -> str:
    """Returns the run, which is still active."""
    await rig.call(shop, "create-conversation", **_HERE, agent="own")
    run: str = (await rig.call(shop, "send-message", **_HERE, id="early", content="Erase me"))[
        "run"
    ]
    claim = (await rig.call(worker, "claim-run", **_HERE, run=run))["claim"]
    signed = {"claim": claim, "providerState": {"signature": "x" * 400}}
    for _ in range(records // _AT_ONCE):
        sockets = [shop if number % _SIGNED_EVERY else worker for number in range(_AT_ONCE)]
        for socket in sockets:
            kind, more = ("append-message", {}) if socket is shop else ("finish-message", signed)
            rig.post(socket, kind, **_HERE, content="About as long as a short question.", **more)
        for socket in sockets:
            await socket.expect("ack")
    return run


async def _timed_ms(reply: Awaitable[object]) -> float:
    began = time.perf_counter()
    await reply
    return (time.perf_counter() - began) * 1000


async def main(records: int, pause_s: float) -> None:
    async with rig.deployment(runs={"max_steps": records}) as (_, (here, there)):
        shop, worker = (
            await rig.connect(there, "shop", "app"),
            await rig.connect(there, "w", "agent"),
        )
        run = await _fill(shop, worker, records)
        olga, omar = [await rig.connect(here, sub, "operator") for sub in ("olga", "omar")]
        redacting = asyncio.create_task(
            _timed_ms(rig.call(olga, "redact", **_HERE, record="early"))
        )
        await asyncio.sleep(0.05)
        cancelling = asyncio.create_task(_timed_ms(rig.call(omar, "cancel", **_HERE, run=run)))
        appends = []
        while not redacting.done():
            appends.append(await _timed_ms(rig.call(shop, "append-message", **_HERE, content="Hi")))
            await asyncio.sleep(pause_s)
        print(f"redact {await redacting:.0f} ms, cancel beside it {await cancelling:.0f} ms")
        print(f"{len(appends)} appends meanwhile, the slowest {max(appends):.0f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=30_000)
    parser.add_argument("--pause", type=float, default=0.5, metavar="SECONDS", help="of the writer")
    options = parser.parse_args()
    rig.run(main(options.records, options.pause))
