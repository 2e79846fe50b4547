"""Real turns, exported from a gateway, as the patterns for many more."""

import random
import re
from collections import defaultdict
from itertools import pairwise
from typing import Any, NamedTuple

import orjson

from harness.gateway import SECRET, NodeProcess
from harness.model import Call, MockModel, Say
from loadtests import rig
from loadtests.archive import texts
from loadtests.archive.servers import run_talkway, tables_for

QUESTION_WORDS, ANSWER_WORDS = 20, 60
"""On average."""
_OWNER, _OWNER_NAME = "template-owner", "Template Owner"
_TURNS = 120
"""Enough for the window to move several times."""
_TURNS_BEFORE_APPROVAL = 7
_RANDOM_ID = re.compile(r"[0-9a-f]{16}")

Fields = dict[str, Any]


class Turn(NamedTuple):
    records: list[Fields]
    commands: list[Fields]


class Template:
    """One conversation. Its first turn includes its creation."""

    def __init__(self, lines: list[Fields]) -> None:
        records = [line["record"] for line in lines if line["type"] == "record"]
        commands = [line for line in lines if line["type"] == "command"]
        asked = [record["seq"] for record in records if record["kind"] == "user-message"]
        self._turns = []
        for first, end in pairwise([1, *asked[1:], len(records) + 1]):
            own = [command for command in commands if first <= command["seq"] < end]
            self._turns.append(orjson.dumps([records[first - 1 : end - 1], own]).decode())
        self.turns = len(asked)
        self.records_a_turn = asked[1] - asked[0]
        windows = [record["readFromSeq"] for record in records if record["kind"] == "model-call"]
        moves = [at for at, (old, new) in enumerate(pairwise(windows)) if old != new]
        self.period = moves[-1] - moves[-2] if len(moves) > 1 else 0
        """The window moves once in so many turns."""

    def turn(self, number: int, rng: random.Random, owner: str, name: str) -> Turn:
        """With new ids. Past the template's end its last period repeats, and the window follows."""
        skipped = 0
        if number >= self.turns:
            skipped = ((number - self.turns) // self.period + 1) * self.period
        ids = defaultdict[str, str](lambda: f"{rng.getrandbits(64):016x}")
        text = _RANDOM_ID.sub(lambda found: ids[found[0]], self._turns[number - skipped])
        turn = Turn(*orjson.loads(text.replace(_OWNER, owner).replace(_OWNER_NAME, name)))
        if skipped:
            _move(turn, skipped * self.records_a_turn)
        return turn


class Templates(NamedTuple):
    chat: Template
    approval: Template
    """Its last turn waits for one."""


async def record_templates() -> Templates:
    rng = random.Random(0)
    async with MockModel() as model:
        model.respond(lambda _: Say(texts.prose(rng, ANSWER_WORDS).written))
        tables = tables_for(model) | {"limits": {"commands_per_s": 10_000}}
        async with rig.deployment(processes=1, **tables) as (redis, [node]):
            await _talk(node, "chat", _TURNS, rng)
            await _talk(node, "approval", _TURNS_BEFORE_APPROVAL, rng)
            model.reply(Call("refund", {"amount": 40}))
            peer = await node.join(_OWNER, conversation="approval", name=_OWNER_NAME)
            staff = await node.join("olga", "operator", "approval")
            await peer.ok("send-message", id=f"{rng.getrandbits(64):016x}", content="A refund?")
            await staff.record("run-released")
            exported = await run_talkway("export", {"store": redis.url, "auth": {"secret": SECRET}})
    lines, own = {}, []
    for line in map(orjson.loads, exported.splitlines()):
        if line["type"] == "conversation":
            own = lines[line["id"]] = []
        own.append(line)
    return Templates(Template(lines["chat"]), Template(lines["approval"]))


async def _talk(node: NodeProcess, conversation: str, turns: int, rng: random.Random) -> None:
    peer = await node.join(_OWNER, conversation=conversation, name=_OWNER_NAME)
    for _ in range(turns):
        question = texts.prose(rng, QUESTION_WORDS).written
        ended = await peer.ask(question, id=f"{rng.getrandbits(64):016x}")
        assert ended["outcome"] == "completed", ended


def _move(turn: Turn, by: int) -> None:
    for fields in (*turn.records, *turn.commands):
        fields["seq"] += by
        if fields.get("kind") == "model-call":
            fields["readFromSeq"] += by
            omitted = (each for omission in fields["omitted"] for each in omission["ranges"])
            for bounds in (*fields["shown"], *omitted):
                bounds[:] = [seq if seq == 1 else seq + by for seq in bounds]
