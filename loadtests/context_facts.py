"""How many planted identifiers and decisions a model still sees after 1,000 turns.

The summariser is the mock, whose summary is always the same and says nothing. So whatever is left
of the older turns was carried by code, and a real summariser could only add to it.
"""

import argparse
import statistics
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from harness.gateway import running, settings_for
from harness.model import Call, MockModel, Say
from harness.peer import Peer
from loadtests import rig
from talkway.agent.tools import tool
from talkway.base.logs import configure_logs

_WINDOW = 16_000
_TURNS_AN_IDENTIFIER = 5
_TURNS_A_DECISION = 25
_QUESTION = "The parcel has not arrived, and I would like to know what happens next. " * 3
_ANSWER = "I am sorry about that. I have asked the carrier, and will tell you what I hear. " * 4
_RUNS = [
    ("none", 0),
    ("windowing", 0),
    ("windowing", 1000),
    ("compaction", 0),
    ("compaction", 1000),
    ("windowing", 4000),
]


@tool(approval={})
async def refund(euros: int):
    """Refunds an order."""
    return "refunded"


@dataclass
class Tally:
    turns: int = 0
    compactions: int = 0
    prompt_tokens: list[int] = field(default_factory=list)
    identifiers: list[str] = field(default_factory=list)
    decisions: list[str] = field(default_factory=list)
    last_input: str = ""


async def _turn(olga: Peer, model: MockModel, number: int, tally: Tally) -> bool:
    identifier = f"ORD-{70_000 + number}" if number % _TURNS_AN_IDENTIFIER == 0 else ""
    reason = f"Turn {number} broke the policy" if number % _TURNS_A_DECISION == 1 else ""
    if reason:
        model.reply(Call("refund", {"euros": number}))
    await olga.ok("send-message", content=_QUESTION + identifier)
    if reason:
        wait = await olga.record("wait")
        await olga.ok("resume", wait=wait["id"], decision="deny", reason=reason)
    if (await olga.record("run-ended"))["outcome"] != "completed":
        return False
    tally.turns += 1
    tally.compactions += len(olga.records("compaction-completed"))
    tally.prompt_tokens.append(model.prompts[-1].tokens)
    tally.identifiers += filter(None, [identifier])
    tally.decisions += filter(None, [reason])
    tally.last_input = model.prompts[-1].text
    for seen in (olga.frames, model.prompts, model.requests):
        seen.clear()
    return True


async def _converse(strategy: str, carry_tokens: int, turns: int) -> Tally:
    tally = Tally()
    with TemporaryDirectory() as directory:
        async with MockModel(_WINDOW) as model:
            model.respond(lambda prompt: Say(_ANSWER, ""))
            tables = settings_for(
                Path(directory),
                model,
                model={"context_window": _WINDOW},
                context={"strategy": strategy, "carry_tokens": carry_tokens, "tokenizer": "bytes"},
            )
            async with running(tables, tools=[refund]) as node:
                olga = await node.join("olga", "operator")
                while tally.turns < turns and await _turn(olga, model, tally.turns, tally):
                    pass
            assert not model.rejections, model.rejections
    return tally


async def main(turns: int) -> None:
    print(
        "| Strategy | `carry_tokens` | Turns answered | Prompt tokens, mean | Most "
        "| Compactions | Identifiers | Decisions |\n" + "|---" * 8 + "|"
    )
    for strategy, carry_tokens in _RUNS:
        tally = await _converse(strategy, carry_tokens, turns)
        tokens = tally.prompt_tokens
        figures = (carry_tokens, tally.turns, statistics.mean(tokens), max(tokens))
        cells = [strategy, *(f"{figure:,.0f}" for figure in (*figures, tally.compactions))]
        for planted in (tally.identifiers, tally.decisions):
            cells.append(f"{sum(fact in tally.last_input for fact in planted)} of {len(planted)}")
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=1000)
    configure_logs()
    rig.run(main(parser.parse_args().turns))
