"""Real gateways, and real clients of them that end with the test."""

import asyncio
from urllib.parse import urlsplit

from harness.gateway import token
from harness.proxy import Proxy
from talkway_client import Client
from talkway_protocol.content import text_of

POLICIES = [
    {"name": "rollback", "approval": True},
    {"name": "wipe", "approval": {"quorum": 2}},
    {"name": "refund", "approval": {"blocking": False}},
]


def said(chat):
    """The text of each message, in reading order."""
    return [text_of(each.content) for each in chat.transcript.records() if hasattr(each, "content")]


def of_kind(chat, kind):
    return [record for record in chat.records if record.kind == kind]


class Stage:
    token = staticmethod(token)

    def __init__(self, nodes, model, cleanup):
        self.nodes, self.model, self.url = nodes, model, nodes[0].url
        self._cleanup = cleanup

    async def proxy(self):
        return await self._cleanup.enter_async_context(Proxy(urlsplit(self.url).port))

    async def connect(self, sub, role="user", *, via=None, node=0, **claims):
        return await self.connect_with(token(sub, role, **claims), via=via, node=node)

    async def connect_with(self, tokens, *, via=None, node=0):
        url = f"http://127.0.0.1:{via.port}" if via else self.nodes[node].url
        return await self._cleanup.enter_async_context(Client(url, tokens))

    async def join(self, sub, role="user", **route):
        return await (await self.connect(sub, role, **route)).join("c")

    async def serve(self, turn, *, agent="default", client=None, via=None, node=0, **options):
        """Returns a worker, and the task in which it serves."""
        client = client or await self.connect("worker", "agent", via=via, node=node)
        worker = client.worker(agent, turn, **options)
        serving = asyncio.create_task(worker.serve())
        self._cleanup.push_async_callback(asyncio.wait, [serving])
        self._cleanup.callback(serving.cancel)
        return worker, serving
