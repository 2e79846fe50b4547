"""A streaming agent with one tool. The gateway's settings decide who must approve it.

GATEWAY_URL=http://127.0.0.1:8000 AGENT_TOKEN_COMMAND=... python examples/own_agent.py
"""

import asyncio
import os
import subprocess

from talkway_client import Client, Run


def rollback(service: str) -> str:
    return f"{service} is back on its previous release"


async def turn(run: Run) -> None:
    newest = (await run.model_input()).messages[-1]
    if newest.role == "tool":
        await run.write(f"The outcome: {newest.text}")
        return
    for word in ["I ", "will ", "roll ", "it ", "back."]:  # Your model's stream goes here.
        await run.write(word)
    run.call("rollback", {"service": "api"})


async def fresh_token() -> str:
    """The client asks again before each token expires."""
    command = os.environ["AGENT_TOKEN_COMMAND"]
    return await asyncio.to_thread(subprocess.check_output, command, shell=True, text=True)


def connected() -> Client:
    token = fresh_token if "AGENT_TOKEN_COMMAND" in os.environ else os.environ["AGENT_TOKEN"]
    return Client(os.environ["GATEWAY_URL"], token)


async def main() -> None:
    async with connected() as client:
        await client.worker("default", turn, tools=[rollback]).serve()


if __name__ == "__main__":
    asyncio.run(main())
