"""An agent whose tool is another agent, and whose calls Talkway gates all the same.

GATEWAY_URL=http://127.0.0.1:8000 AGENT_TOKEN_COMMAND=... python examples/sub_agent.py
"""

import asyncio
import uuid
from collections.abc import Callable

from own_agent import connected, rollback

from talkway_client import Run


def health(service: str) -> str:
    return f"{service} fails every third request"


async def reported(run: Run, tool: Callable[..., object], **arguments: object) -> str | None:
    """Makes a sub-agent's call one of the run's. None if it waits for people, or was stopped."""
    own_id = uuid.uuid4().hex
    run.call(tool.__name__, arguments, external_id=own_id)
    await run.finish()
    is_ready = any(call.external_id == own_id and call.status == "ready" for call in run.calls)
    return await run.execute(own_id, tool) if is_ready else None


async def repair(service: str, run: Run) -> str:
    findings = []
    for tool in (health, rollback):  # Your sub-agent's loop goes here.
        if (result := await reported(run, tool, service=service)) is None:
            return f"Stopped at {tool.__name__}, whose own result says why. So far: {findings}"
        findings.append(result)
    return f"Done: {findings}"


async def turn(run: Run) -> None:
    newest = (await run.model_input()).messages[-1]
    if newest.role == "tool":
        await run.write(f"The outcome: {newest.text}")
    else:
        run.call("repair", {"service": "api"})


async def main() -> None:
    async with connected() as client:
        await client.worker("default", turn, tools=[repair, health, rollback]).serve()


if __name__ == "__main__":
    asyncio.run(main())
