"""A bare client of the wire protocol, with none of the real clients' help. Frames are dicts."""

import asyncio
import json
import secrets

import websockets

from harness.waiting import PATIENCE_S, eventually


def strict_json(text):
    def refuse(constant):
        raise AssertionError(f"{constant} isn't strict JSON")

    return json.loads(text, parse_constant=refuse)


def text_of(record):
    return "".join(part["text"] for part in record["content"] if part["type"] == "text")


class Peer:
    def __init__(self, socket):
        self.socket = socket
        self.frames = []
        """All that it has received."""
        self.conversation = "c"
        """What `call` and its like fill in."""
        self._changed = asyncio.Event()
        self._reader = asyncio.create_task(self._read())

    @classmethod
    async def dial(cls, url, **options):
        options = {"max_size": None, "ping_interval": None, "proxy": None} | options
        return cls(await websockets.connect(url.replace("http", "ws", 1) + "/v1/ws", **options))

    async def hello(self, token):
        await self.send({"type": "hello", "protocol": 1, "token": token})
        return await self.frame("welcome")

    async def join(self, conversation="c", after=None):
        self.conversation = conversation
        return await self.subscribe(f"conversations/{conversation}", after)

    async def subscribe(self, channel, after=None):
        """Returns the `synced` frame."""
        start = len(self.frames)
        await self.ok("subscribe", channel=channel, **({"after": after} if after else {}))
        return await self.frame("synced", start=start, channel=channel)

    async def send(self, frame):
        await self.socket.send(frame if isinstance(frame, str) else json.dumps(frame))

    async def post(self, kind, **fields):
        """Sends a command, and returns its id."""
        command = {"type": kind, "id": secrets.token_hex(6)}
        if kind not in ("subscribe", "unsubscribe", "refresh"):
            command["conversation"] = self.conversation
        command |= fields
        await self.send(command)
        return command["id"]

    async def reply(self, command_id, start=0):
        def replies():
            return [f for f in self.frames[start:] if "id" in f and f["id"] == command_id]

        return (await self.until(replies))[0]

    async def call(self, kind, **fields):
        """Returns the `ack` or the `error`."""
        start = len(self.frames)
        return await self.reply(await self.post(kind, **fields), start)

    async def ok(self, kind, **fields):
        reply = await self.call(kind, **fields)
        assert reply["type"] == "ack", reply
        return reply

    async def insist(self, kind, **fields):
        """Sends it anew until it is acknowledged."""

        async def ack():
            reply = await self.call(kind, **fields)
            return reply["type"] == "ack" and reply

        return await eventually(ack)

    async def refused(self, kind, **fields):
        """Returns the error's code."""
        reply = await self.call(kind, **fields)
        assert reply["type"] == "error", reply
        return reply["code"]

    async def ask(self, content, **fields):
        """Sends a message to an idle conversation, and returns the `run-ended` of its run."""
        ack = await self.ok("send-message", content=content, **fields)
        return await self.record("run-ended", run=ack["run"])

    async def until(self, condition):
        async with asyncio.timeout(PATIENCE_S):
            while not (outcome := condition()):
                assert not self._reader.done(), f"closed with {self.socket.close_code}"
                self._changed.clear()
                await self._changed.wait()
        return outcome

    async def frame(self, kind, *, start=0, **fields):
        """The first such frame, once it has come."""
        return (await self.until(lambda: _matching(self.frames[start:], type=kind, **fields)))[0]

    async def record(self, kind, *, nth=1, **fields):
        await self.until(lambda: len(self.records(kind, **fields)) >= nth)
        return self.records(kind, **fields)[nth - 1]

    def of_type(self, kind, **fields):
        return _matching(self.frames, type=kind, **fields)

    def records(self, kind=None, **fields):
        records = [frame["record"] for frame in self.of_type("record")]
        return _matching(records, **fields, **({"kind": kind} if kind else {}))

    @property
    def cursor(self):
        channel = f"conversations/{self.conversation}"
        return [f["cursor"] for f in _matching(self.frames, channel=channel) if "cursor" in f][-1]

    @property
    def streamed(self):
        """The text of all drafts and deltas."""
        texts = [
            text_of(frame) if frame["type"] == "draft" else frame["text"]
            for frame in self.frames
            if frame["type"] == "draft" or frame.get("partType") == "text"
        ]
        return "".join(texts)

    async def closed(self):
        """The close code, once there is one."""
        await asyncio.wait_for(asyncio.shield(self._reader), PATIENCE_S)
        return self.socket.close_code

    def drop(self):
        """Vanishes, with no close frame."""
        self.socket.transport.abort()

    async def _read(self):
        try:
            async for text in self.socket:
                self.frames.append(strict_json(text))
                self._changed.set()
        except websockets.ConnectionClosed:
            pass
        finally:
            self._changed.set()


def _matching(items, **fields):
    return [item for item in items if all(item.get(k) == v for k, v in fields.items())]
