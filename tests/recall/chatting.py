"""What the tests of recall share."""

import json
import secrets

import pytest

from harness.model import Call
from talkway.agent.tools import tool

SMALL_WINDOW = {"max_messages": 4, "recall_tokens": 400, "recall_tool": True, "carry_tokens": 0}
FACT = "We deploy on Thursday night, after the backups."
QUESTION = "When are we deploying?"
LABEL = '<talkway-data kind="recalled">'

on_sqlite = pytest.mark.parametrize("indexed", ["store"], indirect=True)


@tool()
async def order(padding: int = 0):
    """Looks an order up."""
    return {"before": "lorem ipsum " * padding, "carrier": "Zephyr", "after": "dolor " * padding}


@tool(approval={})
async def refund(euros: int):
    """Pays back."""
    return f"Refunded {euros} euros for the kettle."


async def chatter(peer, count=30):
    """Enough to push what came before out of the window, and out of any stretch that is read."""
    await append(peer, (f"Small talk, number {number}." for number in range(count)))


async def append(peer, texts):
    for text in texts:
        last = await peer.post("append-message", id=secrets.token_hex(60), content=text)
    assert (await peer.reply(last))["type"] == "ack"


async def upload(node, text, name="manual.txt"):
    async with node.http("ada") as http:
        url, headers = f"/v1/conversations/c/files?name={name}", {"Content-Type": "text/plain"}
        return (await http.post(url, content=text.encode(), headers=headers)).json()


def block_in(prompt):
    """What was recalled, or an empty text."""
    return "".join(prompt.text.partition(LABEL)[2].partition("</talkway-data>")[:1])


async def recalled(peer, model, question=QUESTION, **fields):
    assert (await peer.ask(question, **fields))["outcome"] == "completed"
    return block_in(model.prompts[-1])


async def looked_up(peer, model, query):
    """The result of `search_history`, as the model reads it."""
    model.reply(Call("search_history", {"query": query}))
    assert (await peer.ask("Look again."))["outcome"] == "completed"
    return model.prompts[-1].messages[-1].text


async def both(peer, model, words):
    """All that comes back for these words, by itself and through the tool."""
    return await recalled(peer, model, words), await looked_up(peer, model, words)


def texts_in(result):
    return [entry["text"] for entry in json.loads(result)["recalled"]]
