"""A streaming agent with one tool. The gateway's settings decide who must approve it.

GATEWAY_URL=http://127.0.0.1:8000 AGENT_TOKEN=... python examples/own_agent.py
"""

import asyncio
import os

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


async def main() -> None:
    async with Client(os.environ["GATEWAY_URL"], os.environ["AGENT_TOKEN"]) as client:
        await client.worker("default", turn, tools=[rollback]).serve()


if __name__ == "__main__":
    asyncio.run(main())
