"""A hub's parts by themselves, on a real Redis whose calls a test can hold up or fail."""

import asyncio
import secrets
from collections import Counter
from datetime import timedelta

import pytest

from talkway.base.tasks import Tasks
from talkway.config.limits import Limits
from talkway.conversation.rules import Rules
from talkway.files import Files
from talkway.hooks import Hooks
from talkway.hub.commits.committer import Committers
from talkway.hub.node import Node, Ports
from talkway.metrics import Metrics
from talkway_store import Key, create_store

KEY = Key("", "c")


class Gate:
    """Holds whoever passes it until it is opened."""

    def __init__(self):
        self.reached, self.open = asyncio.Event(), asyncio.Event()

    async def hold(self, *_):
        self.reached.set()
        await self.open.wait()


class Intercepted:
    """A store whose next call of a method first awaits `before[name]`, then `after[name]`."""

    def __init__(self, store):
        self._store = store
        self.before, self.after, self.calls = {}, {}, Counter()

    def __getattr__(self, name):
        method = getattr(self._store, name)
        if not asyncio.iscoroutinefunction(method):
            return method

        async def call(*arguments, **options):
            self.calls[name] += 1
            if before := self.before.pop(name, None):
                await before()
            result = await method(*arguments, **options)
            if after := self.after.pop(name, None):
                await after()
            return result

        return call


class Admission:
    """Stands where the agent's layer would: messages wait at `gate` if there is one."""

    gate = None

    def needs_admission(self, state, rules, message):
        return self.gate is not None

    async def admit(self, live, actor, message):
        await self.gate.hold()


class Parts:
    def __init__(self, store):
        limits = Limits(hold_s=0.05)
        self.store, self.inputs = Intercepted(store), Admission()
        self.files = Files(self.store, limits)
        self.node = Node(self.store, Rules(lease=timedelta(hours=1)), limits, Tasks(), Metrics())
        self.node.ports = Ports(
            agent=None,
            inputs=self.inputs,
            files=self.files,
            hooks=Hooks(()),
            jobs_for=lambda *_: {},
        )
        self.committers = Committers(self.node)
        self.live = self.node.conversations.hold(KEY)

    def submit(self, actor, kind, id=None, *, lane=None, **fields):
        command = kind(id=id or secrets.token_hex(4), conversation="c", **fields)
        return self.committers.submit(actor, command, lane or object())

    async def records(self):
        await self.live.sync()
        return [record async for record in self.live.log.scan(1, self.live.head.seq)]


@pytest.fixture
async def open_parts(shared_redis):
    """Each is a node of its own. All of a test's share their data."""
    prefix, opened = secrets.token_hex(4), []

    async def open_one():
        store = create_store(shared_redis.url, prefix=prefix, shards=1)
        opened.append(parts := Parts(store))
        await store.open(parts.node)
        return parts

    yield open_one
    for parts in opened:
        await parts.node.tasks.stop()
        await parts.store.close()


@pytest.fixture
async def hub(open_parts):
    return await open_parts()


@pytest.fixture
async def other(open_parts):
    return await open_parts()
