"""How much of the evidence for LoCoMo's questions reaches the model, and what recall costs a turn.

docs/recall.md has the method and the figures.
"""

import argparse
import statistics
from collections.abc import Mapping, Sequence
from itertools import cycle, groupby, islice
from pathlib import Path

from loadtests import rig
from loadtests.recall.locomo import Conversation, load
from loadtests.recall.scene import DATABASES, RECALL_TOKENS, Chat, Scene, scene_on

_TIMED_QUESTIONS = 100


async def _evidence(scene: Scene, conversation: Conversation) -> dict[int, list[float]]:
    """The share of each question's evidence that is in its input, without recall and with it."""
    chat = Chat(scene)
    for speaker, messages in groupby(conversation.messages, lambda message: message.speaker):
        await chat.append(speaker, (message.stored for message in messages))
    await chat.until_indexed()
    texts = {message.id: _plain(message.stored) for message in conversation.messages}
    shares: dict[int, list[float]] = {0: [], RECALL_TOKENS: []}
    for tokens, found in shares.items():
        await chat.recall(tokens)
        for question in conversation.questions:
            sent = _plain((await chat.ask(question.question))[0])
            found.append(statistics.mean(texts[id] in sent for id in question.evidence))
    return shares


async def _show_evidence(scene: Scene, conversations: Mapping[str, Conversation]) -> None:
    def show(name: str, without: Sequence[float], recalled: Sequence[float]) -> None:
        shares = (
            f"{statistics.mean(without):.1%} without recall, {statistics.mean(recalled):.1%} with"
        )
        print(f"  {name}: {len(recalled)} questions, evidence {shares}", flush=True)

    totals: tuple[list[float], list[float]] = ([], [])
    for name, conversation in conversations.items():
        shares = (await _evidence(scene, conversation)).values()
        show(name, *shares)
        for total, each in zip(totals, shares, strict=True):
            total += each
    show("all", *totals)


async def _show_cost(scene: Scene, conversations: Sequence[Conversation], records: int) -> None:
    """Each question is asked without recall and then with it, so that both meet the same noise."""
    chat = Chat(scene)
    texts = [message.stored for each in conversations for message in each.messages]
    await chat.append("ada", islice(cycle(texts), records))
    await chat.until_indexed()
    questions = [question.question for each in conversations for question in each.questions]
    await chat.ask(questions[0])  # The first turn of a long log gathers what it carries.
    took_ms: dict[int, list[float]] = {0: [], RECALL_TOKENS: []}
    for question in questions[:: max(len(questions) // _TIMED_QUESTIONS, 1)]:
        for tokens, timings in took_ms.items():
            await chat.recall(tokens)
            sent, ms = await chat.ask(question)
            assert ('kind="recalled"' in sent) == bool(tokens), question
            timings.append(ms)
    added = [recalled - without for without, recalled in zip(*took_ms.values(), strict=True)]
    usual, slow = statistics.median(added), rig.percentile(added, 95)
    print(
        f"  at {records:,} records a turn takes {statistics.median(took_ms[0]):.0f} ms, and recall "
        f"adds {usual:.0f} ms at the median and {slow:.0f} at p95"
    )


def _plain(text: str) -> str:
    return " ".join(text.split())


async def main(path: Path, databases: Sequence[str], records: int, only: str | None) -> None:
    conversations = load(path)
    for database in databases:
        print(database, flush=True)
        async with scene_on(database) as scene:
            if only != "cost":
                await _show_evidence(scene, conversations)
            if only != "evidence":
                await _show_cost(scene, list(conversations.values()), records)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path, help="a conversation's JSON file, or a folder of them")
    parser.add_argument("--database", choices=DATABASES, help="without it, both")
    parser.add_argument("--records", type=int, default=100_000, help="of the log that is timed")
    parser.add_argument("--only", choices=("evidence", "cost"))
    given = parser.parse_args()
    rig.run(
        main(
            given.path, [given.database] if given.database else DATABASES, given.records, given.only
        )
    )
