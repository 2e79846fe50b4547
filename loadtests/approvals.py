"""From an approval to its tool's start, and the cost of conversations that wait for one.

Two processes run the built-in agent. The model and the tool are served from here, so one clock
times everything. The first figure starts when the operator sends `resume` and stops when the tool
has its request: it includes the commit, and so overstates the time from the commit to the start.
"""

import argparse
import asyncio
import json
import sys
import time

from prometheus_client.parser import text_string_to_metric_families
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from harness.browser import chromium
from harness.gateway import NodeProcess, token
from harness.serving import serving
from harness.waiting import PATIENCE_S
from loadtests import rig

_TOOL_START_MS = 50
_INBOX_MS = 100
_INBOX_READS = 20
_APPROVALS_PER_S = 20
_DENIALS = 200
_OPENED_AT_ONCE = 50


class Backend:
    """A model that calls the tool once in each conversation, and that tool."""

    def __init__(self) -> None:
        self.calls = asyncio.Semaphore(0)
        self.starts: asyncio.Queue[float] = asyncio.Queue()
        self.app = Starlette(
            routes=[
                Route("/chat/completions", self._complete, methods=["POST"]),
                Route("/rollback", self._rollback, methods=["POST"]),
            ]
        )

    async def _complete(self, request: Request) -> Response:
        if (await request.json())["messages"][-1]["role"] == "tool":
            choice = {"delta": {"content": "Done."}, "finish_reason": "stop"}
        else:
            self.calls.release()
            call = {"index": 0, "id": "call", "function": {"name": "rollback", "arguments": "{}"}}
            choice = {"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}
        events = f"data: {json.dumps({'choices': [choice]})}\n\ndata: [DONE]\n\n"
        return Response(events, media_type="text/event-stream")

    async def _rollback(self, request: Request) -> Response:
        self.starts.put_nowait(time.perf_counter())
        return JSONResponse({})


async def _open_waits(nodes: list[NodeProcess], backend: Backend, count: int) -> None:
    apps = [await rig.connect(node, "backend", "app") for node in nodes]
    for number in range(count):
        app = apps[number % len(apps)]
        await rig.call(app, "send-message", conversation=f"c{number}", content="Roll back")
        if number >= _OPENED_AT_ONCE:
            await asyncio.wait_for(backend.calls.acquire(), PATIENCE_S)


async def _in_memory(nodes: list[NodeProcess]) -> int:
    """The conversations and the runs that the processes hold, once they have had time to let go."""
    for _ in range(int(PATIENCE_S)):
        held = 0
        for node in nodes:
            async with node.http("olga", "operator") as http:
                text = (await http.get("/metrics")).raise_for_status().text
            gauges = {each.name: each.samples for each in text_string_to_metric_families(text)}
            held += sum(
                int(gauges[f"talkway_{name}"][0].value) for name in ("conversations", "runs")
            )
        if not held:
            break
        await asyncio.sleep(1)
    return held


async def _waits(node: NodeProcess) -> dict[str, str]:
    """The open wait of each conversation."""
    found, place = {}, {}
    while True:
        page = await node.get("/v1/conversations", attention=True, limit=200, **place)
        found |= {each["id"]: each["waits"][0]["id"] for each in page["conversations"]}
        if not page.get("next"):
            return found
        place = {"before": page["next"]}


async def _first_page_ms(node: NodeProcess, sub: str) -> float:
    console = await rig.connect(node, sub, "operator")
    begun = time.perf_counter()
    rig.post(console, "subscribe", channel="inbox")
    await console.expect("synced")
    console.close()
    return (time.perf_counter() - begun) * 1000


async def _tool_starts_ms(
    nodes: list[NodeProcess], backend: Backend, waits: list[tuple[str, str]]
) -> list[float]:
    consoles = [await rig.connect(node, "olga", "operator") for node in nodes]
    delays = []
    for number, (conversation, wait) in enumerate(waits):
        console, begun = consoles[number % len(consoles)], time.perf_counter()
        await rig.call(console, "resume", conversation=conversation, wait=wait, decision="approve")
        delays.append((await asyncio.wait_for(backend.starts.get(), PATIENCE_S) - begun) * 1000)
        await asyncio.sleep(begun + 1 / _APPROVALS_PER_S - time.perf_counter())
    return delays


async def _report_console(node: NodeProcess, waits: list[tuple[str, str]]) -> None:
    """Denies these waits, which are the oldest, while Chromium shows the inbox."""
    omar = await rig.connect(node, "omar", "operator")
    async with chromium() as tabs:
        page = await tabs.open(f"{node.url}/console#token={token('olga', 'operator')}")
        shown = "document.querySelector('.inbox article') && performance.now()"
        first_ms = await (await page.wait_for_function(f"() => {shown}")).json_value()
        devtools = await page.context.new_cdp_session(page)
        await devtools.send("Performance.enable", {"timeDomain": "threadTicks"})

        async def script_ms() -> float:
            metrics = (await devtools.send("Performance.getMetrics"))["metrics"]
            return 1000 * next(it["value"] for it in metrics if it["name"] == "ScriptDuration")

        before = await script_ms()
        for conversation, wait in waits:
            await rig.call(omar, "resume", conversation=conversation, wait=wait, decision="deny")
            await asyncio.sleep(1 / _APPROVALS_PER_S)
        each_ms = (await script_ms() - before) / max(len(waits), 1)
        print(f"{await page.title()}: cards after {first_ms:.0f} ms, {each_ms:.1f} ms a decision")


async def main(count: int, approvals: int) -> bool:
    backend = Backend()
    async with serving(backend.app) as url:
        approval = {"expires_in_s": 3600}
        tools = [{"name": "rollback", "url": f"{url}/rollback", "approval": approval}]
        async with rig.deployment(model={"base_url": url, "name": "stub"}, tools=tools) as servers:
            nodes = servers.nodes
            await _open_waits(nodes, backend, count)
            held = await _in_memory(nodes)
            waits = list((await _waits(nodes[0])).items())
            print(f"{len(waits)} of {count} conversations wait; the processes hold {held}")

            cold = [await _first_page_ms(node, "first") for node in nodes]
            print(f"A process's first inbox, for which it reads all that waits: {_spread(cold)}")
            pages = [await _first_page_ms(nodes[n % 2], f"op{n}") for n in range(_INBOX_READS)]
            print(f"The inbox's first page: {_spread(pages)} (target: {_INBOX_MS} ms)")

            starts = await _tool_starts_ms(nodes, backend, waits[:approvals])
            print(f"Approval to tool start: {_spread(starts)} (target: p99 {_TOOL_START_MS} ms)")

            await _report_console(nodes[0], waits[approvals:][-_DENIALS:])
    in_time = max(pages) <= _INBOX_MS and rig.percentile(starts, 99) <= _TOOL_START_MS
    return in_time and len(waits) == count and not held


def _spread(times_ms: list[float]) -> str:
    p50, p99 = (rig.percentile(times_ms, percent) for percent in (50, 99))
    return f"p50 {p50:.1f} ms, p99 {p99:.1f} ms, worst {max(times_ms):.1f} ms of {len(times_ms)}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--conversations", type=int, default=10_000)
    parser.add_argument("--approvals", type=int, default=500)
    arguments = parser.parse_args()
    if not rig.run(main(arguments.conversations, arguments.approvals)):
        sys.exit("A target was missed.")
