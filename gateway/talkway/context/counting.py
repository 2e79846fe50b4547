"""How many tokens something takes, as far as that can be known before a provider says."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from talkway_protocol.content import FilePart, Part, ReasoningPart, TextPart
from talkway_protocol.model_input import (
    AssistantTurn,
    ModelInput,
    OpaqueTurn,
    ToolSpec,
    ToolTurn,
    Turn,
)

IMAGE_TOKENS = 1000
CLIP_MARK = "\n[… clipped here: too large to show whole …]\n"
_AUDIO_BYTES_A_TOKEN = 1000
# What a chat template puts around a turn, and around a call, a result or a tool.
_TURN_TOKENS = 4
_CALL_TOKENS = 16
# So that the label at each end of a block of data outlasts any clipping.
_LEAST_CLIPPED_CHARACTERS = 300


@dataclass(frozen=True, slots=True)
class Counter:
    name: Literal["tiktoken", "bytes"]
    text: Callable[[str], int]

    def turns(self, turns: Iterable[Turn]) -> int:
        return sum(_TURN_TOKENS + self._content(turn) for turn in turns)

    def preamble(self, instructions: str, tools: Sequence[ToolSpec]) -> int:
        schemas = sum(_CALL_TOKENS + self.text(json.dumps(tool.to_wire())) for tool in tools)
        return _TURN_TOKENS + self.text(instructions) + schemas

    def input(self, model_input: ModelInput) -> int:
        preamble = self.preamble(model_input.instructions, model_input.tools)
        return preamble + self.turns(model_input.messages)

    def clip(self, text: str, tokens: int) -> str:
        """`text`, or its start and end around a mark if it takes more than `tokens`."""
        clipped, keep = text, len(text)
        while (size := self.text(clipped)) > tokens and keep > _LEAST_CLIPPED_CHARACTERS:
            keep = max(int(keep * tokens / size * 0.95), _LEAST_CLIPPED_CHARACTERS)
            clipped = clip_characters(text, keep)
        return clipped

    def _content(self, turn: Turn) -> int:
        match turn:
            case ToolTurn():
                return _CALL_TOKENS + self.text(turn.text)
            case OpaqueTurn():
                return _count_bytes(json.dumps(turn.provider_state))
            case AssistantTurn():
                calls = (self.text(call.name + call.arguments_json) for call in turn.calls)
                return self._parts(turn.content) + sum(calls) + _CALL_TOKENS * len(turn.calls)
            case _:
                return self._parts(turn.content)

    def _parts(self, parts: Iterable[Part]) -> int:
        tokens = 0
        for part in parts:
            if isinstance(part, TextPart | ReasoningPart):
                tokens += self.text(part.text)
            elif isinstance(part, FilePart):
                by_size = 1 + part.size // _AUDIO_BYTES_A_TOKEN
                tokens += IMAGE_TOKENS if part.type == "image" else by_size
        return tokens


def _count_bytes(text: str) -> int:
    return (len(text.encode(errors="replace")) + 3) // 4


BY_BYTES = Counter("bytes", _count_bytes)
"""Four bytes a token. Bytes and not characters, so that other scripts aren't undercounted."""


def clip_characters(text: str, keep: int) -> str:
    if len(text) <= keep + len(CLIP_MARK):
        return text
    tail = keep // 4
    return text[: keep - tail] + CLIP_MARK + text[len(text) - tail :]
