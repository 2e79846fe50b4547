"""Each system as one server process, with the mock provider beside it."""

import os
import shutil
import sys
import uuid
from abc import abstractmethod
from collections.abc import AsyncIterator, Callable
from pathlib import Path

import httpx
import orjson

from harness.waiting import free_port
from loadtests import rig
from loadtests.compare.system import INSTALLED, ROOT, Servers, install_npm_packages, install_once
from loadtests.turns.events import EventClient

Chat = Callable[[str], AsyncIterator[str]]
"""Sends a question, and gives the answer's pieces as they come. It ends when the turn has."""

_PEERS = Path(__file__).parent / "peers"


class System(Servers):
    provider_pid: int
    counted: dict[str, int]
    """The ids of the `server` and, if there is one, of `redis`."""

    @abstractmethod
    async def serve(self, model_url: str) -> dict[str, int]:
        """Returns `counted`."""

    @abstractmethod
    async def chat(self, name: str) -> Chat: ...

    async def start(self) -> None:
        port = free_port()
        command = [sys.executable, "-m", "loadtests.turns.provider", port]
        await self.start_server(command, port, cwd=ROOT)
        self.provider_pid, self._provider_url = self.pids[-1], f"http://127.0.0.1:{port}"
        self.counted = await self.serve(f"{self._provider_url}/v1")

    async def answers_began(self) -> dict[str, float]:
        """When the provider sent each first token, by the question."""
        async with httpx.AsyncClient(trust_env=False) as http:
            return (await http.get(self._provider_url)).json()

    def event_client(self, port: int) -> EventClient:
        client = EventClient(port)
        self.resources.callback(client.close)
        return client


class Talkway(System):
    """The built-in agent, and a socket that stays subscribed."""

    async def serve(self, model_url: str) -> dict[str, int]:
        deployment = rig.deployment(1, model={"base_url": model_url, "name": "mock"})
        redis, [self._node] = await self.resources.enter_async_context(deployment)
        return {"server": self._node.process.pid, "redis": redis.pid}

    async def chat(self, name: str) -> Chat:
        socket = self.keep((await rig.join(self._node, name))[0])

        async def ask(question: str) -> AsyncIterator[str]:
            rig.post(socket, "send-message", conversation=name, content=question)
            shown = 0
            while True:
                frame = orjson.loads(await socket.receive())
                record = frame.get("record", {})
                if frame["type"] == "delta":
                    shown += len(frame["text"])
                    yield frame["text"]
                elif record.get("kind") == "assistant-message":
                    # The last tokens may come only with the finished message.
                    yield "".join(part["text"] for part in record["content"])[shown:]
                elif record.get("outcome") == "completed":
                    return
                elif frame["type"] == "error" or "outcome" in record:
                    raise RuntimeError(frame)

        return ask


class AiSdk(System):
    _home = INSTALLED / "ai-sdk"
    _packages = (
        "ai@7.1.21",
        "@ai-sdk/openai-compatible@3.0.103",
        "resumable-stream@2.2.13",
        "redis@6.4.0",
        "zod@4.6.7",
    )

    def install(self) -> None:
        install_npm_packages(self._home, self._packages)
        shutil.copy(_PEERS / "ai_sdk_server.mjs", self._home)

    async def serve(self, model_url: str) -> dict[str, int]:
        redis, self._port = self.start_redis(), free_port()
        command = ["node", self._home / "ai_sdk_server.mjs", self._port, redis.url, model_url]
        await self.start_server(command, self._port, env=os.environ | {"NODE_ENV": "production"})
        return {"server": self.pids[-1], "redis": redis.pid}

    async def chat(self, name: str) -> Chat:
        client = self.event_client(self._port)

        async def ask(question: str) -> AsyncIterator[str]:
            parts = [{"type": "text", "text": question}]
            message = {"id": os.urandom(8).hex(), "role": "user", "parts": parts}
            async for data in client.post("/api/chat", {"id": name, "message": message}):
                if data != b"[DONE]" and (event := orjson.loads(data))["type"] == "text-delta":
                    yield event["delta"]

        return ask


class LangGraph(System):
    """The development server keeps its threads in memory, so it has no Redis."""

    _home = INSTALLED / "langgraph"
    _packages = (
        "langgraph-cli[inmem]==0.4.40",
        "langgraph-api==0.16.7",
        "langgraph-runtime-inmem==0.36.7",
        "langgraph==1.3.6",
        "langchain-core==1.9.8",
        "langchain-openai==1.8.11",
        "openai==3.77.0",
    )
    _offline = {
        "LANGGRAPH_CLI_NO_ANALYTICS": "1",
        "LANGGRAPH_NO_VERSION_CHECK": "1",
        "LANGSMITH_TRACING": "false",
    }

    def install(self) -> None:
        pip = [self._home / "bin" / "pip", "install", "--quiet", *self._packages]
        install_once(self._home, [sys.executable, "-m", "venv", self._home], pip)

    async def serve(self, model_url: str) -> dict[str, int]:
        self._port = free_port()
        shutil.copy(_PEERS / "langgraph_chat.py", self.directory)
        config = {"dependencies": ["."], "graphs": {"chat": "./langgraph_chat.py:graph"}}
        (self.directory / "langgraph.json").write_bytes(orjson.dumps(config))
        command = [
            *(self._home / "bin" / "langgraph", "dev", "--port", self._port),
            # No run waits for a slot, and nothing watches for changed files or blocking calls.
            *("--n-jobs-per-worker", 1000, "--no-reload", "--allow-blocking", "--no-browser"),
        ]
        # It inherits no variable, since a LangSmith key would make it report its use.
        environment = {"MODEL_URL": model_url, "HOME": str(self.directory), **self._offline}
        await self.start_server(command, self._port, cwd=self.directory, env=environment)
        return {"server": self.pids[-1]}

    async def chat(self, name: str) -> Chat:
        client, path = self.event_client(self._port), f"/threads/{uuid.uuid4()}/runs/stream"

        async def ask(question: str) -> AsyncIterator[str]:
            run = {
                "assistant_id": "chat",
                "input": {"messages": [{"role": "user", "content": question}]},
                "stream_mode": "messages-tuple",
                "stream_resumable": True,
                "if_not_exists": "create",
            }
            async for data in client.post(path, run):
                if isinstance(event := orjson.loads(data), list):
                    yield event[0]["content"]

        return ask


SYSTEMS: dict[str, type[System]] = {"talkway": Talkway, "ai-sdk": AiSdk, "langgraph": LangGraph}
