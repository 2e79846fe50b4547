"""The pages in Chromium: opening a long conversation, and what streaming costs."""

import argparse
import asyncio
import json
import re
import statistics
from collections.abc import Sequence
from itertools import cycle, islice

from harness.browser import Tabs, chromium
from harness.gateway import NodeProcess, token
from harness.peer import Peer
from loadtests import rig

_PAGES = {"chat": ("ada", "user"), "console": ("olga", "operator")}
_ANSWER = "Open **Billing**, and then:\n\n- choose the `period`\n- choose *Export*\n\n" * 3
_PROSE = "Each invoice is listed with its date and amount, and stays there for seven years. " * 3
_STEP = "**Choose** the period that you need from the list at the top of the page.\n"
_TYPICAL = (
    f"{_PROSE}\n\n## Steps\n\n{''.join(f'{n}. {_STEP}' for n in range(1, 6))}\n{_PROSE}\n\n"
    + "| Plan | Kept for |\n|---|---|\n"
    + "| Basic | Seven years |\n" * 4
    + "\n```sh\n"
    + "shop export --year 2026 --format csv\n" * 4
    + f"```\n\n{_PROSE}See https://shop.test/help for more."
)
_REPLAYS = 20
_RECORDS_PER_TURN = 5
_TOKENS_PER_S = 100
_TARGETS = "an opening within 1000 ms, and no task over 50 ms"

# The newest answer shows as Markdown only once all else has arrived. It is timed after its paint.
_WATCH = """
window.longTasks = [];
new PerformanceObserver((list) => longTasks.push(...list.getEntries().map((task) => task.duration)))
  .observe({ type: "longtask" });
window.opened = new Promise((resolve) => {
  const look = () =>
    (document.querySelector("talkway-chat")?.shadowRoot ?? document)
      .querySelector(".rows > :last-child .markdown")
      ? setTimeout(() => resolve(performance.now()))
      : requestAnimationFrame(look);
  look();
});
"""


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/loadtest browser", description=__doc__)
    parser.add_argument("--records", type=int, default=10_000, help="in the conversation")
    parser.add_argument("--seconds", type=float, default=20, help="of streaming, for each page")
    parser.add_argument("--rounds", type=int, default=5, help="openings, each with an empty cache")
    parser.add_argument("--json", action="store_true", help="print one object for each page")
    arguments = parser.parse_args()
    if arguments.records < _RECORDS_PER_TURN or arguments.seconds <= 0 or arguments.rounds < 1:
        parser.error(f"--records is {_RECORDS_PER_TURN} or more, and the others are above 0")
    return arguments


async def _turn(user: Peer, agent: Peer, tokens: Sequence[str] = (), per_s=_TOKENS_PER_S) -> None:
    """A question and its answer, which is streamed if it has `tokens`."""
    run = (await user.ok("send-message", content="How do I export my invoices?"))["run"]
    claim = (await agent.ok("claim-run", run=run))["claim"]
    draft = {"type": "write-draft", "conversation": agent.conversation, "claim": claim}
    loop = asyncio.get_running_loop()
    start = loop.time()
    for chunk, text in enumerate(tokens):
        await agent.send(draft | {"chunk": chunk, "text": text})
        await asyncio.sleep(start + chunk / per_s - loop.time())
    await agent.ok("finish-message", claim=claim, **({} if tokens else {"content": _ANSWER}))
    await agent.ok("end-run", claim=claim, outcome="completed")


async def _open(tabs: Tabs, node: NodeProcess, name: str):
    page = await tabs.open("about:blank", viewport={"width": 1440, "height": 900})
    await page.add_init_script(_WATCH)
    await page.goto(f"{node.url}/{name}#token={token(*_PAGES[name])}&conversation=c")
    return page, await page.evaluate("opened")


async def _measure(arguments: argparse.Namespace) -> dict[str, dict[str, float]]:
    async with rig.deployment(1, limits={"commands_per_s": 100_000}) as (_, [node]):
        user, agent = await node.connect("ada"), await node.connect("bot", "agent")
        for _ in range(arguments.records // _RECORDS_PER_TURN):
            await _turn(user, agent)
        figures: dict[str, dict[str, float]] = {}
        async with chromium() as tabs:
            for name in _PAGES:
                openings = []
                for _ in range(arguments.rounds):
                    await tabs.close()
                    page, ms = await _open(tabs, node, name)
                    openings.append(ms)
                figures[name] = {
                    "openMs": round(statistics.median(openings)),
                    "slowestOpenMs": round(max(openings)),
                }
            for name in _PAGES:
                await tabs.close()
                page, _ = await _open(tabs, node, name)
                figures[name] |= await _stream(page, user, agent, arguments.seconds)
                figures[name] |= await _rendering(page, user, agent, node)
            assert not tabs.faults, tabs.faults
        return figures


async def _stream(page, user: Peer, agent: Peer, seconds: float) -> dict[str, float]:
    await asyncio.sleep(1)  # The rest of the opening.
    words = islice(cycle(re.findall(r"\S+\s*", _ANSWER)), max(1, round(seconds * _TOKENS_PER_S)))
    await page.evaluate("longTasks.length = 0")
    await _turn(user, agent, list(words))
    await _rendered(page)
    tasks = await page.evaluate("longTasks")
    # The browser reports only tasks over 50 ms.
    return {"tasksOver50Ms": len(tasks), "longestOfThoseMs": round(max(tasks, default=0))}


async def _rendered(page) -> None:
    await page.locator(".stream").wait_for(state="detached")
    await asyncio.sleep(0.2)  # Laying the finished answer out counts too.


async def _rendering(page, user: Peer, agent: Peer, node: NodeProcess) -> dict[str, float]:
    """What one reader of a typical answer asks the node to render, and what that costs it."""
    requests = []
    page.on("request", lambda request: requests.append(request))
    await _turn(user, agent, re.findall(r"(?s).{1,4}", _TYPICAL), per_s=50)
    await _rendered(page)
    bodies = [request.post_data for request in requests if request.url.endswith("/web/markdown")]
    # They are sent again by themselves, since the tokens' cost would drown theirs.
    before = rig.cpu_s([node.process.pid])
    async with node.http("reader") as http:
        for body in bodies * _REPLAYS:
            (await http.post("/web/markdown", content=body)).raise_for_status()
    cpu_ms = (rig.cpu_s([node.process.pid]) - before) * 1000 / _REPLAYS
    return {"rendersPerAnswer": len(bodies), "theirCpuMs": round(cpu_ms)}


def main() -> None:
    arguments = _arguments()
    figures = rig.run(_measure(arguments))
    if arguments.json:
        for name, row in figures.items():
            print(json.dumps({"page": name, "records": arguments.records, **row}))
        return
    print(f"{'page':<8}", *figures["chat"], sep="  ")
    for name, row in figures.items():
        print(f"{name:<8}", *(f"{value:>{len(key)}}" for key, value in row.items()), sep="  ")
    print(f"The targets: {_TARGETS}.")


if __name__ == "__main__":
    main()
