"""What a turn costs in a conversation that holds much more than the model gets."""

import argparse
import asyncio
import json
import random
import time
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
from redis import Redis

from harness.gateway import SECRET, NodeProcess, token
from harness.model import Call, MockModel, Say
from harness.redis import RedisServer
from harness.tools import endpoint
from loadtests import rig
from loadtests.archive import texts

_HEAVY = "heavy"
_STEPS, _RESULT_BYTES = 49, 227_000
_FILES, _FILE_BYTES = 100, 2_000_000
_APPENDS, _CONTEXT_BYTES = 1000, 200_000
_EDITS = 2000
_QUEUED, _MESSAGES = 100, 10_000
_UPLOADS = 300
_UNLIMITED = {"commands_per_s": 100_000, "cpu_share": 1}


def _text(size: int) -> str:
    return texts.prose(random.Random(size), size // 2).written[:size]


class Stage:
    """One process prepares a case, and a fresh one with the default limits is measured."""

    def __init__(self, redis: RedisServer, model: MockModel) -> None:
        self.redis, self.model = redis, model
        self.rows: dict[str, dict[str, float]] = {}
        self._node: NodeProcess | None = None

    async def prepare(self) -> None:
        """It has no model, so nothing is answered meanwhile."""
        await self._serve(limits=_UNLIMITED)
        self.shop = await rig.connect(self._node, "shop", "app")
        self.ada = await rig.connect(self._node, "ada", conversations=[_HEAVY])

    async def serve(self, **tables: Any) -> None:
        await self._serve(model={"base_url": self.model.base_url, "name": "mock"}, **tables)
        self.shop = await rig.connect(self._node, "shop", "app")
        self.ada = await rig.connect(self._node, "ada", conversations=[_HEAVY, "warm-up"])
        for conversation in ("warm-up", _HEAVY):
            rig.post(self.ada, "subscribe", channel=f"conversations/{conversation}")
            await self.ada.expect("synced")
        await self.upload("Hello.", conversation="warm-up")
        await self.ask("warm-up")

    def stop(self) -> None:
        if self._node:
            self._node.kill()

    async def ask(self, conversation: str = _HEAVY) -> None:
        rig.post(self.ada, "send-message", conversation=conversation, content="And now?")
        await self.until_answered(1)

    async def until_answered(self, requests: int) -> None:
        is_running = False
        while requests or is_running:
            frame = json.loads(await self.ada.receive())
            record = frame.get("record", {})
            if frame["type"] == "error" or record.get("outcome", "completed") != "completed":
                raise RuntimeError(frame)
            if record.get("kind") == "run-started":
                requests, is_running = requests - len(record["causes"]), True
            elif record.get("kind") == "run-ended":
                is_running = False

    async def append(self, messages: Iterable[dict[str, Any]]) -> None:
        posted = [
            rig.post(self.shop, "append-message", conversation=_HEAVY, **each) for each in messages
        ]
        for _ in posted:
            await self.shop.expect("ack")

    async def upload(self, text: str, role: str = "user", conversation: str = _HEAVY) -> object:
        bearer = token("ada", role, conversations=[conversation])
        headers = {"Authorization": f"Bearer {bearer}", "Content-Type": "text/plain"}
        url = f"{self._node.url}/v1/conversations/{conversation}/files?name=notes.txt"
        async with httpx.AsyncClient(verify=False, trust_env=False, timeout=60) as http:
            return (await http.post(url, content=text, headers=headers)).raise_for_status().json()

    async def measure(self, name: str, work: Callable[[], Awaitable[object]]) -> None:
        pid, asked = self._node.process.pid, len(self.model.requests)
        resident_kib = [rig.resident_kib(pid)]
        before, working = self._counters(), asyncio.ensure_future(work())
        while not working.done():
            await asyncio.wait([working], timeout=0.005)
            resident_kib.append(rig.resident_kib(pid))
        working.result()
        row = {key: value - before[key] for key, value in self._counters().items()}
        prompts = [len(json.dumps(body["messages"])) for body in self.model.requests[asked:]]
        row["memoryGrowthMb"] = (max(resident_kib) - resident_kib[0]) * 1024 / 1e6
        row["largestPromptKb"], row["prompts"] = max(prompts, default=0) / 1000, len(prompts)
        self.rows[name] = {key: round(value, 1) for key, value in row.items()}

    async def measure_two_turns(self, name: str) -> None:
        """The first finds the process cold, and the log without a `model-call`."""
        await self.serve()
        await self.measure(name, self.ask)
        await self.measure(f"{name}, again", self.ask)

    async def _serve(self, **tables: Any) -> None:
        self.stop()
        tables |= {"store": self.redis.url, "auth": {"secret": SECRET}}
        self._node = NodeProcess(self.redis.directory, tables)
        await self._node.start()

    def _counters(self) -> dict[str, float]:
        with Redis("127.0.0.1", self.redis.port) as client:
            stats = client.info("stats")
        return {
            "elapsedMs": time.perf_counter() * 1000,
            "cpuMs": rig.cpu_s([self._node.process.pid, self.redis.pid]) * 1000,
            "redisReadKb": stats["total_net_output_bytes"] / 1000,
            "redisReplies": stats["total_writes_processed"],
            "redisCommands": stats["total_commands_processed"],  # Also those within scripts.
        }


async def _steps(stage: Stage) -> None:
    result = {"text": _text(_RESULT_BYTES)}
    async with endpoint(lambda _: result) as tool:
        await stage.serve(tools=[{"name": "read_page", "url": tool.url}])
        for step in range(_STEPS):
            stage.model.reply(Call("read_page", id=f"call_{step}"))
        stage.model.reply(Say("Done."))
        await stage.measure("steps", stage.ask)
    assert len(tool.requests) == _STEPS, len(tool.requests)


async def _files(stage: Stage) -> None:
    await stage.prepare()
    text = _text(_FILE_BYTES)
    for _ in range(_FILES):
        await stage.append([{"content": [await stage.upload(text, "app")]}])
    await stage.measure_two_turns("files")


async def _files_at_once(stage: Stage) -> None:
    await stage.prepare()
    text = _text(_FILE_BYTES)
    await stage.append([{"content": [await stage.upload(text, "app") for _ in range(_FILES)]}])
    await stage.measure_two_turns("one-message")


async def _contexts(stage: Stage) -> None:
    await stage.prepare()
    context = {"page": _text(_CONTEXT_BYTES)}
    for number in range(_APPENDS):
        await stage.append([{"content": f"I am on page {number}.", "context": context}])
    await stage.measure_two_turns("contexts")


async def _edits(stage: Stage) -> None:
    await stage.prepare()
    last = None
    for number in range(_EDITS + 1):
        message = {"id": f"m{number}", "content": f"Version {number}.", "supersedes": last}
        ack = await rig.call(stage.ada, "send-message", conversation=_HEAVY, **message)
        last = message["id"]
    await rig.call(stage.ada, "cancel", conversation=_HEAVY, run=ack["run"])
    await stage.measure_two_turns("edits")


async def _hand_back(stage: Stage) -> None:
    await stage.prepare()
    await stage.append([{"content": "Hello."}])
    await rig.call(stage.shop, "hand-over", conversation=_HEAVY, to="human")
    for number in range(_QUEUED):
        await rig.call(stage.ada, "send-message", conversation=_HEAVY, content=f"Ask {number}?")
        others = range(_MESSAGES // _QUEUED - 1)
        await stage.append({"content": f"Remark {number}, part {n}."} for n in others)
    await stage.serve()

    async def hand_back() -> None:
        await rig.call(stage.shop, "hand-over", conversation=_HEAVY, to="agent")
        await stage.until_answered(_QUEUED)

    await stage.measure("hand-back", hand_back)


async def _uploads(stage: Stage) -> None:
    await stage.prepare()
    for number in range(_UPLOADS - 1):
        await stage.upload(f"File {number}.")
    await stage.serve()
    await stage.measure("uploads", lambda: stage.upload("The last file."))


_CASES = {
    "steps": _steps,
    "files": _files,
    "one-message": _files_at_once,
    "contexts": _contexts,
    "edits": _edits,
    "hand-back": _hand_back,
    "uploads": _uploads,
}


async def main(cases: Iterable[str]) -> dict[str, dict[str, float]]:
    rows = {}
    for case in cases:
        with TemporaryDirectory() as directory, RedisServer(Path(directory)) as redis:
            async with MockModel() as model:
                stage = Stage(redis, model)
                try:
                    await _CASES[case](stage)
                finally:
                    stage.stop()
        assert not model.rejections, model.rejections
        rows |= stage.rows
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="scripts/loadtest heavy-turns", description=__doc__)
    parser.add_argument("--case", choices=_CASES, action="append", help="all, if left out")
    rig.print_table("", rig.run(main(parser.parse_args().case or _CASES)))
