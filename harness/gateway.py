"""Gateways for tests: in this event loop, or as processes that can be killed.

async with running(settings_for(tmp_path, model, runs={"lease_s": 1})) as node:
    ada = await node.join("ada")                 # a `Peer`, subscribed to conversation "c"
    node.url, node.token("olga", "operator"), node.http("olga", "operator"), node.gateway

with NodeProcess(tmp_path, settings_for(tmp_path, model, store=redis.url)) as node:
    await node.start(); node.kill(); await node.start()    # the same port again
"""

import contextlib
import json
import os
import signal
import subprocess
import sys

import httpx

from harness.peer import Peer
from harness.waiting import PATIENCE_S, eventually, free_port
from talkway import Settings, create_app, sign_token
from talkway.server import listen, serving, url_of
from talkway_protocol.settings import merged

SECRET = "a secret for tests, of 32 bytes or more"


def settings_for(directory, model=None, /, **tables):
    """Settings as plain tables. `model` is a `MockModel`; `tables` are merged over the rest."""
    base = {
        "store": f"sqlite:///{directory / 'talkway.db'}",
        "auth": {"secret": SECRET},
        "server": {"drain_s": 0.1},
        "limits": {"commands_per_s": 10_000},
    }
    if model:
        base["model"] = {"base_url": model.base_url, "name": "mock"}
    return merged(base, tables)


def token(sub, role="user", lifetime_s=3600, **claims):
    return sign_token(SECRET, sub, role, lifetime_s, **claims)


class Node:
    url: str
    token = staticmethod(token)

    def __init__(self):
        self._peers = []

    async def connect(self, sub, role="user", *, url=None, **claims):
        """A `Peer` that has been welcomed."""
        peer = await self.dial(url=url)
        await peer.hello(token(sub, role, **claims))
        return peer

    async def dial(self, *, url=None, **options):
        """A `Peer` that hasn't said hello. `url` is that of a proxy in front of this node."""
        self._peers.append(await Peer.dial(url or self.url, **options))
        return self._peers[-1]

    async def join(self, sub, role="user", conversation="c", after=None, **claims):
        peer = await self.connect(sub, role, **claims)
        await peer.join(conversation, after)
        return peer

    def http(self, sub, role="user", **claims):
        headers = {"Authorization": f"Bearer {token(sub, role, **claims)}"}
        return httpx.AsyncClient(
            base_url=self.url, headers=headers, timeout=PATIENCE_S, verify=False
        )

    async def get(self, path, sub="olga", role="operator", **params):
        async with self.http(sub, role) as http:
            return (await http.get(path, params=params)).raise_for_status().json()

    async def records(self, conversation="c"):
        path = f"/v1/conversations/{conversation}/records"
        return (await self.get(path, limit=1000))["records"]

    def drop_peers(self):
        for peer in self._peers:
            peer.drop()


@contextlib.asynccontextmanager
async def running(tables, *, tools=(), port=0):
    """Talkway's own server in this event loop."""
    app = create_app(Settings.model_validate(tables), tools=tools)
    listener = listen("127.0.0.1", port)
    node = Node()
    node.url, node.gateway = url_of(listener), app.state.gateway
    async with serving(app, listener):
        try:
            yield node
        finally:
            node.drop_peers()


class NodeProcess(Node):
    """`talkway serve`, on a port that it keeps across restarts."""

    def __init__(self, directory, tables, *arguments, environment=None):
        super().__init__()
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.log = directory / f"node-{self.port}.log"
        self.process = None
        self._arguments = arguments
        self._environment = os.environ | environment_of(tables) | (environment or {})

    async def start(self):
        command = [sys.executable, "-m", "talkway", "serve", "--port", str(self.port)]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [*command, *self._arguments], env=self._environment, stdout=log, stderr=log
            )
        async with httpx.AsyncClient(verify=False) as http:

            async def is_ready():
                assert self.process.poll() is None, self.log.read_text()
                with contextlib.suppress(httpx.TransportError):
                    return (await http.get(f"{self.url}/readyz")).is_success

            await eventually(is_ready)
        return self

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)

    def unpause(self):
        self.process.send_signal(signal.SIGCONT)

    async def stop(self):
        """Sends SIGTERM, and returns the exit code."""
        self.process.terminate()
        await eventually(lambda: self.process.poll() is not None)
        return self.process.returncode

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.drop_peers()
        self.kill()


def environment_of(tables):
    return {
        f"TALKWAY_{name.upper()}": value if isinstance(value, str) else json.dumps(value)
        for name, value in tables.items()
    }
