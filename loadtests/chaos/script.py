"""What the model and the tools do. Each text and each call is unique, so that it can be traced."""

import asyncio
import json
import random
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from loadtests.chaos.deployment import TOOLS
from loadtests.chaos.evidence import (
    BUDGET,
    MARKER,
    PROGRESS,
    SECRET,
    VETO,
    Evidence,
    Execution,
    Json,
    Prompt,
    conversation_of,
    masked,
)
from loadtests.chaos.roster import CLIENT_TOOL, HAND_OVER, HUMAN, LOOKUP, agents_of
from talkway_protocol.base import Usage
from talkway_protocol.model_input import ModelInput

TOKEN_S = 0.03
"""The pause after each word."""
PLAIN_ANSWER = "Hello again "
"""For an input that has no marker left to say whose it is."""

_STEPS = 3
_SPEAKER = re.compile(r"You are (\w+)\.")
_QUERIES = ("order", "about", "parcel", "done", "operators", "thinking", "txt", "nothing")
"""Words of each kind of text, also of those that no lookup may find.

A query has no older marker, since a redaction doesn't reach what a model has written itself.
"""
_SUMMARY_USAGE = Usage(prompt_tokens=700, completion_tokens=70)


@dataclass(slots=True)
class Script:
    """One conversation's dice."""

    number: int
    evidence: Evidence
    rng: random.Random
    hooks_answers: bool = False
    restless: bool = False
    """Its agents would rather hand over than answer."""
    lavish: bool = False
    """Its answers soon use up a budget, so it has users of its own."""
    forgetful: bool = False
    """Its own agents often go on from the input that they have, and so take no steering."""
    recalls: bool = False
    """It has recall on, and its model reasons and searches the history."""
    looks_first: bool = False
    """Its model searches the history before each answer, even when calm."""
    calm: bool = False
    """Once set, the model only answers."""
    _markers: int = 0

    def marker(self, kind: str = "word") -> str:
        self._markers += 1
        return f"{kind}{self.number}x{self._markers}z"

    def chance(self, probability: float) -> bool:
        return not self.calm and self.rng.random() < probability

    def wants_notice_answered(self) -> bool:
        """The owner pays for that, and may be someone whose budget other conversations need."""
        return not self.lavish and self.chance(0.5)

    def fails(self, code: str) -> bool:
        if planned := self.chance(0.05):
            self.evidence.planned_failures[code] += 1
        return planned


@dataclass(slots=True)
class Reply:
    words: Sequence[str] = ()
    calls: list[tuple[str, str]] = field(default_factory=list)
    """The name and the arguments of each."""
    refusal: str | None = None
    """The words of a provider that refuses the request."""
    usage: Usage | None = None
    hands_to: str | None = None
    reasoning: str | None = None

    def with_handover_call(self, script: Script | None) -> "Reply":
        if script and self.hands_to:
            why = {"to": self.hands_to, "reason": f"For {script.marker()}"}
            self.calls.insert(script.rng.randint(0, len(self.calls)), (HAND_OVER, json.dumps(why)))
        return self


class Reporter(Protocol):
    """What a tool tells beside its result."""

    def progress(self, text: str) -> object: ...
    def cite(self, url: str, title: str | None = None) -> object: ...


class Scripts:
    """Finds the conversation that a request belongs to by the markers in it."""

    def __init__(self, strays: Evidence) -> None:
        self.by_number: dict[int, Script] = {}
        self.strays = strays
        """Takes the evidence that belongs to no conversation."""

    def read(self, prompt: Prompt) -> Script | None:
        script = self._of(" ".join([text for _, text in prompt]))
        if script:
            script.evidence.prompts.append(prompt)
        elif not quoted(prompt):
            self.strays.prompts.append(prompt)
        return script

    def answer(self, prompt: Prompt) -> Reply:
        """For the built-in agent."""
        script = self.read(prompt)
        if script and script.fails("provider_refused"):
            return Reply(refusal=f"Cannot answer {quoted(prompt)}")
        return reply_to(prompt, script).with_handover_call(script)

    def summarize(self, prompt: Prompt) -> Reply:
        # The summariser's instructions are Talkway's own, and no person's text belongs in them.
        script = self.read([("summarizer", prompt[0][1]), *prompt[1:]])
        if script and script.chance(0.2):
            return Reply(refusal=f"Cannot summarise {quoted(prompt)}")
        if prompt[0][1].startswith("Write a title"):
            return Reply([f"On {quoted(prompt)}"])
        lists = dict.fromkeys(("decisions", "actions", "evidence", "blockers"), ())
        summary = {"goal": "Help.", "state": [quoted(prompt)], "nextStep": "Answer.", **lists}
        return Reply([json.dumps(summary)], usage=_SUMMARY_USAGE)

    async def run_tool(self, tool: str, call: str, body: str, reporter: Reporter) -> Json:
        if not (script := self._of(body)):
            return {"done": True}  # Its conversation is being deleted.
        script.evidence.executions.append(Execution(tool, call, body, time.monotonic()))
        urls = [f"https://example.com/{script.marker()}" for _ in range(script.rng.randint(0, 2))]
        script.evidence.cited.setdefault(call, []).append(urls)
        for url in urls:
            reporter.cite(url, f"On {script.marker()}")
        for step in range(_STEPS):
            reporter.progress(f"{call} {PROGRESS} {step}")
            await asyncio.sleep(script.rng.uniform(0, 0.7 / _STEPS))
        return {"done": script.marker()}

    def _of(self, text: str) -> Script | None:
        found = MARKER.search(text)
        return self.by_number.get(conversation_of(found[0])) if found else None


def reply_to(prompt: Prompt, script: Script | None) -> Reply:
    if script is None:
        return Reply([PLAIN_ANSWER])
    rng, marker = script.rng, script.marker()
    reply = Reply([f"{marker} ", *_words(script)])
    # No record has the usage of a refused answer, so the checker couldn't know what it reported.
    reply.usage = None if VETO in "".join(reply.words) else _usage(prompt, script)
    script.evidence.answers[marker] = masked("".join(reply.words))
    script.evidence.read_for[marker] = prompt
    agents = agents_of(script.evidence.tenant)
    agent = agents[_SPEAKER.findall(prompt[0][1])[0]]
    if script.chance(0.9 if script.restless else 0.12):
        peers = [name for name in agent.hands_to if name != HUMAN or not script.restless]
        reply.hands_to = rng.choice([*agents, HUMAN] if script.chance(0.1) else peers)
    if script.chance(0.15 if prompt[-1][0] == "tool" or script.restless else 0.6):
        # Now and then it asks for another agent's tool.
        names = [*TOOLS, CLIENT_TOOL]
        weights = [4 if name in agent.tools else 1 for name in names]
        for name in rng.choices(names, weights, k=rng.choice([1, 1, 2, 3])):
            is_bad = "parameters" in TOOLS.get(name, ()) and script.chance(0.2)
            euros = f'"{script.marker()}"' if is_bad else f"{rng.randint(1, 500)}.50"
            reply.calls.append((name, arguments(euros, script.marker())))
    if script.recalls and script.chance(0.3):
        reply.reasoning = f"Thinking of the order {script.marker()}"
    if (script.recalls and script.chance(0.35)) or (script.looks_first and prompt[-1][0] != "tool"):
        for _ in range(1 + script.chance(0.2)):
            query = " ".join([*rng.sample(_QUERIES, 5), script.marker()])
            call = LOOKUP, json.dumps({"query": query})
            reply.calls.insert(rng.randint(0, len(reply.calls)), call)
    script.evidence.arguments += (text for _, text in reply.calls)
    return reply


def _words(script: Script) -> list[str]:
    """Some end a sentence, since an answer hook holds the text until then."""
    rng = script.rng
    words = [f"{count}{rng.choice(['', '.', '.'])} " for count in range(rng.randint(0, 3))]
    if script.hooks_answers and script.chance(0.25):
        # One chunk may end a sentence and begin the secret.
        pieces = [rng.choice(["", "So. "]) + SECRET[0], SECRET[1] + rng.choice([" ", ". "])]
        place = rng.randint(0, len(words))
        words[place:place] = pieces
    if script.hooks_answers and script.fails("refused"):
        words += [VETO[:9], f"{VETO[9:]}. ", "More. "][: rng.randint(2, 3)]
    return words


def _usage(prompt: Prompt, script: Script) -> Usage | None:
    """Where there is none, the gateway estimates it."""
    read = sum(len(text) for _, text in prompt) // 4 + 200
    if script.lavish and script.chance(0.8):
        return Usage(prompt_tokens=read, completion_tokens=BUDGET * 2 // 5)
    if script.rng.random() < 0.3:
        return None
    return Usage(prompt_tokens=read, completion_tokens=script.rng.randint(1, 99), cached_tokens=50)


def arguments(euros: object, order: str) -> str:
    """Spelled as no JSON library would spell them again."""
    return f'{{"euros":  {euros}, "order": "{order}"}}'


def quoted(prompt: Prompt) -> str:
    """What a summary, an error or a checkpoint repeats of its input: the oldest and the newest."""
    markers = MARKER.findall(" ".join([text for _, text in prompt]))
    return " ".join(markers[:12] + markers[12:][-12:])


def prompt_of(model_input: ModelInput) -> Prompt:
    prompt = [("system", model_input.instructions)]
    for turn in model_input.messages:
        if turn.role == "tool":
            prompt.append((turn.role, turn.text))
        elif turn.role != "opaque":
            texts = [getattr(part, "text", None) or part.name for part in turn.content]
            texts += [call.arguments_json for call in getattr(turn, "calls", ())]
            prompt.append((turn.role, " ".join(texts)))
    return prompt
