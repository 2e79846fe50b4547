"""The stock clients of stock.mjs, as Python objects. A call returns the client's state after it."""

import asyncio
import secrets

from harness.gateway import token
from harness.waiting import eventually


class Thrown(Exception):
    """What a client's method has thrown."""


class Remote:
    def __init__(self, http):
        self._http = http
        self._name = secrets.token_hex(8)
        self._begun = []

    async def call(self, method, *args):
        request = {"name": self._name, "method": method, "args": args}
        reply = (await self._http.post("/", json=request)).json()
        assert reply["warnings"] == []
        if "thrown" in reply:
            raise Thrown(reply["thrown"])
        return reply.get("state")

    def begin(self, method, *args):
        """A call that the test awaits later, or never."""
        self._begun.append(asyncio.create_task(self.call(method, *args)))
        return self._begun[-1]

    async def until(self, condition):
        async def state_if_so():
            state = await self.call("state")
            return state if condition(state) else None

        return await eventually(state_if_so)

    async def close(self):
        await self.call("close")
        await asyncio.gather(*self._begun, return_exceptions=True)


class Stock:
    def __init__(self, http):
        self._http = http
        self._remotes = []

    async def chat(self, node, transport, sub="ada", role="user", lifetime_s=3600, **init):
        credentials = {"url": node.url, "token": token(sub, role, lifetime_s)}
        return await self._create("chat", {"id": "c", "transport": transport} | credentials | init)

    async def agent(self, node, sub="ada", role="user", **config):
        credentials = {"url": node.url, "token": token(sub, role)}
        return await self._create("agent", {"threadId": "c"} | credentials | config)

    async def close(self):
        for remote in self._remotes:
            await remote.close()

    async def _create(self, kind, options):
        remote = Remote(self._http)
        await remote.call(kind, options)
        self._remotes.append(remote)
        return remote
