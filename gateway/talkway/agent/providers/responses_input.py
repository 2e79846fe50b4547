"""The `input` items of a Responses request.

A turn's `provider_state` holds its `output` items. With chaining it also has `chain`: the
response's `id`, and the `digest` of all the items that the provider holds under it. An
`OpaqueTurn`'s state has only `output`.
"""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, field

from talkway.agent.providers import failures
from talkway.agent.providers.history import (
    IMAGE_TYPES,
    SentCall,
    cache_mark,
    encoded,
    own_state,
    placeholder,
    sent_calls,
    sent_parts,
)
from talkway.agent.providers.interface import ModelRequest
from talkway.agent.providers.untrusted import children, string
from talkway.config.model import ModelConfig
from talkway_protocol.base import JsonObject
from talkway_protocol.content import FilePart, TextPart, text_of
from talkway_protocol.model_input import AssistantTurn, OpaqueTurn, ToolTurn, UserTurn

BREAK = "\n\n"
"""Between the messages of one answer, such as its commentary and its final words."""


@dataclass(slots=True)
class Input:
    items: list[JsonObject] = field(default_factory=list)
    chains: list[tuple[int, JsonObject]] = field(default_factory=list)
    """Each turn's `chain`, with the number of items up to that turn's end."""

    def after_chain(self) -> tuple[str | None, list[JsonObject]]:
        """The newest response that holds exactly a prefix of the items, and the items after it.

        Windowing, a summary, an exclusion or an erasure changes the prefix, and so ends the chain.
        """
        response_id, held = None, 0
        digest, digested = "", 0
        for end, chain in self.chains:
            digest, digested = digest_of(self.items[digested:end], digest), end
            if digest == chain["digest"] and end < len(self.items):
                response_id, held = chain["id"], end
        return response_id, self.items[held:]


def digest_of(items: Iterable[JsonObject], digest: str = "") -> str:
    """Of `items`, after those that gave `digest`."""
    for item in items:
        digest = hashlib.sha256((digest + json.dumps(item, sort_keys=True)).encode()).hexdigest()
    return digest


def of_type(items: Iterable[JsonObject], kind: str) -> list[JsonObject]:
    return [item for item in items if item.get("type") == kind]


def output_text(items: Iterable[JsonObject]) -> str:
    texts = (
        "".join(string(part, "text") + string(part, "refusal") for part in children(m, "content"))
        for m in of_type(items, "message")
    )
    return BREAK.join(filter(None, texts))


def build_input(config: ModelConfig, request: ModelRequest) -> Input:
    calls, mark = sent_calls(request.input), cache_mark(config, request)
    built = Input()
    compacted: list[JsonObject] = []
    for turn in request.input.messages:
        match turn:
            case UserTurn():
                content = _user(config, request, turn)
                content[-1] |= mark
                built.items.append({"type": "message", "role": "user", "content": content})
            case AssistantTurn():
                state = own_state(config, turn.provider_state)
                items = _assistant(config, turn, calls, state.get("output", []))
                built.items += _without_spent_compactions(items, request, compacted)
                if "chain" in state and not turn.rebased:
                    built.chains.append((len(built.items), state["chain"]))
            case ToolTurn():
                result = {"call_id": calls[turn.call].id, "output": turn.text}
                built.items.append({"type": "function_call_output", **result})
            case OpaqueTurn():
                compacted = own_state(config, turn.provider_state).get("output", [])
                if not compacted:  # to skip it would be to forget all that it stands for
                    raise failures.hosted_unsupported()
                built.items += compacted
    return built


def _user(config: ModelConfig, request: ModelRequest, turn: UserTurn) -> list[JsonObject]:
    return [
        _text(part.text) if isinstance(part, TextPart) else _file(config, request, part)
        for part in sent_parts(turn)
    ]


def _text(text: str) -> JsonObject:
    return {"type": "input_text", "text": text}


def _file(config: ModelConfig, request: ModelRequest, part: FilePart) -> JsonObject:
    if config.accepts_images and (file := encoded(request, part, IMAGE_TYPES)):
        return {"type": "input_image", "image_url": file.url, "detail": "auto"}
    return _text(placeholder(part))


def _assistant(
    config: ModelConfig, turn: AssistantTurn, calls: dict[str, SentCall], output: list[JsonObject]
) -> list[JsonObject]:
    text = text_of(turn.content)
    call_items = [
        {"type": "function_call", "call_id": c.id, "name": c.name, "arguments": c.arguments_json}
        for c in (calls[call.id] for call in turn.calls)
    ]
    if not (text.strip() or call_items):
        return []
    output = _saying(output, text)
    if not _can_replay(config, output, text, len(call_items)):
        message = {"type": "message", "role": "assistant", "content": text}
        return [message, *call_items] if text.strip() else call_items
    sent = iter(call_items)
    return [item | next(sent) if item["type"] == "function_call" else item for item in output]


def _saying(output: list[JsonObject], text: str) -> list[JsonObject]:
    """The turn's own text counts, since it may have been clipped. A blank message is left out."""
    messages = of_type(output, "message")
    if output_text(messages) == text and all(output_text([item]).strip() for item in messages):
        return output
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return [
        item | {"content": content} if item["type"] == "message" else item
        for item in output
        if item["type"] != "message" or (item is messages[0] and text.strip())
    ]


def _can_replay(config: ModelConfig, output: list[JsonObject], text: str, call_count: int) -> bool:
    """Whether the output items stand for the whole turn, and the provider can read them."""
    reasoning = of_type(output, "reasoning")
    return (
        bool(of_type(output, "message")) == bool(text.strip())
        and len(of_type(output, "function_call")) == call_count
        and output[-1]["type"] != "reasoning"
        and (
            config.chain_responses
            or all(item.get("encrypted_content") or item.get("content") for item in reasoning)
        )
    )


def _without_spent_compactions(
    items: list[JsonObject], request: ModelRequest, compacted: list[JsonObject]
) -> list[JsonObject]:
    """A turn's own compaction items go on while inline compaction is in use, but never twice."""
    compactions = of_type(items, "compaction")
    if compactions and (request.compact_threshold is None or compactions[-1] in compacted):
        return [item for item in items if item["type"] != "compaction"]
    return items
