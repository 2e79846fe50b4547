"""What the model and the tools do. Each text and each call is unique, so that it can be traced."""

import asyncio
import json
import random
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from loadtests.chaos.deployment import CLIENT_TOOL, TOOLS
from loadtests.chaos.evidence import MARKER, Evidence, Execution, Json, Prompt, conversation_of
from talkway_protocol.model_input import ModelInput

TOKEN_S = 0.03
"""The pause after each word."""
PLAIN_ANSWER = "Hello again "
"""For an input that has no marker left to say whose it is."""


@dataclass(slots=True)
class Script:
    """One conversation's dice."""

    number: int
    evidence: Evidence
    rng: random.Random
    calm: bool = False
    """Once set, the model only answers."""
    _markers: int = 0

    def marker(self, kind: str = "word") -> str:
        self._markers += 1
        return f"{kind}{self.number}x{self._markers}z"

    def chance(self, probability: float) -> bool:
        return not self.calm and self.rng.random() < probability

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
        return reply_to(prompt, script)

    def summarize(self, prompt: Prompt) -> Reply:
        # The summariser's instructions are Talkway's own, and no person's text belongs in them.
        script = self.read([("summarizer", prompt[0][1]), *prompt[1:]])
        if script and script.chance(0.2):
            return Reply(refusal=f"Cannot summarise {quoted(prompt)}")
        lists = dict.fromkeys(("decisions", "actions", "evidence", "blockers"), ())
        summary = {"goal": "Help.", "state": [quoted(prompt)], "nextStep": "Answer.", **lists}
        return Reply([json.dumps(summary)])

    async def run_tool(self, tool: str, call: str, body: str) -> Json:
        if not (script := self._of(body)):
            return {"done": True}  # Its conversation is being deleted.
        script.evidence.executions.append(Execution(tool, call, body, time.monotonic()))
        await asyncio.sleep(script.rng.uniform(0, 0.7))
        return {"done": script.marker()}

    def _of(self, text: str) -> Script | None:
        found = MARKER.search(text)
        return self.by_number.get(conversation_of(found[0])) if found else None


def reply_to(prompt: Prompt, script: Script | None) -> Reply:
    if script is None:
        return Reply([PLAIN_ANSWER])
    rng, marker = script.rng, script.marker()
    reply = Reply([f"{marker} ", *(f"{count} " for count in range(rng.randint(0, 3)))])
    script.evidence.answers[marker] = "".join(reply.words)
    if script.chance(0.15 if prompt[-1][0] == "tool" else 0.6):
        for name in rng.choices(
            [*TOOLS, CLIENT_TOOL], [2, 2, 2, 2, 3, 2], k=rng.choice([1, 1, 2, 3])
        ):
            is_bad = "parameters" in TOOLS.get(name, ()) and script.chance(0.2)
            euros = f'"{script.marker()}"' if is_bad else f"{rng.randint(1, 500)}.50"
            reply.calls.append((name, arguments(euros, script.marker())))
    return reply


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
