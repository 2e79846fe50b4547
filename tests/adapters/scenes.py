"""What the tests of both protocols set up."""

import asyncio
import base64

from harness.model import Call
from talkway import ToolContext

ROLLBACK = Call("rollback", {"service": "secret-api"})
BY_THE_USER = {"approval": {"roles": ["user"]}}
BY_AN_OPERATOR = {"approval": {"roles": ["operator"]}}
MANUAL = "https://example.com/manual"
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


def encoded(data):
    return base64.b64encode(data).decode()


def slow_rollback():
    """A tool that reports progress and cites, and the event that lets it end."""
    done = asyncio.Event()

    async def rollback(service: str, context: ToolContext) -> dict:
        """Rolls a service back."""
        context.progress("2 of 3 hosts")
        context.cite(MANUAL, "Manual")
        context.cite("javascript:alert(1)")
        await done.wait()
        return {"version": 41}

    return rollback, done


async def own_agent(node):
    """Makes "c" a conversation that the returned worker answers, once it has `claimed` a run."""
    app = await node.connect("shop", "app")
    await app.ok("create-conversation", owner="ada", agent="own")
    return await node.join("worker", "agent")


async def claimed(worker):
    """The `claim` field for the worker's commands."""
    run = await worker.record("run-started")
    return {"claim": (await worker.ok("claim-run", run=run["id"]))["claim"]}


async def write(worker, claim, chunk, text, **fields):
    draft = {"type": "write-draft", "conversation": "c", "chunk": chunk, "text": text}
    await worker.send(draft | claim | fields)


async def interrupt_and_retry(worker, claim):
    """The worker gives its draft up, and answers again under a new claim."""
    await worker.ok("release-run", **claim)
    claim = await claimed(worker)
    await worker.ok("finish-message", **claim, content="It is Monday.")
    await worker.ok("end-run", **claim, outcome="completed")
