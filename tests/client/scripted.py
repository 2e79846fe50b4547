"""A WebSocket server that a test plays by hand, for what a healthy gateway never does."""

import asyncio
import contextlib
import json

from websockets.asyncio.server import serve

from talkway_client import TalkwayError

CHANNEL = "conversations/c"
LIMITS = {"frameBytes": 10_000, "unansweredCommands": 4}


class Peer:
    """The server's end of one socket, after `welcome`."""

    def __init__(self, socket, token):
        self.socket = socket
        self.token = token

    async def read(self):
        return json.loads(await self.socket.recv())

    async def send(self, *frames):
        for frame in frames:
            await self.socket.send(json.dumps(frame))

    async def ack(self, command=None, **fields):
        command = command or await self.read()
        await self.send({"type": "ack", "id": command["id"], **fields})
        return command

    async def refuse(self, command, code, **fields):
        retryable = TalkwayError(code, "").retryable
        error = {"type": "error", "code": code, "message": "Scripted.", "retryable": retryable}
        await self.send(error | {"id": command.get("id")} | fields)


class Scripted:
    def __init__(self):
        self.peers = asyncio.Queue()
        self.heartbeat_s = 60

    async def serve(self, socket):
        hello = json.loads(await socket.recv())
        peer = Peer(socket, hello["token"])
        actor = {"id": "ada", "role": "user"}
        await peer.send(
            {"type": "welcome", "actor": actor, "heartbeatS": self.heartbeat_s, "limits": LIMITS}
        )
        self.peers.put_nowait(peer)
        await socket.wait_closed()


@contextlib.asynccontextmanager
async def scripted():
    server = Scripted()
    async with serve(server.serve, "127.0.0.1", 0) as listening:
        server.url = f"http://127.0.0.1:{listening.sockets[0].getsockname()[1]}"
        yield server


def frame(kind, **fields):
    return {"type": kind, "channel": CHANNEL, **fields}


def record(seq, kind, **fields):
    body = {"id": f"r{seq}", "seq": seq, "kind": kind, "at": "2030-01-01T00:00:00Z"}
    body |= {"author": {"id": "ada", "role": "user"}} | fields
    return frame("record", cursor=f"at-{seq}", record=body)


def said(seq, text, **fields):
    content = [{"type": "text", "text": text}]
    return record(seq, "user-message", **{"content": content, "answer": False} | fields)


async def joined(client, peer, *frames):
    joining = asyncio.create_task(client.join("c"))
    await peer.ack()
    synced = frame("synced", cursor="at-0", state={"run": None})
    await peer.send(frame("reset", reason="new", more=False), *frames, synced)
    return await joining
