"""What the tests that go through a gateway share."""

from talkway.agent.tools import tool
from tests.context.history import words

THRESHOLD = 2000


@tool(approval={})
async def delete(name: str):
    """Deletes something."""
    return {"deleted": name}


@tool()
async def lookup(tokens: int = 0):
    """Finds something."""
    return f"found {words(tokens)}"


def compacting(**more):
    return {"strategy": "compaction", "threshold_tokens": THRESHOLD, "keep_recent": 2} | more


async def fill(peer, mark="old"):
    """Three turns that stay just under the threshold. A fourth such message passes it."""
    for number in range(3):
        assert (await peer.ask(f"{mark}{number}. {words(550)}"))["outcome"] == "completed"


def overflow(mark="new"):
    return f"{mark}. {words(550)}"


def answers(model):
    """The prompts that weren't a summariser's."""
    return [prompt for prompt in model.prompts if not prompt.wants_json]


def summaries(model):
    return [prompt for prompt in model.prompts if prompt.wants_json]


def seqs(ranges):
    return {seq for first, last in ranges for seq in range(first, last + 1)}
