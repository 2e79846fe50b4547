"""A costly client's means, and the bystander."""

import asyncio
import io
import json
import secrets
import time
from collections.abc import Awaitable, Callable
from typing import Any

import aiohttp

from harness.gateway import NodeProcess, token
from harness.model import MockModel
from loadtests import rig
from loadtests.sockets import Socket

LOAD_S = 2
_LONGEST_TURN_S = 3

Load = Callable[[], Awaitable[object]]


class Miss(Exception):
    """Something went wrong that no figure shows."""


class Scene:
    """The costly client is the user `mallory`, who owns the conversation `c`."""

    def __init__(
        self, deployment: rig.Deployment, model: MockModel, http: aiohttp.ClientSession
    ) -> None:
        self.redis, [self.node] = deployment
        self.model = model
        self.size = 0
        """Of the largest request with its reply."""
        self.at_once = 1
        self._http = http

    async def connect(self, role: str = "user") -> Socket:
        return await rig.connect(self.node, "mallory", role)

    async def request(
        self,
        path: str,
        body: bytes | None = None,
        *,
        role: str = "user",
        media_type: str = "application/json",
    ) -> int:
        """Returns the status. A refusal is a fair answer, and a failure isn't."""
        headers = {"Authorization": f"Bearer {token('mallory', role)}", "Content-Type": media_type}
        method, data = ("POST", io.BytesIO(body)) if body else ("GET", None)
        self.size = max(self.size, len(body or b""))
        async with self._http.request(
            method, self.node.url + path, data=data, headers=headers
        ) as response:
            self.size = max(self.size, len(body or b"") + len(await response.read()))
        if response.status in (401, 403, 404, 500):
            raise Miss(f"{path} gave {response.status}")
        return response.status

    async def exchange(self, socket: Socket, frame: bytes, *last: str) -> None:
        """Sends a frame, and reads up to one of the `last` types."""
        self.size = max(self.size, len(frame))
        socket.send(frame)
        while json.loads(await socket.receive())["type"] not in last:
            pass

    async def fill(self, records: int, **fields: Any) -> None:
        shop = await rig.connect(self.node, "shop", "app")
        await rig.call(shop, "create-conversation", conversation="c", owner="mallory")
        fields = {
            "conversation": "c",
            "content": "A line of about a short question's length.",
        } | fields
        for first in range(0, records, 200):
            for _ in (batch := range(first, min(first + 200, records))):
                rig.post(shop, "append-message", **fields)
            for _ in batch:
                await shop.expect("ack")


def repeating(once: Load) -> Load:
    """One at a time, with no pause."""

    async def load() -> None:
        until = time.monotonic() + LOAD_S
        while time.monotonic() < until:
            await once()

    return load


def at_a_rate(per_s: int, once: Load) -> Load:
    """Whether or not the earlier ones have been answered. It doesn't wait for the last."""

    async def load() -> None:
        tasks = []
        for _ in range(int(per_s * LOAD_S)):
            tasks.append(asyncio.create_task(once()))
            await asyncio.sleep(1 / per_s)
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in tasks:
            if not task.cancel():
                task.result()

    return load


async def turn_s(node: NodeProcess) -> float:
    """A newcomer's message in a new conversation, up to the end of its answer."""
    conversation = secrets.token_hex(4)
    try:
        async with asyncio.timeout(_LONGEST_TURN_S):
            socket, _ = await rig.join(node, conversation)
            began = time.perf_counter()
            rig.post(socket, "send-message", conversation=conversation, content="Hello")
            while not (record := (await socket.expect("record"))["record"]).get("outcome"):
                pass
    except TimeoutError:
        raise Miss(f"the bystander had no answer in {_LONGEST_TURN_S} s") from None
    except RuntimeError as refusal:
        raise Miss(f"the bystander was refused: {refusal.args[0]['code']}") from None
    socket.close()
    if record["outcome"] != "completed":
        raise Miss(f"the bystander's run {record['outcome']}")
    return time.perf_counter() - began
